"""The step at which a run should have made a call that it omits."""

from collections import Counter

from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.divergence.departures.matching import CallMatching


def due_step(matching: CallMatching, missing: ToolAction) -> tuple[int, str]:
    """With its agent. It follows the calls that led up to it in the good run, and as much talk."""
    ours, theirs = matching.ours, matching.theirs
    led_up = [
        (own, other)
        for own, other in matching.partners.items()
        if other.step < missing.step and other.agent == missing.agent and not own.is_thought
    ]
    if led_up:
        agent, after = led_up[-1][0].agent, led_up[-1][0].step
    else:
        agents = Counter(turn.agent_name for turn in ours.turns)
        agent, after = missing.agent if missing.agent in agents else agents.most_common(1)[0][0], -1
    since = max((other.step for _, other in led_up), default=-1)
    acted = {action.step for action in theirs.actions}
    talk = sum(
        since < turn.turn_number < missing.step and turn.turn_number not in acted
        for turn in theirs.turns
        if turn.agent_name == missing.agent
    )
    calls: dict[int, list[ToolAction]] = {}
    for action in ours.actions:
        calls.setdefault(action.step, []).append(action)
    steps = [turn.turn_number for turn in ours.turns if turn.agent_name == agent]
    for step in (step for step in steps if step > after):
        made = calls.get(step, [])
        if any(_is_past(matching, action) for action in made) or not (made or talk):
            return step, agent
        talk -= not made
    return steps[-1], agent


def _is_past(matching: CallMatching, action: ToolAction) -> bool:
    """An extra read or a thought does not show that the run has moved on."""
    return not action.is_thought and (action in matching.partners or action.effect.changes is not False)
