"""Copy the served calls into a fork's record, so that it stands alone and keeps its parent's numbers."""

import math
from collections import deque
from functools import partial

from context_time_machine.recorder.recording import Recording
from context_time_machine.records import jsonio
from context_time_machine.records.events import Call, Event
from context_time_machine.records.jsonio import Json
from context_time_machine.records.writer import RecordWriter
from context_time_machine.replay.forking.point import ForkPoint

_VALUES = ("arguments", "value", "result")
# Fields that hold text, which the fork may have more patterns to mask in.
_TEXTS = ("url", "headers", "error")


class PrefixCopier:
    def __init__(self, point: ForkPoint, recording: Recording) -> None:
        self._bodies = point.bodies
        self._record = point.bodies.record
        self._recording = recording
        numbers = {cue.number for cue in point.served}
        self._events = deque(event for event in self._record.events if event.fields.get("call") in numbers)

    def copy_up_to(self, event_number: float = math.inf) -> None:
        while self._events and self._events[0].number < event_number:
            self._recording.write(partial(self._copy, self._events.popleft()))

    def _copy(self, event: Event, writer: RecordWriter) -> None:
        call = self._record.calls[event.fields["call"]]
        fields = event.fields | {"served": True}
        if call.start.type == "tool_start":
            values = {name: self._record.value(event, name) for name in (*_VALUES, "error") if name in fields}
            rest = {name: value for name, value in fields.items() if name not in values}
            writer.append(rest, writer.pack_copied_values(values))
            return
        texts = writer.pack({name: fields.pop(name) for name in _TEXTS if name in fields})
        if event.type == "request":
            self._copy_request(call, fields, texts, writer)
        else:
            self._copy_response(call, fields, texts, writer)

    def _copy_request(self, call: Call, fields: Json, texts: bytes, writer: RecordWriter) -> None:
        if "original" in fields:
            fields |= writer.add_original(self._bodies.encoded(call), self._record.edits(call))
        if "step" in fields:
            writer.append_step(fields, texts, self._bodies.encoded(call, as_sent=True))
            return
        if "snapshot" in fields:
            fields["snapshot"] = writer.add_snapshot(self._bodies.encoded(call, as_sent=True))
        writer.append(fields, texts)

    def _copy_response(self, call: Call, fields: Json, texts: bytes, writer: RecordWriter) -> None:
        body = self._record.response_body(call)
        if "body" in fields:
            fields["body"] = writer.add_body(body, is_json=_is_json(body))
        elif body:
            masked = self._recording.redactor.mask_json(body)
            writer.append_stream(fields["call"], masked)
            fields["stream_bytes"] = len(masked)
        writer.append(fields, texts)


def _is_json(body: bytes) -> bool:
    try:
        jsonio.loads_fast(body)
    except ValueError:
        return False
    return True
