"""LangSmith runs: exported, nested under `child_runs`, or as the SDK posts and patches them."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.run import ImportedRun
from context_time_machine.importers.spool import SpillDict, Spooled
from context_time_machine.importers.translation.traced_calls import read_input, read_output
from context_time_machine.importers.translation.traces import Kind, TraceSpan, runs_of
from context_time_machine.importers.translation.usage import billed_as, read_counts, usage_in
from context_time_machine.providers.shapes import as_dict, as_text, dicts
from context_time_machine.records.format.import_provenance import LACKS_CALLS

_LISTS = ("post", "patch", "runs")
_KINDS: dict[str, Kind] = {"llm": "model", "chat_model": "model", "tool": "tool"}


def recognises(source: Source) -> bool:
    return any("run_type" in run for holder in source.sample() for run in _listed(holder))


def read(source: Source) -> Iterator[ImportedRun]:
    return runs_of(source, _spans(source))


def _spans(source: Source) -> Iterator[TraceSpan]:
    runs: Spooled[LogEntry] = Spooled(source.scratch)
    positions: SpillDict[str, int] = SpillDict()
    # By id: the run's own trace id, and its parent's id.
    links: SpillDict[str, tuple[Any, Any]] = SpillDict()
    children: Spooled[LogEntry] = Spooled(source.scratch)
    listed = (LogEntry(run, place) for holder, place in source.objects() for run in _listed(holder))
    for run, place in chain(listed, children):
        id = as_text(run.get("id") or run.get("run_id")) or f"#{len(runs)}"
        position = positions.setdefault(id, len(runs))
        known, first_place = runs[position] if position < len(runs) else ({}, place)
        filled = {name: value for name, value in run.items() if value not in (None, {}, [])}
        extra = as_dict(known.get("extra")) | as_dict(embedded(run.get("extra")))
        merged = known | filled | {"id": id, "extra": extra, "child_runs": None}
        if position < len(runs):
            runs[position] = LogEntry(merged, first_place)
        else:
            runs.append(LogEntry(merged, first_place))
        links[id] = (merged.get("trace_id"), merged.get("parent_run_id"))
        children.extend(
            LogEntry(child | {"parent_run_id": id}, place) for child in dicts(run.get("child_runs"))
        )
    cursors = [
        as_dict(holder["cursors"]).get("next") for holder, _ in source.objects() if "cursors" in holder
    ]
    if cursors and all(cursors):
        source.note(
            "The file lacks the last page of the API's reply, so steps may be missing; add the rest to it. "
            f"{LACKS_CALLS}"
        )
    return (_span(source, entry, _trace(entry.value["id"], links, len(runs))) for entry in runs)


def _listed(holder: Json) -> list[Json]:
    if holder.keys() & _LISTS and "run_type" not in holder:
        return [run for name in _LISTS for run in dicts(holder.get(name))]
    return [holder]


def _trace(id: str, links: SpillDict[str, tuple[Any, Any]], most_steps: int) -> str:
    trace, parent = links[id]
    for _ in range(most_steps):
        if trace or as_text(parent) not in links:
            break
        trace, parent = links[id := as_text(parent)]
    return as_text(trace or parent or id)


def _span(source: Source, entry: LogEntry, trace: str) -> TraceSpan:
    run, place = entry
    labels = as_dict(run["extra"].get("metadata"))
    span = TraceSpan(
        id=run["id"],
        parent=as_text(run.get("parent_run_id")),
        trace=trace,
        name=as_text(run.get("name")),
        kind=_KINDS.get(as_text(run.get("run_type")).lower(), "other"),
        started=source.time(run.get("start_time"), place),
        ended=source.time(run.get("end_time"), place),
        error=as_text(run.get("error")) or None,
        agent=as_text(labels.get("lc_agent_name")) or None,
        scores=[
            (name, stats["avg"])
            for name, stats in as_dict(embedded(run.get("feedback_stats"))).items()
            if as_dict(stats).get("avg") is not None
        ],
    )
    inputs, outputs = run.get("inputs"), run.get("outputs")
    if span.kind == "model":
        span.asked, span.answered = read_input(inputs), read_output(outputs)
        span.asked.given = as_dict(run["extra"].get("invocation_params")) | span.asked.given
        span.model = (
            span.asked.given.get("model") or labels.get("ls_model_name") or span.asked.given.get("model_name")
        )
        usage = (
            span.answered.usage
            or usage_in(labels)
            or read_counts({name: run[name] for name in run if "token" in name})
        )
        span.answered.usage = billed_as(usage, provider=labels.get("ls_provider"))
        if labels.get("ls_model_type") == "chat" and as_dict(inputs).keys() == {"prompts"}:
            # LangChain has run the messages together into one text.
            span.asked.is_known = False
    elif span.kind == "tool":
        span.arguments = as_dict(inputs)["input"] if as_dict(inputs).keys() == {"input"} else inputs
        result = as_dict(outputs).get("output", outputs)
        span.result = as_dict(as_dict(result).get("kwargs") or result).get("content", result)
    return span
