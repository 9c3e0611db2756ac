"""The part of a thread's history that another thread made: named as its base, or copied into its file."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from context_time_machine.common.errors import BadInput, RecordNotFound
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.codex import items
from context_time_machine.importers.formats.codex.rollouts import (
    Header,
    Rollouts,
    header_of,
    payload_of,
)
from context_time_machine.importers.input import neighbours
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.input.times import time_of
from context_time_machine.importers.spool import SpillDict
from context_time_machine.importers.translation.usage import whole
from context_time_machine.providers.shapes import as_text

# These sort by the time at which they were made.
_UUID_7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
# A copy is written at once, and no reply comes this soon.
_COPYING_SECONDS = 0.5


class Inheritance(NamedTuple):
    # The lines of other files that come before its own, oldest first.
    bases: list[Sequence[LogEntry]]
    # The id of a base that could not be read.
    missing: str | None
    # How many of its file's first lines are a copy.
    copied: int


def inheritance_of(
    source: Source, entries: Sequence[LogEntry], header: Header, rollouts: Rollouts
) -> Inheritance:
    is_copy = header.first_own or (header.forked_from and not header.base)
    copied = _copied(entries, header, rollouts) if is_copy else 0
    bases: list[Sequence[LogEntry]] = []
    base, seen = header.base, set[str]()
    while base:
        lines = [] if base.id in seen else _lines(source, rollouts.with_id(base.id))
        seen.add(base.id)
        earlier = header_of(lines[0].value).base if lines else None
        ordinals = _Ordinals(lines, earlier.end if earlier else 0)
        if not lines or ordinals.at(len(lines) - 1) < base.end - 1:
            return Inheritance(bases, base.id or "that has no id", copied)
        bases.insert(0, lines[: bisect_left(range(len(lines)), base.end, key=ordinals.at)])
        base = earlier and earlier._replace(end=min(earlier.end, base.end))
    return Inheritance(bases, None, copied)


class _Ordinals(NamedTuple):
    lines: Sequence[LogEntry]
    first: int

    def at(self, position: int) -> int:
        return whole(self.lines[position].value.get("ordinal")) or self.first + position


def _lines(source: Source, path: Path | None) -> Sequence[LogEntry]:
    """Not as one of the source's own files, since a base is a run of its own."""
    try:
        return Source(path, None, source.histories).objects() if path else []
    except (BadInput, RecordNotFound):
        return []


def _copied(entries: Sequence[LogEntry], header: Header, rollouts: Rollouts) -> int:
    """Each version of Codex leaves other signs of where a copy ends. The surest come first."""
    marked = (at for at, (fields, _) in enumerate(entries) if _is_marked_as_own(fields, header))
    if (first_own := next(marked, None)) is not None:
        return first_own
    if header.first_own:
        return bisect_left(range(len(entries)), header.first_own, key=_Ordinals(entries, 0).at)
    if parent := rollouts.with_id(header.forked_from):
        return _shared_with(neighbours.lines_in(parent), entries, header)
    return _written_at_once(entries, header)


def _is_marked_as_own(fields: Json, header: Header) -> bool:
    payload = payload_of(fields)
    if payload.get("type") == "thread_settings_applied":
        return payload.get("thread_id") == header.id
    turn = as_text(payload.get("turn_id"))
    begins_turn = fields.get("type") == "turn_context" or payload.get("type") == "task_started"
    return bool(begins_turn and _UUID_7.fullmatch(turn) and _UUID_7.fullmatch(header.id) and turn > header.id)


def _shared_with(parent: Iterable[Json], entries: Sequence[LogEntry], header: Header) -> int:
    """A sub-agent's copy may leave items out, so each is looked for among those that follow the last."""
    places: SpillDict[int, list[int]] = SpillDict()
    for place, fields in enumerate(parent):
        if (key := _key(fields)) is not None and (time_of(fields) or 0) <= (header.time or float("inf")):
            places[key] = [*(places.get(key) or []), place]
    latest = -1
    for position, (fields, _) in enumerate(entries):
        if (key := _key(fields)) is None:
            continue
        known = places.get(key) or []
        if (index := bisect_left(known, latest + 1)) == len(known):
            return position if latest >= 0 else 0
        latest = known[index]
    return len(entries)


def _key(fields: Json) -> int | None:
    """Only for prompts and replies, since a fork gets context of its own."""
    item = items.as_sent(payload_of(fields))
    if fields.get("type") != "response_item" or not (items.is_reply(item) or items.begins_turn(item)):
        return None
    return hash(as_text([item.get(name) for name in ("type", "content", "call_id", "encrypted_content")]))


def _written_at_once(entries: Sequence[LogEntry], header: Header) -> int:
    """0 if the times tell nothing. Else the copy ends with the turn before the first later reply."""
    has_parents_header = any(
        fields.get("type") == "session_meta" and payload_of(fields).get("id") != header.id
        for fields, _ in entries
    )
    if header.time is None or not has_parents_header:
        return 0
    turn_start = 0
    for position, (fields, _) in enumerate(entries):
        if _key(fields) is None:
            continue
        if not items.is_reply(items.as_sent(payload_of(fields))):
            turn_start = position
        elif (time_of(fields) or 0) > header.time + _COPYING_SECONDS:
            return turn_start
    return 0
