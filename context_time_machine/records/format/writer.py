"""Write one record. Not thread-safe: the recorder serialises its calls."""

import os
import shutil
import struct
import time
import zlib
from binascii import b2a_base64
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.records.format import layout, liveness
from context_time_machine.records.format.context_snapshots import ListFields, SnapshotWriter
from context_time_machine.records.format.layout import OWNER_ONLY
from context_time_machine.records.format.lines import CREATE_FLAGS, LineWriter, write_all
from context_time_machine.records.format.message_pool import MessageWriter, Range
from context_time_machine.records.format.metadata import Metadata, format_time, write_metadata
from context_time_machine.records.format.payloads import LONG, PayloadWriter, is_stored_as_it_is
from context_time_machine.records.masking.redaction import Redactor, mask_encoded

# Beyond this many records at once, as in a busy server, open files would starve the agent's sockets.
_MANY_WRITERS = 8
_open_writers: set[int] = set()

_SHORT_PIECE = 16 << 10
# Such as a reply's last event or two, which repeat too little to be worth compressing.
_TINY_PIECE = 512
# zlib's header, and that of one last block which holds its bytes as they are.
_STORED = b"\x78\x01\x01"


class _StoredResult(NamedTuple):
    """A tool's long string as JSON, what stands for it, and the credentials that it has been cleared of."""

    literal: bytes
    reference: bytes
    needles: frozenset[bytes]


class EventMarker(Protocol):
    """Adds to an event what the workspace held at that moment."""

    def needs_marking(self, event: Json) -> bool: ...

    def marked(self, event: Json) -> AbstractContextManager[Json]: ...


def create_record(root: Path, metadata: Metadata, redactor: Redactor, lists: ListFields) -> "RecordWriter":
    """Start a record, whose id gets a suffix if it is taken. A failure leaves nothing behind."""
    folder = layout.create_record_folder(root, metadata.id)
    metadata.id = folder.name
    try:
        return RecordWriter(folder, metadata, redactor, lists)
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        raise


