"""metadata.json: what a record is, and how its run ended."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin

from context_time_machine.errors import DamagedRecord
from context_time_machine.records import jsonio
from context_time_machine.records.jsonio import Json
from context_time_machine.records.lines import CREATE_FLAGS, OWNER_ONLY, damaged, parsing, reading, write_all

FORMAT_VERSION = 1
METADATA_FILE = "metadata.json"

Status = Literal["recording", "completed", "failed", "incomplete"]


@dataclass(slots=True)
class Totals:
    steps: int = 0
    events: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(slots=True, kw_only=True)
class Metadata:
    format_version: int = FORMAT_VERSION
    id: str
    name: str
    intent: str | None = None
    command: list[str] = field(default_factory=list)
    cwd: str = ""
    executable: str = ""
    hash_seed: str = ""
    signature: str = ""
    made_by: str = ""
    block: Json | None = None
    git_commit: str | None = None
    started_at: str
    ended_at: str | None = None
    status: Status = "recording"
    error: Json | None = None
    exit_code: int | None = None
    totals: Totals = field(default_factory=Totals)
    events_bytes: int = 0
    gaps: int = 0
    parent: str | None = None
    fork_step: int | None = None
    edits: list[Json] = field(default_factory=list)
    sample: Json | None = None
    spawned_by: str | None = None
    branch: int = 0
    system_calls: bool = False
    python: str = ""
    recorder: str = ""
    mask_key: str = ""
    patterns: str | None = None
    source: Json | None = None
    imported_at: str | None = None

    @property
    def added(self) -> datetime:
        """When it joined the store. An old run that was imported just now is the `last` record."""
        return parse_time(self.imported_at or self.started_at)

    @property
    def started(self) -> datetime:
        return parse_time(self.started_at)

    @property
    def duration(self) -> float | None:
        return (parse_time(self.ended_at) - self.started).total_seconds() if self.ended_at else None


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def parse_time(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def write_metadata(folder: Path, metadata: Metadata) -> None:
    data = json.dumps(asdict(metadata), indent=1).encode() + b"\n"
    path, draft = folder / METADATA_FILE, folder / f"{METADATA_FILE}.new"
    try:
        _overwrite(draft, data)
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        if not path.exists():
            raise
        # A full disk has no room for a new file, but the old one's block usually has.
        old = path.read_bytes()
        try:
            _overwrite(path, data)
        except OSError:
            _overwrite(path, old)
            raise


def _overwrite(path: Path, data: bytes) -> None:
    descriptor = os.open(path, CREATE_FLAGS, OWNER_ONLY)
    try:
        write_all(descriptor, data)
        os.ftruncate(descriptor, len(data))
    finally:
        os.close(descriptor)


def read_metadata(folder: Path) -> Metadata:
    """A listing calls this for every record, so a sound file costs as little as it can."""
    try:
        with open(f"{folder}{os.sep}{METADATA_FILE}", "rb", buffering=0) as file:
            return _parsed(folder, file.read())
    except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        # These two know how to word what is wrong with a file.
        path = folder / METADATA_FILE
        with reading(path), parsing(path, "is not a JSON object, lacks a field or has a malformed one"):
            raise error


def _parsed(folder: Path, text: bytes) -> Metadata:
    data = jsonio.loads(text)
    if data["format_version"] > FORMAT_VERSION:
        raise DamagedRecord(
            f"record {folder.name} has format version {data['format_version']}, newer than the "
            f"{FORMAT_VERSION} that this release reads; upgrade context-time-machine"
        )
    data["totals"] = Totals(**_known_fields(folder, Totals, data.get("totals", {})))
    metadata = Metadata(**_known_fields(folder, Metadata, data))
    for time in (metadata.started_at, metadata.ended_at, metadata.imported_at):
        if time is not None:
            parse_time(time)
    # The folder's name is the id, so that a copied or renamed record answers to its new name.
    metadata.id = folder.name
    return metadata


def _known_fields(folder: Path, kind: type, data: Json) -> Json:
    """Fields that a later release added are left out."""
    checks = _checks_of(kind)
    for name, value in data.items():
        if name in checks and not checks[name](value):
            raise damaged(folder / METADATA_FILE, f"has a malformed {name!r}")
    return data if data.keys() <= checks.keys() else {name: data[name] for name in data if name in checks}


@cache
def _checks_of(kind: type) -> dict[str, Callable[[Any], bool]]:
    return {each.name: _check_for(each.type) for each in fields(kind)}


def _check_for(annotation: Any) -> Callable[[Any], bool]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return arguments.__contains__
    if origin is list:
        check_item = _check_for(arguments[0])
        return lambda value: isinstance(value, list) and all(map(check_item, value))
    types = tuple(get_origin(each) or each for each in (arguments if origin is UnionType else [annotation]))
    return lambda value: isinstance(value, types)
