"""Share the records out, and carry on when a worker dies."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from functools import partial
from pathlib import Path
from typing import Any

from context_time_machine.analysis.fleet.job import Job, RecordOutcome
from context_time_machine.analysis.fleet.workers import Workers
from context_time_machine.common.errors import BadInput, TimeMachineError

Batch = list[Path]

# A batch is worth sending, and still soon done.
_MOST_RECORDS, _ENOUGH_STEPS = 32, 1000
_BATCHES_A_WORKER = 4
_WAIT_SECONDS, _WAITS_BEFORE_A_CHECK = 0.1, 50


def findings(
    job: Job[Any], steps: Mapping[Path, int], workers: Workers, checkpoint: Callable[[], None]
) -> Generator[RecordOutcome[Any], None, None]:
    """One for each folder, as they come. `steps` is roughly how long each record is.

    `checkpoint` is called often, and may raise to end the work.
    """
    waiting = deque(_batches(steps, workers.count))
    while waiting:
        suspects: Batch = []
        yield from _until_a_death(job, waiting, workers, 2 * workers.count, suspects, checkpoint)
        # A death fails all that was under way, so each is tried alone to find which caused it.
        for folder in suspects:
            fatal: Batch = []
            yield from _until_a_death(job, deque([[folder]]), workers, 1, fatal, checkpoint)
            if fatal:
                problem = f"the worker died while it read record {folder.name}, perhaps for lack of memory"
                yield RecordOutcome(folder, problem=problem)


def _batches(steps: Mapping[Path, int], workers: int) -> Iterator[Batch]:
    """The longest first, so that no worker is left with one at the end."""
    most = min(_MOST_RECORDS, len(steps) // (_BATCHES_A_WORKER * workers))
    batch: Batch = []
    for folder in sorted(steps, key=lambda path: -steps[path]):
        batch.append(folder)
        if len(batch) >= most or sum(steps[path] for path in batch) >= _ENOUGH_STEPS:
            yield batch
            batch = []
    if batch:
        yield batch


def _until_a_death(
    job: Job[Any],
    waiting: deque[Batch],
    workers: Workers,
    at_once: int,
    suspects: Batch,
    checkpoint: Callable[[], None],
) -> Iterator[RecordOutcome[Any]]:
    running: dict[Future[list[RecordOutcome[Any]]], Batch] = {}
    is_broken = False
    try:
        while running or (waiting and not is_broken):
            try:
                while waiting and not is_broken and len(running) < at_once:
                    # With no arguments, since Dask would search those for its own tasks.
                    running[workers.executor.submit(partial(job.run, waiting[0]))] = waiting[0]
                    waiting.popleft()
            except BrokenExecutor:
                is_broken = True
            except Exception as error:
                workers.check()
                raise BadInput(f"the executor takes no work: {error}") from error
            for _ in range(_WAITS_BEFORE_A_CHECK):
                checkpoint()
                if (done := wait(running, _WAIT_SECONDS, FIRST_COMPLETED).done) or not running:
                    break
            if not done:
                workers.check()
            for future in done:
                batch = running.pop(future)
                try:
                    yield from future.result()
                except TimeMachineError:
                    raise
                except BrokenExecutor:
                    is_broken = True
                    suspects += batch
                except CancelledError:
                    workers.check()
                    raise BadInput("the executor cancelled the work; check that it is running") from None
                except Exception as error:
                    # Dask's word for it, and its executor carries on.
                    if type(error).__name__ != "KilledWorker":
                        raise BadInput(
                            f"a worker could not take its job ({error!r}); it needs this package, "
                            "and any strategy as a function that it can import"
                        ) from error
                    suspects += batch
    finally:
        workers.withdraw(running)
    if is_broken:
        workers.restart()
