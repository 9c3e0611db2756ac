"""A fork in a process of its own, which a server can watch and stop. Its hooks never touch the server."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from context_time_machine.analysis.session.loader import load
from context_time_machine.common import jsonio
from context_time_machine.common.errors import RecordNotFound, TimeMachineError
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import safe
from context_time_machine.operations.fork_request import ForkOrder, OrderedEdit
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.fork.report import ForkReport, was_interrupted
from context_time_machine.replay.launch.restart import without_asking

_ORDER, _OUTPUT, _RECORD, _OUTCOME = "order.json", "output", "record", "outcome.json"
_OUTPUT_SHOWN = 8000
_PATIENCE = 5

State = Literal["running", "done", "stopped", "failed"]


@dataclass(frozen=True)
class ReplyPair:
    """The fork's reply beside the parent's. A step is None where that run had ended."""

    step: int | None
    parent_step: int | None
    before: str | None
    after: str | None
    changed: bool


@dataclass(frozen=True)
class ChangedFile:
    """How one of the fork's files differs from the parent's at the end."""

    path: str
    change: Literal["added", "modified", "deleted"]


@dataclass(frozen=True, kw_only=True)
class ForkResult:
    served_steps: int
    live_steps: int
    tokens_spent: int
    tokens_saved: int
    first_changed_step: int | None
    replies: list[ReplyPair]
    files: list[ChangedFile]
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    job_id: str
    parent: str
    step: int
    state: State
    # The new record, from when it is begun. One in which nothing ran for real is not kept.
    session_id: str | None
    # The end of what the agent's program has printed.
    output: str
    error: str | None = None
    result: ForkResult | None = None


class ForkJob:
    def __init__(self, record: Path, order: ForkOrder, root: Path) -> None:
        self.id = os.urandom(6).hex()
        self._parent, self._step = record.name, order.step
        self._was_stopped = False
        self._folder = folder = Path(tempfile.mkdtemp(prefix="timemachine-"))
        job = {"record": str(record), "root": str(root), "order": order}
        (folder / _ORDER).write_text(jsonio.dumps_strictly(job))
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

    def status(self) -> JobStatus:
        is_running = self.is_running
        with (self._folder / _OUTPUT).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _OUTPUT_SHOWN))
            output = safe(file.read().decode(errors="replace"))
        ending = {} if is_running else jsonio.loads(self._read(_OUTCOME) or b"{}")
        session_id = ending.get("session_id", self._read(_RECORD).decode() or None)
        error = ending.get("error") if ending or is_running else "the fork's process died"
        is_stopped = self._was_stopped and not (ending.get("result") and not ending.get("is_interrupted"))
        result = ending.get("result")
        return JobStatus(
            job_id=self.id,
            parent=self._parent,
            step=self._step,
            state="running" if is_running else "stopped" if is_stopped else "failed" if error else "done",
            session_id=session_id,
            output=output,
            error=None if is_stopped else error,
            result=result and _read_result(result),
        )

    def stop(self) -> None:
        """As Ctrl-C would, and by force if that is ignored."""
        if self.is_running:
            self._was_stopped = True
            self._process.send_signal(signal.SIGINT)
            try:
                self._process.wait(_PATIENCE)
            except subprocess.TimeoutExpired:
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _read(self, name: str) -> bytes:
        with suppress(FileNotFoundError):
            return (self._folder / name).read_bytes()
        return b""


class ForkJobs:
    """A server's forks. Those still running when it closes are stopped, since nobody could any more."""

    def __init__(self) -> None:
        self._jobs: dict[str, ForkJob] = {}

    def start(self, record: Path, order: ForkOrder, root: Path) -> ForkJob:
        job = ForkJob(record, order, root)
        return self._jobs.setdefault(job.id, job)

    def find(self, id: str) -> ForkJob:
        if id not in self._jobs:
            raise RecordNotFound(
                f"this server started no fork {id!r}; look for its record among the sessions"
            )
        return self._jobs[id]

    def running(self) -> list[JobStatus]:
        return [job.status() for job in list(self._jobs.values()) if job.is_running]

    def close(self) -> None:
        for job in list(self._jobs.values()):
            job.close()


def _read_result(fields: Json) -> ForkResult:
    fields["replies"] = [ReplyPair(**each) for each in fields["replies"]]
    fields["files"] = [ChangedFile(**each) for each in fields["files"]]
    return ForkResult(**fields)


def _result_of(report: ForkReport) -> ForkResult:
    replies, first_changed = [ReplyPair(**reply) for reply in report.replies], report.first_changed_step
    if was_interrupted(report):
        # A call that was cut off is no different reply.
        cut = {None, *(turn.turn_number for turn in load(report.path).turns if turn.status == "cancelled")}
        replies = [reply for reply in replies if reply.step not in cut]
        first_changed = next((reply.step for reply in replies if reply.changed), None)
    return ForkResult(
        served_steps=report.served_steps,
        live_steps=report.live_steps,
        tokens_spent=report.tokens_spent,
        tokens_saved=report.tokens_saved,
        first_changed_step=first_changed,
        replies=replies,
        files=[ChangedFile(file["path"], file["change"]) for file in report.files],
        notes=[*filter(None, [report.stopped]), *report.notes],
    )


def _work(folder: Path) -> None:
    # A server that was started in the background ignores Ctrl-C, and would pass that on.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    job = jsonio.loads((folder / _ORDER).read_bytes())
    order = ForkOrder(**job["order"] | {"edits": [OrderedEdit(**each) for each in job["order"]["edits"]]})
    fork = error = None
    try:
        draft = order.applied_to(Draft(load(Path(job["record"])), order.step))
        fork, how = order.prepare(draft, job["root"], without_asking(order.trust), str(folder / _RECORD))
        fork.start(how)
    except (TimeMachineError, OSError, KeyboardInterrupt) as raised:
        error = str(raised) or "it was interrupted"
    report = fork.report if fork else None
    ending = {
        "session_id": report and report.id,
        "error": error or (report and report.error),
        "is_interrupted": bool(report and was_interrupted(report)),
        "result": report and _result_of(report),
    }
    draft_file = folder / f"{_OUTCOME}.new"
    draft_file.write_text(jsonio.dumps_strictly(ending))
    draft_file.replace(folder / _OUTCOME)


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
