"""A private copy for a fork whose tools run in this process: a `tm.fork` block's, or a direct fork's."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from context_time_machine.common.errors import BadInput
from context_time_machine.common.paths import is_in_a_copy, moved_to, real_working_folder
from context_time_machine.records.format.reader import Record
from context_time_machine.replay.launch.moved_copy import MovedCopy
from context_time_machine.replay.launch.origin import Origin
from context_time_machine.replay.launch.real_folder import RealFolder
from context_time_machine.replay.player.settings import PlayerSettings

# A process has one working folder.
_working_folder = threading.RLock()


@contextmanager
def working_in_a_copy(
    record: Record, step: int, settings: PlayerSettings, store: str, *, is_direct: bool = False
) -> Iterator[RealFolder]:
    """Direct forks take turns. A block may be waiting for the other, so it is refused instead."""
    if settings.in_place:
        yield RealFolder(Origin.of(record, real_working_folder()))
        return
    if not _working_folder.acquire(blocking=is_direct):
        raise _busy()
    try:
        if is_in_a_copy():
            raise _busy()
        with tempfile.TemporaryDirectory(prefix="timemachine-", ignore_cleanup_errors=True) as private:
            origin = Origin.of(record, os.getcwd(), step, is_direct=is_direct)
            copy = MovedCopy(origin, private, store=store, refuses_masks=not settings.allow_masks)
            with moved_to(copy.cwd):
                yield copy
    finally:
        _working_folder.release()


def _busy() -> BadInput:
    return BadInput(
        "another fork has this process's working folder for its private copy; "
        "fork with `run()`, which starts a process, or pass in_place=True"
    )
