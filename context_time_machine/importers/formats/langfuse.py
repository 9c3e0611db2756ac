"""Langfuse: a downloaded trace, its log view, pages of the API's replies, or a list of observations."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.otel import beside_the_messages, billed_by, counted_in
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.run import ImportedRun
from context_time_machine.importers.spool import SpillDict
from context_time_machine.importers.translation.traced_calls import read_input, read_output
from context_time_machine.importers.translation.traces import Kind, TraceSpan, note_miscount, runs_of
from context_time_machine.importers.translation.usage import (
    billed_as,
    read_counts,
    read_langfuse_counts,
    whole,
)
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.format.import_provenance import LACKS_CALLS

_KINDS: dict[str, Kind] = {"GENERATION": "model", "TOOL": "tool", "AGENT": "agent"}
_TYPES = (*_KINDS, "SPAN", "EVENT", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")
_ABOUT = ("name", "sessionId", "userId", "tags", "release", "environment")
# How many observations at one depth may be running at once, for the log view's tree to be worked out.
_MOST_OPEN = 64


def recognises(source: Source) -> bool:
    return any(
        _observations(row) or _is_observation(row) for holder in source.sample() for row in _rows(holder)
    )


def read(source: Source) -> Iterator[ImportedRun]:
    about: SpillDict[str, Json] = SpillDict()
    return runs_of(source, _spans(source, about), about)


def _spans(source: Source, about: SpillDict[str, Json]) -> Iterator[TraceSpan]:
    tree = _LogViewTree(source)
    for holder, place in source.objects():
        for row in _rows(holder):
            observations = list(map(_camel_cased, [row] if _is_observation(row) else _observations(row)))
            if not observations:
                source.note(f"The trace at {place} has no observations, and is left out.", "empty")
            trace = {} if _is_observation(row) else _camel_cased(as_dict(row.get("trace")) or row)
            id = as_text(trace.get("id") or (observations and observations[0].get("traceId")) or None)
            if trace:
                scores = [*dicts(trace.get("scores")), *dicts(row.get("scores"))]
                about[id] = {name: trace[name] for name in _ABOUT if trace.get(name)} | _scores(scores)
            for fields in observations:
                span = _span(source, fields, id, place)
                if "depth" in fields and "parentObservationId" not in fields:
                    span.parent = tree.parent_of(span, whole(fields["depth"]))
                yield span
    _note_missing_pages(source, source.objects())


def _rows(holder: Json) -> list[Json]:
    """The API's pages hold theirs under `data`. An older log view has each under its name."""
    if holder and all(_is_observation(as_dict(value)) for value in holder.values()):
        return list(holder.values())
    return dicts(holder.get("data")) or dicts(holder.get("traces")) or [holder]


def _observations(holder: Json) -> list[Json]:
    listed = [
        *as_list(as_dict(holder.get("trace")).get("observations")),
        *as_list(holder.get("observations")),
    ]
    return [fields for fields in dicts(list(map(embedded, listed))) if "type" in fields]


def _is_observation(fields: Json) -> bool:
    is_placed = fields.keys() & {"traceId", "trace_id"} or fields.keys() >= {"depth", "startTime"}
    return as_text(fields.get("type")).upper() in _TYPES and bool(is_placed) and "attributes" not in fields


def _camel_cased(fields: Json) -> Json:
    """The Python SDK writes snake case."""
    return {
        name[:1] + name.title().replace("_", "")[1:] if "_" in name else name: value
        for name, value in fields.items()
    }


def _scores(logged: list[Json]) -> Json:
    """Those of the whole trace. A download may list each twice."""
    by_id = {as_text(score.get("id") or score): score for score in map(_camel_cased, logged)}
    scores = [
        (as_text(score.get("name")), _score_value(score))
        for score in by_id.values()
        if not score.get("observationId") and as_dict(score.get("subject")).get("kind") in (None, "trace")
    ]
    return {"scores": scores} if scores else {}


def _score_value(score: Json) -> Any:
    if score.get("dataType") == "BOOLEAN" and score.get("value") is not None:
        return bool(score["value"])
    return score.get("stringValue") or score.get("value")


