"""What two runs show once their steps are paired."""

from collections.abc import Iterator
from typing import NamedTuple

from context_time_machine.analysis.divergence.actions import calls_by_agent, first_different, same_again
from context_time_machine.analysis.divergence.agents import lead_agent, pair_agents
from context_time_machine.analysis.divergence.comparison import context_rows, reply_rows
from context_time_machine.analysis.divergence.departures.matching import ActingRun
from context_time_machine.analysis.divergence.judge import Gap, SamenessJudge
from context_time_machine.analysis.divergence.results import (
    Action,
    AlignedStep,
    DifferentAction,
    LiteralDifference,
    Meeting,
    Row,
)
from context_time_machine.analysis.divergence.run import ComparedRun, ComparedStep
from context_time_machine.analysis.divergence.similarity import RunningSimilarity
from context_time_machine.analysis.divergence.step_pairing import StepPairing

# So that one changed digit in a long context still shows on the curve.
_MOST_WHEN_DIFFERENT = 0.99


class Pair(NamedTuple):
    agent: str
    a: ComparedStep
    b: ComparedStep


class PairedRuns:
    def __init__(
        self, a: ComparedRun, b: ComparedRun, judge: SamenessJudge, acting: tuple[ActingRun, ActingRun]
    ) -> None:
        self._a, self._b, self._judge = a, b, judge
        self._calls = calls_by_agent(a, acting[0]), calls_by_agent(b, acting[1])
        self._agents = pair_agents(a, b)
        self._pairings = [(x, StepPairing(a.agents[x], b.agents[y], judge)) for x, y in self._agents.items()]
        self._pairings += list(self._pairs_across_agents())
        pairs = {Pair(agent, *pair): pairing for agent, pairing in self._pairings for pair in pairing.pairs}
        self._pairing_of = dict(sorted(pairs.items(), key=lambda entry: entry[0].a.number))
        self._gaps = {pair: pairing.gap(pair.a, pair.b) for pair, pairing in self._pairing_of.items()}

    def parting(self) -> Pair | None:
        found = next((pair for pair, gap in self._gaps.items() if gap is Gap.MATERIAL), None)
        return found or self._last_replies(Gap.MATERIAL)

    def rows(self, pair: Pair) -> list[Row]:
        rows = context_rows(pair.a, pair.b, self._pairing_of[pair], self._judge)
        return rows if self._gaps[pair] is Gap.MATERIAL else [*rows, *reply_rows(pair.a, pair.b, self._judge)]

    def rows_at(self, step_a: int) -> list[Row] | None:
        """Both contexts and their replies, or None if that step of A has no partner."""
        for pair, pairing in self._pairing_of.items():
            if any(turn.turn_number == step_a for turn in pair.a.turns):
                rows = context_rows(pair.a, pair.b, pairing, self._judge)
                is_reply_shown = bool(pair.a.turns[0].context.counted_reply)
                return rows if is_reply_shown else [*rows, *reply_rows(pair.a, pair.b, self._judge)]
        return None

    def first_literal_difference(self) -> LiteralDifference | None:
        pair = next((pair for pair, gap in self._gaps.items() if gap), None) or self._last_replies(
            Gap.WORDING
        )
        row = pair and next((row for row in self.rows(pair) if row.change != "same"), None)
        return (
            LiteralDifference(step_a=pair.a.number, step_b=pair.b.number, row=row) if pair and row else None
        )

    def first_different_action(self) -> DifferentAction | None:
        def when(found: DifferentAction) -> int:
            return found.action_a.step if found.action_a else self._a.agents[found.agent][-1].number

        found = (first_different(agent, *self._actions(agent), self._judge) for agent in self._agents)
        return min(filter(None, found), key=when, default=None)

    def meeting(self, parting: Pair) -> Meeting | None:
        later = [
            pair for pair in self._gaps if pair.agent == parting.agent and pair.a.number > parting.a.number
        ]
        agrees = [self._gaps[pair] < Gap.MATERIAL for pair in later]
        if not any(agrees):
            return (
                same_again(*self._actions(parting.agent), self._judge)
                if parting.agent in self._agents
                else None
            )
        at = agrees.index(True)
        return Meeting(
            kind="context", step_a=later[at].a.number, step_b=later[at].b.number, lasts=all(agrees[at:])
        )

    def aligned_steps(self) -> list[AlignedStep]:
        """In A's order, each of B's extra steps after the step before it."""
        paired: dict[int, AlignedStep] = {}
        for agent, pairing in self._pairings:
            running = RunningSimilarity()
            for a, b in pairing.pairs:
                running.move_to((a, b))
                is_material = self._gaps[Pair(agent, a, b)] is Gap.MATERIAL
                score = round(min(running.similarity(), _MOST_WHEN_DIFFERENT), 4) if is_material else 1.0
                for one, other in zip(a.turns, b.turns, strict=False):
                    paired[one.turn_number] = AlignedStep(
                        agent=agent, step_a=one.turn_number, step_b=other.turn_number, similarity=score
                    )
        places = {
            (step, -1): paired.get(step)
            or AlignedStep(agent=agent, step_a=step, step_b=None, similarity=None)
            for step, agent in _numbers(self._a)
        }
        partners, after = {pair.step_b: step for step, pair in paired.items()}, -1
        for step, agent in _numbers(self._b):
            after = partners.get(step, after)
            if step not in partners:
                places[after, step] = AlignedStep(agent=agent, step_a=None, step_b=step, similarity=None)
        return [places[place] for place in sorted(places)]

    def notes(self) -> Iterator[str]:
        if times := self._judge.ignored_times:
            example = " and ".join(next(iter(times)))
            yield f"Ignored as the time of the run: {example}" + (
                f", and {len(times) - 1:,} more." if len(times) > 1 else "."
            )
        compared = {step for pair in self._gaps for step in (pair.a, pair.b)}
        for name, run, paired in (("A", self._a, self._agents.keys()), ("B", self._b, self._agents.values())):
            if alone := [
                agent
                for agent, steps in run.agents.items()
                if agent not in paired and steps[0] not in compared
            ]:
                yield f"Only {name} has the agent{'s' * (len(alone) > 1)} {', '.join(alone)}."
            if run.hides_history:
                yield f"Some of {name}'s history is unknown or encrypted, so it could not be compared."

    def run_problems(self) -> Iterator[str]:
        """What went wrong in one run, though no context shows a material difference for it."""
        for name, run in (("A", self._a), ("B", self._b)):
            sides = (pairing.a if name == "A" else pairing.b for _, pairing in self._pairings)
            if repeated := [step for side in sides for step in side.repeated_at]:
                yield f"{name} went through the same exchange twice, just before step {min(repeated)}."
            last = run.agents[lead_agent(run)][-1].turns[-1] if run.agents else None
            if last and last.error:
                error = last.error[:100].rstrip(".")
                yield f"{name} ended with an error at step {last.turn_number}: {error}."

    def _pairs_across_agents(self) -> Iterator[tuple[str, StepPairing]]:
        """A step whose prompt was replaced looks like another agent's. Its place and messages say whose."""
        pairs = [pair for _, pairing in self._pairings for pair in pairing.pairs]
        ours = _unpaired(self._a, {a: at for at, (a, _) in enumerate(pairs)})
        theirs = _unpaired(self._b, {b: at for at, (_, b) in enumerate(pairs)})
        for place in ours.keys() & theirs.keys():
            for (agent, a), (_, b) in zip(ours[place], theirs[place], strict=False):
                said = ([message for message in step.messages if message.role != "system"] for step in (a, b))
                if self._judge.lists(*said) < Gap.MATERIAL:
                    yield agent, StepPairing([a], [b], self._judge)

    def _actions(self, agent: str) -> tuple[list[Action], list[Action]]:
        return self._calls[0][agent], self._calls[1][self._agents[agent]]

    def _last_replies(self, least: Gap) -> Pair | None:
        """A run's last reply reaches no context, so it is compared by itself."""
        lead = lead_agent(self._a) if self._gaps else None
        last = next((pair for pair in reversed(self._gaps) if pair.agent == lead), None)
        if last is None or not all(
            step.reply and step.turns[-1].status == "complete" for step in (last.a, last.b)
        ):
            return None
        return last if self._judge.lists(last.a.reply, last.b.reply) >= least else None


def _unpaired(
    run: ComparedRun, pair_numbers: dict[ComparedStep, int]
) -> dict[int, list[tuple[str, ComparedStep]]]:
    """By the pair that they come after."""
    found, after = dict[int, list[tuple[str, ComparedStep]]](), -1
    steps = ((agent, step) for agent, steps in run.agents.items() for step in steps)
    for agent, step in sorted(steps, key=lambda entry: entry[1].number):
        after = pair_numbers.get(step, after)
        if step not in pair_numbers:
            found.setdefault(after, []).append((agent, step))
    return found


def _numbers(run: ComparedRun) -> list[tuple[int, str]]:
    return sorted(
        (turn.turn_number, agent)
        for agent, steps in run.agents.items()
        for step in steps
        for turn in step.turns
    )
