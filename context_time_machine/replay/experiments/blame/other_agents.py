"""What other agents were told or found before a step, and the step's own agent did not get."""

import json
import re
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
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
# Every probe pays for what it adds, so a long run must not offer all that it holds.
_MOST_PIECES = 1000
_TOLD = "was told"


class _Said(NamedTuple):
    turn: Turn
    # None for the step's reply.
    position: int | None
    message: Message


class _Piece(NamedTuple):
    said: _Said
    # Completes "The agent ...", as in "was told".
    origin: str
    text: str


class OtherAgents:
    """Each candidate is a user's message that quotes the other agent's.

    That is valid in every API, and needs none of the other agent's tools.
    """

    def __init__(self, session: Session, turn: Turn) -> None:
        self._session, self._turn = session, turn
        self._turns = [other for other in session.turns if other.turn_number <= turn.turn_number]
        self._withheld: dict[str, None] = {}
        is_alone = all(other.agent_name == turn.agent_name for other in self._turns)
        pieces = [] if is_alone or not turn.context.sent else list(islice(self._pieces(), _MOST_PIECES + 1))
        self._has_more = len(pieces) > _MOST_PIECES
        place = near_the_end(turn.context.sent, -1) if pieces else 0
        # The search prefers earlier candidates, and a source is a better culprit than what was made of it.
        self.changes = [self._addition(piece, place) for piece in sorted(pieces[:_MOST_PIECES], key=_rank)]

    def notes(self) -> Iterator[str]:
        if self._has_more:
            yield (
                f"Only {_MOST_PIECES:,} passages of other agents were tried: what they were told, and then "
                "their latest work."
            )
        if self._withheld:
            yield (
                f"The messages of {some_of(list(self._withheld))} were not tried, since they went to another "
                "server than this step's and may be private; `fork --insert` can try one."
            )

    def _pieces(self) -> Iterator[_Piece]:
        """What was told comes first, and then the latest step's."""
        turn, own, theirs = self._turn, set[int](), list[_Said]()
        for said in self._all_that_was_said():
            if said.turn.agent_name == turn.agent_name:
                own.add(hash(words_of(said.message).strip()))
            else:
                theirs.append(said)
        given = _plain("\n".join(message.content for message in turn.context.sent))
        server, offered = self._server_of(turn), set[tuple[str, str]]()
        firsts: dict[tuple[str, int], _Said] = {}
        for said, origin in _with_origins(theirs):
            if self._server_of(said.turn) == server:
                firsts.setdefault((origin, hash(words_of(said.message).strip())), said)
            else:
                self._withheld[said.turn.agent_name] = None
        for (origin, words), said in sorted(
            firsts.items(), key=lambda item: (item[0][0] != _TOLD, -item[1].turn.turn_number)
        ):
            for text in () if words in own else map(str.strip, _PIECE.findall(words_of(said.message))):
                is_given = len(text) >= DISTINCTIVE and _plain(text) in given
                if text and not is_given and (origin, text) not in offered:
                    offered.add((origin, text))
                    yield _Piece(said, origin, text)

    def _all_that_was_said(self) -> Iterator[_Said]:
        """Only what existed when the step began: another agent's call may still have been under way."""
        began, latest = self._turn.timestamp, dict[str, Turn]()
        for turn in (turn for turn in self._turns if turn.timestamp <= began):
            pairs, messages = align_steps(latest.get(turn.agent_name), turn), turn.context.shared_list
            latest[turn.agent_name] = turn
            for position in sorted({*pairs.came, *pairs.edits.values()}):
                yield _Said(turn, position, messages[position])
            is_theirs = turn.agent_name != self._turn.agent_name and turn.status == "complete"
            if is_theirs and turn.timestamp + timedelta(seconds=turn.duration or 0) <= began:
                yield from (_Said(turn, None, message) for message in turn.reply)

    def _server_of(self, turn: Turn) -> str:
        return urlsplit(without_login(self._session.record.request_event(turn.turn_number).url)).netloc

    def _addition(self, piece: _Piece, place: int) -> RestorableChange:
        then, position, message = piece.said
        culprit = Culprit(
            action="add",
            role=message.role.value,
            content=piece.text,
            step=then.turn_number,
            position=position,
            agent=then.agent_name,
        )
        text = f"The agent {json.dumps(then.agent_name, ensure_ascii=False)} {piece.origin}: {piece.text}"
        tokens = self._turn.context.counter.count(text)
        return RestorableChange(culprit, tokens, (InsertMessage(place, "user", text),))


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
            yield said, "said" if message.role is Role.ASSISTANT else _TOLD


def _rank(piece: _Piece) -> tuple[bool, bool, int]:
    turn, _, message = piece.said
    return message.role is Role.ASSISTANT, message.is_tool_result, turn.turn_number


def _plain(text: str) -> str:
    return " ".join(text.split())
