"""Put imported records into the store: all of them or none, and none twice."""

import json
import os
import shutil
import tempfile
import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from context_time_machine.errors import DamagedRecord
from context_time_machine.records import bundle, jsonio, layout, liveness, removal
from context_time_machine.records.jsonio import Json
from context_time_machine.records.masking.credential_fields import is_credential_field
from context_time_machine.records.memory import VALUE_FIELDS, Contents, Import, MemoryRecord
from context_time_machine.records.message_pool import START
from context_time_machine.records.metadata import Metadata, Totals, format_time, read_metadata, write_metadata
from context_time_machine.records.origin import remember_patterns
from context_time_machine.records.ownership import is_record, is_unstarted
from context_time_machine.records.payloads import digest
from context_time_machine.records.reader import Record, current_metadata
from context_time_machine.records.redaction import Redactor
from context_time_machine.records.workspace.copying import copy_objects
from context_time_machine.records.workspace.objects import ObjectStore, locked
from context_time_machine.records.workspace.timeline import Timeline
from context_time_machine.records.writer import RecordWriter

_TEXTS = ("agent", "name", "text", "error")


class Kept(NamedTuple):
    folder: Path
    name: str
    is_new: bool
    # The id of the same run in the store, if that lacks the masks that this one was given.
    unmasked: str | None
    # The ids of the child records that an export brought along.
    children: list[str]


def keep(runs: Iterable[Import | list[Record]], root: Path, redactor: Redactor) -> list[Kept]:
    """A record's id comes from its content, so one that the store has already is left as it is.

    An export is given as its record, followed by that one's children.
    """
    patterns = remember_patterns(redactor.patterns) if redactor.patterns else None
    # With patterns it is another record, which must not be mistaken for one that lacks their masks.
    suffix = f"-{digest(patterns.encode()).hex()[:4]}" if patterns else ""
    store = layout.records_folder(root)
    # By the names of their folders: each run's records, and where those that are new wait.
    names: list[list[str]] = []
    staged: dict[str, Path] = {}
    with_files: list[Record] = []
    with ExitStack() as stack:
        staging = cache(lambda: stack.enter_context(_staging(root)))
        for run in runs:
            if isinstance(run, Import):
                name = _name_of_import(run.metadata.id, suffix, store)
                names.append([name])
                if not _opens(store / name):
                    staged[name] = staging() / name
                    _write(run, staged[name], redactor, patterns)
                continue
            places = _places_of_export(run, lambda name: staged.get(name, store / name))
            names.append([place.name for place in places])
            for place in places:
                if place.name not in staged and not os.path.lexists(store / place.name):
                    staged[place.name] = staging() / place.name
                    _copy_export(place, staged[place.name])
                    with_files += [place.record] * bool(Timeline(place.record).start)
        if with_files:
            # Until the records are in their places, a sweep would take their objects for nobody's.
            stack.enter_context(locked(root))
            objects = ObjectStore(layout.create_objects_folder(root))
            for record in with_files:
                copy_objects(record, objects)
        _move(staged.values(), store)

    def kept(name: str, *children: str) -> Kept:
        plain = name.removesuffix(suffix)
        unmasked = plain if plain != name and is_record(store / plain) else None
        is_new = any(each in staged for each in (name, *children))
        return Kept(store / name, current_metadata(store / name).name, is_new, unmasked, list(children))

    return [kept(*each) for each in names]


def as_stored(record: MemoryRecord, redactor: Redactor) -> Record:
    """With the files and the masks that `keep` would give it, but outside any store."""
    return bundle.TemporaryRecord(
        record.metadata.id, lambda folder: _write(record.imported, folder, redactor, None)
    )


def _name_of_import(id: str, suffix: str, store: Path) -> str:
    """A damaged copy of the run is replaced. A folder that holds a file of the user's is passed over."""
    folders = (store / f"{id}{infix}{suffix}" for infix in chain([""], map("-0{}".format, count(2))))
    return next(each.name for each in folders if _opens(each) or _may_replace(each))


def _may_replace(folder: Path) -> bool:
    if not os.path.lexists(folder):
        return True
    return (is_record(folder) or is_unstarted(folder)) and not removal.foreign_files(folder)


class _Place(NamedTuple):
    """One of an export's records, with the id and the parent that it has in the store."""

    record: Record
    name: str
    spawned_by: str | None


def _places_of_export(run: list[Record], holder_of: Callable[[str], Path]) -> list[_Place]:
    """They keep their ids, so that their forks find them, unless another form of the run has one of those."""
    places, version = _renamed(run, ""), ""
    while not all(_fits(place, holder_of(place.name), is_child=place is not places[0]) for place in places):
        files = b"".join(jsonio.dumps(bundle.files_of(record.folder)) for record in run)
        version = digest(version.encode() + files).hex()[:6]
        places = _renamed(run, f"-{version}")
    return places


def _renamed(run: list[Record], suffix: str) -> list[_Place]:
    head, *children = run
    names = {record.metadata.id: record.metadata.id + suffix for record in run}
    name = names[head.metadata.id]
    # A second form of a child must not join the first one's parent, whose rerun would expect both.
    places = [_Place(head, name, None if suffix else head.metadata.spawned_by)]
    for child in children:
        # A marked test's children know it by an id that it no longer has.
        parent = names.get(child.metadata.spawned_by or "", name)
        places.append(_Place(child, names[child.metadata.id], parent))
    return places


