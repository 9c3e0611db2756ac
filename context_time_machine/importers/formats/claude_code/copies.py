"""A forked or resumed session may begin with a copy of another's lines, with nothing to mark it as one."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.claude_code import lines
from context_time_machine.importers.input import neighbours
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.input.times import time_of
from context_time_machine.importers.naming import is_unique
from context_time_machine.importers.spool import SpillDict
from context_time_machine.providers.shapes import as_text

# In place of the id of an original that is not at hand.
UNNAMED = "an earlier session"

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


def replies_made_elsewhere(source: Source, entries: Sequence[LogEntry]) -> SpillDict[int, str]:
    """By their key, with the id of the session that made them: the earliest beside the file that has them."""
    made_in: SpillDict[int, str] = SpillDict()
    path, opening = source.path, _opening_of(fields for fields, _ in entries)
    if opening is None:
        return made_in
    stored_start = partial(source.stored_start, "claude_code")
    own_id = next(filter(None, (as_text(fields.get("sessionId")) for fields, _ in reversed(entries))), "")
    for other in neighbours.logs_in(path.parent) if path else ():
        if other == path or not _may_hold(other, opening):
            continue
        other_id = _last_session_in(other) or ""
        # One with the same id is a backup of this file.
        if other_id != own_id and _comes_first(other, other_id, entries, own_id, stored_start):
            for fields in neighbours.lines_in(other):
                if lines.is_reply(fields) and not fields.get("forkedFrom"):
                    made_in.setdefault(reply_key(fields), other_id)
    # The original may have been cleaned up since this copy was stored.
    if (start := is_unique(own_id) and stored_start(own_id)) and math.isfinite(start):
        for fields, _ in entries:
            if lines.is_reply(fields) and (time_of(fields) or start) < start:
                made_in.setdefault(reply_key(fields), UNNAMED)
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
    session = ""
    for fields in neighbours.lines_in(path):
        session = as_text(fields.get("sessionId")) or session
    return session


def _comes_first(
    other: Path,
    other_id: str,
    entries: Sequence[LogEntry],
    own_id: str,
    stored_start: Callable[[str], float | None],
) -> bool:
    """The first time in which they differ decides, so that any two files agree on which is the copy.

    A copy keeps its messages' times. It lacks the lines between them, or opens with a line of its own time.
    Where they differ only in how they go on, that changes as they grow, so what is stored decides first.
    """
    theirs, ours = _times(neighbours.lines_in(other)), _times(fields for fields, _ in entries)
    last_shared, order = 0.0, (other_id > own_id) - (other_id < own_id)
    for (their_time, _), (our_time, is_reply) in zip_longest(theirs, ours, fillvalue=(0.0, False)):
        if their_time != our_time:
            order = 1 if their_time > our_time else -1
            break
        last_shared = our_time if is_reply else last_shared
    claims = [_claim(stored_start(id), last_shared) for id in (other_id, own_id)]
    if claims[0] != claims[1] and last_shared and not _share_a_reply_after(last_shared, other, entries):
        return claims[0] > claims[1]
    return order < 0


def _claim(stored_start: float | None, time: float) -> int:
    """Above 0 if the stored session counts the call at this time, and below 0 if it leaves it to another."""
    return 0 if stored_start is None else 1 if stored_start <= time else -1


def _share_a_reply_after(time: float, other: Path, entries: Sequence[LogEntry]) -> bool:
    def later_replies(every: Iterable[Json]) -> Iterator[int]:
        return (
            reply_key(fields)
            for fields in every
            if lines.is_reply(fields) and (time_of(fields) or 0.0) > time
        )

    ours = set(later_replies(fields for fields, _ in entries))
    return not ours.isdisjoint(later_replies(neighbours.lines_in(other)))


def _times(every: Iterable[Json]) -> Iterator[tuple[float, bool]]:
    """Each with whether its line is a reply's."""
    for fields in every:
        if (time := time_of(fields)) or fields.get("uuid"):
            yield time or 1.0, lines.is_reply(fields)
