"""The paths that a repository tracks. Git does not ignore one of those, whatever its patterns say."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# An entry's times, inode, mode, owner, size and object name come before its flags.
_FLAGS_AT = 60
_HAS_MORE_FLAGS = 0x4000


def tracked_paths(index: Path) -> set[str]:
    """With the folders that hold them. An index that cannot be read tracks nothing."""
    paths: set[str] = set()
    with suppress(OSError, ValueError, IndexError, struct.error):
        for path in map(os.fsdecode, list(_names(index.read_bytes()))):
            while path and path not in paths:
                paths.add(path)
                path = path.rpartition("/")[0]
    return paths


def _names(data: bytes) -> Iterator[bytes]:
    version, count = struct.unpack_from(">II", data, 4)
    start, name = 12, b""
    for _ in range(count):
        (flags,) = struct.unpack_from(">H", data, start + _FLAGS_AT)
        at = start + _FLAGS_AT + (4 if flags & _HAS_MORE_FLAGS else 2)
        if version < 4:
            end = data.index(b"\0", at)
            name, start = data[at:end], start + (end - start + 8) // 8 * 8
        else:
            # Version 4 says how much of the previous name to drop.
            dropped = data[at] & 127
            while data[at] & 128:
                at += 1
                dropped = (dropped + 1) << 7 | data[at] & 127
            end = data.index(b"\0", at + 1)
            name, start = name[: len(name) - dropped] + data[at + 1 : end], end + 1
        yield name
