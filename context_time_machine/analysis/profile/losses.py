"""What left an agent's context between one step and its next."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from context_time_machine.analysis.alignment import align
from context_time_machine.analysis.messages import Message
from context_time_machine.analysis.turn import Turn
from context_time_machine.providers.neutral import Role

PREVIEW = 200

# A message that loses fewer tokens than this was only edited.
_LEAST_CUT = 20


@dataclass(frozen=True, slots=True)
class Excerpt:
    """A message, at `position` in the context of `step`."""

    step: int
    position: int
    role: str
    token_count: int
    content: str

    @classmethod
    def of(cls, message: Message, step: int, position: int) -> "Excerpt":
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


def loss_between(earlier: Turn, turn: Turn) -> Loss | None:
    before, after = earlier.messages, turn.messages
    pairs = align(before, after)
    kept = set(pairs.values())
    newcomers = [position for position in range(len(after)) if position not in kept]
    # History that the record lacks may still hold whatever was not sent again.
    is_unknown = (turn.has_unknown_history and not earlier.has_unknown_history) or _is_unseen(turn)
    gone = [] if is_unknown else _not_moved(before, pairs, Counter(after[each].key for each in newcomers))
    cuts = {
        a: cut
        for a, b in pairs.items()
        if before[a].key != after[b].key and (cut := _cut(before[a], after[b]))
    }
    cleared = max(0, turn.cleared_tokens - earlier.cleared_tokens)
    if not (gone or cuts or cleared):
        return None
    summary = _summary(earlier, turn, newcomers, pairs, gone)
    is_compaction = summary is not None or bool(turn.context.log and turn.context.log.follows_compaction)
    return Loss(
        step=turn.turn_number,
        agent=turn.agent_name,
        kind="compaction" if is_compaction else "eviction" if gone or cuts else "server_edit",
        simulated=turn.simulation is not None,
        tokens_removed=sum(before[each].token_count for each in gone) + sum(cuts.values()) + cleared,
        removed=[Excerpt.of(before[each], earlier.turn_number, each) for each in gone],
        shortened=[Excerpt.of(before[each], earlier.turn_number, each) for each in cuts],
        summary=None if summary is None else Excerpt.of(after[summary], turn.turn_number, summary),
    )


def _is_unseen(turn: Turn) -> bool:
    """A transcript that begins in the middle still shows all that happens after."""
    log = turn.context.log
    return turn.has_unknown_history and turn.provenance == "recorded" and not (log and log.is_rebuilt)


def _not_moved(before: list[Message], pairs: dict[int, int], elsewhere: Counter[int]) -> list[int]:
    gone = []
    # A sliding window drops an "ok" as it gains another, so only a distinctive message counts as moved.
    for position in (each for each in range(len(before)) if each not in pairs):
        message = before[position]
        if elsewhere[message.key] and len(message.content) >= 20:
            elsewhere[message.key] -= 1
        else:
            gone.append(position)
    return gone


def _cut(before: Message, after: Message) -> int:
    """Agents strip reasoning from a message as it ages, which loses nothing that was said."""
    old, new = (each.token_count - each.thinking_tokens for each in (before, after))
    return old - new if old - new >= max(_LEAST_CUT, old / 3) else 0


def _summary(
    earlier: Turn, turn: Turn, newcomers: list[int], pairs: dict[int, int], gone: list[int]
) -> int | None:
    """A new message that stands where the lost ones did, and not where the conversation goes on."""
    after = turn.messages
    if marked := [position for position in newcomers if after[position].is_compaction]:
        return marked[0]
    if not gone or turn.simulation:
        return None
    old = {message.key for message in earlier.messages}
    replied = earlier.reply
    fresh = [
        each
        for each in newcomers
        if after[each].key not in old and not after[each].call_ids and not _is_among(after[each], replied)
    ]
    carried = [b for b in pairs.values() if after[b].role is not Role.SYSTEM]
    carried += [each for each in newcomers if _is_among(after[each], replied)][:1]
    is_logged = turn.context.log and turn.context.log.follows_compaction
    said = [each for each in fresh if "summar" in after[each].content[: PREVIEW * 2].lower()]
    # The last message of a context that carries nothing over may be just the next question.
    early = [each for each in fresh if each < max(carried, default=0)]
    if is_logged:
        return next(iter(said or fresh), None)
    candidates = [each for each in said if each < len(after) - 1 or not carried] or (
        early if len(gone) > 1 else []
    )
    edited = [
        b
        for a, b in pairs.items()
        if earlier.messages[a].key != after[b].key and "summar" in after[b].content.lower()
    ]
    return next(iter(candidates or edited), None)


def _is_among(message: Message, replied: list[Message]) -> bool:
    words = [part.text for part in message.parts if part.kind != "thinking"]
    return message.role is Role.ASSISTANT and any(
        words == [part.text for part in each.parts if part.kind != "thinking"]
        or message.call_ids & each.call_ids
        for each in replied
    )
