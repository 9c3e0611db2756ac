"""What a check on a run's outcome is given: the last reply, with the tool calls of the whole run.

A comparison counts only the calls of live steps. Here that would judge each fork point by another standard.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_dict
from context_time_machine.replay.experiments.changes import Culprit
from context_time_machine.replay.experiments.compare.fork_sampler import children_of
from context_time_machine.replay.experiments.compare.last_replies import depth_in_tools
from context_time_machine.replay.experiments.sampling.checks import Reply, ToolCall, reply_of
from context_time_machine.replay.fork.result import live_turns


def answered(turns: Sequence[Turn]) -> list[Turn]:
    return [turn for turn in turns if not turn.error and as_dict(turn.response)]


@dataclass(frozen=True)
class OutcomeScope:
    session: Session
    # Whose last reply counts, if not that of the last to speak.
    agent: str | None = None
    # The first step whose tool calls count.
    since: int = 0

    @classmethod
    def of(cls, session: Session, agent: str | None) -> Self:
        scope = cls(session, agent)
        if scope.last_turn(session) is None:
            raise BadInput(f"record {session.session_id} has no reply of a model to experiment on")
        return scope

    def last_turn(self, run: Session) -> Turn | None:
        turns = answered(run.turns)[::-1]
        if self.agent is not None:
            return next((turn for turn in turns if turn.agent_name == self.agent), None)
        # A sub-agent answers the tool that it runs in, and not the user.
        return min(turns, key=lambda turn: depth_in_tools(run, turn), default=None)

    @property
    def ending(self) -> Turn:
        """The recorded run's."""
        turn = self.last_turn(self.session)
        assert turn is not None
        return turn

    def last_request_begins(self) -> int:
        """The step after the agent's last answer but one."""
        first = ending = self.ending
        for turn in answered(self.session.turns_of(ending.agent_name))[::-1]:
            if turn.turn_number < ending.turn_number:
                if not reply_of(turn).tool_calls:
                    break
                first = turn
        return first.turn_number

    def admits(self, culprits: Sequence[Culprit]) -> bool:
        """A run that passes as a whole is accused only of a loss. Any model can be led to call again."""
        return not self.since or (bool(culprits) and all(culprit.action == "restore" for culprit in culprits))

    def calls_before(self, step: int) -> list[ToolCall]:
        own = [turn for turn in self.session.turns if self.since <= turn.turn_number < step]
        return _calls([*own, *self._childrens_turns(step)])

    def children_between(self, step: int, following: int | None) -> list[str]:
        """The records of the child processes that called a model from the one step until the other."""
        start, end = self.session.turn(step).timestamp, following and self.session.turn(following).timestamp
        return [
            child.session_id
            for child in self._children
            if any(start <= turn.timestamp and (not end or turn.timestamp < end) for turn in child.turns)
        ]

    def recorded(self) -> Json:
        return self._summary(self.session, self._childrens_turns(None))

    def of_fork(self, fork: Session, children: Sequence[Session], step: int) -> Json:
        """As plain data, which outlives the fork's record. It is empty if there was no last reply."""
        live = [turn for child in children for turn in live_turns(child)]
        return self._summary(fork, [*self._childrens_turns(step), *live])

    def _summary(self, run: Session, childrens: list[Turn]) -> Json:
        own = [turn for turn in run.turns if turn.turn_number >= self.since]
        calls, last = list(map(list, _calls([*own, *childrens]))), self.last_turn(run)
        return {"api": last.api, "response": last.response, "calls": calls} if last else {}

    @cached_property
    def _children(self) -> list[Session]:
        return list(children_of(self.session))

    def _childrens_turns(self, before: int | None) -> list[Turn]:
        turns = [turn for child in self._children for turn in child.turns]
        if self.since:
            turns = [turn for turn in turns if turn.timestamp >= self.session.turn(self.since).timestamp]
        return [turn for turn in turns if not before or turn.timestamp < self.session.turn(before).timestamp]


def outcome_reply(summary: Json) -> Reply:
    reply = Reply.read(summary["api"], summary["response"])
    reply.tool_calls = [ToolCall(*call) for call in summary["calls"]]
    return reply


def _calls(turns: Sequence[Turn]) -> list[ToolCall]:
    return [call for turn in answered(turns) for call in reply_of(turn).tool_calls]
