"""A file to import: its bytes, its text and its JSON."""

import io
import json
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from hashlib import file_digest
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from context_time_machine.common.errors import BadInput, RecordNotFound
from context_time_machine.importers.history import Histories
from context_time_machine.importers.input import documents
from context_time_machine.importers.input.compression import compression_of, decompressed
from context_time_machine.importers.input.times import read_time
from context_time_machine.importers.spool import Spooled, using_scratch_files

STDIN = "-"

_HEAD_BYTES = 64 << 10
# In UTF-8 or UTF-16, with or without a byte order mark. A `[` may also open a line of a plain log.
_JSON_OPENING = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*(\{|\[[\s\0]*[\[{])")
# A log may open with many lines of bookkeeping.
_SAMPLE_ENTRIES, _SAMPLE_CHARACTERS = 2000, 32 << 20


class LogEntry(NamedTuple):
    value: Any
    # Where it is, for a message: "line 3" or "item 3".
    place: str


class _Parsed(NamedTuple):
    entries: Sequence[LogEntry]
    is_list: bool
    sample_size: int
    # The place of the first entry that is not an object.
    stray: str | None


@dataclass(frozen=True)
class Upload:
    """A file that a client sent, kept for now at a `path` that means nothing to them."""

    path: Path
    has_name: bool = True

    def __fspath__(self) -> str:
        return str(self.path)


class Source:
    """Each view is of the unpacked file, and is worked out when an importer first asks for it."""

    def __init__(
        self, given: Any, turns: str | None, histories: Histories, roles: Mapping[str, str] | None = None
    ) -> None:
        """`given` is a path, `-` for stdin, an open file, or the data that a JSON file would hold."""
        is_stdin = isinstance(given, str) and given == STDIN
        given = _piped_input() if is_stdin else given
        self.is_stream = hasattr(given, "read") and not isinstance(given, os.PathLike)
        self.histories = histories
        # For whatever an importer must put aside while it reads.
        self.scratch = histories.scratch
        self.path = Path(os.path.expanduser(given)) if isinstance(given, str | os.PathLike) else None
        # Where the user knows the file to be.
        self.origin = self.path and (
            Path(self.path.name) if isinstance(given, Upload) else self.path.absolute()
        )
        unnamed = "stdin" if is_stdin else "the data"
        self.label = given.path.name if isinstance(given, Upload) else str(self.path or unnamed)
        self.turns, self.roles = turns, roles
        # The files beside it that were read as part of its run.
        self.included: list[Path] = []
        # By a format and a session's id, when the run that the store has of it begins.
        self.stored_start: Callable[[str, str], float | None] = lambda format, id: None
        self._given = given
        self._notes: dict[str, str] = {}
        self._repeats: Counter[str] = Counter()
        if self.path is not None:
            self._check(self.path)
        elif not self.is_stream and not isinstance(given, dict | list):
            raise BadInput(
                f"cannot load a {type(given).__name__}; give a path, an open file, a dict or a list"
            )

    @property
    def lasting_place(self) -> str | None:
        """Where the same file would be found again once it has grown."""
        if isinstance(self._given, Upload):
            return self._given.path.name if self._given.has_name else None
        return os.path.realpath(self.path) if self.path and self.path.is_file() else None

    def digest(self) -> str:
        with self._stored() as file:
            return file_digest(cast(io.BufferedReader, file), "sha256").hexdigest()

    @property
    def notes(self) -> list[str]:
        return [
            text + (f" There are {more:,} more like it." if (more := self._repeats[kind] - 1) else "")
            for kind, text in self._notes.items()
        ]

    def note(self, text: str, kind: str | None = None) -> None:
        """Tell the user. Of several notes of one `kind`, the first stands for the rest."""
        self._notes.setdefault(kind or text, text)
        self._repeats[kind or text] = self._repeats[kind] + 1 if kind else 1

    def including(self, path: Path) -> "Source":
        """Another file that is part of this one's run."""
        self.included.append(path)
        return Source(Upload(path) if isinstance(self._given, Upload) else path, None, self.histories)

    def error(self, place: str, problem: str) -> BadInput:
        return BadInput(f"{self.label}: {place} {problem}")

    def time(self, value: Any, place: str) -> float | None:
        try:
            return read_time(value)
        except ValueError as reason:
            self.note(f"The time {value!r:.60} at {place} is left out: {reason}.", "time")
            return None

    @cached_property
    def head(self) -> bytes:
        """The first bytes, by which to recognise a file without reading it whole."""
        with self._opened() as file:
            return file.read(_HEAD_BYTES)

    @property
    def opens_like_json(self) -> bool:
        return bool(_JSON_OPENING.match(self.head))

    @cached_property
    def data(self) -> bytes:
        self.check_size()
        with self._opened() as file:
            return file.read()

    @cached_property
    def text(self) -> str:
        self.check_size()
        with self._opened() as file:
            return "".join(documents.text_of(file))

    @property
    def entries(self) -> Sequence[LogEntry]:
        """Each JSON value in the file, or the items of the one list that it is."""
        return self._parsed.entries

    @property
    def is_list(self) -> bool:
        return self._parsed.is_list

    def objects(self) -> Sequence[LogEntry]:
        if self._parsed.stray:
            raise self.error(self._parsed.stray, "is not a JSON object; remove it")
        return self.entries

    def sample(self) -> Iterator[dict[str, Any]]:
        """The objects by which to recognise a format."""
        return (value for value, _ in self.entries[: self._parsed.sample_size] if isinstance(value, dict))

    def mentions(self, word: str) -> bool:
        """Whether the first document may hold it. Nothing is parsed."""
        with self._streamed() as pieces:
            overlapping = pairwise(chain([""], documents.opening_of(pieces)))
            return any(word in earlier[-len(word) :] + piece for earlier, piece in overlapping)

    def check_size(self) -> None:
        """For a file that is to be held whole."""
        with self._opened() as file:
            # Not to its end, which a small compressed file can put terabytes away.
            file.seek(documents.MAX_BYTES)
            if file.read(1):
                raise BadInput(f"{self.label} {documents.TOO_LARGE}")

    @contextmanager
    def plain_file(self) -> Iterator[Path]:
        """For a library that needs a path: the file itself, or a copy if it is compressed or piped."""
        self.check_size()
        with self._stored() as file:
            is_compressed = compression_of(file.read(_HEAD_BYTES)) is not None
        if self.path and self.path.is_file() and not is_compressed:
            yield self.path
            return
        with tempfile.TemporaryDirectory(prefix="timemachine-") as folder:
            copy = Path(folder, "unpacked")
            with self._opened() as file, using_scratch_files(), copy.open("wb") as written:
                shutil.copyfileobj(file, written)
            yield copy

    def forget_whole(self) -> None:
        """Let go of `data` and `text`, once the importer that asked for them has passed."""
        for name in ("data", "text"):
            vars(self).pop(name, None)

    @cached_property
    def _parsed(self) -> _Parsed:
        with self._streamed() as pieces:
            found = documents.documents_in(pieces, self._note_cut_line)
            opening = list(islice(found, 2))
            if not opening:
                raise BadInput(f"{self.label} is empty; give a file that holds a run")
            if len(opening) > 1:
                return self._spooled(chain(opening, found))
        # One document has been in memory whole, and may as well stay there.
        value, line, _ = opening[0]
        entries = [LogEntry(value, f"line {line}")]
        if isinstance(value, list):
            entries = [LogEntry(item, f"item {number}") for number, item in enumerate(value, 1)]
        stray = next((place for item, place in entries if not isinstance(item, dict)), None)
        return _Parsed(entries, isinstance(value, list), _SAMPLE_ENTRIES, stray)

    def _spooled(self, found: Iterator[documents.JsonDocument]) -> _Parsed:
        entries: Spooled[LogEntry] = Spooled(self.scratch)
        read, sample_size, stray = 0, 0, None
        for value, line, characters in found:
            entries.append(LogEntry(value, f"line {line}"))
            sample_size += sample_size < _SAMPLE_ENTRIES and read < _SAMPLE_CHARACTERS
            read += characters
            stray = stray or (None if isinstance(value, dict) else f"line {line}")
        return _Parsed(entries, False, sample_size, stray)

    def _note_cut_line(self, line: int) -> None:
        self.note(f"Line {line} of {Path(self.label).name} is cut off or is not JSON, and is left out.")

    @contextmanager
    def _streamed(self) -> Iterator[Iterator[str]]:
        if b"{" not in self.head:
            # It is not JSON Lines, which alone may be of any size.
            self.check_size()
        with self._opened() as file:
            yield documents.text_of(file)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with self._stored() as file, decompressed(file) as plain:
            yield plain

    @contextmanager
    def _stored(self) -> Iterator[IO[bytes]]:
        try:
            if self.path and self.path.is_file():
                with self.path.open("rb") as file:
                    yield file
            else:
                self._copy.seek(0)
                yield self._copy
        except OSError as error:
            raise BadInput(f"cannot read {self.label}: {error.strerror}") from None
        except documents.Unreadable as problem:
            raise self.error(*problem.args) from None

    @cached_property
    def _copy(self) -> IO[bytes]:
        """Of data, or of a pipe, which can be read only once."""
        if self.path is None and not self.is_stream:
            return io.BytesIO(self._spelled())
        with (
            self.path.open("rb") if self.path else nullcontext(_as_bytes(self._given)) as pipe,
            using_scratch_files(),
        ):
            copy = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, copy.close)
            # A device such as /dev/zero never ends.
            head = pipe.read(_HEAD_BYTES)
            copy.write(head)
            # A raw stream may give only a few bytes at a time.
            if len(head) < _HEAD_BYTES or b"{" in head or compression_of(head):
                shutil.copyfileobj(pipe, copy)
            else:
                copy.write(pipe.read(documents.MAX_BYTES))
            copy.flush()
        return copy

    def _spelled(self) -> bytes:
        try:
            return json.dumps(self._given, default=_plain).encode()
        except RecursionError:
            raise self.error("it", documents.TOO_DEEP) from None
        except (TypeError, ValueError) as error:
            raise BadInput(f"the data is not JSON: {error}") from None

    def _check(self, path: Path) -> None:
        if self._given == "":
            raise BadInput("the path is empty; give a file or a folder")
        if os.path.isdir(path):
            raise BadInput(f"{self.label} is a folder; give a file in it")
        if not os.path.exists(path):
            raise RecordNotFound(f"there is no file {self.label}; check the path")


def _piped_input() -> IO[str]:
    if sys.stdin is None or sys.stdin.isatty():
        raise BadInput(f"`{STDIN}` reads from a pipe, and nothing is piped in; give a file")
    return sys.stdin


def _as_bytes(stream: Any) -> IO[bytes]:
    if isinstance(stream.read(0), bytes):
        return cast(IO[bytes], stream)
    # Stdin's bytes are what was piped in, which may be compressed. Other text has been decoded on purpose.
    if stream is sys.stdin and hasattr(stream, "buffer"):
        return cast(IO[bytes], stream.buffer)
    return io.BytesIO(stream.read().encode(errors="surrogatepass"))


def _plain(value: Any) -> Any:
    """For what a list of messages straight from an agent holds."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.value if isinstance(value, Enum) else str(value)
