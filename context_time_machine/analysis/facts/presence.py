"""A fact's status at each step, from its matches in the distinct texts."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from context_time_machine.analysis.facts.corpus import Corpus, FactSource, Given
from context_time_machine.analysis.facts.match import PRESENT, FactMatch, Verdict
from context_time_machine.analysis.facts.passages import Span
from context_time_machine.analysis.facts.results import Difference, Passage, Presence
from context_time_machine.analysis.session.turn import Turn

LONGEST_PASSAGE = 600
SENT_NOT_SEEN = "it was sent, but perhaps not seen"
_PREVIEW, _LEAD = 100, 20


class Sighting(NamedTuple):
    """A step's entry, with the text that decided it."""

    turn: Turn
    entry: Presence
    source: FactSource | None


class _Decision(NamedTuple):
    turn: Turn
    match: FactMatch | None
    source: FactSource | None
    position: int | None
    is_only_in_results: bool


def sightings(
    corpus: Corpus, matches: dict[FactSource, FactMatch], *, allows_doubt: bool, as_sent: bool
) -> list[Sighting]:
    """With `as_sent`, what was sent counts as present, whatever the server may have done with it."""
    is_nowhere = not any(match.status in PRESENT for match in matches.values())
    found = []
    for steps in corpus.by_agent():
        for turn, match, source, position, is_only_in_results in _decisions(steps, matches):
            status = match.status if match else "absent"
            if not allows_doubt:
                doubt = None
            elif status in PRESENT:
                doubt = None if as_sent else _doubt_that_it_was_seen(turn, is_only_in_results)
            else:
                doubt = _doubt_that_it_was_absent(corpus, turn, is_nowhere and status == "absent")
            entry = Presence(
                turn_number=turn.turn_number,
                agent=turn.agent_name,
                status="unknown" if doubt else status,
                is_present=status in PRESENT and not doubt,
                presence_score=round(match.score, 4) if match else 0.0,
                best_matching_message=_preview(source, match.span) if match and source else "",
                message_position=-1 if position is None else position,
                passage=passage_of(source, match.span, turn, position) if match and source else None,
                difference=difference_of(match),
                doubt=doubt,
            )
            found.append(Sighting(turn, entry, source))
    return sorted(found, key=lambda seen: seen.entry.turn_number)


def passage_of(source: FactSource, span: Span, turn: Turn, position: int | None) -> Passage:
    text = source.unescaped.original[span[0] : min(span[1], span[0] + LONGEST_PASSAGE)].rstrip()
    return Passage(
        step=turn.turn_number,
        position=position,
        place=source.place,
        name=source.name,
        text=text,
        span=(span[0], span[0] + len(text)),
    )


def difference_of(match: FactMatch | None) -> Difference | None:
    conflict = match and match.conflict
    return Difference(conflict.kind, conflict.expected, conflict.found) if conflict else None


def _decisions(steps: Iterable[Given], matches: dict[FactSource, FactMatch]) -> Iterator[_Decision]:
    """A step's whole context is weighed only if what decided the one before may no longer stand."""

    def lasting(sources: Iterable[FactSource]) -> int:
        found = ((source, matches[source]) for source in sources if source in matches)
        return sum(match.status in PRESENT and not _can_be_cleared(source, match) for source, match in found)

    verdict, held, at = Verdict[FactSource](), 0, 0
    source: FactSource | None = None
    for given in steps:
        held += lasting(given.came.values()) - lasting(given.went)
        offered: Iterable[FactSource] = given.came.values()
        if not given.came_last or any(map(verdict.rests_on, given.went)):
            verdict, offered = Verdict[FactSource](), given.sources
        for text in filter(matches.__contains__, offered):
            verdict.offer(matches[text], text)
        earlier, (match, source) = source, verdict.decide() or (None, None)
        if source and (source is not earlier or given.went or not given.came_last):
            at = given.sources.index(source)
        yield _Decision(given.turn, match, source, given.position(at) if source else None, not held)


def _can_be_cleared(source: FactSource, match: FactMatch) -> bool:
    """Anthropic's context editing removes old tool results and thinking."""
    message, found = source.message, source.unescaped.original[match.span[0] : match.span[1]]
    return message is not None and (
        message.is_tool_result
        or any(part.kind == "thinking" and found in part.render() for part in message.parts)
    )


def _doubt_that_it_was_seen(turn: Turn, is_only_in_results: bool) -> str | None:
    if turn.likely_truncation:
        return f"{SENT_NOT_SEEN}: the server likely truncated the request"
    if is_only_in_results and turn.cleared_tokens:
        return f"{SENT_NOT_SEEN}: the server cleared old tool results or thinking"
    return None


def _doubt_that_it_was_absent(corpus: Corpus, turn: Turn, is_nowhere: bool) -> str | None:
    if is_nowhere and (unlogged := corpus.unlogged_parts.get(turn.turn_number)):
        return f"no logged message is known to state it, but the log leaves out {unlogged}"
    return corpus.hidden_history.get(turn.turn_number)


def _preview(source: FactSource, span: Span) -> str:
    """The message's start, unless that would leave the match out."""
    start = 0 if span[1] <= _PREVIEW else max(0, span[0] - _LEAD * (span[1] - span[0] <= _PREVIEW - _LEAD))
    return source.unescaped.original[start : start + _PREVIEW]
