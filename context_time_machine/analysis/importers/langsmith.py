"""LangSmith runs: exported, nested under `child_runs`, or as the SDK posts and patches them."""

from collections.abc import Iterator

from context_time_machine.analysis.importers.run import Run
from context_time_machine.analysis.importers.source import Entry, Source, embedded
from context_time_machine.analysis.importers.traced_calls import read_input, read_output
from context_time_machine.analysis.importers.traces import Kind, Span, runs_of
from context_time_machine.analysis.importers.usage import read_counts, usage_in
from context_time_machine.providers.shapes import as_dict, as_text, dicts
from context_time_machine.records.jsonio import Json

_LISTS = ("post", "patch", "runs")
_KINDS: dict[str, Kind] = {"llm": "model", "chat_model": "model", "tool": "tool"}


def recognises(source: Source) -> bool:
    return any("run_type" in run for each in source.sample() for run in _listed(each))


def read(source: Source) -> Iterator[Run]:
    runs: dict[str, Entry] = {}
    todo = [Entry(run, place) for holder, place in source.objects() for run in _listed(holder)]
    for run, place in todo:
        id = as_text(run.get("id") or run.get("run_id")) or f"#{len(runs)}"
        known, first_place = runs.get(id, Entry({}, place))
        filled = {name: value for name, value in run.items() if value not in (None, {}, [])}
        extra = as_dict(known.get("extra")) | as_dict(embedded(run.get("extra")))
        runs[id] = Entry(known | filled | {"id": id, "extra": extra}, first_place)
        todo += [Entry(child | {"parent_run_id": id}, place) for child in dicts(run.get("child_runs"))]
    return runs_of(source, [_span(source, entry, _trace(entry.value, runs)) for entry in runs.values()])


def _listed(holder: Json) -> list[Json]:
    if holder.keys() & _LISTS and "run_type" not in holder:
        return [run for name in _LISTS for run in dicts(holder.get(name))]
    return [holder]


def _trace(run: Json, runs: dict[str, Entry]) -> str:
    for _ in runs:
        if run.get("trace_id") or as_text(run.get("parent_run_id")) not in runs:
            break
        run = runs[as_text(run["parent_run_id"])].value
    return as_text(run.get("trace_id") or run.get("parent_run_id") or run["id"])


def _span(source: Source, entry: Entry, trace: str) -> Span:
    run, place = entry
    labels = as_dict(run["extra"].get("metadata"))
    span = Span(
        id=run["id"],
        parent=as_text(run.get("parent_run_id")),
        trace=trace,
        name=as_text(run.get("name")),
        kind=_KINDS.get(as_text(run.get("run_type")).lower(), "other"),
        started=source.time(run.get("start_time"), place),
        ended=source.time(run.get("end_time"), place),
        error=as_text(run.get("error")) or None,
        agent=as_text(labels.get("lc_agent_name")) or None,
    )
    inputs, outputs = run.get("inputs"), run.get("outputs")
    if span.kind == "model":
        span.asked, span.answered = read_input(inputs), read_output(outputs)
        span.asked.given = as_dict(run["extra"].get("invocation_params")) | span.asked.given
        span.model = (
            span.asked.given.get("model") or labels.get("ls_model_name") or span.asked.given.get("model_name")
        )
        span.answered.usage = span.answered.usage or usage_in(labels) or read_counts(run)
    elif span.kind == "tool":
        span.arguments = as_dict(inputs)["input"] if as_dict(inputs).keys() == {"input"} else inputs
        result = as_dict(outputs).get("output", outputs)
        span.result = as_dict(as_dict(result).get("kwargs") or result).get("content", result)
    return span
