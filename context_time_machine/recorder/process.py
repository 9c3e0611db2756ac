"""Record a whole process. `bootstrap/sitecustomize.py` calls this before the program's first line."""

import atexit
import json
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from context_time_machine.recorder import hooks
from context_time_machine.recorder.recording import Options, Recording
from context_time_machine.recorder.startup import LAUNCH_VARIABLE
from context_time_machine.records.jsonio import Json
from context_time_machine.records.lines import write_all

RECORDING_ENTRY = f"{__name__}:record_this_process"


def report_to_launcher(launch: Json, **fields: object) -> None:
    with suppress(OSError):
        descriptor = os.open(launch["reports"], os.O_WRONLY | os.O_APPEND)
        try:
            write_all(descriptor, json.dumps({"pid": os.getpid(), **fields}).encode() + b"\n")
        finally:
            os.close(descriptor)


def record_this_process(launch: Json) -> None:
    # A launcher that replaces itself with the program keeps its process id.
    is_first = launch.get("first_pid", os.getpid()) == os.getpid()
    options = Options(
        root=Path(launch["root"]),
        name=launch["name"],
        intent=launch["intent"],
        redact=launch["redact"],
        system_calls=launch.get("system_calls", True),
        command=launch["command"] if is_first else list(sys.orig_argv),
        made_by="host" if "--multiprocessing-fork" in sys.orig_argv else "command",
        spawned_by=None if is_first else launch["record"],
    )
    recording = Recording(options, whole_process=True)

    report = partial(report_to_launcher, launch)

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
