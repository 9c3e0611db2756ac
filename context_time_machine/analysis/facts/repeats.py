"""Work that an agent did again after the fact that it was done had left its context."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.facts.corpus import Corpus
from context_time_machine.analysis.facts.results import RepeatedCall
from context_time_machine.analysis.language.statement import Statement
from context_time_machine.analysis.profile.losses import PREVIEW
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.history.carryover import carryover
from context_time_machine.providers.content import canonical_arguments
from context_time_machine.providers.neutral import Role

_Call = tuple[str, str]


def repeated_calls(
    corpus: Corpus, fact: str, last: Turn, position: int | None, lacking: list[Turn]
) -> list[RepeatedCall]:
    """`last` is the last step that had the fact, at `position`. `lacking` are those that then lacked it."""
    if position is None or not lacking:
        return []
    messages = last.context.shared_list
    own = calls_behind(messages, position)
    keys = {term.key for term in Statement(fact).content}
    after = lacking[0].context.shared_list
    went = (messages[position] for position in carryover(messages, after).gone)
    suspects = {call for call in _calls_in(went) if _share_of(keys, call) >= 1 / 3}
    related = own | suspects.difference(_calls_in(after) if suspects else ())
    again: dict[_Call, list[int]] = {}
    for turn in lacking if related else ():
        for call in related.intersection(_calls_in(turn.reply)):
            again.setdefault(call, []).append(turn.turn_number)
    return [
        RepeatedCall(
            name=call[0],
            arguments=call[1][:PREVIEW],
            earlier_step=_made_last(corpus, call, last),
            steps=steps,
        )
        for call, steps in sorted(again.items(), key=lambda repeat: (repeat[1], repeat[0]))
    ]


def _made_last(corpus: Corpus, call: _Call, last: Turn) -> int | None:
    """The latest step up to `last` at which its agent made the call."""
    turns = corpus.turns_by_agent[last.agent_name]
    earlier = reversed(turns[: bisect_right(turns, last.turn_number, key=lambda turn: turn.turn_number)])
    return next((turn.turn_number for turn in earlier if call in _calls_in(turn.reply)), None)


def calls_behind(messages: Sequence[Message], position: int) -> set[_Call]:
    """The calls that a message makes, answers, or reports on."""
    holder = messages[position]
    if holder.role is Role.ASSISTANT and (made := set(_calls_in([holder]))):
        return made
    if holder.role is not Role.ASSISTANT and not holder.is_tool_result:
        return set()
    asked = next((message for message in reversed(messages[:position]) if not message.is_tool_result), None)
    return set(_calls_in([asked] if asked else [], holder.call_ids))


def _calls_in(messages: Iterable[Message], ids: frozenset[str] = frozenset()) -> Iterator[_Call]:
    for part in (part for message in messages for part in message.parts if part.kind == "tool_call"):
        if not ids or part.call_id in ids:
            yield part.name or "", canonical_arguments(part.text)


def _share_of(keys: set[str], call: _Call) -> float:
    return len(keys & Statement(" ".join(call)[: 10 * PREVIEW]).keys) / max(1, len(keys))
