"""The words in which an agent was first given a fact, if they have gone by some step.

Whatever now stands for the fact may say less than those did, so they are worth putting back.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.facts.results import Passage, Presence
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.providers.shapes import as_text


class LostWording(NamedTuple):
    """`passage` is at the last step that had it, and `left_at` is the agent's next."""

    passage: Passage
    left_at: int


def lost_wording(turns: list[Turn], entries: list[Presence]) -> LostWording | None:
    """The two lists go together, and are one agent's up to the step in question."""
    for passage in _wordings(entries):
        search = _Search(passage)
        if search.in_turn(turns[-1]):
            continue
        for at in reversed(range(len(turns) - 1)):
            if held := search.in_turn(turns[at]):
                return LostWording(held, turns[at + 1].turn_number)
    return None


def _wordings(entries: list[Presence]) -> Iterator[Passage]:
    """The first statement and the first quotation. With neither, the related passages, closest first."""
    if stated := [entry for entry in entries if entry.is_present]:
        quoted = [entry for entry in stated if entry.status == "verbatim"]
        is_quoted_now = entries[-1].status == "verbatim"
        chosen = [
            entry for entry in (*stated[:1], *quoted[:1]) if not (is_quoted_now and entry in quoted[:1])
        ]
    else:
        related = (entry for entry in entries if entry.status == "unsure")
        chosen = sorted(related, key=lambda entry: -entry.presence_score)
    yield from {entry.passage.text: entry.passage for entry in chosen if entry.passage}.values()


class _Search:
    def __init__(self, passage: Passage) -> None:
        self._passage = passage

    def in_turn(self, turn: Turn) -> Passage | None:
        passage, messages = self._passage, turn.context.sent_shared_list
        if passage.position is None:
            texts = [*(tool.text for tool in turn.tools), as_text(turn.parameters.get(passage.name or ""))]
            is_held = any(passage.text in text for text in texts)
            return replace(passage, step=turn.turn_number) if is_held else None
        if (position := messages.last(self._is_in)) is None:
            return None
        message = messages[position]
        start = message.content.index(passage.text)
        return Passage(
            step=turn.turn_number,
            position=position,
            place=message.role.value,
            name=message.utterance.name,
            text=passage.text,
            span=(start, start + len(passage.text)),
        )

    def _is_in(self, message: Message) -> bool:
        return self._passage.text in message.content
