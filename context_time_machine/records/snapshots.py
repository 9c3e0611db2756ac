"""Snapshots: a request as its parameters, plus ranges into messages.jsonl."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from context_time_machine.records import jsonio
from context_time_machine.records.bounded import BoundedDict
from context_time_machine.records.history import History
from context_time_machine.records.json_scanner import (
    FIELD_END,
    FIELD_NAME,
    LIST_OF_OBJECTS,
    OBJECT_START,
    expect,
    value_at,
)
from context_time_machine.records.message_pool import MessageWriter

_POOLED_FIELDS = (b'"messages"', b'"input"', b'"tools"', b'"functions"')


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A request, with None in place of each list that `lists` gives as lines of messages.jsonl."""

    request: Any
    lists: dict[str, list[int]]


class SnapshotWriter:
    def __init__(self, pool: MessageWriter, pack_parameter: Callable[[bytes], bytes]) -> None:
        self._histories = {name: History(pool) for name in _POOLED_FIELDS}
        self._pack_parameter = pack_parameter
        self._parameters: BoundedDict[bytes, tuple[bytes, bytes]] = BoundedDict(256)

    def split(self, body: bytes) -> bytes:
        """Raises ValueError or RecursionError unless `body` is a JSON object with some field."""
        fields: list[bytes] = []
        ranges = []
        position = expect(OBJECT_START, body, 0).end()
        while not fields or position < len(body):
            field = expect(FIELD_NAME, body, position)
            name, position = field[1], field.end()
            history = self._histories.get(name)
            if history and (opening := LIST_OF_OBJECTS.match(body, position)):
                found, position = history.store(body, opening.end())
                ranges.append(b"%b:%b" % (name, jsonio.dumps(found)))
                fields.append(name + b":null")
                position = expect(FIELD_END, body, position).end()
            else:
                stored, position = self._parameter(name, body, position)
                fields.append(stored)
        return b'{"request":{%b},"ranges":{%b}}' % (b",".join(fields), b",".join(ranges))

    def _parameter(self, name: bytes, body: bytes, position: int) -> tuple[bytes, int]:
        sent, stored = self._parameters.get(name, (b"", b""))
        end = sent and body.startswith(sent, position) and FIELD_END.match(body, position + len(sent))
        if not end:
            sent = value_at(body, position)
            end = expect(FIELD_END, body, position + len(sent))
            stored = b"%b:%b" % (self._pack_parameter(value_at(name, 0)), self._pack_parameter(sent))
            self._parameters.put(name, (sent, stored))
        return stored, end.end()
