"""Record a whole process. `bootstrap/sitecustomize.py` calls this before the program's first line."""

import atexit
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from context_time_machine.recorder import hooks
from context_time_machine.recorder.recording import Options, Recording
from context_time_machine.records.jsonio import Json

LAUNCH_VARIABLE = "TIMEMACHINE_LAUNCH"


def record_this_process(launch: Json) -> None:
    # A launcher that replaces itself with the program keeps its process id.
    is_first = launch.get("first_pid", os.getpid()) == os.getpid()
    options = Options(
        root=Path(launch["root"]),
        name=launch["name"],
        intent=launch["intent"],
        redact=launch["redact"],
        command=launch["command"] if is_first else list(sys.orig_argv),
        spawned_by=None if is_first else launch["record"],
    )
    recording = Recording(options, whole_process=True)

    def report(**fields: object) -> None:
        with suppress(OSError):
            descriptor = os.open(launch["reports"], os.O_WRONLY | os.O_APPEND)
            with open(descriptor, "w") as reports:
                reports.write(json.dumps({"pid": os.getpid(), **fields}) + "\n")

    def on_open(folder: Path) -> None:
        report(record=str(folder))
        family = {"record": folder.name, "first_pid": launch.get("first_pid", os.getpid())}
        os.environ[LAUNCH_VARIABLE] = json.dumps(launch | family)

    def on_exit() -> None:
        error = getattr(sys, "last_value", None)
        if recording.is_open and not recording.steps.count:
            report(reason=recording.explain_empty(failed=error is not None))
        recording.close(error)

    recording.on_open = on_open
    report(started=True)
    # A child gets a record only once it has something to put in it.
    if is_first:
        recording.open()
    hooks.install()
    atexit.register(on_exit)
