"""The stretches of steps that had a fact, and why each ended."""

import re
from collections.abc import Iterator
from itertools import groupby

from rapidfuzz.distance import Postfix, Prefix

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.facts.corpus import Corpus
from context_time_machine.analysis.facts.presence import Sighting, passage_of
from context_time_machine.analysis.facts.repeats import repeated_calls
from context_time_machine.analysis.facts.results import Exit, Interval, Passage, Reason
from context_time_machine.analysis.profile.losses import PREVIEW, change_between
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.providers.neutral import Role

_CUT_MARK = re.compile(r"truncat|omitted|elided|cleared|snip|\.\.\.|\u2026", re.IGNORECASE)
_LONGEST_STUB = 120


def intervals_of(corpus: Corpus, fact: str, steps: list[Sighting]) -> Iterator[Interval]:
    """`steps` are one agent's."""
    runs = [list(run) for _, run in groupby(steps, lambda seen: seen.entry.is_present)]
    for at, run in enumerate(runs):
        if run[0].entry.is_present:
            assert run[0].entry.passage
            yield Interval(
                agent=run[0].entry.agent,
                first_step=run[0].entry.turn_number,
                last_step=run[-1].entry.turn_number,
                entered_by=run[0].entry.passage,
                exit=_exit(corpus, fact, run[-1], runs[at + 1]) if at + 1 < len(runs) else None,
                returned_at=runs[at + 2][0].entry.turn_number if at + 2 < len(runs) else None,
            )


def _exit(corpus: Corpus, fact: str, last: Sighting, without: list[Sighting]) -> Exit:
    first, held_by = without[0], last.entry.passage
    assert held_by
    reason, responsible = _cause(corpus, last, first, held_by)
    lacking = [seen.turn for seen in without if seen.entry.status != "unknown"]
    return Exit(
        step=first.entry.turn_number,
        reason=reason,
        simulated=first.turn.simulation is not None,
        held_by=held_by,
        responsible=responsible,
        difference=first.entry.difference if first.entry.status == "altered" else None,
        doubt=first.entry.doubt,
        repeated_calls=repeated_calls(corpus, fact, last.turn, held_by.position, lacking),
    )


def _cause(
    corpus: Corpus, last: Sighting, first: Sighting, held_by: Passage
) -> tuple[Reason, Passage | None]:
    before, after = last.turn, first.turn
    messages = after.context.shared_list
    altered = first.entry.passage if first.entry.status == "altered" else None

    def message(position: int, start: int = 0) -> Passage:
        if altered and altered.position == position:
            return altered
        return passage_of(corpus.source_of(messages[position]), (start, start + PREVIEW), after, position)

    if first.entry.status == "unknown":
        summaries = [at for at, message in enumerate(messages) if message.is_compaction]
        return "unknown", message(summaries[-1]) if summaries else None
    if held_by.position is None:
        tool = next((tool for tool in after.tools if tool.name == held_by.name), None)
        if tool is None and held_by.name not in after.parameters:
            return "dropped", held_by
        as_edited = passage_of(corpus.source_of(tool), (0, PREVIEW), after, None) if tool else None
        return "edited", altered or as_edited
    old = before.context.shared_list[held_by.position]
    change = change_between(before, after)
    now_at = change.pairs.get(held_by.position)
    if now_at is not None and messages[now_at].content == old.content:
        # The message is still there, and a closer one contradicts it.
        return "edited", altered
    if now_at in (None, change.summary) and change.is_compaction:
        return "summarised", None if change.summary is None else message(change.summary)
    if now_at is None:
        now_at = _replacement(before, after, held_by.position)
        if now_at is None:
            return "dropped", held_by
    new = messages[now_at]
    reason = _kind_of_edit(old, new, held_by.span[0], altered is not None and altered.position == now_at)
    # From just before the change, since a long message opens as it always did.
    return reason, message(now_at, max(0, Prefix.similarity(old.content, new.content) - PREVIEW // 2))


def _replacement(before: Turn, after: Turn, position: int) -> int | None:
    """A new message in the old one's very place, such as a stub, which alignment would not call an edit."""
    old, new = before.messages, after.messages
    if position + 1 >= min(len(old), len(new)) or new[position].role is not old[position].role:
        return None
    is_new = all(new[position].key != message.key for message in old)
    return position if is_new and new[position + 1].key == old[position + 1].key else None


def _kind_of_edit(old: Message, new: Message, offset: int, is_altered: bool) -> Reason:
    """`offset` is where in the old message the fact was."""
    before, after = old.content, new.content
    kept_start = Prefix.similarity(before, after)
    kept_end = Postfix.similarity(before[kept_start:], after[kept_start:])
    removed, added = (text[kept_start : len(text) - kept_end] for text in (before, after))
    if len(added) < _LONGEST_STUB and _CUT_MARK.search(added):
        return "truncated"
    has_summary = "summar" in before[:offset].lower() or "summar" in added[:PREVIEW].lower()
    if (
        has_summary
        and (added or not kept_start)
        and not is_altered
        and not (old.is_tool_result and kept_start > 20)
    ):
        return "summarised"
    if added.strip():
        return "truncated" if not is_altered and 2 * len(after) < len(before) else "edited"
    # Whoever deletes whole sentences from a prompt, or a few words from a message, chose them.
    is_whole = removed.rstrip()[-1:] in ".!?" and before[:kept_start].rstrip()[-1:] in ".!?:"
    is_chosen = (new.role is Role.SYSTEM and is_whole) or (
        kept_start and kept_end and len(removed) < _LONGEST_STUB
    )
    return "edited" if is_chosen else "truncated"
