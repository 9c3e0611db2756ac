"""Open a record, or anybody's file, as a session."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from context_time_machine.analysis.eviction import Strategy
from context_time_machine.analysis.index import RecordIndex
from context_time_machine.analysis.models import Windows
from context_time_machine.analysis.session import Session
from context_time_machine.analysis.simulation import Limits
from context_time_machine.errors import BadInput, RecordNotFound
from context_time_machine.providers.copying import fully_masked
from context_time_machine.providers.shapes import as_dict, as_list, as_text
from context_time_machine.records.bundle import records_of_run
from context_time_machine.records.keeping import Kept, keep
from context_time_machine.records.layout import Directory, store_root
from context_time_machine.records.memory import Import, MemoryRecord
from context_time_machine.records.reader import Record
from context_time_machine.records.redaction import Patterns, Redactor
from context_time_machine.records.spool import Spool
from context_time_machine.records.store import Reference, find
from context_time_machine.records.store_commands import command_for
from context_time_machine.user_files import user_key

# A path, or the data that a JSON file would hold.
Importable = Reference | dict[str, Any] | list[Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Stored:
    """One row of `timemachine load`."""

    id: str
    name: str
    steps: int
    format: str
    # False if the store had it already.
    is_new: bool
    notes: list[str]
    path: Path
    # The ids of the child records that an export brought along.
    children: list[str]


class SessionLoader:
    """The format is detected by content. `turns` is "deltas" or "snapshots"; `model` replaces the file's."""

    def load(
        self,
        source: Importable,
        *,
        format: str | None = None,
        turns: str | None = None,
        model: str | None = None,
    ) -> Session:
        """The one run in a file. Nothing is written."""
        records = _records(source, format, turns, model)
        if len(records) > 1:
            what = source if isinstance(source, str | os.PathLike) else "the data"
            raise BadInput(
                f"{what} holds {len(records):,} runs; store them with `timemachine load` and open one, "
                "or use SessionLoader().load_all"
            )
        return _session(records[0])

    def load_all(
        self,
        source: Importable,
        *,
        format: str | None = None,
        turns: str | None = None,
        model: str | None = None,
    ) -> list[Session]:
        """Every run in a file. Nothing is written."""
        return list(map(_session, _records(source, format, turns, model)))

    def store(
        self,
        *sources: Importable,
        format: str | None = None,
        turns: str | None = None,
        model: str | None = None,
        redact: Patterns = (),
        dir: Directory = None,
    ) -> list[Stored]:
        """Keep every run as a record, as `timemachine load` does. If one cannot be read, none is kept."""
        spool = Spool()
        read = [(source, _imported(source, spool, format, turns, model)) for source in sources]
        # A sub-agent's file that was read with its parent's is no run of its own.
        included = {os.path.realpath(path) for _, runs in read for path in getattr(runs, "included", ())}
        own = [runs for source, runs in read if _real_path(source) not in included]
        redactor = Redactor(user_key(), redact)
        about: list[tuple[int, str, list[str]]] = []

        def records() -> Iterator[Import | list[Record]]:
            for record in _distinct(own or [runs for _, runs in read]):
                run = record if isinstance(record, Import) else _masked(record, redactor)
                about.append(_about(run if isinstance(run, Import) else run[0]))
                yield run

        all_kept = keep(records(), store_root(dir), redactor)
        return [
            Stored(
                id=kept.folder.name,
                name=kept.name,
                steps=steps,
                format=source_format,
                is_new=kept.is_new,
                notes=[*map(redactor.mask, notes), *_about_masks(kept, store_root(dir))],
                path=kept.folder,
                children=kept.children,
            )
            for kept, (steps, source_format, notes) in zip(all_kept, about, strict=True)
        ]


def load(
    record: Importable,
    *,
    dir: Directory = None,
    format: str | None = None,
    turns: str | None = None,
    model: str | None = None,
    limit: int | None = None,
    strategy: Strategy | None = None,
    window: Windows = None,
) -> Session:
    """Open a record by its id, a unique prefix of that, its name, `last` or its folder, or import a file."""
    limits = Limits.checked(limit, strategy, window)
    folder = _stored(record, dir) if isinstance(record, str | os.PathLike) else None
    if folder is None:
        return SessionLoader().load(record, format=format, turns=turns, model=model).under(limits)
    if format or turns or model:
        raise BadInput(f"{record} is a record; a format, turns and a model apply only to a file")
    return Session(RecordIndex(Record(folder)), limits)


def _stored(record: Reference, directory: Directory) -> Path | None:
    """None for a file, unless a record has that very name."""
    path = os.path.expanduser(record)
    try:
        return find(record, directory)
    except (BadInput, RecordNotFound) as error:
        if os.path.exists(path) and not os.path.isdir(path):
            return None
        if isinstance(error, RecordNotFound) and Path(path).suffix:
            raise RecordNotFound(
                f"there is no file or record {os.fspath(record)!r}; check the path"
            ) from None
        raise


def _real_path(source: Importable) -> str | None:
    return os.path.realpath(os.path.expanduser(source)) if isinstance(source, str | os.PathLike) else None


def _about_masks(kept: Kept, root: Path) -> list[str]:
    if kept.unmasked is None:
        return []
    command = command_for(root, "delete", kept.unmasked)
    return [f"This run is also stored without these masks; `{command}` removes that."]


def _session(record: Import | Record) -> Session:
    return Session(RecordIndex(MemoryRecord(record) if isinstance(record, Import) else record))


def _distinct(files: list[Sequence[Import | Record]]) -> Iterator[Import | Record]:
    """Of a run that several files hold, the last. Two exports of one record share an id, and may differ."""
    if len(files) == 1:
        return iter(files[0])
    places = {
        record.metadata.id if isinstance(record, Import) else record: (runs, index)
        for runs in files
        for index, record in enumerate(runs)
    }
    return (runs[index] for runs, index in places.values())


def _about(record: Import | Record) -> tuple[int, str, list[str]]:
    """Its steps, format and notes. Thousands of runs may have the same texts."""
    source = as_dict(record.metadata.source)
    notes = [sys.intern(as_text(note)) for note in as_list(source.get("notes"))]
    steps = len(record.contents.steps if isinstance(record, Import) else record.attempts)
    return steps, sys.intern(as_text(source.get("format")) or "record"), notes


def _masked(export: Record, redactor: Redactor) -> list[Record]:
    """An export is stored as it is, so any new masks go on first."""
    return fully_masked(records_of_run(export), redactor, files=True)


def _records(
    source: Importable, format: str | None, turns: str | None, model: str | None
) -> Sequence[Import | Record]:
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        return [Record(find(Path(source)))]
    return _imported(source, Spool(), format, turns, model)


def _imported(
    source: Importable, spool: Spool, format: str | None, turns: str | None, model: str | None
) -> Sequence[Import | Record]:
    # Opening a record has no need of the importers.
    from context_time_machine.importers import import_runs

    return import_runs(source, spool, format, turns, model)
