"""OpenTelemetry log records, in which the GenAI conventions may put a call's messages apart from its span."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.otel.spans import (
    DETAILS,
    RawSpan,
    SpanEvent,
    first_of,
    is_input_event,
    is_log_record,
    plain_value,
    read_attributes,
)
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.spool import LazySequence, SpillDict, Spool, Spooled, grouped
from context_time_machine.importers.translation.traces import TraceSpan
from context_time_machine.providers.shapes import as_dict, as_text, dicts
from context_time_machine.records.format.payloads import digest

_ENVELOPES = (
    *("resourceLogs", "resource_logs", "scopeLogs", "scope_logs", "instrumentationLibraryLogs"),
    *("logRecords", "log_records"),
)
_TIMES = (
    *("timeUnixNano", "time_unix_nano", "timestamp"),
    *("observedTimeUnixNano", "observed_time_unix_nano", "observed_timestamp", "event.timestamp"),
)
_CHOICE = "gen_ai.choice"
_INPUT = "gen_ai.input.messages"

# Two replies made the same calls with different words.
_IN_DOUBT = -1


class LogRecord(NamedTuple):
    trace: str
    span: str
    time: float | None
    event: SpanEvent


def records_in(holder: Json) -> Iterator[Json]:
    if is_log_record(holder):
        yield holder
    for name in _ENVELOPES:
        for inner in dicts(holder.get(name)):
            yield from [inner] if name in _ENVELOPES[-2:] else records_in(inner)


class Logs:
    """A file's GenAI records, by the span in which they were made. They may come before it or after."""

    def __init__(self, source: Source) -> None:
        self._records = Spooled(source.scratch, _genai_records(source))
        self._groups = Spooled(source.scratch, grouped(f"{one.trace} {one.span}" for one in self._records))
        self._group_of: SpillDict[str, int] = SpillDict()
        self._is_taken = bytearray(len(self._groups))
        for number, positions in enumerate(self._groups):
            first = self._records[positions[0]]
            self._group_of[f"{first.trace} {first.span}"] = number

    def of(self, span: RawSpan) -> Iterator[LogRecord]:
        number = self._group_of.get(f"{span.trace} {span.id}")
        return iter(()) if number is None else self._take(number)

    def without_spans(self) -> Iterator[Iterator[LogRecord]]:
        """Once every span has been asked about."""
        return (self._take(number) for number, is_taken in enumerate(self._is_taken) if not is_taken)

    def _take(self, number: int) -> Iterator[LogRecord]:
        """In order of time, since batches may arrive out of order."""
        self._is_taken[number] = True
        records = LazySequence(self._records.__getitem__, self._groups[number])
        times = [record.time or 0 for record in records]
        order = sorted(range(len(times)), key=times.__getitem__) if all(times) else range(len(times))
        return map(records.__getitem__, order)


def calls_in(records: Iterable[LogRecord]) -> Iterator[RawSpan]:
    """A span for each model call that the records of one span tell of."""
    call: list[LogRecord] = []
    count = 0
    for record in records:
        if not (is_input_event(record.event.name) or record.event.name in (_CHOICE, DETAILS)):
            continue
        if call and _begins_another(record.event, call[-1].event):
            yield _as_span(call, count := count + 1)
            call = []
        call.append(record)
    if call:
        yield _as_span(call, count + 1)


def _begins_another(event: SpanEvent, previous: SpanEvent) -> bool:
    if is_input_event(event.name):
        return not is_input_event(previous.name)
    if not event.name == previous.name == DETAILS:
        return False
    # Some log a call's details twice: as it is sent, and with its reply.
    has_ended = any(
        name.startswith(("gen_ai.output.", "gen_ai.usage.", "error.")) for name in previous.fields
    )
    return has_ended or event.fields.get(_INPUT) not in (None, previous.fields.get(_INPUT))


