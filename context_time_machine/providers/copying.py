"""Copy a record's events into another record, whose writer may have more to mask."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from context_time_machine.errors import DamagedRecord
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.replies import family_of
from context_time_machine.providers.skimming import events_may_match
from context_time_machine.providers.sse import split_events
from context_time_machine.providers.stream_log import StreamLog
from context_time_machine.records import jsonio, layout
from context_time_machine.records.bundle import TemporaryRecord, files_of
from context_time_machine.records.events import SYSTEM_ARGUMENTS, Call, Event
from context_time_machine.records.jsonio import Json
from context_time_machine.records.metadata import Metadata, Totals, write_metadata
from context_time_machine.records.origin import remember_patterns
from context_time_machine.records.reader import Record
from context_time_machine.records.redaction import Redactor
from context_time_machine.records.request_bodies import RequestBodies
from context_time_machine.records.writer import RecordWriter

_VALUES = ("arguments", "value", "result", "error")
_TEXTS = ("url", "headers", "error", "text")
_SYSTEM_TEXTS = (*SYSTEM_ARGUMENTS, "error")
# A rerun finds calls by these, so only a copy that is for reading masks them.
_LABELS = ("agent", "name", "owner", "key_env", "reply_id")
_METADATA_TEXTS = ("name", "intent", "command", "cwd", "executable", "git_commit")
_METADATA_FIELDS = ("error", "block", "sample", "source")


class EventCopier:
    def __init__(self, bodies: RequestBodies, redactor: Redactor) -> None:
        self._bodies = bodies
        self._record = bodies.record
        self._redactor = redactor

    def copy(self, event: Event, fields: Json, writer: RecordWriter) -> None:
        """`fields` are the event's, as they are to be in the copy."""
        if fields.get("usage"):
            # The writer adds these two up, and a reader takes a missing count for 0.
            fields = fields | {"usage": {"input_tokens": 0, "output_tokens": 0} | fields["usage"]}
        call = self._record.calls.get(fields.get("call", 0))
        if call and call.start.type == "tool_start":
            values = {name: self._record.value(event, name) for name in _VALUES if name in fields}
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

    def _copy_request(self, call: Call, fields: Json, texts: bytes, writer: RecordWriter) -> None:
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

    def _copy_response(self, call: Call, fields: Json, texts: bytes, writer: RecordWriter) -> None:
        body = self._record.response_body(call)
        if "body" in fields:
            fields["body"] = writer.add_body(self.screened(body), is_json=jsonio.is_valid(body))
        elif body:
            fields["stream_bytes"] = self._copy_stream(call, body, writer)
        writer.append(fields, texts)

    def _copy_stream(self, call: Call, body: bytes, writer: RecordWriter) -> int:
        body = _masked_stream(call, body, self._redactor)
        if body:
            writer.append_stream(call.start.fields["call"], body)
        return len(body)


class _ThoroughCopier(EventCopier):
    """Also masks what a record leaves in the clear so that it can be rerun."""

    def copy(self, event: Event, fields: Json, writer: RecordWriter) -> None:
        labels = {name: self._redactor.mask(fields[name]) for name in _LABELS if name in fields}
        super().copy(event, fields | labels, writer)

    def screened(self, body: bytes) -> bytes:
        """Anthropic's tool calls hold their arguments as JSON, where a secret may be a number."""
        if b'tool_use"' not in body or not jsonio.is_valid(body):
            return body
        document = jsonio.loads(body)
        masked = self._without_numbers(document, is_argument=False)
        return body if masked == document else jsonio.dumps(masked)

    def _without_numbers(self, value: Any, *, is_argument: bool) -> Any:
        if isinstance(value, list):
            return [self._without_numbers(item, is_argument=is_argument) for item in value]
        if isinstance(value, dict):
            is_call = str(value.get("type")).endswith("tool_use")
            return {
                key: self._without_numbers(item, is_argument=is_argument or (is_call and key == "input"))
                for key, item in value.items()
            }
        if is_argument and type(value) in (int, float) and self._redactor.spans(str(value)):
            return self._redactor.mask(str(value))
        return value


