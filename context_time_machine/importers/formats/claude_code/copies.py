"""A forked or resumed session may begin with a copy of another's lines, with nothing to mark it as one."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from context_time_machine.importers.formats.agent_logs import neighbours
from context_time_machine.importers.formats.claude_code import lines
from context_time_machine.importers.source import Entry
from context_time_machine.importers.times import read_time
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.jsonio import Json
from context_time_machine.records.spool import Shelf

_MOST_LINES_BEFORE_A_MESSAGE = 2000


class _Opening(NamedTuple):
    """The first line of a file's conversation."""

    uuid: str
    # A copy of a compacted session leaves out what came before.
    is_compaction: bool


def reply_key(fields: Json) -> int:
    """What a line of a reply keeps when it is copied."""
    message = lines.message_of(fields)
    return hash(as_text([message.get("id") or fields.get("uuid"), message.get("content")]))


def replies_made_elsewhere(path: Path | None, entries: Sequence[Entry]) -> Shelf[int, str]:
    """By their key, with the id of the session that made them: the earliest beside `path` that has them."""
    made_in: Shelf[int, str] = Shelf()
    opening = _opening_of(fields for fields, _ in entries)
    if path is None or opening is None:
        return made_in
    others = [
        other for other in neighbours.logs_in(path.parent) if other != path and _may_hold(other, opening)
    ]
    own_id = _last_session(fields for fields, _ in entries) if others else ""
    for other in others:
        other_id = _last_session_in(other) or ""
        # One with the same id is a backup of this file.
        if other_id != own_id and _comes_first(other, other_id, entries, own_id):
            for fields in neighbours.lines_in(other):
                if lines.is_reply(fields) and not fields.get("forkedFrom"):
                    made_in.setdefault(reply_key(fields), other_id)
    return made_in


def _may_hold(path: Path, opening: _Opening) -> bool:
    theirs = _opening_in(path)
    if theirs is None or theirs.uuid == opening.uuid:
        return theirs is not None
    return opening.is_compaction and opening.uuid in (_compactions_in(path) or ())


def _opening_of(every: Iterable[Json]) -> _Opening | None:
    for fields in islice(every, _MOST_LINES_BEFORE_A_MESSAGE):
        kind = lines.kind_of(fields)
        if fields.get("uuid") and kind in (*lines.MESSAGES, "compact_boundary"):
            is_compaction = kind == "compact_boundary" or bool(fields.get("isCompactSummary"))
            return None if fields.get("isSidechain") else _Opening(as_text(fields["uuid"]), is_compaction)
    return None


@neighbours.remembered
def _opening_in(path: Path) -> _Opening | None:
    return _opening_of(neighbours.lines_in(path))


@neighbours.remembered
def _compactions_in(path: Path) -> frozenset[str]:
    return frozenset(
        as_text(fields.get("uuid"))
        for fields in neighbours.lines_in(path)
        if fields.get("subtype") == "compact_boundary" or fields.get("isCompactSummary")
    )


@neighbours.remembered
def _last_session_in(path: Path) -> str:
    return _last_session(neighbours.lines_in(path))


def _last_session(every: Iterable[Json]) -> str:
    session = ""
    for fields in every:
        session = as_text(fields.get("sessionId")) or session
    return session


def _comes_first(other: Path, other_id: str, entries: Sequence[Entry], own_id: str) -> bool:
    """The first time in which they differ decides, so that any two files agree on which is the copy.

    A copy keeps its messages' times. It lacks the lines between them, or opens with a line of its own time.
    """
    theirs, ours = _times(neighbours.lines_in(other)), _times(fields for fields, _ in entries)
    for their_time, our_time in zip_longest(theirs, ours, fillvalue=0.0):
        if their_time != our_time:
            return their_time < our_time
    return other_id < own_id


def _times(every: Iterable[Json]) -> Iterator[float]:
    for fields in every:
        time = None
        with suppress(ValueError):
            time = read_time(fields.get("timestamp"))
        if time or fields.get("uuid"):
            yield time or 1.0
