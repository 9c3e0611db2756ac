"""Any operation in a process of its own, which a server can watch and cancel. No hook touches the server."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from context_time_machine.common.errors import BadInput, OptionStyle, RecordNotFound, TimeMachineError
from context_time_machine.common.wording import safe
from context_time_machine.recorder.notices import notify
from context_time_machine.replay.callbacks import OWN_STREAMS, Callbacks, Progress

# The files in a job's folder, which only this user can open.
_REQUEST, _OUTPUT, _PROGRESS, _CANCEL, _ENDING = "request", "output", "progress", "cancel", "ending"
_OUTPUT_SHOWN = 8000
_SECONDS_TO_CANCEL, _SECONDS_TO_INTERRUPT = 6, 2

State = Literal["running", "done", "stopped", "failed"]


@dataclass(frozen=True)
class JobReport:
    state: State
    progress: Progress | None
    # The end of its notices, and of what the agent's program has printed.
    output: str
    error: str | None = None
    # What the operation's `run` gave. A job that was stopped, or failed, may have one too.
    result: Any = None


class OperationJob:
    """Starting one is the consent to its plan, so quote that first. Errors are worded in `style`."""

    def __init__(self, request: Any, style: OptionStyle = "json") -> None:
        """`request` is that of any module in this package. It must name its records, and not hold them."""
        try:
            spelled = pickle.dumps((request, style, os.getpid()))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise BadInput(f"the request cannot be sent to another process: {error}") from None
        self.id, self.request = os.urandom(6).hex(), request
        self._folder = folder = Path(tempfile.mkdtemp(prefix="timemachine-"))
        (folder / _REQUEST).write_bytes(spelled)
        with (folder / _OUTPUT).open("wb") as output:
            self._process = subprocess.Popen(
                # -P, so that no file in the working folder is taken for one of our modules.
                [sys.executable, "-P", "-m", __name__, str(folder)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=os.environ | {"PYTHONUNBUFFERED": "1"},
                start_new_session=True,
            )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def report(self) -> JobReport:
        is_running = self.is_running
        with (self._folder / _OUTPUT).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _OUTPUT_SHOWN))
            output = safe(file.read().decode(errors="replace"))
        progress = _read(self._folder / _PROGRESS)
        if is_running:
            return JobReport("running", progress, output)
        died = (None, "the job's process died", (self._folder / _CANCEL).exists())
        result, error, was_stopped = _read(self._folder / _ENDING) or died
        if was_stopped:
            return JobReport("stopped", progress, output, None, result)
        return JobReport("failed" if error else "done", progress, output, error, result)

    def cancel(self) -> None:
        """Returns once it has ended. Code that we do not control, such as a tool, may need force."""
        if not self.is_running:
            return
        (self._folder / _CANCEL).touch()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_CANCEL)
        self._process.send_signal(signal.SIGINT)
        try:
            self._process.wait(_SECONDS_TO_INTERRUPT)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def close(self) -> None:
        self.cancel()
        shutil.rmtree(self._folder, ignore_errors=True)


class Jobs:
    """A server's jobs. Those still running when it closes are cancelled, since nobody could any more."""

    def __init__(self) -> None:
        self._jobs: dict[str, OperationJob] = {}

    def start(self, request: Any) -> OperationJob:
        job = OperationJob(request)
        return self._jobs.setdefault(job.id, job)

    def find(self, id: str, kind: type) -> OperationJob:
        """`kind` is the type of its request."""
        if id not in self._jobs or type(self._jobs[id].request) is not kind:
            raise RecordNotFound(f"this server started no job {id!r}; look for its record among the sessions")
        return self._jobs[id]

    def running(self, kind: type) -> list[OperationJob]:
        return [job for job in list(self._jobs.values()) if type(job.request) is kind and job.is_running]

    def close(self) -> None:
        for job in list(self._jobs.values()):
            job.close()


def _read(path: Path) -> Any:
    with suppress(FileNotFoundError):
        return pickle.loads(path.read_bytes())
    return None


def _write(path: Path, value: object) -> None:
    unfinished = path.with_suffix(".new")
    unfinished.write_bytes(pickle.dumps(value))
    unfinished.replace(path)


def _work(folder: Path) -> None:
    # A server that was started in the background ignores Ctrl-C, and would pass that on.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    request, style, server = _read(folder / _REQUEST)
    operation, cancelled = import_module(type(request).__module__), threading.Event()

    def is_cancelled() -> bool:
        # With the server gone, nobody could stop its spending.
        if (folder / _CANCEL).exists() or os.getppid() != server:
            cancelled.set()
        return cancelled.is_set()

    callbacks = Callbacks(
        consent=True,
        progress=lambda progress: _write(folder / _PROGRESS, progress),
        is_cancelled=is_cancelled,
        notice=notify,
        streams=OWN_STREAMS,
    )
    plan = result = error = None
    try:
        plan = operation.plan(request)
        result = operation.run(plan, callbacks)
        error = getattr(result, "error", None)
    except TimeMachineError as raised:
        error = raised.worded(style)
    except (OSError, KeyboardInterrupt) as raised:
        error = str(raised) or "it was interrupted"
        is_cancelled()
    if result is None:
        result = getattr(plan, "partial_result", None)
    _write(folder / _ENDING, (result, error, cancelled.is_set()))


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