def _masked_stream(call: Call, body: bytes, redactor: Redactor) -> bytes:
    assembler = (family_of(call) if "api" in call.start.fields else FAMILIES["responses"]).assembler()
    if not events_may_match(body, assembler, redactor):
        return body
    log = StreamLog(assembler, redactor)
    log.add(split_events(body))
    return log.take(everything=True)


def fully_masked(record: Record, redactor: Redactor) -> Record:
    """The record itself if there is nothing more to mask in it, and otherwise a masked copy.

    It is all read first, so that a secret is also masked where it stands before the name that gives it away.
    """
    changes = list(_changes(record, redactor))
    return masked_copy(record, redactor) if any(changes) or redactor.patterns else record


def _changes(record: Record, redactor: Redactor) -> Iterator[bool]:
    """For each part of a record, whether the built-in rules would change it."""

    def would_change(document: bytes) -> bool:
        return redactor.mask_json(document, use_patterns=False) != document

    def changes_in(event: Event) -> Iterator[bool]:
        values = {name: record.value(event, name) for name in _VALUES if name in event.fields}
        texts = {name: event.fields[name] for name in (*_TEXTS, *_SYSTEM_TEXTS) if name in event.fields}
        yield would_change(jsonio.dumps(texts | values))
        if event.type != "request":
            return
        call = record.calls[event.fields["call"]]
        for is_original in {False, "original" in event.fields}:
            snapshot = record.snapshot(call, original=is_original)
            yield would_change(jsonio.dumps([snapshot.request, record.edits(call)]))
            new_lines = set[int]().union(*snapshot.lists.values()) - read_lines
            read_lines.update(new_lines)
            yield from (would_change(record.message_bytes(line)) for line in sorted(new_lines))
        body = record.response_body(call)
        if call.end is None or "body" not in call.end.fields:
            yield _masked_stream(call, body, redactor) != body
        else:
            yield would_change(body) if jsonio.is_valid(body) else redactor.mask_bytes(body) != body

    read_lines: set[int] = set()
    yield would_change(jsonio.dumps(asdict(record.metadata)))
    is_damaged = False
    for number in range(len(record.events)):
        try:
            yield from changes_in(record.events[number])
        except DamagedRecord:
            is_damaged = True
    # Its JSON export would also hold the lines that nothing could read.
    for lines in files_of(record.folder).values() if is_damaged else ():
        yield from (redactor.mask(line) != line for line in lines)


def masked_copy(record: Record, redactor: Redactor) -> TemporaryRecord:
    """The same run, written again through the redactor."""

    def write(folder: Path) -> None:
        folder.mkdir(layout.OWNER_ONLY_FOLDER)
        metadata = _masked_metadata(record.metadata, redactor)
        writer = RecordWriter(folder, metadata, redactor)
        copier = _ThoroughCopier(RequestBodies(record), redactor)
        try:
            for event in record.events:
                copier.copy(event, event.fields, writer)
        except BaseException:
            writer.abandon()
            raise
        writer.close()
        write_metadata(folder, replace(metadata, ended_at=record.metadata.ended_at))

    return TemporaryRecord(record.metadata.id, write)


def _masked_metadata(metadata: Metadata, redactor: Redactor) -> Metadata:
    def mask(value: Any) -> Any:
        return jsonio.loads(redactor.mask_json(jsonio.dumps(value), keep_signed=False))

    def mask_values(fields: Json | None) -> Json | None:
        return fields and {name: mask(value) for name, value in fields.items()}

    fields = asdict(metadata)
    return replace(
        metadata,
        **{name: mask(fields[name]) for name in _METADATA_TEXTS},
        **{name: mask_values(fields[name]) for name in _METADATA_FIELDS},  # type: ignore[arg-type]
        edits=[mask_values(edit) or {} for edit in metadata.edits],
        totals=Totals(),
        mask_key=metadata.mask_key if metadata.mask_key == redactor.fingerprint("") else "",
        patterns=remember_patterns(redactor.patterns) if redactor.patterns else metadata.patterns,
    )
