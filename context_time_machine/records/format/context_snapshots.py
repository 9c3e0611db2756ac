"""Snapshots: a request as its parameters, plus ranges into messages.jsonl."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from context_time_machine.common import jsonio
from context_time_machine.common.bounded import BoundedDict
from context_time_machine.records.format.message_pool import MessageWriter
from context_time_machine.records.format.payloads import LONG
from context_time_machine.records.format.request_ranges import (
    FIELD_END,
    FIELD_NAME,
    LIST_OF_OBJECTS,
    OBJECT_START,
    RecentListValues,
    expect,
    value_at,
)


class ListFields(NamedTuple):
    """The names of the requests' top-level lists whose entries go to messages.jsonl."""

    histories: tuple[str, ...]
    tools: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A request, with None in place of each list that `lists` gives as lines of messages.jsonl."""

    request: Any
    lists: dict[str, Sequence[int]]


@dataclass(frozen=True, slots=True)
class _Frame:
    """What surrounds a request's history, as sent and as stored. It seldom changes between steps."""

    history: RecentListValues
    # Up to and including the first message's opening brace.
    sent_before: bytes
    sent_after: bytes
    stored_before: bytes
    stored_after: bytes


class SnapshotWriter:
    def __init__(
        self, pool: MessageWriter, pack_parameter: Callable[[bytes], bytes], fields: ListFields
    ) -> None:
        self._history_fields = [jsonio.dumps(name) for name in fields.histories]
        self._histories = {
            jsonio.dumps(name): RecentListValues(pool) for name in (*fields.histories, *fields.tools)
        }
        self._pack_parameter = pack_parameter
        self._parameters: BoundedDict[bytes, tuple[bytes, bytes]] = BoundedDict(256)
        self._frame: _Frame | None = None

    def split(self, body: bytes) -> bytes:
        """Raises ValueError or RecursionError unless `body` is a JSON object with some field."""
        frame = self._frame
        if frame and body.startswith(frame.sent_before) and body.endswith(frame.sent_after):
            ranges, end = frame.history.store(body, len(frame.sent_before) - 1)
            if end + len(frame.sent_after) == len(body):
                return frame.stored_before + jsonio.dumps(ranges) + frame.stored_after
        return self._split_each_field(body)

    def _split_each_field(self, body: bytes) -> bytes:
        fields: list[bytes] = []
        lists: dict[bytes, tuple[int, int, bytes]] = {}
        position = expect(OBJECT_START, body, 0).end()
        while not fields or position < len(body):
            field = expect(FIELD_NAME, body, position)
            name, position = field[1], field.end()
            history = self._histories.get(name)
            if history and (opening := LIST_OF_OBJECTS.match(body, position)):
                ranges, end = history.store(body, opening.end())
                lists[name] = opening.end(), end, jsonio.dumps(ranges)
                stored, position = name + b":null", expect(FIELD_END, body, end).end()
            else:
                lists.pop(name, None)
                stored, position = self._parameter(name, body, position)
            fields.append(stored)
        head = b'{"request":{%b},"ranges":{' % b",".join(fields)
        main = next((name for name in self._history_fields if name in lists), None)
        others = [b"%b:%b" % (name, found[2]) for name, found in lists.items() if name != main]
        if main is None:
            return head + b",".join(others) + b"}}"
        start, end, stored = lists[main]
        before, after = b"%b%b:" % (head, main), b",".join([b"", *others]) + b"}}"
        self._frame = _Frame(self._histories[main], body[: start + 1], body[end:], before, after)
        return before + stored + after

    def _parameter(self, name: bytes, body: bytes, position: int) -> tuple[bytes, int]:
        sent, stored = self._parameters.get(name, (b"", b""))
        end = sent and body.startswith(sent, position) and FIELD_END.match(body, position + len(sent))
        if not end:
            sent = value_at(body, position)
            end = expect(FIELD_END, body, position + len(sent))
            stored = self._pack_field(value_at(name, 0), sent)
            self._parameters.put(name, (sent, stored))
        return stored, end.end()

    def _pack_field(self, name: bytes, value: bytes) -> bytes:
        """A short string is packed with its name, which may show it to be a gateway's key."""
        if value.startswith(b'"') and len(name) + len(value) < LONG:
            together = self._pack_parameter(b"{%b:%b}" % (name, value))
            if together.startswith(b"{"):
                return together[1:-1]
        return b"%b:%b" % (self._pack_parameter(name), self._pack_parameter(value))
