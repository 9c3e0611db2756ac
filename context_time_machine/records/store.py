"""The folder of records: list them, find one, remove them."""

import os
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from context_time_machine.errors import BadInput, DamagedRecord, RecordNotFound
from context_time_machine.records import layout, liveness
from context_time_machine.records.jsonio import Json
from context_time_machine.records.layout import Directory
from context_time_machine.records.metadata import METADATA_FILE, Metadata, read_metadata
from context_time_machine.records.reader import current_metadata
from context_time_machine.records.selection import Moment, Names, Selection

Reference = str | os.PathLike[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordSummary:
    """One row of `timemachine sessions`. A record that cannot be read has a `problem`."""

    id: str
    name: str = ""
    status: str
    steps: int = 0
    parent: str | None = None
    fork_step: int | None = None
    sample: Json | None = None
    spawned_by: str | None = None
    intent: str | None = None
    started_at: datetime
    duration: float | None = None
    tokens: int = 0
    source_format: str = "record"
    path: Path
    problem: str | None = None

    def to_dict(self) -> Json:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return fields | {"started_at": self.started_at.isoformat(), "path": str(self.path)}


class Entry(NamedTuple):
    """A folder of the store, and its metadata as written, if that can be read."""

    folder: Path
    metadata: Metadata | None

    def is_in(self, selection: Selection) -> bool:
        if self.metadata is None:
            return not selection.names and selection.has_time(_modified(self.folder))
        return selection.has_name(self.metadata.name) and selection.has_time(self.metadata.started)


def sessions(
    *, name: Names = None, since: Moment = None, until: Moment = None, dir: Directory = None
) -> list[RecordSummary]:
    """The records in the store, newest first. `name` may be a glob; `since` and `until` a date or an age."""
    selection = Selection.checked(name, since, until)
    rows = (summarise(*entry) for entry in newest_first(dir) if entry.is_in(selection))
    return [row for row in rows if not row.problem or row.path.exists()]


def delete(record: Reference, *, dir: Directory = None) -> str:
    """Remove a record and return its id. One that is still being written is refused."""
    folder = find(record, dir)
    if folder.parent != layout.records_folder(layout.store_root(dir)):
        # Outside the store, only a folder that is provably a record may go.
        read_metadata(folder)
    if liveness.is_being_written(folder):
        raise BadInput(f"record {folder.name} is still being written; stop its process first")
    remove(folder, layout.store_root(dir))
    return folder.name


def remove(folder: Path, root: Path) -> None:
    """With its experiments. Another process may be removing it too."""
    while os.path.lexists(folder):
        with suppress(FileNotFoundError):
            if folder.is_symlink():
                folder.unlink()
            else:
                shutil.rmtree(folder)
    layout.ledger_path(root, folder.name).unlink(missing_ok=True)


def find(record: Reference, directory: Directory = None) -> Path:
    """The folder of an id, `last`, a name (its newest record), a path or a unique id prefix."""
    text = os.fspath(record)
    root = layout.store_root(directory)
    if not text:
        raise BadInput("the record's name is empty; give an id, a name or `last`")
    if isinstance(record, str) and os.sep not in text:
        if _is_folder_name(text, root):
            return layout.records_folder(root) / text
    elif folder := _at_path(text):
        return folder
    known = newest_first(directory)
    if folder := _named(text, known):
        return folder
    if folder := _at_path(text):
        return folder
    matches = [folder for folder, _ in known if folder.name.startswith(text)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        examples = ", ".join(folder.name for folder in matches[:3])
        raise BadInput(f"{len(matches)} records start with {text!r} ({examples}); give more of the id")
    if text != "last" and os.path.exists(text):
        raise BadInput(f"{text} is not a record; give a folder that holds {METADATA_FILE}")
    if not known:
        raise RecordNotFound(
            f"no record {text!r}: {root} holds none; make one with `timemachine record -- python agent.py`"
        )
    raise RecordNotFound(f"no record {text!r} in {root}; `timemachine sessions` lists them")


def find_stored(reference: str, directory: Directory = None, *, by_name: bool = True) -> Path:
    """The folder of an id, a name or `last`. Never a path, so the reference may come from a client."""
    root = layout.store_root(directory)
    if _is_folder_name(reference, root) and _holds_a_record(layout.records_folder(root) / reference):
        return layout.records_folder(root) / reference
    if by_name and (folder := _named(reference, newest_first(directory))):
        return folder
    raise RecordNotFound(f"there is no session with the {'id or name' if by_name else 'id'} {reference!r}")


def summarise(folder: Path, written: Metadata | None = None) -> RecordSummary:
    """`written` is its metadata, if that has just been read."""
    try:
        metadata = current_metadata(folder, written)
    except DamagedRecord as error:
        return RecordSummary(
            id=folder.name, status="unreadable", started_at=_modified(folder), path=folder, problem=str(error)
        )
    return summary_of(metadata, folder)


def summary_of(metadata: Metadata, folder: Path) -> RecordSummary:
    return RecordSummary(
        id=metadata.id,
        name=metadata.name,
        status=metadata.status,
        steps=metadata.totals.steps,
        parent=metadata.parent,
        fork_step=metadata.fork_step,
        sample=metadata.sample,
        spawned_by=metadata.spawned_by,
        intent=metadata.intent,
        started_at=metadata.started,
        duration=metadata.duration,
        tokens=metadata.totals.input_tokens + metadata.totals.output_tokens,
        source_format=str((metadata.source or {}).get("format") or "record"),
        path=folder,
    )


def newest_first(directory: Directory) -> list[Entry]:
    root = layout.store_root(directory)
    records = layout.records_folder(root)
    found: list[tuple[datetime, str, Entry]] = []
    for name in _folder_names(root):
        folder = records / name
        try:
            metadata = read_metadata(folder)
            found.append((metadata.added, name, Entry(folder, metadata)))
        except DamagedRecord:
            if _holds_a_record(folder):
                found.append((_modified(folder), name, Entry(folder, None)))
    return [entry for _, _, entry in sorted(found, reverse=True)]


def _named(name: str, known: list[Entry]) -> Path | None:
    """The newest that answers to it. A run stands for its children, unless it only launched or served."""
    answering = {folder.name: (folder, metadata) for folder, metadata in known if _answers_to(name, metadata)}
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


def _answers_to(name: str, metadata: Metadata | None) -> bool:
    """A sample is never `last`, so that the command which made it can be given again."""
    if name == "last":
        return metadata is None or metadata.sample is None
    return metadata is not None and metadata.name == name


def _at_path(text: str) -> Path | None:
    folder = Path(os.path.abspath(os.path.expanduser(text)))
    return folder if _holds_a_record(folder) else None


def _holds_a_record(folder: Path) -> bool:
    """With neither metadata nor an event, its writer is only starting, or died as it did."""
    try:
        return os.path.exists(folder / METADATA_FILE) or os.path.getsize(folder / layout.EVENTS_FILE) > 0
    except (OSError, ValueError):
        return False


def _is_folder_name(text: str, root: Path) -> bool:
    is_plain = text == os.path.basename(text) and text.strip(". ") != ""
    return is_plain and os.path.lexists(layout.records_folder(root) / text)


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
