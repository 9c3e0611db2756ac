"""Whether a call's process is still alive. These locks end with it, and no child inherits them."""

import os
import sys
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":

    def show(path: Path) -> int | None:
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
