"""Work that an agent did again after the fact that it was done had left its context."""

from collections.abc import Iterable, Iterator

from context_time_machine.analysis.facts.corpus import Corpus
from context_time_machine.analysis.facts.results import RepeatedCall
from context_time_machine.analysis.language.statement import Statement
from context_time_machine.analysis.messages import Message
from context_time_machine.analysis.profile.losses import PREVIEW
from context_time_machine.analysis.turn import Turn
from context_time_machine.providers.content import canonical_arguments
from context_time_machine.providers.neutral import Role

_Call = tuple[str, str]


def repeated_calls(
    corpus: Corpus, fact: str, last: Turn, position: int | None, lacking: list[Turn]
) -> list[RepeatedCall]:
    """`last` is the last step that had the fact, at `position`. `lacking` are those that then lacked it."""
    if position is None or not lacking:
        return []
    messages = last.messages
    own = calls_behind(messages, position)
    keys = {term.key for term in Statement(fact).content}
    gone = set(_calls_in(messages)) - set(_calls_in(lacking[0].messages))
    related = own | {call for call in gone if _share_of(keys, call) >= 1 / 3}
    again: dict[_Call, list[int]] = {}
    for turn in lacking if related else ():
        for call in related.intersection(_calls_in(turn.reply)):
            again.setdefault(call, []).append(turn.turn_number)
    first_steps: dict[_Call, int] = {}
    for turn in corpus.turns_by_agent[last.agent_name] if again else ():
        if turn.turn_number <= last.turn_number:
            first_steps |= dict.fromkeys(again.keys() & _calls_in(turn.reply), turn.turn_number)
    return [
        RepeatedCall(
            name=call[0], arguments=call[1][:PREVIEW], earlier_step=first_steps.get(call), steps=steps
        )
        for call, steps in sorted(again.items(), key=lambda each: (each[1], each[0]))
    ]


def calls_behind(messages: list[Message], position: int) -> set[_Call]:
    """The calls that a message makes, answers, or reports on."""
    holder = messages[position]
    if holder.role is Role.ASSISTANT and (made := set(_calls_in([holder]))):
        return made
    if holder.role is not Role.ASSISTANT and not holder.is_tool_result:
        return set()
    asked = next((each for each in reversed(messages[:position]) if not each.is_tool_result), None)
    return set(_calls_in([asked] if asked else [], holder.call_ids))


def _calls_in(messages: Iterable[Message], ids: frozenset[str] = frozenset()) -> Iterator[_Call]:
    for part in (part for message in messages for part in message.parts if part.kind == "tool_call"):
        if not ids or part.call_id in ids:
            yield part.name or "", canonical_arguments(part.text)


def _share_of(keys: set[str], call: _Call) -> float:
    return len(keys & Statement(" ".join(call)[: 10 * PREVIEW]).keys) / max(1, len(keys))