class RecordWriter:
    """Whatever an event refers to is written before it, so a record is whole at every moment."""

    def __init__(self, folder: Path, metadata: Metadata, redactor: Redactor, lists: ListFields) -> None:
        self.folder = folder
        self._prefix = f"{folder}{os.sep}"
        self.metadata = metadata
        self.marker: EventMarker | None = None
        self._redactor = redactor
        self._target: tuple[Json, bytes] = ({}, b"{}")
        self._latest_result: _StoredResult | None = None
        (folder / layout.CONTEXTS_FOLDER).mkdir(layout.OWNER_ONLY_FOLDER)
        with ExitStack() as opened:

            def open_lines(name: str) -> LineWriter:
                lines = LineWriter(folder / name)
                opened.callback(lines.close)
                # The events stay open, since their lock shows that the writer is alive.
                if len(_open_writers) >= _MANY_WRITERS and name != layout.EVENTS_FILE:
                    lines.close()
                return lines

            self._events = open_lines(layout.EVENTS_FILE)
            liveness.hold(self._events.descriptor)
            self._streams = open_lines(layout.STREAMS_FILE)
            self._payloads = PayloadWriter(open_lines(layout.PAYLOADS_FILE))
            self._pool = MessageWriter(open_lines(layout.MESSAGES_FILE), self._pack_json)
            self._snapshots = SnapshotWriter(self._pool, self._pack_parameter, lists)
            self.save_metadata()
            opened.callback(_open_writers.discard, id(self))
            _open_writers.add(id(self))
            self._files = opened.pop_all()

    @property
    def event_count(self) -> int:
        return self._events.count

    def pack(self, content: Json, *, use_patterns: bool = True) -> bytes:
        """Event fields that came from the agent or the network, masked and ready for `append`."""
        packed = jsonio.dumps(content)
        if self._redactor.may_match(packed):
            # One field at a time, so that no pattern of the user's can mask a field's name.
            mask = partial(self._redactor.mask_json, keep_signed=False, use_patterns=use_patterns)
            fields = (
                b'"%b":%b' % (name.encode(), mask(jsonio.dumps(value))) for name, value in content.items()
            )
            packed = b"{%b}" % b",".join(fields)
        return packed

    def pack_target(self, target: Json) -> bytes:
        """`pack`, for where a request goes, which is seldom another object than last time."""
        if target is not self._target[0]:
            # A pattern for account numbers would find one in the signature.
            packed = self.pack({name: value for name, value in target.items() if name != "signature"})
            self._target = (target, b'%b,"signature":"%b"}' % (packed[:-1], target["signature"].encode()))
        return self._target[1]

    def pack_values(self, content: Json) -> bytes:
        """`pack`, for what the value codec gave, whose large parts go to the payloads."""
        needles = self._redactor.needles
        packed = self.pack(content, use_patterns=False)
        if is_stored_as_it_is(packed):
            return packed
        if len(packed) > 2 * LONG and isinstance(content.get("result"), str):
            # The usual large value needs no search for its long strings.
            literal = packed[len(b'{"result":') : -1]
            reference = self._payloads.reference(literal)
            self._latest_result = _StoredResult(literal, reference, needles)
            return b'{"result":%b}' % reference
        return self._payloads.share(packed, keep_levels=2)

    def pack_copied_values(self, content: Json) -> bytes:
        """`pack_values`, for values that were encoded without this record's patterns."""
        return self.pack_values(mask_encoded(content, self._redactor) if self._redactor.patterns else content)

    def append(self, event: Json, packed: bytes) -> None:
        if self.marker is not None and self.marker.needs_marking(event):
            with self.marker.marked(event) as marked:
                self._append(marked, packed)
        else:
            self._append(event, packed)

    def _append(self, event: Json, packed: bytes) -> None:
        line = jsonio.dumps(event)
        self._events.append(line + b"\n" if packed == b"{}" else b"%b,%b\n" % (line[:-1], packed[1:]))
        if usage := event.get("usage"):
            self.metadata.totals.input_tokens += usage["input_tokens"]
            self.metadata.totals.output_tokens += usage["output_tokens"]

    def append_values(self, event: Json, content: Json) -> None:
        self.append(event, self.pack_values(content))

    def append_step(self, event: Json, packed: bytes, body: bytes) -> None:
        """Write a step's request event, after its snapshot unless an earlier attempt wrote that."""
        path = self._prefix + layout.snapshot_name(event["step"])
        if "attempt" in event and os.path.exists(path):
            self.append(event, packed)
        else:
            self._append_with_snapshot(event, packed, path, self._split(body))

    def add_message(self, message: bytes, after: int) -> int:
        """The line that puts a message after another, for `append_split_step`."""
        key, line = self._pool.find(message)
        return self._pool.add(key, message, after) if line is None else self._pool.place(line, after)

    def append_split_step(
        self, event: Json, packed: bytes, request: Json, lists: dict[str, list[Range]]
    ) -> None:
        """`append_step`, for a request whose lists are stored already."""
        fields = b",".join(
            b"%b:%b" % (jsonio.dumps(name), self._pack_parameter(jsonio.dumps(value)))
            for name, value in request.items()
        )
        ranges = jsonio.dumps(lists)
        path = self._prefix + layout.snapshot_name(event["step"])
        self._append_with_snapshot(event, packed, path, b'{"request":{%b},"ranges":%b}' % (fields, ranges))

    def _append_with_snapshot(self, event: Json, packed: bytes, path: str, snapshot: bytes) -> None:
        descriptor = os.open(path, CREATE_FLAGS | os.O_TRUNC, OWNER_ONLY)
        try:
            write_all(descriptor, snapshot + b"\n")
            self.append(event, packed)
        except OSError:
            os.unlink(path)
            raise
        finally:
            os.close(descriptor)
        self.metadata.totals.steps += 1

    def add_snapshot(self, body: bytes) -> int:
        """Store the request of a call that is not a step."""
        return self._payloads.add_value(self._split(body))

    def add_original(self, body: bytes, edits: Json | None) -> Json:
        """Store a request as the agent made it, before a fork changed it. Returns its event's fields."""
        fields = {"original": self.add_snapshot(body)}
        if edits is not None:
            fields["edits"] = self._payloads.add_value(self._pack_json(jsonio.dumps(edits)))
        return fields

    def add_body(self, body: bytes, *, is_json: bool) -> int:
        mask = self._redactor.mask_json if is_json else self._redactor.mask_bytes
        return self._payloads.add_body(mask(body), is_json=is_json)

    def append_stream(self, call: int, masked_piece: bytes) -> None:
        append_piece(self._streams, call, masked_piece)

    def save_metadata(self) -> None:
        write_metadata(self.folder, self.metadata)

    def close(self) -> None:
        self.metadata.ended_at = format_time(time.time())
        self.metadata.totals.events = self._events.count
        self.metadata.events_bytes = self._events.size
        with self._files:
            self.save_metadata()

    def abandon(self) -> None:
        """Let go of the files without a write, as a forked child must."""
        self._files.close()

    def _split(self, body: bytes) -> bytes:
        try:
            return self._snapshots.split(body)
        except (ValueError, RecursionError):
            return b'{"body":%d}' % self.add_body(body, is_json=False)

    def _pack_json(self, document: bytes) -> bytes:
        document = jsonio.on_one_line(document)
        if len(document) > 2 * LONG and (packed := self._around_latest_result(document)):
            return packed
        masked = self._redactor.mask_json(document)
        return masked if is_stored_as_it_is(masked) else self._payloads.share(masked, keep_levels=1)

    def _around_latest_result(self, document: bytes) -> bytes | None:
        """Most long messages end in the latest tool's result, which need not be searched and hashed again."""
        if self._latest_result is None:
            return None
        literal, reference, needles = self._latest_result
        end = len(document.rstrip(b"}]"))
        if needles is not self._redactor.needles or not document.endswith(literal, 0, end):
            return None
        head = document[: end - len(literal)]
        # After a colon, the literal's first quote cannot be an escaped one inside a longer string.
        is_plain = head.endswith(b":") and is_stored_as_it_is(head) and not self._redactor.may_match(head)
        return head + reference + document[end:] if is_plain else None

    def _pack_parameter(self, value: bytes) -> bytes:
        value = self._pack_json(value)
        # Whole, since a schema of short strings would otherwise be repeated in every snapshot.
        return self._payloads.reference(value) if len(value) >= LONG else value


def append_piece(lines: LineWriter, call: int, piece: bytes) -> None:
    """Server-sent events repeat a long envelope around every token, so the pieces are compressed."""
    packed = b2a_base64(_as_zlib(piece), newline=False)
    lines.append_numbered(b'"call":%d,"zlib":"%b"' % (call, packed))


def _as_zlib(piece: bytes) -> bytes:
    size = len(piece)
    if size < _TINY_PIECE:
        return _STORED + struct.pack("<HH", size, size ^ 0xFFFF) + piece + zlib.adler32(piece).to_bytes(4)
    # Clearing zlib's usual tables takes longer than compressing a short piece.
    window_bits, memory_level = (13, 4) if size < _SHORT_PIECE else (zlib.MAX_WBITS, zlib.DEF_MEM_LEVEL)
    compressor = zlib.compressobj(1, zlib.DEFLATED, window_bits, memory_level)
    return compressor.compress(piece) + compressor.flush()
