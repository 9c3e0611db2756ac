"""A record's request bodies, rebuilt from messages that are each read once."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

from context_time_machine.errors import DamagedRecord
from context_time_machine.records import jsonio
from context_time_machine.records.bounded import BoundedDict
from context_time_machine.records.events import Call
from context_time_machine.records.reader import Record
from context_time_machine.records.snapshots import Snapshot


class RequestBodies:
    """A body is the one that the agent made. With `as_sent`, it is what a fork's edits made of that."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self._message = cache(record.message)
        self._message_bytes = cache(record.message_bytes)
        self._snapshots: BoundedDict[tuple[int, bool], Snapshot] = BoundedDict(256)
        self._ready: BoundedDict[int, list[list[bytes]]] = BoundedDict(128)

    def parsed(self, call: Call, *, as_sent: bool = False) -> Any:
        """Its parts are shared with other bodies, and must not be changed."""
        snapshot = self._snapshot(call, as_sent)
        lists = {name: list(map(self._message, lines)) for name, lines in snapshot.lists.items()}
        return snapshot.request | lists if lists else snapshot.request

    def encoded(self, call: Call, *, as_sent: bool = False) -> bytes:
        return b"".join(b",".join(run) for run in self._runs(call, as_sent))

    def is_verbatim(self, call: Call, body: bytes) -> bool:
        position = 0
        for run in self._ready.get(call.start.number) or self._runs(call, as_sent=False):
            if not body.startswith(piece := b",".join(run), position):
                return False
            position += len(piece)
        return position == len(body)

    def read_ahead(self, calls: Iterable[Call]) -> None:
        """Reading many in a row takes a fraction of the time of reading each between two SDK calls."""
        with suppress(DamagedRecord):
            for call in calls:
                if not self.is_ready(call):
                    self._ready.put(call.start.number, self._runs(call, as_sent=False))

    def is_ready(self, call: Call) -> bool:
        return call.start.number in self._ready

    def _runs(self, call: Call, as_sent: bool) -> list[list[bytes]]:
        """Each is to be joined by commas. With no spaces, the whole is byte for byte what the SDKs send."""
        snapshot = self._snapshot(call, as_sent)
        if isinstance(snapshot.request, str | None):
            return [[(snapshot.request or "").encode(errors="replace")]]
        if not snapshot.lists:
            return [[jsonio.dumps(snapshot.request)]]
        runs: list[list[bytes]] = []
        between = b"{"
        for name, value in snapshot.request.items():
            between += jsonio.dumps(name) + b":"
            if name in snapshot.lists:
                runs += [[between + b"["], list(map(self._message_bytes, snapshot.lists[name]))]
                between = b"],"
            else:
                between += jsonio.dumps(value) + b","
        return [*runs, [between[:-1] + b"}"]]

    def _snapshot(self, call: Call, as_sent: bool) -> Snapshot:
        key = (call.start.number, as_sent and "original" in call.start.fields)
        return self._snapshots.get(key) or self._snapshots.put(
            key, self.record.snapshot(call, original=not as_sent)
        )
