"""A job of a process pool belongs to whoever submitted it, whenever its worker was started."""

import os
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from context_time_machine.recorder.core.active import active
from context_time_machine.recorder.core.callers import Branch, Started
from context_time_machine.recorder.core.faults import report_fault
from context_time_machine.recorder.core.origin import runs_agents_code
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.core.players import Link
from context_time_machine.recorder.core.scope import NOWHERE, lent_scope
from context_time_machine.recorder.processes.links import RECORDING_ENTRY, link_here, named_by

runs_agents_code(__name__)


_NO_BLOCK: Link = {"for_jobs": f"{__name__}:outside_any_block", "branch": 0}

# While there are any, the hooks here must outlast the blocks.
used_in_a_block: weakref.WeakSet[Any] = weakref.WeakSet()


class _Job:
    def __init__(self, link: Link, function: Callable[..., Any]) -> None:
        self._link = link
        self._function = function
        self._submitter = os.getpid()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if os.getpid() == self._submitter:
            return self._function(*args, **kwargs)
        with ExitStack() as joined:
            self._attempt(lambda: joined.enter_context(named_by(self._link, "for_jobs")(self._link)))
            try:
                return self._function(*args, **kwargs)
            finally:
                self._attempt(joined.close)

    def _attempt(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as fault:
            # A job that went on without its player would be live.
            if self._link.get("entry", RECORDING_ENTRY) != RECORDING_ENTRY:
                raise
            report_fault(fault)


def _job_link(pool: Any, function: Any) -> Link | None:
    if isinstance(pool, getattr(sys.modules.get("multiprocessing.pool"), "ThreadPool", ())):
        return None
    link = link_here(function)
    if link is None:
        return _NO_BLOCK if pool in used_in_a_block else None
    if "for_jobs" not in link:
        return None
    used_in_a_block.add(pool)
    return link


@contextmanager
def outside_any_block(link: Link) -> Iterator[None]:
    """A worker that began in a block is otherwise a part of it for good."""
    players, recordings = active.players.copy(), active.recordings.copy()
    active.players.clear()
    active.recordings.clear()
    try:
        with lent_scope(NOWHERE):
            yield
    finally:
        active.players[:0], active.recordings[:0] = players, recordings


def _submit_hook(wrapped: Hook, pool: Any, args: Any, kwargs: Any) -> Any:
    # An executor takes its function by position alone, and may be given a job's `func` by keyword.
    if args and (link := _job_link(pool, args[0])):
        args = (_Job(link, args[0]), *args[1:])
    elif not args and "func" in kwargs and (link := _job_link(pool, kwargs["func"])):
        kwargs = kwargs | {"func": _Job(link, kwargs["func"])}
    return wrapped(*args, **kwargs)


def _chunks_hook(wrapped: Hook, pool: Any, args: Any, kwargs: Any) -> Any:
    """Below `map` and its kin. Each chunk has its own branch, so equal prompts keep their own answers."""
    tasks = wrapped(*args, **kwargs)
    link = _job_link(pool, Started.POOL_MAP)
    return tasks if link is None else _as_jobs(tasks, link, Branch(link["branch"]))


def _as_jobs(tasks: Iterator[tuple[Any, ...]], link: Link, branch: Branch) -> Iterator[tuple[Any, ...]]:
    for job, index, function, *arguments in tasks:
        yield job, index, _chunk_job(link, branch, function), *arguments


def _chunk_job(link: Link, branch: Branch, function: Callable[..., Any]) -> _Job:
    """It runs in the pool's own thread. Without a branch of its own, the job is still its submitter's."""
    try:
        link = link | {"branch": branch.child(Started.POOL_CHUNK).id}
    except Exception as fault:
        report_fault(fault)
    return _Job(link, function)


PATCH_POINTS = (
    PatchPoint("concurrent.futures.process", "ProcessPoolExecutor", "submit", lambda _: _submit_hook),
    PatchPoint("multiprocessing.pool", "Pool", "apply_async", lambda _: _submit_hook),
    PatchPoint("multiprocessing.pool", "Pool", "_guarded_task_generation", lambda _: _chunks_hook),
)
