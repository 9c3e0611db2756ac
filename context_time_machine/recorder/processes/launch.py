"""Run a command so that every Python process in it starts with the hooks in place."""

import importlib.metadata
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from context_time_machine.common import command_lines
from context_time_machine.common.errors import BadInput, DamagedRecord
from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.players import Link
from context_time_machine.recorder.processes.links import RECORDING_ENTRY, RecordingLink
from context_time_machine.recorder.processes.startup import LAUNCH_VARIABLE, hooked
from context_time_machine.records.format import layout
from context_time_machine.records.format.metadata import read_metadata, write_metadata
from context_time_machine.records.masking.redaction import compile_patterns
from context_time_machine.records.store.removal import remove_record

Start = Callable[..., "subprocess.Popen[bytes]"]

NEVER_STARTED = (
    "no Python process started under it, or Python ran with -I, -E or -S, or PYTHONPATH was replaced "
    "(as in a container); run the Python program directly, or use `with tm.record():` in its code"
)


@dataclass(frozen=True, slots=True)
class Launched:
    """`records` has the first process's first. `why_empty` holds if none of them has a step."""

    exit_code: int
    records: list[Path]
    why_empty: str
    problems: list[str]


class Finished(NamedTuple):
    """`reports` are what the command's Python processes told the launcher."""

    pid: int
    exit_code: int
    reports: list[Json]
    problems: list[str]


def record_command(
    command: list[str],
    *,
    root: Path,
    name: str | None,
    intent: str | None,
    redact: list[str],
    system_calls: bool = True,
) -> Launched:
    compile_patterns(redact)
    command = runnable(command)
    launch = RecordingLink(
        entry=RECORDING_ENTRY,
        root=str(root),
        name=name,
        intent=intent,
        redact=redact,
        command=command,
        system_calls=system_calls,
    )
    # As random as Python's own, but known, so that a rerun walks its sets in the same order.
    environment = {"PYTHONHASHSEED": str(1 + int.from_bytes(os.urandom(3))), **os.environ}
    return _conclude(run_hooked(command, launch, environment))


def runnable(command: list[str]) -> list[str]:
    is_script = command[0].endswith(".py") and os.path.isfile(command[0]) and not shutil.which(command[0])
    return [sys.executable, *command] if is_script else command


def run_hooked(
    command: list[str],
    launch: Link,
    environment: dict[str, str],
    start: Start = subprocess.Popen,
    **options: Any,
) -> Finished:
    """Each Python process first calls the function that `launch["entry"]` names. `options` go to `start`."""
    if json.loads(environment.get(LAUNCH_VARIABLE, "{}")).get("is_offline"):
        raise BadInput("this is inside a rerun, where nothing may go live; give the agent's own command")
    with tempfile.NamedTemporaryFile("r", prefix="timemachine-", suffix=".jsonl") as file:
        launch = launch | {"pid": os.getpid(), "reports": file.name}
        pid, code = _run(start, command, env=hooked(environment, launch), **options)
        reports = [json.loads(line) for line in file if line.endswith("}\n")]
    problems = list(dict.fromkeys(_install_advice(report) for report in reports if "problem" in report))
    return Finished(pid, code if code >= 0 else 128 - code, reports, problems)


def _run(start: Start, command: list[str], **options: Any) -> tuple[int, int]:
    try:
        # Inherited descriptors, such as a shell's <(...), must still reach the program.
        process = start(command, close_fds=False, **options)
    except OSError as error:
        raise BadInput(
            f"cannot run {command[0]!r}: {error.strerror}; give a command such as `-- python agent.py`"
        ) from None

    def forward(number: int, frame: object) -> None:
        # A terminal sends Ctrl-C to the program itself, and a second one would cut its clean-up short.
        if number != signal.SIGINT or not _in_foreground():
            process.send_signal(number)

    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    previous = {number: signal.signal(number, forward) for number in numbers}
    try:
        return process.pid, process.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _conclude(finished: Finished) -> Launched:
    pid, exit_code, reports, problems = finished
    if any(report.get("refused") for report in reports):
        raise BadInput(problems[-1])
    own = [
        Path(report["record"])
        for report in reports
        if "record" in report and report["pid"] == pid and not report["is_block"]
    ]
    for replaced in own[:-1]:
        _remove_if_empty(replaced)
    if own:
        note_exit_code(own[-1], exit_code)
    records = [Path(report["record"]) for report in reports if "record" in report]
    reasons = [report["reason"] for report in reports if "reason" in report]
    if reasons:
        why_empty = reasons[-1]
    elif any("started" in report for report in reports):
        why_empty = "the process ended abruptly, or its record could not be written"
    else:
        why_empty = "its Python cannot load the recorder" if problems else NEVER_STARTED
    return Launched(exit_code, [folder for folder in records if folder.is_dir()], why_empty, problems)


def _remove_if_empty(folder: Path) -> None:
    """The record of a launcher that replaced itself with the real program."""
    with suppress(OSError), open(folder / layout.EVENTS_FILE, "rb") as events:
        if all(line.startswith(b'{"type":"system_') or b'"kind":"capped"' in line for line in events):
            remove_record(folder)


def note_exit_code(folder: Path, exit_code: int) -> None:
    """A process cannot see its own exit status, so it is added once the process has gone."""
    with suppress(OSError, DamagedRecord):
        metadata = read_metadata(folder)
        metadata.exit_code = exit_code
        if metadata.status != "recording":
            metadata.status = "failed" if exit_code else "completed"
            metadata.error = metadata.error if exit_code else None
        write_metadata(folder, metadata)


def _install_advice(report: Json) -> str:
    python, version = report["python"], report["version"]
    if tuple(map(int, version.split("."))) < (3, 11):
        return (
            f"{python} is Python {version}, and recording needs 3.11 or later; "
            f"move the agent to one, then run: python -m pip install {command_lines.quote(_install_source())}"
        )
    install = command_lines.join([python, "-m", "pip", "install", _install_source()])
    return f"{python} (Python {version}) cannot load the recorder ({report['problem']}); run: {install}"


def _install_source() -> str:
    """Where this copy was installed from."""
    try:
        origin = json.loads(
            importlib.metadata.distribution("context-time-machine").read_text("direct_url.json") or ""
        )
    except (importlib.metadata.PackageNotFoundError, ValueError):
        return "context-time-machine"
    url: str = origin["url"]
    if "vcs_info" in origin:
        return f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}"
    return unquote(urlsplit(url).path) if url.startswith("file:") else url
