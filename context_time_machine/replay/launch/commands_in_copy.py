"""The user's own shell commands, --setup and --verify, run in the workspace of a rerun or a fork."""

import os
import subprocess
import tempfile
from contextlib import suppress
from typing import IO, Any

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.replay.launch.real_folder import RealFolder

_VERIFY_SECONDS = 600
_OUTPUT_KEPT = 2000


def set_up(command: str, workspace: RealFolder, **streams: Any) -> None:
    if status := _start(command, workspace, **streams).wait():
        raise BadInput(f"the --setup command failed with exit status {status}, so nothing was run")


def verify(command: str, workspace: RealFolder) -> Json:
    """Its `exit_code`, which is None if it ran out of time, and the end of its `output`."""
    with tempfile.TemporaryFile() as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process, exit_code = _start(command, workspace, **streams), None
        try:
            with suppress(subprocess.TimeoutExpired):
                exit_code = process.wait(_VERIFY_SECONDS)
        finally:
            process.kill()
            process.wait()
        return {"exit_code": exit_code, "output": _ending_of(output)}


def _start(command: str, workspace: RealFolder, **options: Any) -> "subprocess.Popen[bytes]":
    shell = [os.environ.get("COMSPEC", "cmd.exe"), "/c"] if os.name == "nt" else ["/bin/sh", "-c"]
    environment = workspace.environment(dict(os.environ))
    return subprocess.Popen(
        workspace.command([*shell, command]), cwd=workspace.start_in, env=environment, **options
    )


def _ending_of(output: IO[bytes]) -> str:
    """From the start of a line, so that no secret is cut from the name that gives it away."""
    start = max(0, output.seek(0, os.SEEK_END) - _OUTPUT_KEPT)
    output.seek(start)
    text = output.read().decode(errors="replace")
    return text.partition("\n")[2] if start else text
