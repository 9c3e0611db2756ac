"""Compare what two runs did: their tool calls in order, however much talk lies between them."""

from itertools import zip_longest

from rapidfuzz.distance import Indel

from context_time_machine.analysis.divergence.departures.matching import ActingRun
from context_time_machine.analysis.divergence.judge import SamenessJudge
from context_time_machine.analysis.divergence.results import Action, DifferentAction, Meeting
from context_time_machine.analysis.divergence.run import ComparedRun
from context_time_machine.analysis.divergence.timestamps import without_stamps


def calls_by_agent(run: ComparedRun, acting: ActingRun) -> dict[str, list[Action]]:
    """Parallel calls have no order. Of a step that was retried, only the last reply was acted on."""
    agents = {step.turns[-1].turn_number: agent for agent, steps in run.agents.items() for step in steps}
    found: dict[str, list[Action]] = {agent: [] for agent in run.agents}
    calls = ((a.step, a.name, run.reader.arguments(a.text)) for a in acting.actions if a.step in agents)
    for call in sorted(calls):
        found[agents[call[0]]].append(Action(*call))
    return found


def first_different(
    agent: str, a: list[Action], b: list[Action], judge: SamenessJudge
) -> DifferentAction | None:
    differing = (pair for pair in zip_longest(a, b) if not (pair[0] and pair[1] and _is_same(*pair, judge)))
    return next(
        (DifferentAction(agent=agent, action_a=one, action_b=other) for one, other in differing), None
    )


def same_again(a: list[Action], b: list[Action], judge: SamenessJudge) -> Meeting | None:
    """Where the calls agree again, after the first that differs. A lasting agreement comes first."""
    pairs = enumerate(zip(a, b, strict=False))
    start = next((at for at, pair in pairs if not _is_same(*pair, judge)), min(len(a), len(b)))
    a, b = a[start:], b[start:]
    keys = ([hash((call.name, without_stamps(call.arguments))) for call in side] for side in (a, b))
    agreeing = [
        (block.a + offset, block.b + offset)
        for block in Indel.opcodes(*keys).as_matching_blocks()
        for offset in range(block.size)
        if _is_same(a[block.a + offset], b[block.b + offset], judge)
    ]
    lasting = [
        pair for count, pair in enumerate(reversed(agreeing), 1) if pair == (len(a) - count, len(b) - count)
    ]
    if not agreeing:
        return None
    at_a, at_b = lasting[-1] if lasting else agreeing[0]
    return Meeting(kind="actions", step_a=a[at_a].step, step_b=b[at_b].step, lasts=bool(lasting))


def _is_same(a: Action, b: Action, judge: SamenessJudge) -> bool:
    return a.name == b.name and a.arguments == judge.without_run_times(a.arguments, b.arguments)
