"""Where jobs run: any executor, or processes of our own."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

from context_time_machine.common.errors import BadInput

# Each may load the embedding model, so a large machine's every core would take gigabytes.
_MOST_BY_DEFAULT = 8


class Workers:
    """Somebody else's executor, which is neither restarted nor shut down."""

    # How many it is taken to have. That only decides how the work is cut up.
    count = 32

    def __init__(self, executor: Executor) -> None:
        self.executor = executor

    def check(self) -> None:
        """Called while nothing finishes. Raises if nothing ever will."""

    def withdraw(self, futures: Iterable[Future[Any]]) -> None:
        for future in futures:
            future.cancel()

    def restart(self) -> None:
        raise BadInput("the executor broke, as it does when a worker dies; give a new one, or none")


class _LocalProcesses(Workers):
    executor: ProcessPoolExecutor

    def __init__(self, count: int) -> None:
        self.count = count
        self._start()

    def withdraw(self, futures: Iterable[Future[Any]]) -> None:
        """`stop` does it. A pool whose workers are killed trips over futures that were cancelled."""

    def restart(self) -> None:
        self.stop()
        self._start()

    def stop(self) -> None:
        # Shutting down would wait for whatever is running. Python has no public way round that before 3.14.
        for process in list((self.executor._processes or {}).values()):
            process.kill()
        self.executor.shutdown(cancel_futures=True)

    def _start(self) -> None:
        self.executor = ProcessPoolExecutor(self.count, initializer=_settle_in)
        try:
            self.executor.submit(os.getpid).result()
        except BrokenExecutor:
            raise BadInput(
                'the workers did not start; in a script, call this under `if __name__ == "__main__":`'
            ) from None


@contextmanager
def local_processes(jobs: int | None, records: int) -> Iterator[Workers]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = _LocalProcesses(max(1, min(jobs or min(cores, _MOST_BY_DEFAULT), records)))
    try:
        yield workers
    finally:
        workers.stop()


def _settle_in() -> None:
    # Ctrl-C reaches the whole group, and is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The workers already fill the cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # The command collects seldom, which suits one record. A worker discards thousands, each in a cycle.
    gc.freeze()
    gc.set_threshold(5_000)
    threading.Thread(target=_end_with_the_parent, daemon=True).start()


def _end_with_the_parent() -> None:
    """A pool's workers would wait for ever for a parent that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
