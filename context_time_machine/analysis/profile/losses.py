"""What left an agent's context between one step and its next."""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from context_time_machine.analysis.changes.trace import align_steps, messages_of, whole_of
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.history.alignment import Alignment
from context_time_machine.history.carryover import carryover
from context_time_machine.history.messages import KEY
from context_time_machine.providers.neutral import Role

PREVIEW = 200

# A message that loses fewer tokens than this was only edited.
_LEAST_CUT = 20
_REMOVAL = re.compile(
    r"\b(?:messages?|history|turns?)\b.*\b(?:removed|omitted|truncated|dropped|trimmed)\b", re.I
)


@dataclass(frozen=True, slots=True)
class Excerpt:
    """A message, at `position` in the context of `step`."""

    step: int
    position: int | None
    role: str
    token_count: int
    content: str

    @classmethod
    def of(cls, message: Message, step: int, position: int | None) -> "Excerpt":
        return cls(step, position, message.role.value, message.token_count, message.content[:PREVIEW])


@dataclass(frozen=True, kw_only=True)
class Loss:
    """`step` is the first without what was removed."""

    step: int
    agent: str
    kind: Literal["eviction", "compaction", "server_edit"]
    simulated: bool
    tokens_removed: int
    removed: list[Excerpt]
    # As they were before they were cut short.
    shortened: list[Excerpt]
    # What took the place of the removed messages.
    summary: Excerpt | None


class ContextChange(NamedTuple):
    """By position: the messages that were kept or edited, those that left, and the summary of them."""

    pairs: Alignment
    gone: list[int]
    summary: int | None
    is_compaction: bool


def change_between(earlier: Turn | None, turn: Turn) -> ContextChange:
    """`earlier` is the same agent's previous step, if it has one. This counts no tokens."""
    return _change(earlier, turn, align_steps(earlier, turn))


def _change(earlier: Turn | None, turn: Turn, pairs: Alignment) -> ContextChange:
    newcomers = pairs.came
    # History that the record lacks may still hold whatever was not sent again.
    is_unknown = turn.context.shows_only_its_end or (
        turn.has_unknown_history and not (earlier and earlier.has_unknown_history)
    )
    gone = [] if is_unknown else [position for position in pairs.gone if position not in pairs.moves]
    summary = _summary(earlier, turn, newcomers, pairs, gone) if earlier else None
    log = turn.context.log
    return ContextChange(pairs, gone, summary, summary is not None or bool(log and log.follows_compaction))


def loss_between(earlier: Turn | None, turn: Turn) -> Loss | None:
    before, after = messages_of(earlier), turn.context.shared_list
    cleared = max(0, turn.cleared_tokens - (earlier.cleared_tokens if earlier else 0))
    if after.begins_with(before) and not (cleared or turn.simulation):
        return None
    pairs = align_steps(earlier, turn)
    _, gone, summary, is_compaction = _change(earlier, turn, pairs)
    cuts = {a: cut for a, b in pairs.edits.items() if (cut := _cut(before[a], after[b]))}
    step = earlier.turn_number if earlier else turn.turn_number
    removed = [Excerpt.of(before[at], step, at) for at in gone] + _evicted_on_arrival(earlier, turn)
    if not (removed or cuts or cleared):
        return None
    return Loss(
        step=turn.turn_number,
        agent=turn.agent_name,
        kind="compaction" if is_compaction else "eviction" if removed or cuts else "server_edit",
        simulated=turn.simulation is not None,
        tokens_removed=sum(excerpt.token_count for excerpt in removed) + sum(cuts.values()) + cleared,
        removed=removed,
        shortened=[Excerpt.of(before[at], step, at) for at in cuts],
        summary=None if summary is None else Excerpt.of(after[summary], turn.turn_number, summary),
    )


def _evicted_on_arrival(earlier: Turn | None, turn: Turn) -> list[Excerpt]:
    """No context ever held these, so they have no position."""
    if (simulation := turn.simulation) is None:
        return []
    known = whole_of(earlier)
    arrived = [
        simulation.whole[at] for at in carryover(known, simulation.whole).came if simulation.evicts(at)
    ]
    keys = {message.key for message in arrived}.intersection(known.column(KEY)) if arrived else set()
    return [Excerpt.of(message, turn.turn_number, None) for message in arrived if message.key not in keys]


def _cut(before: Message, after: Message) -> int:
    """Agents strip reasoning from a message as it ages, which loses nothing that was said."""
    old, new = (message.token_count - message.thinking_tokens for message in (before, after))
    return old - new if old - new >= max(_LEAST_CUT, old / 3) else 0


def _summary(
    earlier: Turn, turn: Turn, newcomers: list[int], pairs: Alignment, gone: list[int]
) -> int | None:
    """A new message that stands where the lost ones did, and not where the conversation goes on."""
    before, after = earlier.context.shared_list, turn.context.shared_list
    if marked := [position for position in newcomers if after[position].is_compaction]:
        return marked[0]
    if not gone or turn.simulation:
        return None
    old, replied = before.column(KEY), earlier.reply
    lost = [before[at] for at in gone]
    fresh = [
        newcomer
        for newcomer in newcomers
        if _may_be_summary(after[newcomer], lost) and after[newcomer].key not in old
    ]
    newest_first = (at for _, b, size in reversed(pairs.stretches) for at in reversed(range(b, b + size)))
    last_carried = list(islice((at for at in newest_first if after[at].role is not Role.SYSTEM), 1))
    answers = [*newcomers, *last_carried]
    goes_on_at = max((answer for answer in answers if _is_among(after[answer], replied)), default=None)
    if goes_on_at is None and pairs.get(len(before) - 1) in last_carried:
        goes_on_at = pairs[len(before) - 1]
    fresh = [at for at in fresh if goes_on_at is None or at < goes_on_at]
    said = [at for at in fresh if "summar" in after[at].content[: 2 * PREVIEW].lower()]
    if turn.context.log and turn.context.log.follows_compaction:
        return next(iter(said or fresh), None)
    early = [at for at in fresh if len(gone) > 1 and at < max([*last_carried, goes_on_at or 0])]
    rewritten = [b for a, b in pairs.edits.items() if _is_updated_summary(before[a], after[b])]
    return next(iter(said or early or rewritten), None)


def _may_be_summary(message: Message, lost: list[Message]) -> bool:
    """A notice that messages were removed is none, nor is a lost message that is sent again in part."""
    if message.is_tool_result or {part.kind for part in message.parts} != {"text"}:
        return False
    text = message.content
    if "summar" in text[: 2 * PREVIEW].lower():
        return True
    is_notice = len(text) < PREVIEW / 2 and _REMOVAL.search(text)
    return not is_notice and not any(old.role is message.role and old.content.endswith(text) for old in lost)


def _is_updated_summary(before: Message, after: Message) -> bool:
    """A prompt that only has a new time in it is not one."""
    old, new = (re.findall(r"[^\W\d]+", message.content.lower()) for message in (before, after))
    return bool(set(new) - set(old)) and any(word.startswith("summar") for word in new)


def _is_among(message: Message, replied: list[Message]) -> bool:
    def words(of: Message) -> list[str]:
        return [word for part in of.parts if part.kind != "thinking" for word in part.text.split()]

    return message.role is Role.ASSISTANT and any(
        message.call_ids & reply.call_ids or words(message) == words(reply) for reply in replied
    )
