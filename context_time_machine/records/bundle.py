"""A run's records as one JSON document, and back. Lines stay text, since payloads refer to exact bytes."""

import os
import re
import shutil
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from context_time_machine.errors import BadInput, DamagedRecord, DeletedRecord
from context_time_machine.records import jsonio, layout
from context_time_machine.records.child_records import descendants
from context_time_machine.records.jsonio import Json
from context_time_machine.records.lines import absence_of, parsing, reading
from context_time_machine.records.metadata import METADATA_FILE
from context_time_machine.records.reader import Record

MARK = "timemachine_export"
VERSION = 1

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


def pack(record: Record, children: Iterable[Record] = ()) -> Json:
    return {MARK: VERSION, **_packed(record.folder), "children": [_packed(each.folder) for each in children]}


def _packed(folder: Path) -> Json:
    with reading(folder / METADATA_FILE) as file, parsing(folder / METADATA_FILE, "is not JSON"):
        metadata = jsonio.loads(file.read()) | {"id": folder.name}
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
    inside = dict(_unpacked(each, lambda problem: malformed(f"in a child, {problem}")) for each in children)
    if len({name, *inside}) <= len(children):
        raise malformed("two of its records have one id")

    def write(folder: Path) -> None:
        _write_files(folder, contents)
        for child_name, child_contents in inside.items():
            _write_files(folder / layout.CHILDREN_FOLDER / child_name, child_contents)

    try:
        record = TemporaryRecord(name, write)
        for each in records_of_run(record):
            _read_every_step(each)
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


def _folder_name(id: str) -> str:
    return _UNSAFE_IN_ID.sub("_", id)[:100] or "export"


def _write_files(folder: Path, contents: dict[str, bytes]) -> None:
    for each in (folder, folder / layout.CONTEXTS_FOLDER):
        each.mkdir(layout.OWNER_ONLY_FOLDER, parents=True)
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
