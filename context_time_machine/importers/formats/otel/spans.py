"""OpenTelemetry spans, out of the envelopes of OTLP, Tempo, Jaeger and plain exporters."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.documents import embedded
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts

_ENVELOPES = (
    *("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans"),
    *("instrumentationLibrarySpans", "spans", "data", "trace", "result"),
)
_IDS = ("spanId", "spanID", "span_id")
_STARTS = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")

DETAILS = "gen_ai.client.inference.operation.details"


class SpanEvent(NamedTuple):
    name: str
    fields: Json


@dataclass(frozen=True, slots=True)
class RawSpan:
    id: str
    parent: str
    trace: str
    name: str
    started: Any
    ended: Any
    # With dotted names, however the exporter nested them.
    attributes: Json
    events: list[SpanEvent]
    error: str | None
    # A limit on their number made the exporter drop some.
    lacks_attributes: bool = False
    lacks_events: bool = False


def is_input_event(name: str) -> bool:
    return name.startswith("gen_ai.") and name.endswith(".message")


def is_log_record(holder: Json) -> bool:
    """One outside any envelope, as a console exporter writes it."""
    is_named = holder.keys() & {"eventName", "event_name"} or "event.name" in as_dict(
        holder.get("attributes")
    )
    is_logged = is_named or holder.keys() >= {"body", "severity_number"}
    return bool(is_logged) and "attributes" in holder and not holder.keys() & _STARTS


def spans_in(holder: Json) -> Iterator[Json]:
    if is_log_record(holder):
        return
    if first_of(holder | as_dict(holder.get("context")), *_IDS, "context.span_id") and not holder.get(
        "spans"
    ):
        yield holder
        return
    for name in _ENVELOPES:
        for inner in dicts(as_list(holder.get(name)) or [holder.get(name)]):
            yield from spans_in(inner)


def read_span(logged: Json) -> RawSpan:
    span = as_dict(logged.get("context")) | logged
    attributes = read_attributes(first_of(span, "attributes", "tags"))
    attributes |= {name[11:]: value for name, value in span.items() if name.startswith("attributes.")}
    if span.get("span_kind"):
        attributes.setdefault("openinference.span.kind", span["span_kind"])
    events = []
    for event in dicts(first_of(span, "events", "span_events", "logs")):
        fields = read_attributes(first_of(event, "attributes", "fields"))
        name = first_of(event | fields, "event.name", "event_name", "event") or event.get("name")
        events.append(SpanEvent(as_text(name), fields))
    started = first_of(span, *_STARTS)
    ended = first_of(span, "endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")
    if ended is None and isinstance(started, int) and isinstance(span.get("duration"), int):
        ended = started + span["duration"]
    parents = [reference.get("spanID") for reference in dicts(span.get("references"))]
    return RawSpan(
        id=as_text(first_of(span, *_IDS, "context.span_id")),
        parent=as_text(
            first_of(span, "parentSpanId", "parent_span_id", "parent_id") or next(iter(parents), None)
        ),
        trace=as_text(first_of(span, "traceId", "traceID", "trace_id", "context.trace_id")),
        name=as_text(first_of(span, "name", "operationName")),
        started=started,
        ended=ended,
        attributes=attributes,
        events=events,
        error=_error(span, attributes, events),
        lacks_attributes=_has_dropped(span | attributes, "attributes"),
        lacks_events=_has_dropped(span | attributes, "events"),
    )


def _has_dropped(fields: Json, what: str) -> bool:
    names = (f"dropped{what.title()}Count", f"dropped_{what}_count", f"otel.dropped_{what}_count")
    return first_of(fields, *names) not in (None, 0, "0")


def under(attributes: Json, prefix: str) -> Json:
    return {name[len(prefix) :]: value for name, value in attributes.items() if name.startswith(prefix)}


def listed(attributes: Json, prefix: str) -> list[Json]:
    """The list that `prefix.0.x`, `prefix.1.x` and so on spell out."""
    items: dict[int, Json] = {}
    for name, value in under(attributes, f"{prefix}.").items():
        index, _, rest = name.partition(".")
        if index.isdecimal() and len(index) < 10:
            items.setdefault(int(index), {})[rest] = value
    if not items:
        return [_dotted(item) for item in dicts(embedded(attributes.get(prefix)))]
    return [items[index] for index in sorted(items)]


def has_gaps(attributes: Json, prefix: str) -> bool:
    """Whether the list that `prefix.0.x` and so on spell out lacks an item before its last."""
    indexes = {name.partition(".")[0] for name in under(attributes, f"{prefix}.")}
    numbers = set(filter(str.isdecimal, indexes))
    return numbers != set(map(str, range(len(numbers))))


def first_of(fields: Json, *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)


def read_attributes(given: Any) -> Json:
    if isinstance(given, list):
        return {
            as_text(attribute.get("key")): plain_value(attribute.get("value")) for attribute in dicts(given)
        }
    plain = as_dict(embedded(given))
    return plain if any("." in name for name in plain) else _dotted(plain)


def _dotted(nested: Json) -> Json:
    flat: Json = {}
    for name, value in nested.items():
        inner = _dotted(value) if isinstance(value, dict) else {}
        flat |= {name: value} | {f"{name}.{rest}": nested for rest, nested in inner.items()}
    return flat


def plain_value(wrapped: Any) -> Any:
    if not isinstance(wrapped, dict):
        return wrapped
    kind, value = next(iter(wrapped.items()), ("", None))
    if kind.startswith("array"):
        return [plain_value(item) for item in as_list(as_dict(value).get("values"))]
    if kind.startswith("kvlist"):
        return read_attributes(as_list(as_dict(value).get("values")))
    is_number = kind.startswith("int") and isinstance(value, str) and value.isdecimal() and len(value) < 30
    return int(str(value)) if is_number else value


def _error(span: Json, attributes: Json, events: list[SpanEvent]) -> str | None:
    status = as_dict(span.get("status")) or {
        "code": span.get("status_code"),
        "message": span.get("status_message"),
    }
    code = as_text(first_of(status, "code", "status_code") or attributes.get("otel.status_code"))
    if code != "2" and "ERROR" not in code.upper() and attributes.get("error") is not True:
        return None
    raised = next((fields.get("exception.message") for name, fields in events if name == "exception"), None)
    described = first_of(status, "message", "description") or attributes.get("otel.status_description")
    return as_text(described or raised or attributes.get("error.type")) or "failed"
