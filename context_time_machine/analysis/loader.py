"""Open a record, or anybody's file, as a session."""

import os
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from context_time_machine.analysis.eviction import Strategy
from context_time_machine.analysis.index import RecordIndex
from context_time_machine.analysis.models import Windows
from context_time_machine.analysis.session import Session
from context_time_machine.analysis.simulation import Limits
from context_time_machine.errors import BadInput, RecordNotFound
from context_time_machine.providers.copying import masked_copy
from context_time_machine.records.keeping import keep
from context_time_machine.records.layout import Directory, store_root
from context_time_machine.records.memory import MemoryRecord
from context_time_machine.records.reader import Record
from context_time_machine.records.redaction import Patterns, Redactor
from context_time_machine.records.store import Reference, find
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
        sessions = self.load_all(source, format=format, turns=turns, model=model)
        if len(sessions) > 1:
            what = source if isinstance(source, str | os.PathLike) else "the data"
            raise BadInput(
                f"{what} holds {len(sessions):,} runs; store them with `timemachine load` and open one, "
                "or use SessionLoader().load_all"
            )
        return sessions[0]

    def load_all(
        self,
        source: Importable,
        *,
        format: str | None = None,
        turns: str | None = None,
        model: str | None = None,
    ) -> list[Session]:
        """Every run in a file. Nothing is written."""
        if isinstance(source, str | os.PathLike) and os.path.isdir(source):
            return [Session(RecordIndex(Record(find(Path(source)))))]
        return [Session(RecordIndex(record)) for record in _imported(source, format, turns, model)]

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
        read = [(source, _imported(source, format, turns, model)) for source in sources]
        # An upload's sub-agent files can only come with it, and are no runs of their own.
        included = [path for source in sources for path in getattr(source, "included", ())]
        own = [runs for source, runs in read if getattr(source, "path", None) not in included]
        found = chain.from_iterable(own or (runs for _, runs in read))
        redactor = Redactor(user_key(), redact)
        records = list({_identity(record): _masked(record, redactor) for record in found}.values())
        return [
            Stored(
                id=kept.folder.name,
                name=kept.name,
                steps=session.turn_count,
                format=session.source_format,
                is_new=kept.is_new,
                notes=list(map(redactor.mask, session.notes)),
                path=kept.folder,
            )
            for session, kept in zip(
                map(Session, map(RecordIndex, records)), keep(records, store_root(dir), redactor), strict=True
            )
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


def _identity(record: Record) -> object:
    """Two exports of one record share an id, and may differ."""
    return record.metadata.id if isinstance(record, MemoryRecord) else record


def _masked(record: Record, redactor: Redactor) -> Record:
    """An export is stored as it is, so any new masks go on first."""
    return (
        masked_copy(record, redactor)
        if redactor.patterns and not isinstance(record, MemoryRecord)
        else record
    )


def _imported(source: Importable, format: str | None, turns: str | None, model: str | None) -> list[Record]:
    # Opening a record has no need of the importers.
    from context_time_machine.analysis.importers import import_runs

    return import_runs(source, format, turns, model)
