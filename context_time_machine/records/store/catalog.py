"""The folder of records: list them, and find one."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from context_time_machine.common.errors import BadInput, DamagedRecord, RecordNotFound
from context_time_machine.common.jsonio import Json, as_plain
from context_time_machine.records.format import layout
from context_time_machine.records.format.layout import Directory
from context_time_machine.records.format.metadata import METADATA_FILE, Metadata, read_metadata
from context_time_machine.records.format.outcome import Outcome, read_outcome
from context_time_machine.records.format.reader import current_metadata
from context_time_machine.records.format.store_commands import command_for
from context_time_machine.records.store.child_records import ChildIndex
from context_time_machine.records.store.import_metadata import names_of, successor_of
from context_time_machine.records.store.ownership import is_record, is_unstarted
from context_time_machine.records.store.selection import Moment, Names, RecordSelection

Reference = str | os.PathLike[str]

_MOST_NAMED = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordSummary:
    """One row of `timemachine sessions`. A record that cannot be read has a `problem`."""

    id: str
    name: str = ""
    status: str
    outcome: Outcome | None = None
    steps: int = 0
    parent: str | None = None
    fork_step: int | None = None
    sample: Json | None = None
    spawned_by: str | None = None
    # The ids of its child records and of theirs, which go wherever it goes.
    children: list[str] = field(default_factory=list)
    # The kinds of model call that it, or one of those, did not record.
    missed_calls: list[str] = field(default_factory=list)
    # How many times the recorder failed, in it or in one of those.
    gaps: int = 0
    intent: str | None = None
    started_at: datetime
    duration: float | None = None
    tokens: int = 0
    source_format: str = "record"
    # For an import: the record that now stands for its run, or those that it stands for.
    replaced_by: str | None = None
    replaces: list[str] = field(default_factory=list)
    path: Path
    problem: str | None = None

    def to_dict(self) -> Json:
        return as_plain(self)


class StoreEntry(NamedTuple):
    """A folder of the store, and its metadata as written, if that can be read."""

    folder: Path
    metadata: Metadata | None

    def is_in(self, selection: RecordSelection) -> bool:
        if self.metadata is None:
            is_unfiltered = not selection.names and selection.has_outcome(None)
            return is_unfiltered and selection.has_time(_modified(self.folder))
        return (
            any(map(selection.has_name, names_of(self.metadata)))
            and selection.has_time(self.metadata.started)
            and selection.has_outcome(read_outcome(self.metadata.outcome))
        )


def sessions(
    *,
    name: Names = None,
    since: Moment = None,
    until: Moment = None,
    outcome: Names = None,
    replaced: bool = False,
    dir: Directory = None,
) -> list[RecordSummary]:
    """The records in the store, newest first.

    `name` may be a glob, and `since` and `until` a date or an age. `outcome` is "passed", "failed",
    "unknown" or a label. `replaced` adds the earlier forms of imports.
    """
    selection = RecordSelection.checked(name, since, until, outcome)
    entries = newest_first(dir)
    index = ChildIndex(entry.metadata for entry in entries)
    successors, predecessors = successors_among(entries), defaultdict(list)
    for id, successor in successors.items():
        predecessors[successor].append(id)
    rows = (
        summarise(*entry, index.descendants(entry.folder.name).values())
        for entry in entries
        if entry.is_in(selection) and (replaced or entry.folder.name not in successors)
    )
    return [
        replace(row, replaced_by=successors.get(row.id), replaces=predecessors[row.id])
        if row.id in successors or row.id in predecessors
        else row
        for row in rows
        if not row.problem or row.path.exists()
    ]


def successors_among(entries: list[StoreEntry]) -> dict[str, str]:
    """For each import that a later load has replaced, the id of the record that stands for its run."""
    stored = {metadata.id: metadata for _, metadata in entries if metadata}
    successors = (
        (id, successor_of(metadata, stored)) for id, metadata in stored.items() if metadata.replaced_by
    )
    return {id: successor for id, successor in successors if successor}


def find(record: Reference, directory: Directory = None, *, to_change: bool = False) -> Path:
    """The folder of an id, `last`, a name (its newest record), a path, or the start of one id or name.

    A record `to_change` needs its whole name, or else deleting `run` twice would go on to `run-2`.
    """
    text = os.fspath(record)
    root = layout.store_root(directory)
    if not text:
        raise BadInput("the record's name is empty; give an id, a name or `last`")
    if isinstance(record, str) and os.sep not in text:
        if (folder := _in_store(text, root)) and (is_record(folder) or is_unstarted(folder)):
            return folder
    elif folder := _at_path(text):
        return folder
    known = newest_first(directory)
    if folder := _named(text, known):
        return folder
    if folder := _at_path(text):
        return folder
    # A file is more likely meant than a record that only starts with its name.
    is_file = os.path.isfile(os.path.expanduser(text))
    if isinstance(record, str) and not is_file and (folder := _by_prefix(text, known, to_change)):
        return folder
    for path in (text, _in_store(text, root)):
        if text != "last" and path and os.path.exists(path):
            raise BadInput(
                f"{path} is not a record; give a folder that timemachine wrote, with its {METADATA_FILE}"
            )
    if not known:
        example = command_for(root, "record", "--", "python", "agent.py")
        stores = (folder / layout.DEFAULT_STORE for folder in (root, *root.parents))
        near = next((store for store in stores if store != root and os.path.isdir(store)), None)
        other = f", or see those in {near} with `{command_for(near, 'sessions')}`" if near else ""
        raise RecordNotFound(f"no record {text!r}: {root} holds none; make one with `{example}`{other}")
    raise RecordNotFound(f"no record {text!r} in {root}; `{command_for(root, 'sessions')}` lists them")


def find_stored(
    reference: str, directory: Directory = None, *, by_name: bool = True, to_change: bool = False
) -> Path:
    """As `find`, but never a path, so the reference may come from a client."""
    root = layout.store_root(directory)
    if (folder := _in_store(reference, root)) and is_record(folder):
        return folder
    known = newest_first(directory) if by_name and reference else []
    if folder := _named(reference, known) or _by_prefix(reference, known, to_change):
        return folder
    raise RecordNotFound(f"there is no session with the {'id or name' if by_name else 'id'} {reference!r}")


def summarise(
    folder: Path, written: Metadata | None = None, children: Collection[Metadata] = ()
) -> RecordSummary:
    """`written` is its metadata, if that has just been read."""
    try:
        metadata = current_metadata(folder, written)
    except DamagedRecord as error:
        return RecordSummary(
            id=folder.name,
            status="unreadable",
            children=[child.id for child in children],
            started_at=_modified(folder),
            path=folder,
            problem=str(error),
        )
    return summary_of(metadata, folder, children)


def summary_of(metadata: Metadata, folder: Path, children: Collection[Metadata] = ()) -> RecordSummary:
    missed_calls = [kind for member in (metadata, *children) for kind in member.missed_calls]
    return RecordSummary(
        id=metadata.id,
        name=metadata.name,
        status=metadata.status,
        outcome=read_outcome(metadata.outcome),
        steps=metadata.totals.steps,
        parent=metadata.parent,
        fork_step=metadata.fork_step,
        sample=metadata.sample,
        spawned_by=metadata.spawned_by,
        children=[child.id for child in children],
        missed_calls=list(dict.fromkeys(missed_calls)),
        gaps=sum(member.gaps for member in (metadata, *children)),
        intent=metadata.intent,
        started_at=metadata.started,
        duration=metadata.duration,
        tokens=metadata.totals.input_tokens + metadata.totals.output_tokens,
        source_format=str((metadata.source or {}).get("format") or "record"),
        path=folder,
    )


def newest_first(directory: Directory) -> list[StoreEntry]:
    root = layout.store_root(directory)
    records = layout.records_folder(root)
    found: list[tuple[datetime, str, StoreEntry]] = []
    for name in _folder_names(root):
        folder = records / name
        try:
            metadata = read_metadata(folder)
            # The first spares a listing from opening every record's other files.
            if metadata.mask_key or is_record(folder):
                found.append((metadata.added, name, StoreEntry(folder, metadata)))
        except DamagedRecord:
            if is_record(folder):
                found.append((_modified(folder), name, StoreEntry(folder, None)))
    return [entry for _, _, entry in sorted(found, reverse=True)]


def _named(name: str, known: list[StoreEntry]) -> Path | None:
    """The newest that answers to it. A run stands for its children, unless it only launched or served."""
    answering = {folder.name: (folder, metadata) for folder, metadata in known if _answers_to(name, metadata)}
    if any(metadata and metadata.name == name and not metadata.source for _, metadata in answering.values()):
        # A name that a recording has outranks the name of an import's file.
        answering = {id: entry for id, entry in answering.items() if not entry[1] or entry[1].name == name}
    outdated = [id for id, successor in successors_among(known).items() if successor in answering]
    answering = {id: entry for id, entry in answering.items() if id not in outdated} or answering
    # A fork's child may have a block's name, which must still mean the run that was forked.
    forks = (
        metadata.id for _, metadata in known if metadata and metadata.parent and metadata.id not in answering
    )
    below_forks = ChildIndex(metadata for _, metadata in known).descendants(*forks)
    if name == "last" or answering.keys() - below_forks.keys():
        answering = {id: entry for id, entry in answering.items() if id not in below_forks}
    if not answering:
        return None
    children = Counter(metadata.spawned_by for _, metadata in known if metadata)
    chosen, child = answering.pop(next(iter(answering)))
    while child and child.spawned_by in answering:
        folder, parent = answering.pop(child.spawned_by)
        is_own_run = child.block or (child.made_by == "command" and children[child.spawned_by] == 1)
        if not is_own_run or (parent and parent.block) or (folder / layout.snapshot_name(1)).exists():
            chosen = folder
        child = parent
    return chosen


def _by_prefix(prefix: str, known: list[StoreEntry], to_change: bool) -> Path | None:
    # The id of a record that is gone also starts the ids of those made in the same second.
    if prefix == "last" or layout.is_made_id(prefix):
        return None
    by_id = {folder.name: folder for folder, _ in known if folder.name.startswith(prefix)}
    # An import also answers to its file's name, and must not be its own rival.
    firsts = (
        next((name for name in names_of(metadata) if name.startswith(prefix)), None)
        for folder, metadata in known
        if metadata and folder.name not in by_id
    )
    candidates = [*by_id, *dict.fromkeys(filter(None, firsts))]
    if len(candidates) > 1:
        listed = ", ".join(candidates[:_MOST_NAMED]) + ", …" * (len(candidates) > _MOST_NAMED)
        raise BadInput(
            f"{len(candidates):,} records start with {prefix!r} ({listed}); give more of the id or name"
        )
    if by_id or not candidates:
        return next(iter(by_id.values()), None)
    if to_change:
        raise BadInput(
            f"no record is named {prefix!r}; to change or delete {candidates[0]!r}, give its whole name"
        )
    return _named(candidates[0], known)


def _answers_to(name: str, metadata: Metadata | None) -> bool:
    """A sample is never `last`, so that the command which made it can be given again."""
    if name == "last":
        return metadata is None or metadata.sample is None
    return metadata is not None and name in names_of(metadata)


def _at_path(text: str) -> Path | None:
    folder = Path(os.path.abspath(os.path.expanduser(text)))
    return folder if is_record(folder) else None


def _in_store(text: str, root: Path) -> Path | None:
    """The folder that an id would have. Text that would lead out of the store is no id."""
    is_plain = text == os.path.basename(text) and text.strip(". ") != ""
    return layout.records_folder(root) / text if is_plain else None


def _folder_names(root: Path) -> list[str]:
    try:
        return os.listdir(layout.records_folder(root))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise BadInput(f"cannot list the records in {root}: {error.strerror}; check --dir") from None


def _modified(folder: Path) -> datetime:
    with suppress(OSError):
        return datetime.fromtimestamp(folder.stat().st_mtime, UTC)
    return datetime.fromtimestamp(0, UTC)
