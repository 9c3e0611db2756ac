"""Scratch space for work that may not fit in memory. Its files are private, nameless and made on need."""

import os
import pickle
import sqlite3
import struct
import tempfile
import threading
import weakref
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any, Generic, TypeVar, overload

from context_time_machine.common.errors import TimeMachineError

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

HELD_BYTES = 8 << 20
HELD_ENTRIES = 20_000

_LENGTH = struct.Struct("<Q")
_FIRST_READ = 2048

_pinned: weakref.WeakValueDictionary[bytes, "Pinned"] = weakref.WeakValueDictionary()


class Pinned:
    """Stays in memory when a value that refers to it is put aside. Its owner must keep it alive."""

    def __init__(self) -> None:
        self._token = os.urandom(8)
        _pinned[self._token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_pinned, (self._token,)


def _find_pinned(token: bytes) -> Pinned:
    return _pinned[token]


@contextmanager
def using_scratch_files() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise TimeMachineError(
            f"cannot write a temporary file: {cause}; free some space, or set TMPDIR to a larger disk"
        ) from None


class Spool(Pinned):
    """Bytes and values, each found again by the offset that it was given. Any thread may read.

    Only what this process pickled is unpickled: no other can open the file.
    """

    def __init__(self) -> None:
        super().__init__()
        self._file: IO[bytes] | None = None
        self._written = 0
        self._held = bytearray()
        self._lock = threading.Lock()

    def write(self, data: bytes) -> int:
        if len(self._held) > HELD_BYTES:
            self._flush()
        offset = self._written + len(self._held)
        self._held += _LENGTH.pack(len(data))
        self._held += data
        return offset

    def read(self, offset: int) -> bytes:
        if (start := offset - self._written) >= 0:
            end = start + _LENGTH.size + _LENGTH.unpack_from(self._held, start)[0]
            return bytes(memoryview(self._held)[start + _LENGTH.size : end])
        first = self._from_file(offset, _FIRST_READ)
        (length,) = _LENGTH.unpack_from(first)
        if _LENGTH.size + length <= len(first):
            return first[_LENGTH.size : _LENGTH.size + length]
        return self._from_file(offset + _LENGTH.size, length)

    def put(self, value: Any) -> int:
        return self.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))

    def get(self, offset: int) -> Any:
        return pickle.loads(self.read(offset))

    def _flush(self) -> None:
        with using_scratch_files():
            if self._file is None:
                self._file = file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, file.close)
            self._file.seek(self._written)
            done = 0
            while done < len(self._held):
                done += self._file.write(memoryview(self._held)[done:])
        self._written, self._held = self._written + done, bytearray()

    def _from_file(self, offset: int, length: int) -> bytes:
        assert self._file is not None
        # A forked child shares the file's position, so no lock of ours could guard it.
        if hasattr(os, "pread"):
            return os.pread(self._file.fileno(), length, offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.read(length)


class LazySequence(Sequence[V]):
    """Each item is read when it is asked for, by its key: an index into another list, or an offset."""

    def __init__(self, read: Callable[[int], V], keys: Sequence[int]) -> None:
        self._read, self._keys = read, keys

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[V]:
        return map(self._read, self._keys)

    @overload
    def __getitem__(self, index: int) -> V: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[V]: ...
    def __getitem__(self, index: int | slice) -> V | Sequence[V]:
        if isinstance(index, slice):
            return LazySequence(self._read, self._keys[index])
        return self._read(self._keys[index])


class Spooled(LazySequence[V]):
    """A list that holds eight bytes for each item. What it gives is a copy: assign it to change it.

    An iteration also gives the items that are appended meanwhile.
    """

    _keys: "array[int]"

    def __init__(self, spool: Spool, items: Iterable[V] = ()) -> None:
        super().__init__(spool.get, array("q", map(spool.put, items)))
        self._put = spool.put

    def __setitem__(self, index: int, item: V) -> None:
        self._keys[index] = self._put(item)

    def append(self, item: V) -> None:
        self._keys.append(self._put(item))

    def extend(self, items: Iterable[V]) -> None:
        self._keys.extend(map(self._put, items))

    def pop(self) -> V:
        return self._read(self._keys.pop())


class SpillDict(Generic[K, V]):
    """A dict of small values, other than None, whose older entries move to a temporary database.

    Keys are told apart by `repr`. A value that is changed must be assigned again.
    """

    def __init__(self) -> None:
        self._held: dict[K, V | None] = {}
        self._database: sqlite3.Connection | None = None

    def __contains__(self, key: K) -> bool:
        return self.get(key) is not None

    def __getitem__(self, key: K) -> V:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: K, value: V | None) -> None:
        self._held[key] = value
        if len(self._held) > HELD_ENTRIES:
            self._move_oldest()

    def get(self, key: K) -> V | None:
        if key in self._held or self._database is None:
            return self._held.get(key)
        row = self._database.execute("SELECT value FROM entries WHERE key = ?", (repr(key),)).fetchone()
        value: V | None = row and pickle.loads(row[0])
        return value

    def setdefault(self, key: K, value: V) -> V:
        if (known := self.get(key)) is not None:
            return known
        self[key] = value
        return value

    def pop(self, key: K) -> V | None:
        value = self.get(key)
        if self._database is None:
            self._held.pop(key, None)
        elif value is not None:
            # None hides whatever the database has under this key.
            self[key] = None
        return value

    def _move_oldest(self) -> None:
        oldest = list(islice(self._held, len(self._held) // 2 + 1))
        rows = [(repr(key), pickle.dumps(self._held.pop(key), pickle.HIGHEST_PROTOCOL)) for key in oldest]
        with using_scratch_files():
            if self._database is None:
                # With no name, SQLite makes a temporary file and removes it at once.
                self._database = sqlite3.connect("", check_same_thread=False)
                weakref.finalize(self, self._database.close)
                self._database.execute("PRAGMA journal_mode = OFF")
                self._database.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value) WITHOUT ROWID")
            with self._database:
                self._database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", sorted(rows))


def grouped(keys: Iterable[Hashable]) -> Iterator[Sequence[int]]:
    """For each distinct key, in order of first appearance, the positions at which it stands."""
    latest: SpillDict[Hashable, int] = SpillDict()
    firsts, following = array("q"), array("q")
    for position, key in enumerate(keys):
        following.append(0)
        if (earlier := latest.get(key)) is None:
            firsts.append(position)
        else:
            following[earlier] = position
        latest[key] = position
    del latest
    for position in firsts:
        group = array("q", [position])
        while position := following[position]:
            group.append(position)
        yield group
