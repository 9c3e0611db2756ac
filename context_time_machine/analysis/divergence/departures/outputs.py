"""What differs when the calls of consequence do not: a tool's result, or the final answer."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.divergence.departures.free_text import contradicts, stated_values
from context_time_machine.analysis.divergence.departures.matching import ActingRun, CallMatching
from context_time_machine.analysis.divergence.results import ArgumentDifference


class FinalAnswer(NamedTuple):
    step: int
    text: str


def result_differences(matching: CallMatching, a: ToolAction, b: ToolAction) -> list[ArgumentDifference]:
    if not (a.result and b.result) or a.result.text == b.result.text or a.is_thought:
        return []
    ours, theirs = (
        matching.ours.values_of(a.result.text, is_result=True),
        matching.theirs.values_of(b.result.text, is_result=True),
    )
    steps = a.result_step, b.result_step
    return list(matching.sameness.differences(ours, theirs, steps, is_result=True))


def different_results(matchings: Sequence[CallMatching]) -> Iterator[tuple[CallMatching, ToolAction]]:
    """Our calls that some good run made too, and whose result none of those got."""
    for action in matchings[0].ours.actions:
        sharing = [matching for matching in matchings if action in matching.partners]
        if sharing and all(result_differences(m, action, m.partners[action]) for m in sharing):
            yield sharing[0], action


def final_answer(run: ActingRun) -> FinalAnswer | None:
    """The last words of the agent with the most steps. None if it ended on a call, or may go on."""
    if run.is_cut_short:
        return None
    steps: dict[str, list[int]] = {}
    for turn in run.turns:
        steps.setdefault(turn.agent_name, []).append(turn.turn_number)
    for step in reversed(max(reversed(steps.values()), key=len, default=[])):
        parts = [part for message in run.session.turn(step).reply for part in message.parts]
        if parts:
            texts = [part.text for part in parts if part.kind == "text"]
            has_call = any(part.kind == "tool_call" and not part.is_hosted for part in parts)
            return FinalAnswer(step, texts[-1]) if texts and not has_call else None
    return None


def answers_differ(matching: CallMatching, ours: FinalAnswer, theirs: FinalAnswer) -> bool:
    """They give other values, or ours has none of the values that theirs gives."""
    aligned = matching.sameness.aligned("", ours.text, theirs.text, (ours.step, theirs.step))
    wanted = {term.key for term in stated_values(aligned) if term.kind != "name"}
    given = {term.key for term in stated_values(ours.text)}
    return contradicts(ours.text, aligned) or bool(wanted and wanted.isdisjoint(given))
