"""A file to import: its bytes, its text and its JSON, within limits."""

import codecs
import json
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from context_time_machine.analysis.importers.times import read_time
from context_time_machine.errors import BadInput, RecordNotFound

MAX_BYTES = 512 << 20
MAX_DEPTH = 200

_BETWEEN_DOCUMENTS = re.compile(r"[\s\ufeff\x1a]*")
_DECODER = json.JSONDecoder(strict=False)


class Entry(NamedTuple):
    value: Any
    # Where it is, for a message: "line 3" or "item 3".
    place: str


@dataclass(frozen=True)
class Upload:
    """A file that a client sent, kept for now at a `path` that means nothing to them."""

    path: Path
    # The files beside it that were read as part of its run.
    included: list[Path] = field(default_factory=list)

    def __fspath__(self) -> str:
        return str(self.path)


class Source:
    """Each view of the file is worked out when an importer first asks for it."""

    def __init__(self, given: Any, turns: str | None = None) -> None:
        """`given` is a path, or the data that a JSON file would hold."""
        self.path = Path(os.path.expanduser(given)) if isinstance(given, str | os.PathLike) else None
        # Where the user knows the file to be.
        self.origin = self.path and (
            Path(self.path.name) if isinstance(given, Upload) else self.path.absolute()
        )
        self.label = given.path.name if isinstance(given, Upload) else str(self.path or "the data")
        self.turns = turns
        self._given = given
        self._notes: dict[str, str] = {}
        self._repeats: Counter[str] = Counter()
        if self.path is not None:
            self._check(self.path)
        elif not isinstance(given, dict | list):
            raise BadInput(f"cannot load a {type(given).__name__}; give a path, a dict or a list")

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
        if not isinstance(self._given, Upload):
            return Source(path)
        self._given.included.append(path)
        return Source(Upload(path))

    def error(self, place: str, problem: str) -> BadInput:
        return BadInput(f"{self.label}: {place} {problem}")

    def time(self, value: Any, place: str) -> float | None:
        try:
            return read_time(value)
        except ValueError as reason:
            self.note(f"The time {value!r:.60} at {place} is left out: {reason}.", "time")
            return None

    @cached_property
    def data(self) -> bytes:
        if self.path is None:
            return self._spelled()
        try:
            with self.path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise BadInput(f"cannot read {self.label}: {error.strerror}") from None
        self._check_size(len(data))
        return data

    @cached_property
    def text(self) -> str:
        encoding = json.detect_encoding(self.data)
        try:
            # Incremental, since a file that was cut off may end in the middle of a character.
            text = codecs.getincrementaldecoder(encoding)("surrogatepass").decode(self.data)
        except UnicodeDecodeError as error:
            line = self.data[: error.start].decode(encoding, "replace").count("\n") + 1
            raise self.error(f"line {line}", "is not UTF-8 or UTF-16 text; save the file as UTF-8") from None
        return text if "\n" in text else text.replace("\r", "\n")

    @cached_property
    def documents(self) -> list[Entry]:
        """Each JSON value in the file: one, or one a line."""
        text, found = self.text, list[Entry]()
        position = counted = 0
        line = 1
        while (position := _after_space(text, position)) < len(text):
            line += text.count("\n", counted, position)
            counted = position
            try:
                value, position = _DECODER.raw_decode(text, position)
                is_too_deep = _is_too_deep(value)
            except RecursionError:
                is_too_deep = True
            except ValueError as error:
                self._not_json(error, line, position, has_earlier=bool(found))
                break
            if is_too_deep:
                raise self._too_deep(f"the JSON at line {line}")
            found.append(Entry(value, f"line {line}"))
        if not found:
            raise BadInput(f"{self.label} is empty; give a file that holds a run")
        return found

    @cached_property
    def is_list(self) -> bool:
        return len(self.documents) == 1 and isinstance(self.documents[0].value, list)

    @cached_property
    def entries(self) -> list[Entry]:
        """The documents, or the items of the one list that the file is."""
        if not self.is_list:
            return self.documents
        return [Entry(value, f"item {number}") for number, value in enumerate(self.documents[0].value, 1)]

    def objects(self) -> list[Entry]:
        for entry in self.entries:
            if not isinstance(entry.value, dict):
                raise self.error(entry.place, "is not a JSON object; remove it")
        return self.entries

    def sample(self) -> list[dict[str, Any]]:
        """The objects by which to recognise a format. A log may open with many lines of bookkeeping."""
        return [entry.value for entry in self.entries[:2000] if isinstance(entry.value, dict)]

    def _not_json(self, error: ValueError, line: int, start: int, *, has_earlier: bool) -> None:
        rest = self.text[start:].rstrip()
        if has_earlier and "\n" not in rest:
            self.note(f"Line {line} of {Path(self.label).name} is cut off or is not JSON, and is left out.")
            return
        if not isinstance(error, json.JSONDecodeError):
            raise self.error(f"the JSON at line {line}", "holds a number too long to read; shorten it")
        second = rest.partition("\n")[2].lstrip("\r\n").partition("\n")[0]
        is_lines = has_earlier or (rest.startswith("{") and isinstance(embedded(second), dict))
        if is_lines and not rest.startswith(("{\n", "{\r", "[\n", "[\r")):
            # A line that is cut short runs into the next, which is where the parser notices.
            raise self.error(f"line {line}", "is cut off or is not JSON; mend or remove it")
        if error.pos >= start + len(rest) or error.msg.startswith("Unterminated"):
            raise self.error(f"line {error.lineno}", "is cut off before the JSON ends; export the file again")
        raise self.error(f"line {error.lineno}", f"is not JSON ({error.msg}, column {error.colno}); mend it")

    def _spelled(self) -> bytes:
        try:
            return json.dumps(self._given, default=_plain).encode()
        except RecursionError:
            raise self._too_deep("it") from None
        except (TypeError, ValueError) as error:
            raise BadInput(f"the data is not JSON: {error}") from None

    def _too_deep(self, place: str) -> BadInput:
        return self.error(place, f"is nested more than {MAX_DEPTH} levels deep, which is the limit")

    def _check(self, path: Path) -> None:
        if os.path.isdir(path):
            raise BadInput(f"{self.label} is a folder; give a file in it")
        if not os.path.exists(path):
            raise RecordNotFound(f"there is no file {self.label}; check the path")
        self._check_size(path.stat().st_size)

    def _check_size(self, size: int) -> None:
        if size > MAX_BYTES:
            raise BadInput(
                f"{self.label} is larger than the limit of {MAX_BYTES >> 20} MiB; split it into runs"
            )


def embedded(value: Any) -> Any:
    """Tracers put JSON inside strings. Any other text stays as it is."""
    for _ in range(2):
        if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
            with suppress(ValueError, RecursionError):
                value = value if _is_too_deep(parsed := json.loads(value)) else parsed
    return value


def _after_space(text: str, position: int) -> int:
    space = _BETWEEN_DOCUMENTS.match(text, position)
    return space.end() if space else position


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        level = [
            item
            for holder in level
            for item in (holder.values() if type(holder) is dict else holder)
            if type(item) in (dict, list)
        ]
    return bool(level)


def _plain(value: Any) -> Any:
    """For what a list of messages straight from an agent holds."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.value if isinstance(value, Enum) else str(value)
