"""Which recorded version of each file a private copy holds. A run's processes take turns to change it."""

import json
import sys
from collections import ChainMap
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager


class FileVersions:
    """A version is when it was found, and its place in its record. Tools may be served in another order."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._times: dict[str, list[float]] = {}
        self._read = 0

    @contextmanager
    def held(self) -> Iterator[MutableMapping[str, list[float]]]:
        """Nobody else changes the copy meanwhile. What is put in the dict is passed on."""
        with open(self._path, "a+b") as file:
            if sys.platform != "win32":
                import fcntl

                # Unlike `flock`, this is not passed on to a child that is forked meanwhile.
                fcntl.lockf(file, fcntl.LOCK_EX)
            file.seek(self._read)
            for line in file:
                self._times |= json.loads(line)
            newer: dict[str, list[float]] = {}
            self._read = file.tell()
            yield ChainMap(newer, self._times)
            file.write(json.dumps(newer).encode() + b"\n")
