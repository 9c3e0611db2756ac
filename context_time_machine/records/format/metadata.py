"""metadata.json: what a record is, and how its run ended."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from functools import cache
from itertools import repeat
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin

from context_time_machine.common import jsonio
from context_time_machine.common.errors import DamagedRecord
from context_time_machine.common.jsonio import Json
from context_time_machine.records.format.layout import OWNER_ONLY
from context_time_machine.records.format.lines import (
    CREATE_FLAGS,
    MALFORMED,
    damaged,
    parsing,
    reading,
    write_all,
)

FORMAT_VERSION = 1
METADATA_FILE = "metadata.json"
METADATA_DRAFT = f"{METADATA_FILE}.new"
GIVEN_OUTCOME_FILE = "given-outcome.json"

Status = Literal["recording", "completed", "failed", "incomplete"]
_STATUSES = get_args(Status)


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
    outcome: Json | None = None
    # Whether a user set or cleared the outcome, which then outranks any that a log gives.
    is_outcome_given: bool = False
    totals: Totals = field(default_factory=Totals)
    events_bytes: int = 0
    gaps: int = 0
    # The kinds of model call that the run made and the record lacks, such as "calls to Gemini's own API".
    missed_calls: list[str] = field(default_factory=list)
    parent: str | None = None
    fork_step: int | None = None
    edits: list[Json] = field(default_factory=list)
    sample: Json | None = None
    spawned_by: str | None = None
    branch: int = 0
    system_calls: bool = False
    workspace: Json | None = None
    python: str = ""
    recorder: str = ""
    mask_key: str = ""
    patterns: str | None = None
    source: Json | None = None
    imported_at: str | None = None
    # The ids of later imports of its run. While one of them exists, this one does not count.
    replaced_by: list[str] = field(default_factory=list)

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


_ITEM_TYPES = {"command": str, "edits": dict, "missed_calls": str, "replaced_by": str}


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def parse_time(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def write_metadata(folder: Path, metadata: Metadata) -> None:
    data = json.dumps(asdict(metadata), indent=1).encode() + b"\n"
    path, draft = folder / METADATA_FILE, folder / METADATA_DRAFT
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


def read_metadata(folder: Path, *, salvage: bool = False) -> Metadata:
    """A listing calls this for every record, so a sound file costs as little as it can.

    With `salvage`, a file that was cut short gives the fields before the cut. The steps need no others.
    """
    try:
        text = _contents(f"{folder}{os.sep}{METADATA_FILE}")
        metadata = _parsed(folder, _salvaged(folder, text) if salvage else text)
    except (OSError, *MALFORMED) as error:
        # These two know how to word what is wrong with a file.
        path = folder / METADATA_FILE
        with reading(path), parsing(path, "is not a JSON object, lacks a field or has a malformed one"):
            raise error
    if given := given_outcome_fields(folder):
        metadata.outcome, metadata.is_outcome_given = given["outcome"], True
    return metadata


def given_outcome_fields(folder: Path) -> Json:
    """What a user's outcome changes in the metadata. If its file is damaged, the outcome is unknown."""
    path, outcome = f"{folder}{os.sep}{GIVEN_OUTCOME_FILE}", None
    if not os.access(path, os.F_OK):
        return {}
    with suppress(OSError, *MALFORMED):
        outcome = jsonio.loads(_contents(path))
    return {"outcome": outcome if isinstance(outcome, dict) else None, "is_outcome_given": True}


def _contents(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _salvaged(folder: Path, text: bytes) -> bytes:
    rest = text.rstrip(b"\0")
    if rest.endswith(b"\n}\n") or jsonio.is_valid(text):
        return text
    kept = {} if rest else {"format_version": FORMAT_VERSION}
    while rest := rest.rpartition(b",\n")[0]:
        if jsonio.is_valid(rest + b"}"):
            kept = jsonio.loads(rest + b"}")
            break
    assumed = {"id": "", "name": folder.name, "started_at": format_time(folder.stat().st_mtime)}
    return jsonio.dumps(assumed | kept | {"status": "incomplete"})


def _parsed(folder: Path, text: bytes) -> Metadata:
    data = jsonio.loads_fast(text)
    if data.get("edits") or data.get("source"):
        # These hold the user's own numbers, which only the slower parser keeps exactly.
        data = jsonio.loads(text)
    if data["format_version"] > FORMAT_VERSION:
        raise DamagedRecord(
            f"record {folder.name} has format version {data['format_version']}, newer than the "
            f"{FORMAT_VERSION} that this release reads; upgrade context-time-machine"
        )
    data["totals"] = Totals(**_known_fields(folder, Totals, data.get("totals", {})))
    metadata = Metadata(**_known_fields(folder, Metadata, data))
    if metadata.status not in _STATUSES:
        raise _malformed(folder, "status")
    for name, kind in _ITEM_TYPES.items():
        if not all(map(isinstance, getattr(metadata, name), repeat(kind))):
            raise _malformed(folder, name)
    for time in (metadata.started_at, metadata.ended_at, metadata.imported_at):
        if time is not None:
            parse_time(time)
    # The folder's name is the id, so that a copied or renamed record answers to its new name.
    metadata.id = folder.name
    return metadata


def _known_fields(folder: Path, kind: type, data: Json) -> Json:
    """Fields that a later release added are left out."""
    types = _types_of(kind)
    # Under our own strings, which a call matches to its parameters many times faster than the parser's.
    data = {name: data[name] for name in types if name in data}
    if not all(map(isinstance, data.values(), map(types.__getitem__, data))):
        raise _malformed(folder, next(name for name in data if not isinstance(data[name], types[name])))
    return data


@cache
def _types_of(kind: type) -> dict[str, tuple[type, ...]]:
    """Each field's outermost types, for `isinstance`."""

    def outermost(annotation: Any) -> tuple[type, ...]:
        origin = get_origin(annotation)
        if origin is UnionType:
            return tuple(kind for option in get_args(annotation) for kind in outermost(option))
        return (str if origin is Literal else origin or annotation,)

    return {field.name: outermost(field.type) for field in fields(kind)}


def _malformed(folder: Path, name: str) -> DamagedRecord:
    return damaged(folder / METADATA_FILE, f"has a malformed {name!r}")
