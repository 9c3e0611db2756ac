"""Importers: each recognises one format by its content, and reads it into runs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from context_time_machine.errors import BadInput, TimeMachineError
from context_time_machine.importers.as_record import as_record
from context_time_machine.importers.documents import TOO_DEEP
from context_time_machine.importers.formats import (
    BUILT_IN,
    OTHER_NAMES,
    Importer,
    conversation,
    generic,
    livecontext,
)
from context_time_machine.importers.formats.turn_styles import DELTAS, SNAPSHOTS
from context_time_machine.importers.history import Histories
from context_time_machine.importers.run import Happening, Run, Step
from context_time_machine.importers.source import Source
from context_time_machine.records import bundle
from context_time_machine.records.jsonio import Json
from context_time_machine.records.memory import Contents, Import
from context_time_machine.records.metadata import Metadata
from context_time_machine.records.reader import Record
from context_time_machine.records.spool import LazySequence, Spool, Spooled

ENTRY_POINTS = "context_time_machine.importers"


def import_runs(
    given: Any, spool: Spool, format: str | None = None, turns: str | None = None, model: str | None = None
) -> Sequence[Import | Record]:
    """Every run in a file, or in the data that a file would hold. Their bulk goes to `spool`."""
    if turns not in (None, DELTAS, SNAPSHOTS):
        raise BadInput(f"turns are {DELTAS} or {SNAPSHOTS}, not {turns!r}")
    source = Source(given, turns, Histories(spool, Spool()))
    if exports := _exports(source):
        if turns or model:
            raise BadInput(f"{source.label} is an exported record; leave out the turns and the model")
        return [bundle.unpack(each, source.label) for each in exports]
    format, importer = _named(format) if format else _detected(source)
    runs, unanswered = _Runs(source, format), 0
    try:
        for run in (run for each in importer.read(source) for run in _as_runs(each, source)):
            if model:
                run.happenings = _with_model(run.happenings, model)
            metadata, contents = as_record(run, format, source.histories)
            if contents.steps:
                runs.add(run.id, metadata, contents)
            else:
                unanswered += 1
    except TimeMachineError:
        raise
    except RecursionError:
        raise source.error("the JSON, with that inside its strings,", TOO_DEEP) from None
    except Exception as error:
        raise BadInput(
            f"the {format} importer failed on {source.label}: {error!r}; check --format"
        ) from error
    if turns and format not in ("generic_json", "livecontext") and format in BUILT_IN:
        source.note(f"`--turns` does not apply to a {format} file.")
    if not runs:
        raise BadInput(f"{source.label} holds no model call or message, read as {format}; check the export")
    if unanswered:
        source.note(f"Runs with no model call are left out: {unanswered:,} of {unanswered + len(runs):,}.")
    runs.notes = source.notes
    return runs


class _Runs(LazySequence[Import]):
    """A run is named when it is asked for, since its name and notes depend on the whole file."""

    def __init__(self, source: Source, format: str) -> None:
        self.notes: list[str] = []
        self.included = source.included
        self._format, self._origin = format, source.origin
        self._stem = source.path.stem.removesuffix(".trace").removesuffix(".traj") if source.path else ""
        self._runs: Spooled[tuple[str | None, Metadata]] = Spooled(source.histories.spool)
        self._earlier: Spooled[Contents] = Spooled(source.histories.spool)
        # The latest stays out of the spool, which would copy a long run's arrays three times over.
        self._latest: list[Contents] = []
        self._uses: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._runs)

    def add(self, own_id: str | None, metadata: Metadata, contents: Contents) -> None:
        # Two runs of one file may be the same in every way.
        self._uses[metadata.id] += 1
        metadata.id += f"-{uses}" if (uses := self._uses[metadata.id]) > 1 else ""
        self._runs.append((own_id, metadata))
        self._earlier.extend(self._latest)
        self._latest = [contents]

    def _item(self, index: int) -> Import:
        own_id, metadata = self._runs[index]
        index %= len(self)
        contents = self._earlier[index] if index < len(self._earlier) else self._latest[0]
        if len(self) > 1:
            name = own_id or f"{self._stem or self._format}-{index + 1}"
        else:
            name = (self._format == "livecontext" and own_id) or self._stem or own_id or "import"
        metadata.name = metadata.name or name
        about = metadata.source or {}
        about.update(path=self._origin and str(self._origin), notes=[*self.notes, *about["notes"]])
        return Import(metadata, self._origin or Path(), contents)


def _with_model(happenings: Iterable[Happening], model: str) -> Iterator[Happening]:
    for each in happenings:
        if isinstance(each, Step):
            each.parameters = each.parameters | {"model": model}
        yield each


def _exports(source: Source) -> list[Json]:
    """The documents of a file that `timemachine export` wrote."""
    # A file that is not JSON may still be a plugin's.
    with suppress(BadInput):
        if not livecontext.recognises(source) and source.mentions(f'"{bundle.MARK}"'):
            return [each for each, _ in source.entries if isinstance(each, dict) and bundle.MARK in each]
    return []


def _as_runs(read: Run | Json, source: Source) -> Iterator[Run]:
    if isinstance(read, Run):
        yield read
        return
    inner = Source(read, source.turns, source.histories)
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
    name = OTHER_NAMES.get(name, name)
    if name not in BUILT_IN:
        raise BadInput(f"unknown format {format!r}; choose one of {', '.join([*BUILT_IN, *plugins])}")
    return name, BUILT_IN[name]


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
    source.forget_whole()
    for name, importer in BUILT_IN.items():
        if importer.recognises(source):
            return name, importer
    raise BadInput(
        f"{source.label} is in no format that can be imported ({', '.join([*BUILT_IN, *plugins])}); "
        "give `messages` or `turns`, or name one with --format"
    )
