"""Follow a step's conversation through its handoffs, to the step that ends it."""

import re
from dataclasses import dataclass, field
from enum import IntEnum

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.history.agents import is_same_prompt
from context_time_machine.providers.neutral import Part, Role
from context_time_machine.providers.shapes import as_dict, as_text

_HANDOFF = re.compile(r"hand.?off|transfer", re.IGNORECASE)


class _Handoff(IntEnum):
    """The evidence that a reply's tool call gave the conversation to another agent, weakest first."""

    NONE = 0
    # A framework ran no tool for the call, and went on with another of its agents.
    RAN_NOTHING = 1
    NAMED = 2
    # The other agent's request ends with the call's result.
    ANSWERED = 3


@dataclass(eq=False)
class _Speaker:
    latest: Turn
    evidence: _Handoff = _Handoff.NONE
    # Those who took over since its latest step.
    successors: list["_Speaker"] = field(default_factory=list)
    # A later step that may be its own under another prompt, or a side call that was shown its history.
    doubtful: Turn | None = None

    def with_successors(self) -> list["_Speaker"]:
        return [self, *(speaker for successor in self.successors for speaker in successor.with_successors())]

    def endings(self) -> list[Turn]:
        if not self.successors:
            return [self.latest, self.doubtful] if self.doubtful else [self.latest]
        best = max(successor.evidence for successor in self.successors)
        return [
            turn
            for successor in self.successors
            if successor.evidence == best
            for turn in successor.endings()
        ]


def last_replies(session: Session, first: Turn, answered: list[Turn]) -> list[Turn]:
    """The step among `answered` that ends the conversation of `first`, or several if any of them may."""
    depth, root = depth_in_tools(session, first), None
    for turn in answered:
        if turn.turn_number < first.turn_number or depth_in_tools(session, turn) != depth:
            continue
        if root is not None:
            _place(session, turn, root.with_successors())
        elif turn.agent_name == first.agent_name:
            root = _Speaker(turn)
    return root.endings() if root else []


def _place(session: Session, turn: Turn, speakers: list[_Speaker]) -> None:
    if own := next((speaker for speaker in speakers if speaker.latest.agent_name == turn.agent_name), None):
        if _may_be_a_side_call(session, own.latest, turn):
            own.doubtful = turn
        else:
            own.latest, own.successors, own.doubtful = turn, [], None
        return
    options = [(_handoff(session, speaker.latest, turn), speaker) for speaker in reversed(speakers)]
    evidence, giver = max(options, key=lambda option: option[0])
    if evidence:
        giver.successors.append(_Speaker(turn, evidence))


def _may_be_a_side_call(session: Session, earlier: Turn, later: Turn) -> bool:
    is_settled = session.index.named_agent(later.turn_number) or later.tools or _calls(earlier)
    return not is_settled and not is_same_prompt(_prompt(earlier), _prompt(later))


def _handoff(session: Session, giver: Turn, taker: Turn) -> _Handoff:
    calls = _calls(giver)
    if not calls:
        return _Handoff.NONE
    last = next((message for message in reversed(taker.messages) if message.role is not Role.SYSTEM), None)
    if last and last.role is not Role.ASSISTANT and any(call.call_id in last.call_ids for call in calls):
        return _Handoff.ANSWERED
    if taker.timestamp.timestamp() < giver.timestamp.timestamp() + (giver.duration or 0):
        return _Handoff.NONE
    # A handoff may filter the history, or fold it into one message.
    if any(_names(giver, call, taker.agent_name) for call in calls):
        return _Handoff.NAMED
    first, second = (session.record.request_event(side.turn_number) for side in (giver, taker))
    are_two_agents = first.agent_from and second.agent_from and first.agent != second.agent
    if (
        are_two_agents
        and any(_only_routes(giver, call) for call in calls)
        and _shares_a_question(giver, taker)
    ):
        return _Handoff.RAN_NOTHING
    return _Handoff.NONE


def _names(turn: Turn, call: Part, agent: str) -> bool:
    name, described = _words(agent), _words(_description(turn, call))
    return _words(call.name or "").endswith(f" to{name}") or f" handoff to the{name} agent" in described


def _description(turn: Turn, call: Part) -> str:
    definition = next((as_dict(tool.definition) for tool in turn.tools if tool.name == call.name), {})
    return as_text((as_dict(definition.get("function")) or definition).get("description"))


def _only_routes(turn: Turn, call: Part) -> bool:
    """A typed answer is also a call that runs nothing, but it has arguments and is not called a handoff."""
    if any(run.name == call.name for run in turn.tool_runs):
        return False
    return not call.text.strip("{ }") or bool(_HANDOFF.search(f"{call.name} {_description(turn, call)}"))


def _shares_a_question(giver: Turn, taker: Turn) -> bool:
    asked = (message.content for message in giver.messages if message.role is Role.USER)
    return any(text in message.content for text in asked for message in taker.messages)


def _calls(turn: Turn) -> list[Part]:
    return [part for message in turn.reply for part in message.parts if part.kind == "tool_call"]


def _prompt(turn: Turn) -> str:
    return next((message.content for message in turn.messages[:1] if message.role is Role.SYSTEM), "")


def _words(name: str) -> str:
    return "".join(f" {word}" for word in re.findall(r"[^\W_]+", name.casefold()))


def depth_in_tools(session: Session, turn: Turn) -> int:
    """A sub-agent answers the tool that it runs in, and not the user."""
    record, enclosing = session.record, set()
    parent = record.request_event(turn.turn_number).parent
    while parent and parent not in enclosing:
        enclosing.add(parent)
        parent = record.calls[parent].start.parent if parent in record.calls else None
    return len(enclosing)
