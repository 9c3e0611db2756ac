"""Langfuse traces, or a list of their observations."""

from collections.abc import Iterator

from context_time_machine.importers.documents import embedded
from context_time_machine.importers.formats.otel import beside_the_messages
from context_time_machine.importers.run import Run
from context_time_machine.importers.source import Source
from context_time_machine.importers.traced_calls import read_input, read_output
from context_time_machine.importers.traces import Kind, Span, runs_of
from context_time_machine.importers.usage import read_counts, whole
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.jsonio import Json
from context_time_machine.records.spool import Shelf

_KINDS: dict[str, Kind] = {"GENERATION": "model", "TOOL": "tool", "AGENT": "agent"}
_ABOUT = ("name", "sessionId", "userId", "tags", "release", "environment")


def recognises(source: Source) -> bool:
    return any(
        _observations(each) or _is_observation(each) for holder in source.sample() for each in _listed(holder)
    )


def read(source: Source) -> Iterator[Run]:
    about: Shelf[str, Json] = Shelf()
    return runs_of(source, _spans(source, about), about)


def _spans(source: Source, about: Shelf[str, Json]) -> Iterator[Span]:
    for holder, place in source.objects():
        for each in _listed(holder):
            trace = {} if _is_observation(each) else as_dict(each.get("trace")) or each
            id = as_text(trace.get("id"))
            about[id] = {name: trace[name] for name in _ABOUT if trace.get(name)}
            observations = [each] if _is_observation(each) else _observations(each)
            if not observations:
                source.note(f"The trace at {place} has no observations, and is left out.", "empty")
            yield from (_span(source, _camel_cased(one), id, place) for one in observations)


def _listed(holder: Json) -> list[Json]:
    """The API's pages hold their rows under `data`."""
    return dicts(holder.get("data")) or [holder]


def _observations(holder: Json) -> list[Json]:
    listed = [
        *as_list(as_dict(holder.get("trace")).get("observations")),
        *as_list(holder.get("observations")),
    ]
    return [each for each in dicts([embedded(each) for each in listed]) if "type" in each]


def _is_observation(fields: Json) -> bool:
    is_typed = as_text(fields.get("type")).upper() in (*_KINDS, "SPAN", "EVENT", "CHAIN")
    return is_typed and bool(fields.keys() & {"traceId", "trace_id"}) and "attributes" not in fields


def _camel_cased(fields: Json) -> Json:
    """The Python SDK writes snake case."""
    return {
        name[:1] + name.title().replace("_", "")[1:] if "_" in name else name: value
        for name, value in fields.items()
    }


def _span(source: Source, fields: Json, trace: str, place: str) -> Span:
    labels = as_dict(embedded(fields.get("metadata")))
    attributes = as_dict(labels.get("attributes"))
    place = f"observation {fields['id']}" if fields.get("id") else place
    span = Span(
        id=as_text(fields.get("id")),
        parent=as_text(fields.get("parentObservationId")),
        trace=as_text(fields.get("traceId")) or trace,
        name=as_text(fields.get("name")),
        kind=_KINDS.get(as_text(fields.get("type")).upper(), "other"),
        started=source.time(fields.get("startTime"), place),
        ended=source.time(fields.get("endTime"), place),
        error=as_text(fields.get("statusMessage")) or "failed" if fields.get("level") == "ERROR" else None,
        model=fields.get("model") or fields.get("providedModelName"),
        arguments=fields.get("input"),
        result=embedded(fields.get("output")),
    )
    if span.kind == "agent":
        span.agent = as_text(attributes.get("gen_ai.agent.name")) or span.name
    elif span.kind == "model":
        span.asked, span.answered = read_input(fields.get("input")), read_output(fields.get("output"))
        # Vercel's `system` parameter is the provider's name.
        parameters = as_dict(embedded(fields.get("modelParameters"))) | {
            "system": None,
            "tools": labels.get("tools"),
        }
        span.asked.given = parameters | beside_the_messages(attributes) | span.asked.given
        span.answered.usage = span.answered.usage or _usage(fields)
    return span


def _usage(fields: Json) -> Usage | None:
    """Langfuse counts each kind of token apart, though some of its integrations do not."""
    details = {name: whole(value) for name, value in as_dict(embedded(fields.get("usageDetails"))).items()}
    if not details.keys() & {"input", "output"}:
        return read_counts(details) or read_counts(as_dict(fields.get("usage"))) or read_counts(fields)

    def counted(*words: str) -> int:
        return sum(count for name, count in details.items() if any(word in name for word in words))

    is_inclusive = details.get("total") == details.get("input", 0) + details.get("output", 0)
    written = counted("cache_creation", "cache_write")
    read = counted("cache") - written
    return Usage(
        details["input"]
        if is_inclusive and details.get("input", 0) > read + written
        else counted("input", "cache"),
        details.get("output", 0) if is_inclusive else counted("output"),
        read,
        written,
        counted("reasoning"),
    )
