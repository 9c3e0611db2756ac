"""The answers that the agent will ask for next, read in a batch.

Reading many in a row takes a fraction of the time of reading each between two SDK calls.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.errors import DamagedRecord
from context_time_machine.records.format.events import Call, Event
from context_time_machine.records.format.reader import Record
from context_time_machine.replay.player.recorded_calls import RecordedCall

_MOST_BYTES = 4 << 20


class ReadAhead:
    """Each is handed out once, since the agent may change it. Anything else is read when it is asked for."""

    def __init__(self, record: Record) -> None:
        self._record = record
        # By the number of the event that ended the call.
        self._bodies: dict[int, bytes] = {}
        self._results: dict[int, Any] = {}

    def prepare(self, recorded_calls: Iterable[RecordedCall]) -> None:
        """Forgets the batch before."""
        self._bodies, self._results, size = {}, {}, 0
        # Damage is reported if and when the agent reaches it.
        with suppress(DamagedRecord):
            for recorded_call in recorded_calls:
                if (end := recorded_call.call.end) is None or size > _MOST_BYTES:
                    continue
                if not recorded_call.is_tool:
                    body = self._bodies[end.number] = self._record.response_body(recorded_call.call)
                    size += len(body)
                elif "result" in end.fields:
                    result = self._record.value(end, "result")
                    size += len(jsonio.dumps(result))
                    self._results[end.number] = result

    def response_body(self, call: Call) -> bytes:
        return (call.end and self._bodies.pop(call.end.number, None)) or self._record.response_body(call)

    def value(self, event: Event, name: str) -> Any:
        result = self._results.pop(event.number, None)
        return self._record.value(event, name) if result is None else result
