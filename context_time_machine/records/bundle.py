"""A record as one JSON document, and back. Lines stay text, since payloads refer to each other's bytes."""

import os
import re
import shutil
import tempfile
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from context_time_machine.errors import BadInput, DamagedRecord, DeletedRecord
from context_time_machine.records import jsonio, layout
from context_time_machine.records.jsonio import Json
from context_time_machine.records.lines import OWNER_ONLY, absence_of, parsing, reading
from context_time_machine.records.metadata import METADATA_FILE
from context_time_machine.records.reader import Record

MARK = "timemachine_export"
VERSION = 1

# Events first: in a record that is still being written, all that they refer to is then there too.
_LINE_FILES = (layout.EVENTS_FILE, layout.MESSAGES_FILE, layout.PAYLOADS_FILE, layout.STREAMS_FILE)
_SNAPSHOT = re.compile(rf"{layout.CONTEXTS_FOLDER}/step--?[0-9]{{1,20}}\.json")
_STEP = re.compile(r'\{"type":"request",[^{]*?"step":(\d{1,18})')
_UNSAFE_IN_ID = re.compile(r"^\W|[^\w.@-]", re.ASCII)


class TemporaryRecord(Record):
    """Its files are in a private folder, which goes when it does. `write` makes the record's folder."""

    def __init__(self, id: str, write: Callable[[Path], object]) -> None:
        holder = tempfile.mkdtemp(prefix="timemachine-")
        # In a frame of ours, so that a recording does not take it for the agent's doing.
        weakref.finalize(self, lambda: shutil.rmtree(holder, ignore_errors=True))
        folder = Path(holder, _UNSAFE_IN_ID.sub("_", id)[:100] or "export")
        write(folder)
        super().__init__(folder)


def pack(folder: Path) -> Json:
    with reading(folder / METADATA_FILE) as file, parsing(folder / METADATA_FILE, "is not JSON"):
        metadata = jsonio.loads(file.read()) | {"id": folder.name}
    return {MARK: VERSION, "metadata": metadata, "files": files_of(folder)}


def files_of(folder: Path) -> dict[str, list[str]]:
    files = {name: _lines(folder / name) for name in _LINE_FILES}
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
    return files | {name: _lines(folder / name) for name in sorted(filter(_SNAPSHOT.fullmatch, snapshots))}


def unpack(document: Json, label: str) -> TemporaryRecord:
    """`label` names the document in an error."""

    def malformed(problem: str) -> BadInput:
        return BadInput(f"{label} is not a whole export: {problem}; export the record again")

    version, metadata, files = document[MARK], document.get("metadata"), document.get("files")
    if type(version) not in (int, float) or not version >= 1:
        raise malformed(f"`{MARK}` is not a version")
    if version > VERSION:
        raise BadInput(f"{label} was exported by a later release; upgrade context-time-machine")
    if not isinstance(metadata, dict) or not isinstance(files, dict):
        raise malformed("it lacks `metadata` or `files`")
    if missing := [name for name in _LINE_FILES if name not in files]:
        raise malformed(f"it lacks {missing[0]}")
    contents = {METADATA_FILE: jsonio.dumps(metadata)}
    for name, lines in files.items():
        if name not in _LINE_FILES and not _SNAPSHOT.fullmatch(name):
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

    def write(folder: Path) -> None:
        for each in (folder, folder / layout.CONTEXTS_FOLDER):
            each.mkdir(layout.OWNER_ONLY_FOLDER)
        for name, data in contents.items():
            with open(
                folder / name, "wb", opener=lambda path, flags: os.open(path, flags, OWNER_ONLY)
            ) as file:
                file.write(data)

    try:
        record = TemporaryRecord(str(metadata.get("id", "")), write)
        _read_every_step(record)
    except DamagedRecord as error:
        # Its advice is for a record in the store.
        _, is_damage, problem = str(error).partition(" is damaged: ")
        raise (malformed(problem.rpartition("; ")[0]) if is_damage else BadInput(str(error))) from None
    return record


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
