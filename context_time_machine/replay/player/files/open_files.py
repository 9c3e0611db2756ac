"""A frozen tool's change may be to a file that the agent holds open."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_LOG, _LOG_INDEX = "-wal", "-shm"
_LOG_INDEX_HEADER = 96


def is_rebuilt_by_sqlite(path: str) -> bool:
    return path.endswith(_LOG_INDEX) and os.path.exists(path.removesuffix(_LOG_INDEX) + _LOG)


@contextmanager
def keeping_open_files_in_step(path: str) -> Iterator[None]:
    """Whatever was writing at the file's end goes on at its new end."""
    writers = list(_writing_at_the_end(os.stat(path)))
    yield
    for descriptor in writers:
        os.lseek(descriptor, 0, os.SEEK_END)
    if path.endswith(_LOG):
        # SQLite reads its log again when the index has no valid header.
        with suppress(OSError), open(path.removesuffix(_LOG) + _LOG_INDEX, "r+b") as index:
            index.write(bytes(_LOG_INDEX_HEADER))


def _writing_at_the_end(file: os.stat_result) -> Iterator[int]:
    if not os.path.isdir("/dev/fd"):
        return
    import fcntl

    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            is_writer = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
            is_it = is_writer and os.path.samestat(os.fstat(descriptor), file)
            if is_it and os.lseek(descriptor, 0, os.SEEK_CUR) == file.st_size:
                yield descriptor
