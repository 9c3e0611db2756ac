"""Reach a process that is not on standby, through the `sys.remote_exec` of Python 3.14 and later."""

import json
import os
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.user_files import private_folder, state_dir
from context_time_machine.recorder.attach import injected, target
from context_time_machine.recorder.attach.listener import REQUEST_ENTRY, STANDBY_ENTRY
from context_time_machine.recorder.processes import startup
from context_time_machine.records.format.store_commands import command_for

USE_STANDBY = "start it with `timemachine record --standby -- CMD`, or call `tm.standby()` in it"

# Only the same version of Python may make the call, so the target's own executable does.
_CALLER = """
import sys
print("%d.%d" % sys.version_info[:2])
try:
    sys.remote_exec(int(sys.argv[1]), sys.argv[2])
except Exception as error:
    while error:
        print(type(error).__name__, error)
        error = error.__cause__ or error.__context__
"""


class AttachRequest:
    """A request that waits in a file until the process's main thread next runs Python code.

    Python reports a script that has gone, so only the process removes that. Cancelling removes the
    request, without which the script does nothing.
    """

    def __init__(self, pid: int) -> None:
        self._pid = pid
        # Several machines may share a home folder.
        folder = Path(os.path.abspath(state_dir() / "attach" / socket.gethostname()))
        self._file = folder / f"{target.identity(pid)}.json"
        self._script = self._file.with_suffix(f".{os.urandom(4).hex()}.py")

    def send(self, request: Json) -> None:
        python = _python_to_call(self._pid)
        private_folder(self._file.parent.parent)
        _remove_leftovers(private_folder(self._file.parent))
        try:
            _create(self._file, json.dumps(request) + "\n")
        except FileExistsError:
            raise BadInput(
                f"process {self._pid} has yet to take up an earlier request; "
                f"wait for it, or cancel it with `timemachine record {self._pid} --stop`"
            ) from None
        try:
            _create(self._script, self._script_text())
            self._call(python)
        except (BadInput, OSError):
            self._script.unlink(missing_ok=True)
            self.cancel()
            raise

    def cancel(self) -> bool:
        """Whether there was a request that the process had not taken up."""
        try:
            self._file.unlink()
        except OSError:
            return False
        return True

    def has_arrived(self) -> bool:
        return not self._script.exists()

    def raise_if_failed(self) -> None:
        """A bootstrap that cannot load the recorder says so in a second line of the request's file."""
        with suppress(FileNotFoundError, json.JSONDecodeError):
            report = json.loads(self._file.read_bytes().partition(b"\n")[2])
            self.cancel()
            raise BadInput(
                f"process {self._pid} cannot load the recorder ({report['problem']}); "
                f"install this version of context-time-machine for {report['python']}, and start it again"
            )

    def _script_text(self) -> str:
        launch = {"entry": REQUEST_ENTRY, "request": str(self._file), "reports": str(self._file)}
        arguments = (str(self._script), startup.BOOTSTRAP_FILE, launch | startup.package_paths())
        return f"{Path(injected.__file__).read_text()}\nrun{arguments!a}\n"

    def _call(self, python: str) -> None:
        pid = self._pid
        if not target.shares_our_view(pid, self._script):
            raise BadInput(f"process {pid} is in a container or a sandbox; run this command inside that")
        if not (os.path.exists(python) and os.path.samefile(python, f"/proc/{pid}/exe")):
            raise BadInput(f"the Python of process {pid} has been replaced since it started; {USE_STANDBY}")
        command = [python, "-I", "-S", "-c", _CALLER, str(pid), str(self._script)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
        if done.returncode:
            said = done.stderr.strip().rpartition("\n")[2]
            raise BadInput(f"cannot run {python}, the Python of process {pid} ({said}); {USE_STANDBY}")
        version, *errors = done.stdout.splitlines()
        if errors:
            target.check(pid)
            raise _refusal(pid, version, errors)


def _python_to_call(pid: int) -> str:
    if not target.HAS_PROC:
        raise BadInput(f"process {pid} is not on standby, which it must be on this system; {USE_STANDBY}")
    try:
        python = target.python_of(pid)
    except PermissionError:
        raise _not_permitted(pid) from None
    if python is None:
        target.check(pid)
        fix = "give the id of the agent's own Python process"
        if under := target.pythons_under(pid):
            fix = f"give the id of a Python process that it started: {', '.join(map(str, under[:10]))}"
        raise BadInput(f"process {pid} is not Python; {fix}")
    return python


def _refusal(pid: int, version: str, errors: list[str]) -> BadInput:
    """`errors` are the exception of `sys.remote_exec` and its causes."""
    release = tuple(map(int, version.split(".")))
    runs = f"process {pid} runs Python {version}"
    if release < (3, 11):
        return BadInput(f"{runs}, and recording needs 3.11 or later; move the agent to one")
    if release < (3, 14):
        if target.launch_entry(pid) not in (None, STANDBY_ENTRY):
            return BadInput(
                f"process {pid} is already under `timemachine record`, `rerun` or `fork`; "
                f"`{command_for(target.launch_store(pid), 'sessions')}` lists the records"
            )
        return BadInput(f"{runs} and is not on standby, which it must be before 3.14; {USE_STANDBY}")
    if any(error.startswith("PermissionError") for error in errors):
        return _not_permitted(pid)
    if any("not enabled" in error for error in errors):
        return BadInput(
            f"process {pid} has remote debugging disabled; start it without PYTHON_DISABLE_REMOTE_DEBUG "
            "and -X disable-remote-debug, or with `timemachine record --standby -- CMD`"
        )
    return BadInput(f"Python cannot reach process {pid} ({errors[0]}); {USE_STANDBY}")


def _not_permitted(pid: int) -> BadInput:
    return BadInput(
        f"ptrace of process {pid} is not permitted (see kernel.yama.ptrace_scope, or a container's "
        f"CAP_SYS_PTRACE); to do without it, {USE_STANDBY}"
    )


def _create(path: Path, text: str) -> None:
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)


def _remove_leftovers(folder: Path) -> None:
    """Those of processes that ended before they ran their script."""
    for path in folder.iterdir():
        owner = path.name.partition(".")[0]
        pid = owner.partition("-")[0]
        if pid.isdigit() and target.identity(int(pid)) != owner:
            path.unlink(missing_ok=True)
