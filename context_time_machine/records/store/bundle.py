"""A run's records as one JSON document, and back. Lines stay text, since payloads refer to exact bytes."""

import binascii
import os
import re
import shutil
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.errors import BadInput, DamagedRecord, DeletedRecord
from context_time_machine.common.jsonio import Json
from context_time_machine.records.format import layout
from context_time_machine.records.format.lines import absence_of, parsing, reading
from context_time_machine.records.format.metadata import METADATA_FILE, given_outcome_fields
from context_time_machine.records.format.reader import Record
from context_time_machine.records.store.child_records import descendants
from context_time_machine.records.workspace.copying import contents_first
from context_time_machine.records.workspace.objects import Kind, ObjectStore
from context_time_machine.records.workspace.timeline import Timeline

MARK = "timemachine_export"
VERSION = 1

_OBJECTS = "workspace_objects"
_STEP = re.compile(r'\{"type":"request",[^{]*?"step":(\d{1,18})')
_UNSAFE_IN_ID = re.compile(r"^\W|[^\w.@-]", re.ASCII)


class TemporaryRecord(Record):
    """Its files are in a private folder, which goes when it does. `write` makes the record's folder."""

    def __init__(self, id: str, write: Callable[[Path], object]) -> None:
        holder = tempfile.mkdtemp(prefix="timemachine-")
        # In a frame of ours, so that a recording does not take it for the agent's doing.
        weakref.finalize(self, lambda: shutil.rmtree(holder, ignore_errors=True))
        folder = Path(holder, _folder_name(id))
        write(folder)
        super().__init__(folder)


def records_of_run(record: Record) -> list[Record]:
    """The record, then those of its child processes."""
    return [record, *map(Record, descendants(record.folder, record.metadata))]


def pack(record: Record, children: Sequence[Record] = (), *, files: bool = False) -> Json:
    """`files` adds the snapshots of the workspace."""
    head, *rest = (
        _packed(member.folder, files and bool(Timeline(member).start)) for member in (record, *children)
    )
    document = {MARK: VERSION, **head, "children": rest}
    if files:
        document[_OBJECTS] = list(_packed_objects([record, *children]))
    return document


def without_files(workspace: Json | None) -> Json | None:
    """The metadata of snapshots that stay behind. A store that has some of them must not pass for whole."""
    if not workspace:
        return workspace
    kept: Json = {name: workspace[name] for name in ("folder", "why_not") if name in workspace}
    return kept | {"why_not": "it was exported without --files"} if "start" in workspace else kept


def _packed_objects(records: list[Record]) -> Iterator[Json]:
    """Text stays text, so that it can be read before it is shared."""
    seen = set()
    for timeline in map(Timeline, records):
        for kind, name in contents_first(timeline.store, sorted(timeline.trees)):
            if name not in seen:
                seen.add(name)
                yield {"kind": kind, **_spelled(timeline.store.read(kind, name))}


def _spelled(data: bytes) -> Json:
    with suppress(UnicodeError):
        if b"\0" not in data:
            return {"text": data.decode()}
    return {"base64": binascii.b2a_base64(data, newline=False).decode()}


def _packed(folder: Path, files: bool) -> Json:
    with reading(folder / METADATA_FILE) as file, parsing(folder / METADATA_FILE, "is not JSON"):
        metadata = jsonio.loads(file.read()) | {"id": folder.name} | given_outcome_fields(folder)
    if not files and metadata.get("workspace"):
        metadata["workspace"] = without_files(metadata["workspace"])
    return {"metadata": metadata, "files": files_of(folder)}


def files_of(folder: Path) -> dict[str, list[str]]:
    files = {name: _lines(folder / name) for name in layout.LINE_FILES}
    snapshots = set()
    with suppress(OSError):
        snapshots = {
            f"{layout.CONTEXTS_FOLDER}/{name}" for name in os.listdir(folder / layout.CONTEXTS_FOLDER)
        }
    steps = (int(found[1]) for line in files[layout.EVENTS_FILE] if (found := _STEP.match(line)))
    # A damaged record is exported as it is. One that is being deleted would only seem damaged.
    lacking = next((name for name in map(layout.snapshot_name, steps) if name not in snapshots), None)
    if lacking and isinstance(error := absence_of(folder / lacking), DeletedRecord):
        raise error
    return files | {
        name: _lines(folder / name) for name in sorted(filter(layout.is_snapshot_name, snapshots))
    }


