"""Copy a record's events into another record, whose writer may have more to mask."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, get_args

from context_time_machine.common import jsonio
from context_time_machine.common.errors import DamagedRecord, DeletedRecord
from context_time_machine.common.jsonio import Json
from context_time_machine.records.format import layout
from context_time_machine.records.format.context_snapshots import ListFields
from context_time_machine.records.format.event_types import (
    SYSTEM_ARGUMENTS,
    Event,
    RequestEvent,
    StoredHttpCall,
    StoredToolRun,
)
from context_time_machine.records.format.metadata import Metadata, Totals, write_metadata
from context_time_machine.records.format.reader import Record, ValueField
from context_time_machine.records.format.request_bodies import RequestBodies
from context_time_machine.records.format.writer import RecordWriter
from context_time_machine.records.masking.escapes import UnescapedSource
from context_time_machine.records.masking.redaction import MASK, Redactor
from context_time_machine.records.store.bundle import TemporaryRecord, files_of, without_files
from context_time_machine.records.store.child_records import relatives
from context_time_machine.records.store.origin import recall_patterns, remember_patterns
from context_time_machine.records.workspace.masking import SnapshotMasker, texts_in
from context_time_machine.records.workspace.objects import Kind, ObjectStore, object_id
from context_time_machine.records.workspace.timeline import Timeline

_VALUES: tuple[ValueField, ...] = get_args(ValueField)
_TEXTS = ("url", "headers", "error", "text")
_SYSTEM_TEXTS = (*SYSTEM_ARGUMENTS, "error")
# A rerun finds calls by these, so only a copy that is for reading masks them.
_LABELS = ("agent", "name", "owner", "key_env", "reply_id")
_METADATA_TEXTS = ("name", "intent", "command", "cwd", "executable", "git_commit")
_METADATA_FIELDS = ("error", "block", "sample", "source", "outcome")
# A word inside punctuation, a word with its punctuation, and what is in quotes.
_WORDS = (
    re.compile(r"""(?<![^\s"'`=:,;()<>])[^\s"'`=:,;()<>]{6,200}+=*"""),
    re.compile(r"""(?<![^\s"])[^\s"]{6,200}+"""),
    re.compile(r"""(?<=["'`])[^"'`\n]{6,200}+(?=["'`])"""),
)


class TrafficRules(NamedTuple):
    """What only the providers know about the calls in a record."""

    list_fields: Callable[[], ListFields]
    masked_stream: Callable[[StoredHttpCall, bytes, Redactor], bytes]
    # A body with the numbers among its tool calls' arguments masked.
    masked_arguments: Callable[[bytes, Redactor], bytes]
    # The name for a masked copy.
    name_of: Callable[[Record], str]


class EventCopier:
    def __init__(self, bodies: RequestBodies, redactor: Redactor, rules: TrafficRules) -> None:
        self._rules = rules
        self._bodies = bodies
        self._record = bodies.record
        self._redactor = redactor

    def copy(self, event: Event, fields: Json, writer: RecordWriter) -> None:
        """`fields` are the event's, as they are to be in the copy."""
        if fields.get("usage"):
            # The writer adds these two up, and a reader takes a missing count for 0.
            fields = fields | {"usage": {"input_tokens": 0, "output_tokens": 0} | fields["usage"]}
        call = self._record.calls.get(event.call)
        if isinstance(call, StoredToolRun):
            values: Json = {name: self._record.value(event, name) for name in _VALUES if name in fields}
            rest = {name: value for name, value in fields.items() if name not in values}
            writer.append(rest, writer.pack_copied_values(values))
            return
        fields = dict(fields)
        names = _SYSTEM_TEXTS if event.type.startswith("system_") else _TEXTS
        texts = writer.pack({name: fields.pop(name) for name in names if name in fields})
        if call and event.type == "request":
            self._copy_request(call, fields, texts, writer)
        elif call and event.type == "response":
            self._copy_response(call, fields, texts, writer)
        else:
            writer.append(fields, texts)

    def screened(self, body: bytes) -> bytes:
        """A body before the writer masks its strings."""
        return body

    def _copy_request(self, call: StoredHttpCall, fields: Json, texts: bytes, writer: RecordWriter) -> None:
        if "original" in fields:
            fields |= writer.add_original(self.screened(self._bodies.encoded(call)), self._record.edits(call))
        if "step" in fields:
            writer.append_step(fields, texts, self.screened(self._bodies.encoded(call, as_sent=True)))
        else:
            if "snapshot" in fields:
                sent = self.screened(self._bodies.encoded(call, as_sent=True))
                fields["snapshot"] = writer.add_snapshot(sent)
            writer.append(fields, texts)
        if call.end is None:
            self._copy_stream(call, self._record.response_body(call), writer)

    def _copy_response(self, call: StoredHttpCall, fields: Json, texts: bytes, writer: RecordWriter) -> None:
        body = self._record.response_body(call)
        if "body" in fields:
            fields["body"] = writer.add_body(self.screened(body), is_json=jsonio.is_valid(body))
        elif body:
            fields["stream_bytes"] = self._copy_stream(call, body, writer)
        writer.append(fields, texts)

    def _copy_stream(self, call: StoredHttpCall, body: bytes, writer: RecordWriter) -> int:
        body = self._rules.masked_stream(call, body, self._redactor)
        if body:
            writer.append_stream(call.start.call, body)
        return len(body)


class _ThoroughCopier(EventCopier):
    """Also masks what a record leaves in the clear so that it can be rerun."""

    def copy(self, event: Event, fields: Json, writer: RecordWriter) -> None:
        labels = {name: self._redactor.mask(fields[name]) for name in _LABELS if name in fields}
        super().copy(event, fields | labels, writer)

    def screened(self, body: bytes) -> bytes:
        return self._rules.masked_arguments(body, self._redactor)


def fully_masked(
    records: list[Record], redactor: Redactor, rules: TrafficRules, *, files: bool
) -> list[Record]:
    """Each record of one run itself, if there is nothing more to mask in it, and otherwise a masked copy.

    The whole run is read first, so that a secret is also masked where it stands before the name that gives it
    away, or in another process. With `files` a copy has its snapshots, masked too, and otherwise it has none.
    """
    run = {record.folder: record for record in records}
    for folder in relatives(records[0].folder, records[0].metadata):
        with suppress(DamagedRecord, DeletedRecord):
            run[folder] = run.get(folder) or Record(folder)
    masks, changed, needles = set[str](), set[Path](), redactor.needles
    for folder, record in run.items():
        for text, mask in _parts_of(record, redactor, rules):
            if mask(text) != text:
                changed.add(folder)
            masks.update(MASK.findall(text.decode(errors="replace")) if b"[masked:" in text else ())
    # The recorder could not go back and mask what it had written before it knew.
    for record in records if masks else ():
        texts = (text.decode(errors="replace") for text, _ in _parts_of(record, redactor, rules))
        timeline = Timeline(record) if files else None
        for each in chain(texts, texts_in(timeline.store, timeline.trees) if timeline else ()):
            plain = UnescapedSource(each).text
            words = {word for pattern in _WORDS for word in pattern.findall(plain)}
            words |= {word.rstrip(".,;:?") for word in words}
            redactor.learn_found([word for word in words if redactor.mask_for(word) in masks], plain)

    def has_more(record: Record) -> bool:
        if redactor.patterns or record.folder in changed or (files and _has_more_in_files(record, redactor)):
            return True
        parts = _parts_of(record, redactor, rules) if needles is not redactor.needles else ()
        return any(mask(text) != text for text, mask in parts)

    return [
        _masked_copy(record, redactor, rules, files) if has_more(record) else record for record in records
    ]


def _has_more_in_files(record: Record, redactor: Redactor) -> bool:
    return any(old != new for old, new in _masked_trees(record, redactor, _Nowhere()).items())


def _masked_trees(record: Record, redactor: Redactor, target: ObjectStore) -> dict[str, str]:
    """The new name of each of its snapshots."""
    timeline, for_names = Timeline(record), copy(redactor)
    for_names.patterns = redactor.patterns + (recall_patterns(record.metadata) or [])
    masker = SnapshotMasker(timeline.store, target, redactor, for_names)
    trees = [timeline.start, *(change.after for change in timeline.changes)]
    return {tree: masker.masked(tree) for tree in trees if tree}


class _Nowhere(ObjectStore):
    """It only says what an object's name would be."""

    def __init__(self) -> None:
        super().__init__(Path(os.devnull))

    def write(self, kind: Kind, data: bytes) -> str:
        return object_id(kind, data)


def _parts_of(
    record: Record, redactor: Redactor, rules: TrafficRules
) -> Iterator[tuple[bytes, Callable[[bytes], bytes]]]:
    """Each part once, with what masks it."""
    mask_json = partial(redactor.mask_json, use_patterns=False)

    def parts_of_event(event: Event) -> Iterator[tuple[bytes, Callable[[bytes], bytes]]]:
        values = {name: record.value(event, name) for name in _VALUES if name in event.fields}
        texts = {name: event.fields[name] for name in (*_TEXTS, *_SYSTEM_TEXTS) if name in event.fields}
        yield jsonio.dumps(texts | values), mask_json
        if not isinstance(event, RequestEvent):
            return
        call = record.http_call(event)
        for is_original in {False, event.original is not None}:
            snapshot = record.snapshot(call, original=is_original)
            yield jsonio.dumps([snapshot.request, record.edits(call)]), mask_json
            new_lines = set[int]().union(*snapshot.lists.values()) - read_lines
            read_lines.update(new_lines)
            yield from ((record.message_bytes(line), mask_json) for line in sorted(new_lines))
        body = record.response_body(call)
        if call.end is None or call.end.body is None:
            yield body, lambda stream: rules.masked_stream(call, stream, redactor)
        else:
            yield body, mask_json if jsonio.is_valid(body) else redactor.mask_bytes

    read_lines: set[int] = set()
    yield jsonio.dumps(asdict(record.metadata)), mask_json
    is_damaged = False
    for number in range(len(record.events)):
        try:
            yield from parts_of_event(record.events[number])
        except DamagedRecord:
            is_damaged = True
    # Its JSON export would also hold the lines that nothing could read.
    for lines in files_of(record.folder).values() if is_damaged else ():
        yield from ((line.encode(errors="surrogateescape"), redactor.mask_bytes) for line in lines)


def _masked_copy(record: Record, redactor: Redactor, rules: TrafficRules, files: bool) -> TemporaryRecord:
    """The same run, written again through the redactor."""

    def write(folder: Path) -> None:
        folder.mkdir(layout.OWNER_ONLY_FOLDER)
        trees = _masked_trees(record, redactor, ObjectStore(layout.objects_folder(folder))) if files else {}
        metadata = _masked_metadata(record.metadata, redactor, trees)
        writer = RecordWriter(folder, metadata, redactor, rules.list_fields())
        copier = _ThoroughCopier(RequestBodies(record), redactor, rules)
        try:
            for event in record.events:
                tree = str(event.tree)
                copier.copy(
                    event, event.fields | {"tree": trees[tree]} if tree in trees else event.fields, writer
                )
        except BaseException:
            writer.abandon()
            raise
        writer.close()
        name = rules.name_of(Record(folder))
        write_metadata(folder, replace(metadata, name=name, ended_at=record.metadata.ended_at))

    return TemporaryRecord(record.metadata.id, write)


def _masked_metadata(metadata: Metadata, redactor: Redactor, trees: dict[str, str]) -> Metadata:
    def mask(value: Any) -> Any:
        return jsonio.loads(redactor.mask_json(jsonio.dumps(value), keep_signed=False))

    def mask_values(fields: Json | None) -> Json | None:
        return fields and {name: mask(value) for name, value in fields.items()}

    fields, workspace = asdict(metadata), metadata.workspace or {}
    # A pattern must not spoil the name of a snapshot.
    named = {name: trees[tree] for name in ("start", "end") if (tree := str(workspace.get(name))) in trees}
    rest = {name: value for name, value in workspace.items() if name not in ("start", "end")}
    return replace(
        metadata,
        **{name: mask(fields[name]) for name in _METADATA_TEXTS},
        **{name: mask_values(fields[name]) for name in _METADATA_FIELDS},  # type: ignore[arg-type]
        edits=[mask_values(edit) or {} for edit in metadata.edits],
        workspace=(mask_values(rest) or {}) | named
        if trees
        else mask_values(without_files(metadata.workspace)),
        totals=Totals(),
        mask_key=metadata.mask_key if metadata.mask_key == redactor.fingerprint("") else "",
        patterns=remember_patterns(redactor.patterns) if redactor.patterns else metadata.patterns,
    )