def _fits(place: _Place, holder: Path, *, is_child: bool) -> bool:
    """Whether its folder is free, or holds that very record."""
    if not os.path.lexists(holder):
        return True
    with suppress(DamagedRecord):
        has_parent = not is_child or read_metadata(holder).spawned_by == place.spawned_by
        is_same = has_parent and bundle.files_of(holder) == bundle.files_of(place.record.folder)
        return is_same and _has_snapshots_of(place.record, holder)
    return False


def _has_snapshots_of(record: Record, holder: Path) -> bool:
    """The store may have the run from an export that lacked its files."""
    wanted = Timeline(record)
    if wanted.start is None:
        return True
    if holder.parent.name.startswith(layout.STAGING_PREFIX):
        return read_metadata(holder).workspace == record.metadata.workspace
    return wanted.trees == Timeline(Record(holder)).trees


def _copy_export(place: _Place, folder: Path) -> None:
    apart = shutil.ignore_patterns(layout.CHILDREN_FOLDER, layout.OBJECTS_FOLDER)
    shutil.copytree(place.record.folder, folder, ignore=apart)
    now = format_time(time.time())
    write_metadata(folder, replace(read_metadata(folder), spawned_by=place.spawned_by, imported_at=now))


def _opens(folder: Path) -> bool:
    try:
        return current_metadata(folder).status != "incomplete"
    except DamagedRecord:
        return False


@contextmanager
def _staging(root: Path) -> Iterator[Path]:
    """A folder that no listing shows. One that a killed import left is removed by the next."""
    records = layout.create_records_folder(root)
    removal.remove_abandoned_scaffolding(records)
    with (
        tempfile.TemporaryDirectory(prefix=layout.STAGING_PREFIX, dir=records) as folder,
        Path(folder, layout.STAGING_LOCK).open("wb") as held,
    ):
        liveness.hold(held.fileno())
        yield Path(folder)


def _move(staged: Iterable[Path], store: Path) -> None:
    moved: list[Path] = []
    try:
        for source in staged:
            folder = store / source.name
            if not _opens(folder) and _may_replace(folder):
                removal.remove_record(folder)
            layout.hide_from_git(folder)
            try:
                os.rename(source, folder)
                moved.append(folder)
            except OSError:
                # Another import of the same file may have got there first.
                if not _opens(folder):
                    raise
    except BaseException:
        for folder in moved:
            with suppress(OSError):
                removal.remove_record(folder)
        raise


def _write(record: Import, folder: Path, redactor: Redactor, patterns: str | None) -> None:
    folder.mkdir(layout.OWNER_ONLY_FOLDER)
    contents = record.contents
    # First, so that a password that a tool was given is masked in the messages too.
    has_secret = bytearray(
        values is not None and _screened_values(held := contents.spool.get(values), redactor) != held
        for _, values in contents.events
    )
    metadata = replace(
        _masked(record.metadata, redactor),
        id=folder.name,
        totals=Totals(),
        mask_key=redactor.fingerprint(""),
        patterns=patterns,
    )
    writer = RecordWriter(folder, metadata, redactor)
    try:
        lines = array("I", [START])
        for line in range(1, len(contents.afters)):
            lines.append(writer.add_message(contents.message(line), lines[contents.afters[line]]))
        for index, is_screened in enumerate(has_secret):
            fields = contents.fields(index)
            _copy(
                fields | _screened_values(fields, redactor) if is_screened else fields,
                contents,
                lines,
                writer,
            )
    except BaseException:
        writer.abandon()
        raise
    writer.close()
    write_metadata(folder, replace(metadata, ended_at=record.metadata.ended_at))


def _screened_values(fields: Json, redactor: Redactor) -> Json:
    return {name: _screened(fields[name], redactor) for name in VALUE_FIELDS if name in fields}


def _screened(value: Any, redactor: Redactor, name: str = "") -> Any:
    """With a mask for each value whose field is named like a credential, also inside JSON text."""
    if isinstance(value, dict):
        return {key: _screened(item, redactor, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_screened(item, redactor) for item in value]
    if isinstance(value, str) and is_credential_field(name[-40:]):
        return redactor.mask_credential(value)
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(value)
            return value if (screened := _screened(parsed, redactor)) == parsed else json.dumps(screened)
    return value


def _masked(metadata: Metadata, redactor: Redactor) -> Metadata:
    def mask(value: object) -> object:
        return jsonio.loads(redactor.mask_json(jsonio.dumps(_screened(value, redactor)), keep_signed=False))

    source = metadata.source or {}
    return replace(
        metadata,
        name=redactor.mask(metadata.name),
        error=metadata.error and {name: mask(text) for name, text in metadata.error.items()},
        outcome=metadata.outcome and metadata.outcome | {"label": mask(metadata.outcome["label"])},
        source=source | {name: mask(source[name]) for name in ("path", "notes", "metadata")},
    )


def _copy(fields: Json, contents: Contents, lines: Sequence[int], writer: RecordWriter) -> None:
    texts = writer.pack({name: fields.pop(name) for name in _TEXTS if name in fields})
    if fields["type"] == "request":
        request, lists = contents.snapshot(fields["step"])
        ranges = {name: [(lines[last], length) for last, length in each] for name, each in lists.items()}
        writer.append_split_step(fields, texts, jsonio.loads(request), ranges)
    elif values := {name: fields.pop(name) for name in VALUE_FIELDS if name in fields}:
        writer.append(fields | jsonio.loads(texts), writer.pack_copied_values(values))
    else:
        if "body" in fields:
            fields["body"] = writer.add_body(contents.body(fields["body"]), is_json=True)
        writer.append(fields, texts)