def unpack(document: Json, label: str) -> TemporaryRecord:
    """Its children lie inside it. `label` names the document in an error."""

    def malformed(problem: str) -> BadInput:
        return BadInput(f"{label} is not a whole export: {problem}; export the record again")

    version, children = document[MARK], document.get("children", [])
    if type(version) not in (int, float) or not version >= 1:
        raise malformed(f"`{MARK}` is not a version")
    if version > VERSION:
        raise BadInput(f"{label} was exported by a later release; upgrade context-time-machine")
    if not isinstance(children, list):
        raise malformed("`children` is not a list")
    name, contents = _unpacked(document, malformed)
    inside = dict(_unpacked(child, lambda problem: malformed(f"in a child, {problem}")) for child in children)
    if len({name, *inside}) <= len(children):
        raise malformed("two of its records have one id")
    objects = _unpacked_objects(document.get(_OBJECTS, []), malformed)

    def write(folder: Path) -> None:
        _write_files(folder, contents)
        for child_name, child_contents in inside.items():
            _write_files(folder / layout.CHILDREN_FOLDER / child_name, child_contents)
        store = ObjectStore(layout.objects_folder(folder))
        for kind, data in objects:
            store.write(kind, data)

    try:
        record = TemporaryRecord(name, write)
        for member in records_of_run(record):
            _read_every_step(member)
            if not _has_every_file(member):
                raise malformed(f"`{_OBJECTS}` lacks some of the workspace's files")
    except DamagedRecord as error:
        # Its advice is for a record in the store.
        _, is_damage, problem = str(error).partition(" is damaged: ")
        raise (malformed(problem.rpartition("; ")[0]) if is_damage else BadInput(str(error))) from None
    return record


def _unpacked(packed: object, malformed: Callable[[str], BadInput]) -> tuple[str, dict[str, bytes]]:
    """The name of one record's folder, and its files."""
    metadata, files = (packed.get(key) if isinstance(packed, dict) else None for key in ("metadata", "files"))
    if not isinstance(metadata, dict) or not isinstance(files, dict):
        raise malformed("it lacks `metadata` or `files`")
    if missing := [name for name in layout.LINE_FILES if name not in files]:
        raise malformed(f"it lacks {missing[0]}")
    contents = {METADATA_FILE: jsonio.dumps(metadata)}
    for name, lines in files.items():
        if name not in layout.LINE_FILES and not layout.is_snapshot_name(name):
            raise malformed(f"{name[:80]!r} is not one of a record's files")
        try:
            if not isinstance(lines, list):
                raise TypeError
            contents[name] = "\n".join(lines).encode(errors="surrogateescape")
        except (TypeError, UnicodeError):
            raise malformed(f"{name} is not a list of lines") from None
        # The last may have been half written.
        for number, line in enumerate(contents[name].split(b"\n")[:-1], 1):
            try:
                jsonio.loads_fast(line)
            except ValueError:
                raise malformed(f"{name} line {number} is not JSON") from None
    return _folder_name(str(metadata.get("id", ""))), contents


def _unpacked_objects(packed: Any, malformed: Callable[[str], BadInput]) -> list[tuple[Kind, bytes]]:
    """An object's name comes from its content, so none can take the place of another in a store."""

    def unpacked(each: Json) -> tuple[Kind, bytes]:
        if each["kind"] not in ("blob", "tree"):
            raise ValueError
        data = (
            each["text"].encode() if "text" in each else binascii.a2b_base64(each["base64"], strict_mode=True)
        )
        return each["kind"], data

    try:
        return list(map(unpacked, packed))
    except (TypeError, ValueError, LookupError, AttributeError):
        raise malformed(f"`{_OBJECTS}` is not a list of objects") from None


def _has_every_file(record: Record) -> bool:
    timeline = Timeline(record)
    if timeline.start is None:
        return not (record.metadata.workspace or {}).get("start")
    try:
        for kind, name in contents_first(timeline.store, timeline.trees):
            timeline.store.read(kind, name)
    except DamagedRecord:
        return False
    return True


def _folder_name(id: str) -> str:
    return _UNSAFE_IN_ID.sub("_", id)[:100] or "export"


def _write_files(folder: Path, contents: dict[str, bytes]) -> None:
    for directory in (folder, folder / layout.CONTEXTS_FOLDER):
        directory.mkdir(layout.OWNER_ONLY_FOLDER, parents=True)
    for name, data in contents.items():
        with open(folder / name, "wb", opener=layout.open_owner_only) as file:
            file.write(data)


def _read_every_step(record: Record) -> None:
    # An event is checked when it is first read.
    deque(record.events, 0)
    lines: set[int] = set()
    for call in (call for calls in record.attempts.values() for call in calls):
        lines.update(*record.snapshot(call).lists.values())
        record.response_body(call)
    for line in sorted(lines):
        record.message(line)


def _lines(path: Path) -> list[str]:
    with reading(path) as file:
        return file.read().decode(errors="surrogateescape").split("\n")
