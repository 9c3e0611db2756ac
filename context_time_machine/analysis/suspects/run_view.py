"""A run as detectors read it: each step with only what is new in it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from types import MappingProxyType

from context_time_machine.analysis.actions.calls import ToolAction, actions_of
from context_time_machine.analysis.actions.new_messages import new_messages_by_step
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.providers.neutral import Role

_SHORTEST_REQUEST, _REQUEST_OPENING = 40, 150


@dataclass(frozen=True, kw_only=True, eq=False)
class StepView:
    turn: Turn
    # The same agent's step before this one.
    previous: "StepView | None" = field(repr=False)
    # By position in the context: the messages that `previous` was not given.
    new_messages: Mapping[int, Message] = field(repr=False)
    reply: Sequence[Message] = field(repr=False)
    # The tool calls that the reply asked for.
    actions: Sequence[ToolAction] = field(repr=False)

    @property
    def number(self) -> int:
        return self.turn.turn_number

    @property
    def agent(self) -> str:
        return self.turn.agent_name

    @cached_property
    def speaker(self) -> str:
        return speaker_of(self.turn, self.reply)

    @cached_property
    def inputs(self) -> Sequence[Message]:
        """The new messages that are not a model's replies: prompts, users' words and results."""
        return tuple(message for message in self.new_messages.values() if message.role is not Role.ASSISTANT)

    @cached_property
    def text(self) -> str:
        """The reply's words, without its reasoning and its tool calls."""
        return "\n".join(part.text for message in self.reply for part in message.parts if part.kind == "text")

    def back_to_first(self) -> Iterator["StepView"]:
        """This step, and then its agent's earlier ones."""
        step: StepView | None = self
        while step:
            yield step
            step = step.previous


@dataclass(frozen=True, eq=False)
class RunView:
    """What a detector is given. All detectors share one, so none may change it."""

    session: Session

    @cached_property
    def actions(self) -> Sequence[ToolAction]:
        return tuple(actions_of(self.session))

    @cached_property
    def steps(self) -> Sequence[StepView]:
        return tuple(_steps_of(self.session, self.actions))

    def step(self, number: int) -> StepView:
        return self._by_number[self.session.turn(number).turn_number]

    @cached_property
    def request(self) -> str:
        """The user's first message."""
        asked = (said for step in self.steps[:1] for said in step.inputs if said.role is Role.USER)
        return next((message.content.strip() for message in asked), "")

    def restates_request(self, step: StepView) -> bool:
        """Whether the reply quotes the user's request, as a plan or a brief for other agents does."""
        return len(self.request) >= _SHORTEST_REQUEST and self.request[:_REQUEST_OPENING] in step.text

    @cached_property
    def _by_number(self) -> dict[int, StepView]:
        return {step.number: step for step in self.steps}


def speaker_of(turn: Turn, reply: Sequence[Message]) -> str:
    """Agents that share one conversation are one agent to the session, and only their replies name them."""
    return next((said.utterance.name for said in reply if said.utterance.name), None) or turn.agent_name


def _steps_of(session: Session, actions: Sequence[ToolAction]) -> Iterator[StepView]:
    made = {step: tuple(group) for step, group in groupby(actions, attrgetter("step"))}
    latest: dict[str, StepView] = {}
    for turn, came in new_messages_by_step(session.turns):
        step = latest[turn.agent_name] = StepView(
            turn=turn,
            previous=latest.get(turn.agent_name),
            new_messages=MappingProxyType(dict(came)),
            reply=tuple(turn.reply),
            actions=made.get(turn.turn_number, ()),
        )
        yield step
