"""Whether a call's process is still alive, and reading its reply. No child inherits these locks."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path


def set_reading(path: Path, is_reading: bool) -> None:
    """The file's size tells. It is not opened, since closing it again would end its lock."""
    with suppress(OSError):
        os.truncate(path, 0 if is_reading else 1)


def seconds_unread(path: Path) -> float:
    with suppress(OSError):
        status = path.stat()
        return time.time() - status.st_mtime if status.st_size else 0
    return 0


if sys.platform == "win32":

    def show(path: Path) -> int | None:
        with suppress(OSError):
            path.touch()
        return None

    def is_present(path: Path, pid: int) -> bool:
        return True

else:
    import fcntl

    def show(path: Path) -> int | None:
        """Gives a descriptor, to close when the call has ended."""
        with suppress(OSError):
            file = os.open(path, os.O_CREAT | os.O_WRONLY, 0o600)
            with suppress(OSError):
                fcntl.lockf(file, fcntl.LOCK_EX)
            return file
        return None

    def is_present(path: Path, pid: int) -> bool:
        if pid == os.getpid():
            return True
        try:
            with path.open("rb") as file:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError | PermissionError)
        return False
