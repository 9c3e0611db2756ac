"""Write an imported run as a record, with its masks."""

import json
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.memory_record import VALUE_FIELDS, Import, MemoryRecord, RecordContents
from context_time_machine.providers import FAMILIES
from context_time_machine.records.format import layout
from context_time_machine.records.format.message_pool import START
from context_time_machine.records.format.metadata import Metadata, Totals, write_metadata
from context_time_machine.records.format.payloads import digest
from context_time_machine.records.format.reader import Record
from context_time_machine.records.format.writer import RecordWriter
from context_time_machine.records.masking.credential_fields import is_credential_field
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.store import bundle
from context_time_machine.records.store.titles import on_one_line, title_of

_TEXTS = ("agent", "name", "text", "error")
_SOURCE_TEXTS = ("path", "notes", "metadata", "other_names")


def suffix_for(patterns: str | None) -> str:
    """With patterns it is another record, which must not be mistaken for one that lacks their masks."""
    return f"-{digest(patterns.encode()).hex()[:4]}" if patterns else ""


def as_stored(record: MemoryRecord, redactor: Redactor) -> Record:
    """With the files and the masks that a load would give it, but outside any store."""
    naming = str if (record.metadata.source or {}).get("named_by") == "prompt" else None
    return bundle.TemporaryRecord(
        record.metadata.id, lambda folder: write_import(record.imported, folder, redactor, naming)
    )


def write_import(
    record: Import, folder: Path, redactor: Redactor, naming: Callable[[str], str] | None
) -> Metadata:
    """With `naming`, the run is named by what that makes of the title of its masked prompt."""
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
    )
    needles, writer = redactor.needles, RecordWriter(folder, metadata, redactor, FAMILIES.list_fields())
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
                (metadata.source or {}).get("model"),
            )
    except BaseException:
        writer.abandon()
        raise
    writer.close()
    if redactor.needles is not needles:
        # The messages gave away a secret, which the metadata may hold too.
        metadata = _masked(metadata, redactor)
    metadata.ended_at = record.metadata.ended_at
    if naming:
        metadata.name = naming(title_of(redactor.mask(contents.prompt)) or record.metadata.id)
    write_metadata(folder, metadata)
    return metadata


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
        name=on_one_line(redactor.mask(metadata.name)),
        error=metadata.error and {name: mask(text) for name, text in metadata.error.items()},
        outcome=metadata.outcome and metadata.outcome | {"label": mask(metadata.outcome["label"])},
        source=source | {name: mask(source[name]) for name in _SOURCE_TEXTS},
    )


def _copy(
    fields: Json, contents: RecordContents, lines: Sequence[int], writer: RecordWriter, model: str | None
) -> None:
    texts = writer.pack({name: fields.pop(name) for name in _TEXTS if name in fields})
    if fields["type"] == "request":
        request, lists = contents.snapshot(fields["step"])
        ranges = {name: [(lines[last], length) for last, length in ranges] for name, ranges in lists.items()}
        parameters = jsonio.loads(request) | ({"model": model} if model else {})
        writer.append_split_step(fields, texts, parameters, ranges)
    elif values := {name: fields.pop(name) for name in VALUE_FIELDS if name in fields}:
        writer.append(fields | jsonio.loads(texts), writer.pack_copied_values(values))
    else:
        if "body" in fields:
            fields["body"] = writer.add_body(contents.body(fields["body"]), is_json=True)
        writer.append(fields, texts)
