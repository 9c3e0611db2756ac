"""Put imported records into the store: all of them or none, and none twice."""

import json
import os
import shutil
import tempfile
import time
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from context_time_machine.errors import DamagedRecord
from context_time_machine.records import bundle, jsonio, layout, liveness
from context_time_machine.records.jsonio import Json
from context_time_machine.records.memory import VALUE_FIELDS, Contents, Import, MemoryRecord
from context_time_machine.records.message_pool import START
from context_time_machine.records.metadata import Metadata, Totals, format_time, read_metadata, write_metadata
from context_time_machine.records.origin import remember_patterns
from context_time_machine.records.payloads import digest
from context_time_machine.records.reader import Record, current_metadata
from context_time_machine.records.redaction import Redactor
from context_time_machine.records.secret_shapes import is_credential_field
from context_time_machine.records.writer import RecordWriter

_STAGING = ".importing-"
_LOCK = "lock"
_TEXTS = ("agent", "name", "text", "error")


class Kept(NamedTuple):
    folder: Path
    name: str
    is_new: bool
    # The id of the same run in the store, if that lacks the masks that this one was given.
    unmasked: str | None


def keep(records: Iterable[Import | Record], root: Path, redactor: Redactor) -> list[Kept]:
    """A record's id comes from its content, so one that the store has already is left as it is."""
    patterns = remember_patterns(redactor.patterns) if redactor.patterns else None
    # With patterns it is another record, which must not be mistaken for one that lacks their masks.
    suffix = f"-{digest(patterns.encode()).hex()[:4]}" if patterns else ""
    store = layout.records_folder(root)
    # By the names of their folders. Only an export is held on to, since a file may have very many runs.
    names: list[str] = []
    wanted: dict[str, Record | None] = {}
    with ExitStack() as stack:
        staging = cache(lambda: stack.enter_context(_staging(root)))
        for record in records:
            if isinstance(record, Import):
                names.append(name := record.metadata.id + suffix)
                if not _opens(store / name):
                    _write(record, staging() / name, redactor, patterns)
                    wanted[name] = None
            else:
                names.append(name := _place_of_export(record, store / record.metadata.id, wanted).name)
                if not (store / name).exists() and name not in wanted:
                    _copy_export(record, staging() / name)
                    wanted[name] = record
        if wanted:
            _move(staging(), store, wanted)

    def kept(name: str) -> Kept:
        plain = name.removesuffix(suffix)
        unmasked = plain if plain != name and (store / plain).exists() else None
        return Kept(store / name, current_metadata(store / name).name, name in wanted, unmasked)

    return list(map(kept, names))


def as_stored(record: MemoryRecord, redactor: Redactor) -> Record:
    """With the files and the masks that `keep` would give it, but outside any store."""
    return bundle.TemporaryRecord(
        record.metadata.id, lambda folder: _write(record.imported, folder, redactor, None)
    )


def _place_of_export(record: Record, folder: Path, coming: dict[str, Record | None]) -> Path:
    """It keeps its id, so that its forks find it, unless another form of the run has that."""
    holder = other.folder if (other := coming.get(folder.name)) else folder
    if not os.path.lexists(holder):
        return folder
    files = bundle.files_of(record.folder)
    with suppress(DamagedRecord):
        if bundle.files_of(holder) == files:
            return folder
    return folder.with_name(f"{folder.name}-{digest(jsonio.dumps(files)).hex()[:6]}")


def _copy_export(record: Record, folder: Path) -> None:
    shutil.copytree(record.folder, folder)
    write_metadata(folder, replace(read_metadata(folder), imported_at=format_time(time.time())))


def _opens(folder: Path) -> bool:
    try:
        return current_metadata(folder).status != "incomplete"
    except DamagedRecord:
        return False


@contextmanager
def _staging(root: Path) -> Iterator[Path]:
    """A folder that no listing shows. One that a killed import left is removed by the next."""
    records = layout.create_records_folder(root)
    for lock in records.glob(f"{_STAGING}*/{_LOCK}"):
        if any(lock.parent.glob("*/")) and not liveness.is_held(lock):
            shutil.rmtree(lock.parent, ignore_errors=True)
    with (
        tempfile.TemporaryDirectory(prefix=_STAGING, dir=records) as folder,
        Path(folder, _LOCK).open("wb") as held,
    ):
        liveness.hold(held.fileno())
        yield Path(folder)


def _move(staging: Path, store: Path, names: Iterable[str]) -> None:
    moved: list[str] = []
    try:
        for name in names:
            folder = store / name
            if folder.exists() and not _opens(folder):
                shutil.rmtree(folder)
            try:
                os.rename(staging / name, folder)
                moved.append(name)
            except OSError:
                # Another import of the same file may have got there first.
                if not _opens(folder):
                    raise
    except BaseException:
        for name in moved:
            shutil.rmtree(store / name, ignore_errors=True)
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
