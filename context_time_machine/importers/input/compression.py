"""Read a file through its compression, which is known by its first bytes."""

import gzip
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

from context_time_machine.importers.input.documents import Unreadable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# The endings that are no part of what a file is called.
SUFFIXES = (".gz", ".gzip", ".zst", ".zstd")

_SIGNATURES = {
    "gzip": re.compile(rb"\x1f\x8b"),
    # A frame of data, or one to skip, which pzstd writes first.
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "bzip2": re.compile(rb"BZh[1-9]1AY&SY"),
}
_LONGEST_SIGNATURE = 10


def compression_of(head: bytes) -> str | None:
    return next((name for name, signature in _SIGNATURES.items() if signature.match(head)), None)


@contextmanager
def decompressed(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """From its start, a piece at a time. A file that is not compressed is given as it is."""
    file.seek(0)
    compression = compression_of(file.read(_LONGEST_SIGNATURE))
    file.seek(0)
    if compression is None:
        yield file
        return
    if compression not in ("gzip", "zstd"):
        raise Unreadable("the file", f"is compressed with {compression}; unpack it, or use gzip or zstd")
    try:
        with (
            gzip.GzipFile(fileobj=file, mode="rb") if compression == "gzip" else zstd.ZstdFile(file) as plain
        ):
            yield cast(IO[bytes], plain)
    except EOFError:
        raise Unreadable(f"the {compression} data", "is cut off; copy or compress the file again") from None
    except (gzip.BadGzipFile, zlib.error, zstd.ZstdError) as error:
        raise Unreadable(
            f"the {compression} data", f"cannot be unpacked ({error}); copy or compress the file again"
        ) from None
