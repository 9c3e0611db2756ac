"""A divergence in plain words."""

from collections.abc import Iterator

from rapidfuzz.distance import Prefix

from context_time_machine.analysis.divergence.results import (
    Action,
    ConsequentialAction,
    DifferentAction,
    DivergenceResult,
    Row,
)
from context_time_machine.common.wording import squeeze

_LEAD, _LONGEST = 25, 90
_CAUSES = {
    "system_prompt": "the system prompt differs",
    "tool_definitions": "the tool definitions differ",
    "parameters": "the parameters differ",
    "user_input": "the user's input differs",
    "tool_result": "a tool's result differs",
    "model_reply": "the model answered the same context differently",
    "edited_history": "the agent's code gave the model another history",
}


def summary_of(result: DivergenceResult, deciding: Row | None, answered_at: int | None) -> str:
    """`answered_at` is the step of A whose reply is the cause, if one is."""
    opening = _parting(result, deciding, answered_at) if deciding else _agreement(result)
    return " ".join([opening, *_what_followed(result), *about_uncompared(result.uncompared_steps)])


def about_uncompared(steps: list[int]) -> Iterator[str]:
    if steps:
        which = f"Step {steps[0]}" if len(steps) == 1 else f"{len(steps):,} steps, from step {steps[0]} on,"
        yield (
            f"{which} could not be compared, since a log lacks what the model was given. "
            "The runs may differ there."
        )


def steps_of(a: int | None, b: int | None) -> str:
    return f"step {a}" if a == b else f"step {a} of A ({b} of B)"


def _parting(result: DivergenceResult, row: Row, answered_at: int | None) -> str:
    where = steps_of(result.divergence_turn, result.divergence_turn_b)
    if len({step.agent for step in result.aligned_steps}) > 1:
        where += f", in agent {result.agent}"
    if row.cause == "eviction":
        is_in_b = row.lost_by == "b"
        others = sum(row.cause == "eviction" for row in result.rows) - 1
        what = f"{others + 1:,} messages, the first being" if others else "a message,"
        verb = "cut or replaced" if row.change == "changed" else "lost"
        quoted = _cut(row.text_a if is_in_b else row.text_b)
        return (
            f'The runs part at {where}: {"B" if is_in_b else "A"} {verb} {what} "{quoted.removesuffix(".")}".'
        )
    cause = _CAUSES[row.cause or ""]
    if answered_at is not None and answered_at != result.divergence_turn:
        cause = cause.replace(
            "answered the same context", f"answered the same context, at step {answered_at},"
        )
    return f"The runs part at {where}: {cause}. {_contrast(row)}"


def _contrast(row: Row) -> str:
    subject = f"For {row.name}, " if row.name else ""
    if row.text_a is None or row.text_b is None:
        run = "A" if row.text_b is None else "B"
        return f'{subject}{"only" if subject else "Only"} {run} has "{_cut(row.text_a or row.text_b)}".'
    if row.text_a.split() == row.text_b.split():
        return f"{subject}{'they' if subject else 'They'} differ only in spacing."
    a, b = _around_the_change(row.text_a, row.text_b)
    quote = "" if row.place == "parameter" else '"'
    return f"{subject}A has {quote}{a}{quote} where B has {quote}{b}{quote}."


def _around_the_change(a: str, b: str) -> tuple[str, str]:
    same = Prefix.similarity(a, b)
    start = a.rfind(" ", max(0, same - 2 * _LEAD), max(0, same - _LEAD)) + 1 or max(0, same - 2 * _LEAD)
    start = 0 if max(len(a), len(b)) <= _LONGEST else start
    lead = "…" if start else ""
    return lead + _cut(a[start:]), lead + _cut(b[start:])


def _agreement(result: DivergenceResult) -> str:
    count = len(result.similarity_scores)
    if not count:
        return f"There is nothing to compare{'' if result.uncompared_steps else ': a run has no steps'}."
    steps_compared = f"all {count:,} steps" if count > 1 else "the one step"
    said = f"No divergence: the contexts agree at {steps_compared} that both runs have."
    if result.uncompared_steps:
        said = f"The contexts agree at {steps_compared} that both logs show."
    for name, steps in (
        ("A", [step for step in result.aligned_steps if step.step_b is None]),
        ("B", [step for step in result.aligned_steps if step.step_a is None]),
    ):
        said += f" {name} has {len(steps):,} more." if steps else ""
    return said


def _what_followed(result: DivergenceResult) -> Iterator[str]:
    literal, action, meeting = (
        result.first_literal_difference,
        result.first_different_action,
        result.meets_again,
    )
    if literal and literal.step_a != result.divergence_turn:
        yield f"Their wording first differs at {steps_of(literal.step_a, literal.step_b)}."
    lead = result.first_consequential_action
    is_said = bool(action and lead and lead.is_sure and _calls(action) == _calls(lead))
    if action and not is_said:
        one, other = action.action_a, action.action_b
        texts = [call.arguments if call else "" for call in (one, other)]
        a, b = _around_the_change(*texts) if one and other and one.name == other.name else map(_cut, texts)
        yield f"They first act differently when A {_does(one, a)} and B {_does(other, b)}."
    elif result.divergence_turn is not None and not (action or lead):
        yield "No tool call differs."
    if meeting:
        what = (
            "have the same context"
            if meeting.kind == "context"
            else "make the same calls"
            if meeting.lasts
            else "make the same call"
        )
        how_long = "to the end" if meeting.lasts else "but not to the end"
        yield f"They {what} again from {steps_of(meeting.step_a, meeting.step_b)}, {how_long}."
    elif result.divergence_turn is not None:
        yield "They do not meet again." if action else "Their contexts do not meet again."


def _calls(found: DifferentAction | ConsequentialAction) -> list[tuple[int, str] | None]:
    return [(call.step, call.name) if call else None for call in (found.action_a, found.action_b)]


def _does(action: Action | None, arguments: str) -> str:
    return f"calls {action.name}({arguments}) at step {action.step}" if action else "makes no more calls"


def _cut(text: str | None) -> str:
    return squeeze(text or "", _LONGEST)
