"""The experiments that could show a fact to be the cause, given what had become of it."""

from collections.abc import Iterator
from typing import NamedTuple

from context_time_machine.analysis.facts.diagnosis import Diagnosis
from context_time_machine.analysis.facts.results import Passage
from context_time_machine.analysis.lineage import Lineage, Version, lineages
from context_time_machine.analysis.messages import Message
from context_time_machine.analysis.session import Session
from context_time_machine.analysis.turn import Turn
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.shapes import as_dict
from context_time_machine.replay.experiments.changes import (
    Change,
    earlier_tool,
    edits_of,
    exchange_at,
    restoration,
    words_of,
)
from context_time_machine.replay.forking.edits import Edit
from context_time_machine.replay.wording import plural

# Of a message longer than this, in characters, only the part around the fact is repeated.
_SHORT_MESSAGE, _AROUND = 600, 200
# A last exchange with more tokens than this would itself bury the reminder.
_SHORT_ENDING = 1000


class Remedy(NamedTuple):
    name: str
    description: str
    edits: list[Edit]
    added_tokens: int


def remedies_for(session: Session, turn: Turn, fact: str | None, diagnosis: Diagnosis) -> Iterator[Remedy]:
    """`fact` is None if it is a regular expression, which cannot be said to a model."""
    held_by, messages = diagnosis.evidence.held_by, turn.context.sent
    is_there = held_by is not None and held_by.step == turn.turn_number
    if held_by and not is_there:
        yield _restored(session, turn, diagnosis, held_by)
    position = -1 if held_by is None or held_by.position is None else held_by.position
    if messages and not (is_there and position >= len(messages) - 1):
        stated = diagnosis.evidence.entered_by if held_by and not is_there else held_by
        if text := _surroundings(session, stated) if stated else fact:
            verb = "repeated" if held_by else "said"
            edit = Edit(
                "insert", _near_the_end(messages, position if is_there else -1), f"Reminder: {text}", "user"
            )
            yield Remedy("moved", f"{verb} near the end", [edit], turn.context.counter.count(text))
    if is_there and (bulk := _bulk(messages, position, diagnosis.evidence.responsible)):
        tokens = sum(messages[each].token_count for each in bulk)
        description = f"{plural(len(bulk), 'message')} after it removed"
        yield Remedy("decluttered", description, [Edit("drop", each) for each in bulk], -tokens)


def _restored(session: Session, turn: Turn, diagnosis: Diagnosis, held_by: Passage) -> Remedy:
    then, request = session.turn(held_by.step), as_dict(turn.request)
    if held_by.position is None:
        if tool := next((each for each in then.tools if each.name == held_by.name), None):
            edits = edits_of([earlier_tool(turn, then, tool, None)], request)
            return Remedy("restored", "the tool's definition put back", edits, tool.token_count)
        edit = Edit("set", path=held_by.name, value=then.parameters[held_by.name or ""])
        return Remedy("restored", "the schema put back", [edit], 0)
    # Where it was first said, and the last message to hold it if that is another, such as a summary.
    changes, known = dict[Lineage, Change](), lineages(session, turn)
    for passage in (diagnosis.evidence.entered_by or held_by, held_by):
        message = session.turn(passage.step).messages[passage.position or 0]
        for lineage in known if passage.position is not None else ():
            version = next((each for each in lineage.versions if each.message.key == message.key), None)
            if version and lineage.ended_at(version) and _was_in(version, lineage.ended_at(version), passage):
                # A summary that has since been rewritten holds newer things too.
                in_place = diagnosis.verdict == "altered" or diagnosis.evidence.reason != "summarised"
                change = restoration(lineage, version, session.turn(version.step), in_place=in_place)
                changes.setdefault(lineage, change)
                break
    description = f"the lost message{'s' * (len(changes) > 1)} put back"
    made = list(changes.values())
    return Remedy("restored", description, edits_of(made, request), sum(each.tokens for each in made))


def _was_in(version: Version, ended_at: int | None, passage: Passage) -> bool:
    return version.step <= passage.step < (ended_at or 0)


def _surroundings(session: Session, passage: Passage) -> str:
    if passage.position is None:
        return passage.text
    message = session.turn(passage.step).messages[passage.position]
    if len(message.content) <= _SHORT_MESSAGE:
        return message.content if passage.text not in words_of(message) else words_of(message)
    content, (start, end) = message.content, passage.span
    before, after = content[max(0, start - _AROUND) : start], content[end : end + _AROUND]
    # To the edges of its own sentence or line, or else of a word.
    opens = max(before.rfind(mark) for mark in ("\n", ". ")) + 1 or (start > _AROUND and before.find(" ") + 1)
    closes = [at + 1 for mark in ("\n", ". ") if (at := after.find(mark)) >= 0]
    is_whole = passage.text.endswith((".", "!", "?"))
    return (before[opens:] + passage.text + ("" if is_whole else after[: min(closes, default=None)])).strip()


def _near_the_end(messages: list[Message], after: int) -> int:
    """Before what the model is to answer, so that it does not answer the reminder."""
    ending = exchange_at(messages, len(messages) - 1)
    is_short = len(ending) <= 2 and sum(messages[each].token_count for each in ending) <= _SHORT_ENDING
    return ending.start if is_short and ending.start > after + 1 else len(messages)


def _bulk(messages: list[Message], position: int, contrary: Passage | None) -> list[int]:
    """All after the fact but instructions, the user's latest words and what the model is to answer."""
    start = exchange_at(messages, position).stop if position >= 0 else 0
    ending = exchange_at(messages, len(messages) - 1).start
    asked = max((at for at, each in enumerate(messages) if each.role is Role.USER), default=ending)
    since_asked, whole = (sum(each.token_count for each in messages[at:]) for at in (asked, start))
    # The work on the latest request stays, unless it is itself the bulk.
    end = asked if asked > start and 2 * since_asked <= whole else ending
    bulk = {at for at in range(start, end) if at != asked and messages[at].role is not Role.SYSTEM}
    if contrary and contrary.position is not None and contrary.position < ending:
        bulk.add(contrary.position)
    return sorted(at for at in bulk if not messages[at].is_compaction)
