"""An instruction or a fact that left an agent's context before a move that needed it."""

from collections.abc import Iterator
from typing import NamedTuple

from context_time_machine.analysis.profile.losses import change_between
from context_time_machine.analysis.suspects.findings import Evidence, Finding, Repair
from context_time_machine.analysis.suspects.missing.held import HeldContext, Told
from context_time_machine.analysis.suspects.missing.lacking import Lacking
from context_time_machine.analysis.suspects.missing.needs import Need
from context_time_machine.analysis.suspects.quotes import opening
from context_time_machine.analysis.suspects.run_view import RunView, StepView
from context_time_machine.history.edits import RestoreMessage


class _Exit(NamedTuple):
    last: StepView
    position: int
    # The first step without it.
    step: StepView


class _Agent:
    def __init__(self) -> None:
        self.held, self.lacking = HeldContext(), Lacking()
        self.exits: dict[Told, _Exit] = {}
        # Its latest step whose messages are in the record.
        self.latest: StepView | None = None
        self.has_lost_its_task = False


def lost_context(run: RunView) -> Iterator[Finding]:
    agents: dict[str, _Agent] = {}
    for step in run.steps:
        agent = agents.get(step.agent) or agents.setdefault(step.agent, _Agent())
        gone = agent.held.move_to(step)
        for position, told in gone:
            assert agent.latest
            agent.exits[told] = _Exit(agent.latest, position, step)
            agent.lacking.add(told)
        if not step.turn.context.is_unlogged:
            agent.latest = step
        needs = agent.lacking.needs_of(step, agent.held, lambda *_: True)
        found = [_finding(need, agent.exits[need.told]) for need in needs]
        yield from found or _lost_task(agent, [told for _, told in gone], step)


def _finding(need: Need, left: _Exit) -> Finding:
    told = need.told
    return need.finding(
        f"lost_{need.kind}", _how(left, told), told.description, _restoring(told, need.move.step)
    )


def _how(left: _Exit, told: Told) -> str:
    change, number = change_between(left.last.turn, left.step.turn), left.step.number
    if told.source == "prompt":
        return f"left the system prompt at step {number}"
    now_at = change.pairs.get(left.position)
    if change.is_compaction and now_at in (None, change.summary):
        return f"was summarised away at step {number}"
    return f"left the context at step {number}" if now_at is None else f"was cut at step {number}"


def _restoring(told: Told, step: StepView) -> Repair:
    description = f"restore message {told.position} of step {told.step}"
    return Repair(step.number, description, [RestoreMessage(told.step, told.position)])


def _lost_task(agent: _Agent, gone: list[Told], step: StepView) -> Iterator[Finding]:
    """A window over a long chain of tool calls drops the request that began it, which governs them all."""
    held = agent.held
    asked = [told for told in gone if told.source == "user" and told.message.content.strip()]
    if not asked or held.user_messages or not held.is_known or agent.has_lost_its_task:
        return
    agent.has_lost_its_task, told = True, asked[-1]
    left = agent.exits[told]
    change = change_between(left.last.turn, step.turn)
    if not (change.is_compaction or change.pairs.edits):
        yield Finding(
            step=step.number,
            kind="lost_task",
            summary="The user's last request left the context, which now has no message from the user.",
            evidence=[Evidence(told.step, told.description, opening(told.message.content))],
            weight=0.4,
            repairs=[_restoring(told, step)],
        )
