"""Run commands in the workspace of a rerun or a fork: --setup, --verify, and any that can be cancelled."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, Any

from context_time_machine.common.errors import BadInput, Cancelled
from context_time_machine.recorder.processes.launch import Start
from context_time_machine.replay.callbacks import Callbacks, Streams, polling
from context_time_machine.replay.findings import Verification
from context_time_machine.replay.launch.origin import RealFolder

_VERIFY_SECONDS = 600
_OUTPUT_KEPT = 2000
_SECONDS_TO_END = 2


@contextmanager
def cancellable(start: Start, callbacks: Callbacks) -> Iterator[Start]:
    """A process that is started with this is interrupted on cancelling, and killed if it ignores that."""
    started: list[subprocess.Popen[bytes]] = []
    ways, next_at = [signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGKILL", signal.SIGTERM)], 0.0

    def start_unless_cancelled(command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
        callbacks.raise_if_cancelled()
        started.append(start(command, **options))
        return started[-1]

    def end_if_cancelled() -> None:
        nonlocal next_at
        if started and ways and time.monotonic() >= next_at and callbacks.cancelled:
            next_at = time.monotonic() + _SECONDS_TO_END
            with suppress(OSError, ValueError):
                started[-1].send_signal(ways.pop(0))

    with polling(end_if_cancelled) if callbacks.is_cancelled else nullcontext():
        yield start_unless_cancelled


def set_up(command: str, workspace: RealFolder, callbacks: Callbacks) -> None:
    if status := _run(command, workspace, callbacks, callbacks.streams):
        callbacks.raise_if_cancelled()
        raise BadInput(f"the --setup command failed with exit status {status}, so nothing was run")


def verify(command: str, workspace: RealFolder, callbacks: Callbacks) -> Verification:
    with tempfile.TemporaryFile() as output:
        exit_code = None
        with suppress(subprocess.TimeoutExpired, Cancelled):
            exit_code = _run(
                command, workspace, callbacks, Streams(stdout=output, stderr=output), _VERIFY_SECONDS
            )
        return {"exit_code": exit_code, "output": _ending_of(output)}


def _run(
    command: str, workspace: RealFolder, callbacks: Callbacks, streams: Streams, seconds: float | None = None
) -> int:
    shell = [os.environ.get("COMSPEC", "cmd.exe"), "/c"] if os.name == "nt" else ["/bin/sh", "-c"]
    words, environment = workspace.command([*shell, command]), workspace.environment(dict(os.environ))
    with cancellable(subprocess.Popen, callbacks) as start:
        process = start(words, cwd=workspace.start_in, env=environment, **streams._asdict())
        try:
            return process.wait(seconds)
        finally:
            process.kill()
            process.wait()


def _ending_of(output: IO[bytes]) -> str:
    """From the start of a line, so that no secret is cut from the name that gives it away."""
    start = max(0, output.seek(0, os.SEEK_END) - _OUTPUT_KEPT)
    output.seek(start)
    text = output.read().decode(errors="replace")
    return text.partition("\n")[2] if start else text
