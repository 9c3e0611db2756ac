"""Open a record, or anybody's file, as a session."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

from context_time_machine.analysis.contexts.eviction import Strategy
from context_time_machine.analysis.session.index import RecordIndex
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.simulation import Limits
from context_time_machine.analysis.tokens.models import Windows
from context_time_machine.common.errors import BadInput, RecordNotFound
from context_time_machine.common.user_files import user_key
from context_time_machine.importers.memory_record import Import, MemoryRecord
from context_time_machine.importers.spool import Spool
from context_time_machine.importers.storing.load_results import PassedOver, StoredRuns
from context_time_machine.records.format.layout import Directory, store_root
from context_time_machine.records.format.reader import Record
from context_time_machine.records.masking.redaction import Patterns, Redactor
from context_time_machine.records.store.catalog import Reference, find
from context_time_machine.records.store.ownership import is_record

# A path, `-` for stdin, an open file, or the data that a JSON file would hold.
Importable = Reference | IO[Any] | dict[str, Any] | list[Any]
# What each of a log's own roles stands for, as in {"critic": "user"}.
Roles = Mapping[str, str] | None


class SessionLoader:
    """Reads logs, and detects their format from their content.

    `turns` is "deltas" or "snapshots". `model` replaces the model that the log names.
    """

    def load(
        self,
        source: Importable,
        *,
        format: str | None = None,
        turns: str | None = None,
        model: str | None = None,
        roles: Roles = None,
    ) -> Session:
        """The one run in a file. Nothing is written."""
        records = _records(source, format, turns, model, roles)
        if len(records) > 1:
            what = source if isinstance(source, str | os.PathLike) else "the data"
            raise BadInput(
                f"{what} holds {len(records):,} runs; store them with `timemachine load` and open one, "
                "or use SessionLoader().load_all"
            )
        return _sessions(source, records, is_plain=not (format or turns or model or roles))[0]

    def load_all(
        self,
        source: Importable,
        *,
        format: str | None = None,
        turns: str | None = None,
        model: str | None = None,
        roles: Roles = None,
    ) -> list[Session]:
        """Every run in a file or a folder. Nothing is written."""
        records = _records(source, format, turns, model, roles)
        return _sessions(source, records, is_plain=not (format or turns or model or roles))

    def store(
        self,
        *sources: Importable,
        format: str | None = None,
        turns: str | None = None,
        model: str | None = None,
        roles: Roles = None,
        name: str | None = None,
        redact: Patterns = (),
        dir: Directory = None,
    ) -> StoredRuns:
        """Keep every run as a record, as `timemachine load` does.

        If a file that is given cannot be read, none is kept. One in a folder is only passed over.
        """
        from context_time_machine.importers.naming import checked_name
        from context_time_machine.importers.storing.store_runs import store_runs
        from context_time_machine.importers.storing.stored_imports import stored_starts

        name, redactor = None if name is None else checked_name(name), Redactor(user_key(), redact)
        files, passed_over = _read(sources, format, turns, model, roles, stored_starts(store_root(dir)))
        return StoredRuns(store_runs(files, store_root(dir), redactor, name) if files else [], passed_over)


def load(
    record: Importable,
    *,
    dir: Directory = None,
    format: str | None = None,
    turns: str | None = None,
    model: str | None = None,
    roles: Roles = None,
    limit: int | None = None,
    strategy: Strategy | None = None,
    window: Windows = None,
) -> Session:
    """Open a record by its id, a unique prefix of that, its name, `last` or its folder, or import a file."""
    limits = Limits.checked(limit, strategy, window)
    folder = _stored(record, dir) if isinstance(record, str | os.PathLike) and record != "-" else None
    if folder is None:
        return (
            SessionLoader().load(record, format=format, turns=turns, model=model, roles=roles).under(limits)
        )
    if format or turns or model or roles:
        raise BadInput(f"{record} is a record; a format, turns, roles and a model apply only to a file")
    return Session(RecordIndex(Record(folder)), limits)


def _stored(record: Reference, directory: Directory) -> Path | None:
    """None for a file, unless a record has that very name."""
    path = os.path.expanduser(record)
    try:
        return find(record, directory)
    except (BadInput, RecordNotFound) as error:
        if os.path.exists(path) and not os.path.isdir(path):
            return None
        if os.path.isdir(path) and not isinstance(error, RecordNotFound):
            raise BadInput(f"{error}, or import the logs in it with `timemachine load`") from None
        if isinstance(error, RecordNotFound) and Path(path).suffix:
            raise RecordNotFound(
                f"there is no file or record {os.fspath(record)!r}; check the path"
            ) from None
        raise


def _sessions(source: Importable, records: Sequence[Import | Record], *, is_plain: bool) -> list[Session]:
    """`is_plain` if the source was read with no option."""
    is_named = is_plain and isinstance(source, str | os.PathLike) and source != "-"
    runs = list(records)
    in_file = Counter(run.path for run in runs if is_named and isinstance(run, Import) and run.path.is_file())
    opened = (MemoryRecord(run, in_file[run.path]) if isinstance(run, Import) else run for run in runs)
    return [Session(RecordIndex(record)) for record in opened]


def _records(
    source: Importable, format: str | None, turns: str | None, model: str | None, roles: Roles
) -> Sequence[Import | Record]:
    if isinstance(source, str | os.PathLike) and source and is_record(Path(os.path.expanduser(source))):
        return [Record(find(Path(source)))]
    files, passed_over = _read([source], format, turns, model, roles)
    for entry in passed_over:
        if entry.kind == "unreadable":
            logging.getLogger("context_time_machine").warning("Passed over: %s", entry.reason)
    return files[0] if len(files) == 1 else [run for runs in files for run in runs]


def _read(
    sources: Iterable[Importable],
    format: str | None,
    turns: str | None,
    model: str | None,
    roles: Roles,
    stored_start: Callable[[str, str], float | None] | None = None,
) -> tuple[list[Sequence[Import | Record]], list[PassedOver]]:
    """The runs of each file, and what gave none."""
    # Opening a record has no need of the importers.
    from context_time_machine.importers.folders import RunsOfFiles
    from context_time_machine.importers.reading import check_options, import_runs

    check_options(format, turns, roles)
    read = partial(import_runs, spool=Spool(), format=format, turns=turns, model=model, roles=roles)
    files = RunsOfFiles(partial(read, stored_start=stored_start))
    for source in sources:
        files.add(source)
    return files.runs(), files.passed_over()