def _as_span(call: list[LogRecord], number: int) -> RawSpan:
    first, last = call[0], call[-1]
    events = [record.event for record in call]
    return RawSpan(
        id=f"{first.span}/{number}",
        parent=first.span,
        trace=first.trace,
        name="chat",
        started=first.time,
        ended=last.time if len(call) > 1 and not is_input_event(last.event.name) else None,
        attributes={},
        events=events,
        error=as_text(last.event.fields.get("error.type")) or None,
        # With no span to tell calls apart, one that got no reply runs into the next.
        lacks_events=not first.span and is_input_event(events[0].name) and events[0] in events[1:],
    )


def _genai_records(source: Source) -> Iterator[LogRecord]:
    batches: SpillDict[bytes, bool] = SpillDict()
    others = 0
    for holder, place in source.objects():
        if holder.keys() & _ENVELOPES:
            # An exporter that is not sure of a batch sends it again.
            if (batch := digest(jsonio.dumps(holder))) in batches:
                continue
            batches[batch] = True
        for logged in records_in(holder):
            record = _record(source, logged, place)
            if record.event.name.startswith("gen_ai."):
                yield record
            else:
                others += 1
    if others:
        source.note(f"Log records that are not GenAI events are left out: {others:,}.")


def _record(source: Source, logged: Json, place: str) -> LogRecord:
    attributes = read_attributes(logged.get("attributes"))
    body = logged.get("body")
    if len(as_dict(body)) == 1 and next(iter(as_dict(body))).endswith(("Value", "_value")):
        body = plain_value(body)
    name = as_text(first_of(attributes | logged, "eventName", "event_name", "event.name"))
    said = as_dict(embedded(body)) or ({"content": body} if body and is_input_event(name) else {})
    # A time that was not set is written as 0.
    times = (value for value in map((attributes | logged).get, _TIMES) if value and value != "0")
    trace, span = (_id(first_of(logged, f"{kind}Id", f"{kind}_id")) for kind in ("trace", "span"))
    return LogRecord(trace, span, source.time(next(times, None), place), SpanEvent(name, attributes | said))


def _id(logged: object) -> str:
    """An id that was not set is all zeros."""
    return as_text(logged) if as_text(logged).strip("0x") else ""


class CallTexts:
    """What each reply said beside its calls. A call with no parent span is a trace of its own.

    Python's OpenAI instrumentation leaves the text out of an earlier reply's event if that calls a tool.
    """

    def __init__(self, scratch: Spool) -> None:
        self._scratch = scratch
        self._offsets: SpillDict[bytes, int] = SpillDict()

    def remember(self, span: TraceSpan) -> None:
        for reply in (item for item in span.answered.items if item.get("tool_calls")):
            text = reply.get("content") or None
            for key in _keys(span.trace, reply):
                if (offset := self._offsets.get(key)) is None:
                    self._offsets[key] = self._scratch.put(text)
                elif offset != _IN_DOUBT and self._scratch.get(offset) != text:
                    self._offsets[key] = _IN_DOUBT

    def restore(self, span: TraceSpan) -> None:
        """Once every reply has been remembered."""
        asked = span.asked
        callers = [item for item in asked.items if item.get("tool_calls")]
        # One that has its text shows that this tracer keeps it.
        if not (asked.may_lack_text and asked.is_known) or any(item.get("content") for item in callers):
            return
        for item in callers:
            found = (self._offsets.get(key) for key in _keys(span.trace, item))
            offset = next((offset for offset in found if offset is not None), _IN_DOUBT)
            if offset == _IN_DOUBT:
                asked.is_rebuilt, asked.is_known = True, False
            elif text := self._scratch.get(offset):
                asked.is_rebuilt, item["content"] = True, text


def _keys(trace: str, message: Json) -> Iterator[bytes]:
    """For its own trace, and then for the whole file. Some servers give every call the same id."""
    calls = [
        [as_text(call.get("id")), *map(as_dict(call.get("function")).get, ("name", "arguments"))]
        for call in dicts(message["tool_calls"])
    ]
    return (digest(jsonio.dumps([scope, calls])) for scope in (trace, None))
