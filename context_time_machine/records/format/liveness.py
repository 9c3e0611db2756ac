"""Whether a record's writer is still alive. The kernel drops a lock when its process dies."""

import sys
from contextlib import suppress
from pathlib import Path

from context_time_machine.records.format.layout import EVENTS_FILE

if sys.platform == "win32":

    def hold(descriptor: int) -> None:
        """Windows has no advisory locks, so an unfinished record always reads as incomplete."""

    def is_held(path: Path) -> bool:
        return False

else:
    import fcntl

    def hold(descriptor: int) -> None:
        # Some network file systems have no locks; the record then reads as incomplete until it ends.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)

    def is_held(path: Path) -> bool:
        try:
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


def is_being_written(folder: Path) -> bool:
    return is_held(folder / EVENTS_FILE)
