"""Importers: each recognises one format by its content, and reads it into runs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Protocol

from context_time_machine.analysis.importers import (
    claude_code,
    codex,
    conversation,
    generic,
    langfuse,
    langsmith,
    livecontext,
    otel,
)
from context_time_machine.analysis.importers.as_record import as_record
from context_time_machine.analysis.importers.run import Run
from context_time_machine.analysis.importers.source import Source
from context_time_machine.analysis.importers.turn_styles import DELTAS, SNAPSHOTS
from context_time_machine.errors import BadInput, TimeMachineError
from context_time_machine.records import bundle
from context_time_machine.records.jsonio import Json
from context_time_machine.records.memory import MemoryRecord
from context_time_machine.records.reader import Record

ENTRY_POINTS = "context_time_machine.importers"


class Importer(Protocol):
    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Iterable[Run | Json]:
        """A dict is read as generic JSON if it has `turns`, and as a raw conversation if not."""


# The most particular first.
_BUILT_IN: dict[str, Importer] = {
    "livecontext": livecontext,
    "codex": codex,
    "claude_code": claude_code,
    "langsmith": langsmith,
    "langfuse": langfuse,
    "otel": otel,
    "generic_json": generic,
    "raw_conversation": conversation,
}
_OTHER_NAMES = {
    **dict.fromkeys(
        ("raw", "conversation", "openai", "anthropic", "tau_bench", "mini_swe_agent"), "raw_conversation"
    ),
    **dict.fromkeys(("generic", "json"), "generic_json"),
    **dict.fromkeys(("opentelemetry", "otlp", "openinference"), "otel"),
    "sqlite": "livecontext",
}


def import_runs(
    given: Any, format: str | None = None, turns: str | None = None, model: str | None = None
) -> list[Record]:
    """Every run in a file, or in the data that a file would hold. Nothing is written."""
    if turns not in (None, DELTAS, SNAPSHOTS):
        raise BadInput(f"turns are {DELTAS} or {SNAPSHOTS}, not {turns!r}")
    source = Source(given, turns)
    if exports := _exports(source):
        if turns or model:
            raise BadInput(f"{source.label} is an exported record; leave out the turns and the model")
        return [bundle.unpack(each, source.label) for each in exports]
    format, importer = _named(format) if format else _detected(source)
    try:
        runs = [run for each in importer.read(source) for run in _as_runs(each, source)]
    except TimeMachineError:
        raise
    except Exception as error:
        raise BadInput(
            f"the {format} importer failed on {source.label}: {error!r}; check --format"
        ) from error
    if turns and format not in ("generic_json", "livecontext") and format in _BUILT_IN:
        source.note(f"`--turns` does not apply to a {format} file.")
    answered = [run for run in runs if run.steps]
    if not answered:
        raise BadInput(f"{source.label} holds no model call or message, read as {format}; check the export")
    if len(answered) < len(runs):
        source.note(f"Runs with no model call are left out: {len(runs) - len(answered):,} of {len(runs):,}.")
    stem = source.path.stem.removesuffix(".trace").removesuffix(".traj") if source.path else ""
    for number, run in enumerate(answered, 1):
        own = run.id if format == "livecontext" or len(answered) > 1 else None
        run.name = run.name or own or (f"{stem or format}-{number}" if len(answered) > 1 else stem or run.id)
        run.notes = [*source.notes, *run.notes]
        for step in run.steps if model else ():
            step.parameters = step.parameters | {"model": model}
    return [*_told_apart([as_record(run, format, source.origin) for run in answered])]


def _exports(source: Source) -> list[Json]:
    """The documents of a file that `timemachine export` wrote."""
    # A file that is not JSON may still be a plugin's.
    with suppress(BadInput):
        if not livecontext.recognises(source) and f'"{bundle.MARK}"' in source.text:
            return [each for each in source.sample() if bundle.MARK in each]
    return []


def _told_apart(records: list[MemoryRecord]) -> list[MemoryRecord]:
    """Two runs of one file may be the same in every way."""
    seen: Counter[str] = Counter()
    for metadata in (record.metadata for record in records):
        seen[metadata.id] += 1
        metadata.id += f"-{seen[metadata.id]}" if seen[metadata.id] > 1 else ""
    return records


def _as_runs(read: Run | Json, source: Source) -> Iterator[Run]:
    if isinstance(read, Run):
        yield read
        return
    inner = Source(read, source.turns)
    inner.label = source.label
    for run in (generic if "turns" in read else conversation).read(inner):
        run.notes += inner.notes
        yield run


def _plugins() -> dict[str, EntryPoint]:
    return {each.name: each for each in entry_points(group=ENTRY_POINTS)}


def _named(format: str) -> tuple[str, Importer]:
    plugins = _plugins()
    if format in plugins:
        try:
            return format, plugins[format].load()
        except Exception as error:
            raise BadInput(f"cannot load the {format} importer: {error!r}") from error
    name = format.lower().replace("-", "_")
    name = _OTHER_NAMES.get(name, name)
    if name not in _BUILT_IN:
        raise BadInput(f"unknown format {format!r}; choose one of {', '.join([*_BUILT_IN, *plugins])}")
    return name, _BUILT_IN[name]


def _detected(source: Source) -> tuple[str, Importer]:
    plugins = _plugins()
    for name, plugin in plugins.items():
        try:
            # A file that is not JSON is simply not this importer's.
            with suppress(BadInput):
                if (importer := plugin.load()).recognises(source):
                    return name, importer
        except Exception as error:
            source.note(f"The {name} importer is broken, and was passed over: {error!r}.")
    for name, importer in _BUILT_IN.items():
        if importer.recognises(source):
            return name, importer
    raise BadInput(
        f"{source.label} is in no format that can be imported ({', '.join([*_BUILT_IN, *plugins])}); "
        "give `messages` or `turns`, or name one with --format"
    )
