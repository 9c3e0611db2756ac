"""A record's request bodies, rebuilt from messages that are seldom read twice."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, Generic, TypeVar

from context_time_machine.common import jsonio
from context_time_machine.common.bounded import BoundedDict
from context_time_machine.records.format.context_snapshots import Snapshot
from context_time_machine.records.format.event_types import StoredHttpCall
from context_time_machine.records.format.reader import Record

T = TypeVar("T")

# An image may recur in thousands of messages, and is read out whole in each.
_BYTES_KEPT = 16 << 20
_ENTRY_BYTES = 200

# Bytes as they stand, or the lines of messages that are to be joined by commas.
_Part = bytes | Sequence[int]


class _Messages(dict[int, T], Generic[T]):
    """By line. Reads what it lacks, and forgets the older half of what it holds when that grows too large."""

    def __init__(self, read: Callable[[int], T], size_of: Callable[[T], int]) -> None:
        super().__init__()
        self._read = read
        self._size_of = size_of
        self._sizes: dict[int, int] = {}
        self._size = 0

    def __missing__(self, line: int) -> T:
        if self._size > _BYTES_KEPT:
            sizes = self._sizes.copy()
            for old in islice(sizes, (len(sizes) + 1) // 2):
                self.pop(old, None)
                self._size -= self._sizes.pop(old, 0)
        message = self[line] = self._read(line)
        size = self._sizes[line] = self._size_of(message) + _ENTRY_BYTES
        self._size += size
        return message

    def at(self, lines: Iterable[int]) -> list[T]:
        return list(map(self.__getitem__, lines))


class RequestBodies:
    """A body is the one that the agent made. With `as_sent`, it is what a fork's edits made of that."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self._parsed = _Messages(record.message, lambda message: len(jsonio.dumps(message)))
        self._encoded = _Messages(record.message_bytes, len)
        self._snapshots: BoundedDict[tuple[int, bool], Snapshot] = BoundedDict(256)
        # By their first line: lists that were compared lately, and their bytes. The next is mostly longer.
        self._joined: BoundedDict[int, tuple[Sequence[int], bytearray]] = BoundedDict(8)

    def parsed(self, call: StoredHttpCall, *, as_sent: bool = False) -> Any:
        """Its parts are shared with other bodies, and must not be changed."""
        snapshot = self._snapshot(call, as_sent)
        lists = {name: self._parsed.at(lines) for name, lines in snapshot.lists.items()}
        return snapshot.request | lists if lists else snapshot.request

    def opening(self, call: StoredHttpCall, history_field: str) -> Any:
        """`parsed`, with only the first message of its history."""
        snapshot = self._snapshot(call, as_sent=False)
        lists = {
            name: self._parsed.at(lines[:1] if name == history_field else lines)
            for name, lines in snapshot.lists.items()
        }
        return snapshot.request | lists if lists else snapshot.request

    def encoded(self, call: StoredHttpCall, *, as_sent: bool = False) -> bytes:
        return b"".join(
            part if isinstance(part, bytes) else b",".join(self._encoded.at(part))
            for part in self._parts(call, as_sent)
        )

    def is_verbatim(self, call: StoredHttpCall, body: bytes) -> bool:
        """For one thread at a time."""
        position = 0
        for part in self._parts(call, as_sent=False):
            piece = part if isinstance(part, bytes) else self._join(part)
            if not body.startswith(piece, position):
                return False
            position += len(piece)
        return position == len(body)

    def _join(self, lines: Sequence[int]) -> bytearray:
        known, joined = self._joined.pop(lines[0], ([], bytearray()))
        if not known or lines[: len(known)] != known:
            known, joined = lines[:1], bytearray(self._encoded[lines[0]])
        joined += b",".join([b"", *self._encoded.at(lines[len(known) :])])
        return self._joined.put(lines[0], (lines, joined))[1]

    def _parts(self, call: StoredHttpCall, as_sent: bool) -> list[_Part]:
        """With no spaces, the whole is byte for byte what the SDKs send."""
        snapshot = self._snapshot(call, as_sent)
        if isinstance(snapshot.request, str | None):
            return [(snapshot.request or "").encode(errors="replace")]
        if not snapshot.lists:
            return [jsonio.dumps(snapshot.request)]
        parts: list[_Part] = []
        between = b"{"
        for name, value in snapshot.request.items():
            between += jsonio.dumps(name) + b":"
            if name in snapshot.lists:
                parts += [between + b"[", snapshot.lists[name] or b""]
                between = b"],"
            else:
                between += jsonio.dumps(value) + b","
        return [*parts, between[:-1] + b"}"]

    def _snapshot(self, call: StoredHttpCall, as_sent: bool) -> Snapshot:
        key = (call.start.number, as_sent and call.start.original is not None)
        return self._snapshots.get(key) or self._snapshots.put(
            key, self.record.snapshot(call, original=not as_sent)
        )
