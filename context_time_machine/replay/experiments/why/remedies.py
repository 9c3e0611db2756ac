"""The experiments that could show a fact to be the cause, given what had become of it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from context_time_machine.analysis.changes.trace import Lineage, Version, lineages
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.facts.examination import FactFate
from context_time_machine.analysis.facts.results import Passage
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.wording import plural
from context_time_machine.history.edits import DropMessage, Edit, InsertMessage, SetParameter
from context_time_machine.history.pairing import exchange_at
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.shapes import as_dict
from context_time_machine.replay.experiments.changes import (
    RestorableChange,
    earlier_tool,
    edits_of,
    near_the_end,
    restorations,
)

# In characters: how far a sentence may reach to each side of the fact, and what a message may have besides.
_AROUND, _NOTHING_MORE = 200, 12
_BREAK = re.compile(r"\n|[.!?] ")


class Remedy(NamedTuple):
    name: str
    description: str
    edits: list[Edit]
    added_tokens: int
    # Whether what it puts back says more than the fact.
    brings_more: bool = False


def remedies_for(session: Session, turn: Turn, fact: str | None, fate: FactFate) -> Iterator[Remedy]:
    """`fact` is None if it is a regular expression, which cannot be said to a model."""
    evidence, messages = fate.evidence, turn.context.sent
    held_by, contrary = evidence.held_by, evidence.responsible if fate.verdict == "superseded" else None
    is_there = held_by is not None and held_by.step == turn.turn_number
    original = evidence.original
    # A related passage is not known to state the fact, so the user's own words are said in its place.
    stated = (original or held_by) if is_there else evidence.entered_by
    text = _sentence_around(session, stated) if stated else fact
    lost = [original] if is_there else [held_by, original]
    passages = list(filter(None, [*lost, evidence.entered_by])) if any(lost) else []
    restored = _restored(session, turn, passages, text or "") if passages else None
    yield from [restored] if restored else []
    position = held_by.position if held_by and is_there and held_by.position is not None else -1
    if text and (original or position < len(messages) - 1):
        edit = InsertMessage(near_the_end(messages, position), "user", f"Reminder: {text}")
        description = f"{'repeated' if held_by else 'said'} near the end"
        yield Remedy("moved", description, [edit], turn.context.counter.count(text))
    bulk = {*(_bulk(messages, position) if is_there else ()), *_removable(messages, contrary)}
    drops, tokens = [DropMessage(at) for at in sorted(bulk)], sum(messages[at].token_count for at in bulk)
    if bulk and restored and not is_there:
        edits, description = [*restored.edits, *drops], "put back, and the later message removed"
        yield Remedy("decluttered", description, edits, restored.added_tokens - tokens)
    elif bulk:
        yield Remedy("decluttered", f"{plural(len(bulk), 'message')} after it removed", [*drops], -tokens)


def _restored(session: Session, turn: Turn, passages: list[Passage], stated: str) -> Remedy:
    """`passages` are the last to hold the fact, and where it was first said, as before a summary."""
    held_by = passages[0]
    then, request = session.turn(held_by.step), as_dict(turn.request)
    if held_by.position is None:
        if tool := next((offered for offered in then.tools if offered.name == held_by.name), None):
            edits = edits_of([earlier_tool(turn, then, tool, None)], turn.api, request)
            return Remedy(
                "restored", "the tool's definition put back", edits, tool.token_count, brings_more=True
            )
        edit = SetParameter(held_by.name or "", then.parameters[held_by.name or ""])
        return Remedy("restored", "the schema put back", [edit], 0, brings_more=True)
    changes, known = dict[Lineage, RestorableChange](), lineages(session, turn)
    for passage in passages:
        found = _version_at(session, known, passage)
        if found and (change := restorations(session, found[0]).get(found[1])):
            changes.setdefault(found[0], change)
    made = list(changes.values())
    is_edited = any(change.words for change in made)
    return Remedy(
        "restored",
        "the lost words put back" if is_edited else f"the lost message{'s' * (len(made) > 1)} put back",
        edits_of(made, turn.api, request),
        sum(change.tokens for change in made),
        brings_more=sum(len(change.culprit.content) for change in made) > len(stated) + _NOTHING_MORE,
    )


def _version_at(session: Session, known: list[Lineage], passage: Passage) -> tuple[Lineage, Version] | None:
    key = None if passage.position is None else session.turn(passage.step).messages[passage.position].key
    for lineage in known:
        for version in (candidate for candidate in lineage.versions if candidate.message.key == key):
            if version.step <= passage.step < (lineage.ended_at(version) or 0):
                return lineage, version
    return None


def _sentence_around(session: Session, passage: Passage) -> str:
    """No more than that, so that the experiment tests the fact and not its neighbours."""
    if passage.position is None:
        return passage.text
    content, (start, end) = session.turn(passage.step).messages[passage.position].content, passage.span
    before, after = content[max(0, start - _AROUND) : start], content[end - 1 : end + _AROUND]
    opens = [match.end() for match in _BREAK.finditer(before)] or [
        before.find(" ") + 1 if start > _AROUND else 0
    ]
    closes = _BREAK.search(after)
    return (before[opens[-1] :] + passage.text + after[1 : closes.end() if closes else None]).strip()


def _bulk(messages: list[Message], position: int) -> list[int]:
    """All after the fact but instructions, the user's latest words and what the model is to answer."""
    start = exchange_at(messages, position).stop if position >= 0 else 0
    ending = exchange_at(messages, len(messages) - 1).start
    asked = max((at for at, message in enumerate(messages) if message.role is Role.USER), default=ending)
    since_asked, whole = (sum(message.token_count for message in messages[at:]) for at in (asked, start))
    # The work on the latest request stays, unless it is itself the bulk.
    end = asked if asked > start and 2 * since_asked <= whole else ending
    kept = {
        asked,
        *(at for at, message in enumerate(messages) if message.role is Role.SYSTEM or message.is_compaction),
    }
    return [at for at in range(start, end) if at not in kept]


def _removable(messages: list[Message], contrary: Passage | None) -> list[int]:
    position, ending = contrary.position if contrary else None, exchange_at(messages, len(messages) - 1)
    return [position] if position is not None and position < ending.start else []
