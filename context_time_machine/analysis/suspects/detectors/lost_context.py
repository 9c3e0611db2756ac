"""An instruction or a fact that left an agent's context before an output that needed it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from context_time_machine.analysis.language.excerpts import opening
from context_time_machine.analysis.profile.losses import change_between
from context_time_machine.analysis.suspects.findings import Evidence, Finding, restoring
from context_time_machine.analysis.suspects.missing.current_context import CurrentContext, GivenMessage
from context_time_machine.analysis.suspects.missing.gaps import ContextGap
from context_time_machine.analysis.suspects.missing.missing_messages import MissingMessages
from context_time_machine.analysis.suspects.run_view import RunView, StepView


class _Exit(NamedTuple):
    last: StepView
    position: int
    # The first step without it.
    step: StepView


class _Agent:
    def __init__(self) -> None:
        self.current, self.missing = CurrentContext(), MissingMessages()
        self.exits: dict[GivenMessage, _Exit] = {}
        # Its latest step whose messages are in the record.
        self.latest: StepView | None = None
        self.has_lost_its_task = False


def lost_context(run: RunView) -> Iterator[Finding]:
    agents: dict[str, _Agent] = defaultdict(_Agent)
    for step in run.steps:
        agent = agents[step.agent]
        gone = agent.current.advance_to(step)
        for position, given in gone:
            assert agent.latest
            agent.exits[given] = _Exit(agent.latest, position, step)
            agent.missing.add(given)
        if not step.turn.context.is_unlogged:
            agent.latest = step
        gaps = agent.missing.gaps_at(step, agent.current, lambda *_: True)
        found = [_finding(gap, agent.exits[gap.given]) for gap in gaps]
        yield from found or _lost_task(agent, [given for _, given in gone], step)


def _finding(gap: ContextGap, left: _Exit) -> Finding:
    given = gap.given
    return gap.finding(
        f"lost_{gap.kind}",
        _how(left, given),
        given.description,
        restoring(gap.output.step.number, given.step, given.position),
    )


def _how(left: _Exit, given: GivenMessage) -> str:
    change, number = change_between(left.last.turn, left.step.turn), left.step.number
    if given.source == "prompt":
        return f"left the system prompt at step {number}"
    now_at = change.pairs.get(left.position)
    if change.is_compaction and now_at in (None, change.summary):
        return f"was summarised away at step {number}"
    return f"left the context at step {number}" if now_at is None else f"was cut at step {number}"


def _lost_task(agent: _Agent, gone: list[GivenMessage], step: StepView) -> Iterator[Finding]:
    """A window over a long chain of tool calls drops the request that began it, which governs them all."""
    current = agent.current
    asked = [given for given in gone if given.source == "user" and given.message.content.strip()]
    if not asked or current.user_messages or not current.is_known or agent.has_lost_its_task:
        return
    agent.has_lost_its_task, given = True, asked[-1]
    left = agent.exits[given]
    change = change_between(left.last.turn, step.turn)
    if not (change.is_compaction or change.pairs.edits):
        yield Finding(
            step=step.number,
            kind="lost_task",
            summary="The user's last request left the context, which now has no message from the user.",
            evidence=[Evidence(given.step, given.description, opening(given.message.content))],
            weight=0.4,
            repairs=[restoring(step.number, given.step, given.position)],
        )