def _note_missing_pages(source: Source, entries: Iterable[LogEntry]) -> None:
    pages, total, cursors = set[int](), 0, list[Any]()
    for meta in (_camel_cased(as_dict(holder["meta"])) for holder, _ in entries if "meta" in holder):
        if "totalPages" in meta:
            pages.add(whole(meta.get("page")))
            total = max(total, whole(meta["totalPages"]))
        else:
            cursors.append(meta.get("cursor"))
    advice = f"so steps may be missing; add the rest to it. {LACKS_CALLS}"
    if len(pages) < total:
        held = f"page {min(pages):,}" if len(pages) == 1 else f"{len(pages):,} pages"
        source.note(f"The file has only {held} of the {total:,} in the API's reply, {advice}")
    elif cursors and all(cursors):
        source.note(f"The file lacks the last page of the API's reply, {advice}")


class _LogViewTree:
    """The log view gives an observation's depth, not its parent. It is in order of time, or of the tree."""

    def __init__(self, source: Source) -> None:
        rows = (value for value, _ in source.objects() if "depth" in value)
        starts = (as_text(row.get("startTime")) for row in rows)
        self._is_in_tree_order = any(later < earlier for earlier, later in pairwise(starts))
        # By depth: the id and the end of each of the latest observations.
        self._latest: dict[int, deque[tuple[str, float | None]]] = defaultdict(
            lambda: deque(maxlen=_MOST_OPEN)
        )

    def parent_of(self, span: TraceSpan, depth: int) -> str:
        """It has none, where several observations above it were running for all of its time."""
        above = self._latest[depth - 1]
        self._latest[depth].append((span.id, span.ended))
        if self._is_in_tree_order:
            return above[-1][0] if above else ""
        running = [id for id, ended in above if ended is None or ended >= (span.ended or span.started or 0)]
        return running[0] if len(running) == 1 else ""


def _span(source: Source, fields: Json, trace: str, place: str) -> TraceSpan:
    labels = as_dict(embedded(fields.get("metadata")))
    attributes = as_dict(embedded(labels.get("attributes")))
    place = f"observation {fields['id']}" if fields.get("id") else place
    span = TraceSpan(
        id=as_text(fields.get("id")),
        parent=as_text(fields.get("parentObservationId")),
        trace=as_text(fields.get("traceId")) or trace,
        name=as_text(fields.get("name")),
        kind=_KINDS.get(as_text(fields.get("type")).upper(), "other"),
        started=source.time(fields.get("startTime"), place),
        ended=source.time(fields.get("endTime"), place),
        error=as_text(fields.get("statusMessage")) or "failed" if fields.get("level") == "ERROR" else None,
        arguments=fields.get("input"),
        result=embedded(fields.get("output")),
    )
    if span.kind == "agent":
        span.agent = as_text(attributes.get("gen_ai.agent.name")) or span.name
    elif span.kind == "model":
        # The log view has neither the model nor the counts, unless the integration put them in the metadata.
        models = (fields.get("model"), fields.get("providedModelName"), labels.get("ls_model_name"))
        span.model = next(filter(None, models), attributes.get("gen_ai.request.model"))
        span.asked, span.answered = read_input(fields.get("input")), read_output(fields.get("output"))
        # Vercel's `system` parameter is the provider's name.
        parameters = as_dict(embedded(fields.get("modelParameters"))) | {
            "system": None,
            "tools": labels.get("tools"),
        }
        span.asked.given = parameters | beside_the_messages(attributes) | span.asked.given
        if span.answered.usage is None:
            details = as_dict(embedded(fields.get("usageDetails")))
            span.answered.usage = (
                read_langfuse_counts(details)
                or read_counts(as_dict(fields.get("usage")))
                or read_counts({name: count for name, count in fields.items() if name.endswith("Tokens")})
                or counted_in(attributes)
            )
            note_miscount(source, details, span)
        usage = billed_as(span.answered.usage, provider=labels.get("ls_provider"))
        span.answered.usage = billed_by(attributes, usage)
    return span
