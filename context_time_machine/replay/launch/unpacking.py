"""Write blobs out as files: `python -IS unpacking.py`, given a list of each one's object, path and mode.

It is a script, so that several can start at once. Threads would spend longer waiting for each other.
"""

import marshal
import os
import sys
import zlib

_PAGE = 1 << 16


def _all_of(descriptor: int) -> bytes:
    data = os.read(descriptor, _PAGE)
    return data + os.read(descriptor, os.fstat(descriptor).st_size) if len(data) == _PAGE else data


if __name__ == "__main__":
    os.umask(0)
    for source, target, mode in marshal.loads(sys.stdin.buffer.read()):
        descriptor = os.open(source, os.O_RDONLY)
        header, _, content = zlib.decompress(_all_of(descriptor)).partition(b"\0")
        os.close(descriptor)
        descriptor = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        if header != b"blob %d" % len(content) or os.write(descriptor, content) != len(content):
            sys.exit(1)
        os.close(descriptor)
