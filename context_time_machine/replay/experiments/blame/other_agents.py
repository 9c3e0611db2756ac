"""What other agents were told or found before a step, and the step's own agent did not get."""

import json
import re
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple
from urllib.parse import urlsplit

from context_time_machine.analysis.changes.trace import align_steps
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.wording import some_of, squeeze
from context_time_machine.history.alignment import DISTINCTIVE
from context_time_machine.history.edits import InsertMessage
from context_time_machine.providers.neutral import Role
from context_time_machine.replay.destination import without_login
from context_time_machine.replay.experiments.changes import Culprit, RestorableChange, near_the_end
from context_time_machine.replay.experiments.lost_words import words_of

# A long message is offered in pieces that a printed command can hold. They end with a line or a sentence.
_PIECE = re.compile(r".{1,800}\Z|.{400,800}\n|.{400,800}[.!?}\]],? |.{400,800}\s|.{800}", re.DOTALL)
_LONGEST_CALL = 200


class _Said(NamedTuple):
    turn: Turn
    # None for the step's reply.
    position: int | None
    message: Message


class OtherAgents:
    """Each candidate is a user's message that quotes the other agent's.

    That is valid in every API, and needs none of the other agent's tools.
    """

    def __init__(self, session: Session, turn: Turn) -> None:
        self._session, self._turn = session, turn
        self._turns = [other for other in session.turns if other.turn_number <= turn.turn_number]
        self._withheld: dict[str, None] = {}
        is_alone = all(other.agent_name == turn.agent_name for other in self._turns)
        self.changes = [] if is_alone or not turn.context.sent else self._changes()

    def notes(self) -> list[str]:
        if not self._withheld:
            return []
        return [
            f"The messages of {some_of(list(self._withheld))} were not tried, since they went to another "
            "server than this step's and may be private; `fork --insert` can try one."
        ]

    def _changes(self) -> list[RestorableChange]:
        turn, own, theirs = self._turn, set[str](), list[_Said]()
        for said in self._all_that_was_said():
            if said.turn.agent_name == turn.agent_name:
                own.add(_plain(words_of(said.message)))
            else:
                theirs.append(said)
        given = _plain("\n".join(message.content for message in turn.context.sent))
        server, place = self._server_of(turn), near_the_end(turn.context.sent, -1)
        changes: dict[tuple[str, str], RestorableChange] = {}
        for said, how in sorted(_with_origins(theirs), key=lambda pair: _rank(pair[0].message)):
            if _plain(words := words_of(said.message)) in own:
                continue
            for piece in filter(None, map(str.strip, _PIECE.findall(words))):
                if (how, piece) in changes or (len(piece) >= DISTINCTIVE and _plain(piece) in given):
                    continue
                if self._server_of(said.turn) == server:
                    changes[how, piece] = self._addition(said, how, piece, place)
                else:
                    self._withheld[said.turn.agent_name] = None
        return list(changes.values())

    def _all_that_was_said(self) -> Iterator[_Said]:
        """Only what existed when the step began: another agent's call may still have been under way."""
        began, latest = self._turn.timestamp, dict[str, Turn]()
        for turn in (turn for turn in self._turns if turn.timestamp <= began):
            pairs, messages = align_steps(latest.get(turn.agent_name), turn), turn.context.shared_list
            latest[turn.agent_name] = turn
            for position in sorted({*pairs.came, *pairs.edits.values()}):
                yield _Said(turn, position, messages[position])
            if turn is not self._turn and turn.timestamp + timedelta(seconds=turn.duration or 0) <= began:
                yield from (_Said(turn, None, message) for message in turn.reply if turn.status == "complete")

    def _server_of(self, turn: Turn) -> str:
        return urlsplit(without_login(self._session.record.request_event(turn.turn_number).url)).netloc

    def _addition(self, said: _Said, how: str, piece: str, place: int) -> RestorableChange:
        agent = said.turn.agent_name
        culprit = Culprit(
            action="add",
            role=said.message.role.value,
            content=piece,
            step=said.turn.turn_number,
            position=said.position,
            agent=agent,
        )
        text = f"The agent {json.dumps(agent, ensure_ascii=False)} {how}: {piece}"
        return RestorableChange(
            culprit, self._turn.context.counter.count(text), (InsertMessage(place, "user", text),)
        )


def _with_origins(messages: list[_Said]) -> Iterator[tuple[_Said, str]]:
    """A result means little without its call."""
    calls: dict[tuple[str, str | None], str] = {}
    for said in messages:
        agent, message = said.turn.agent_name, said.message
        for part in (part for part in message.parts if part.kind == "tool_call"):
            calls[agent, part.call_id] = squeeze(part.render(), _LONGEST_CALL)
        if message.is_tool_result:
            asked = next(filter(None, (calls.get((agent, part.call_id)) for part in message.parts)), "a tool")
            yield said, f"got this from {asked}"
        else:
            yield said, "said" if message.role is Role.ASSISTANT else "was told"


def _rank(message: Message) -> tuple[bool, bool]:
    """What was told is preferred, then what tools gave, and then what a model made of those."""
    return message.role is Role.ASSISTANT, message.is_tool_result


def _plain(text: str) -> str:
    return " ".join(text.split())
