"""Calls that failed, and what the agent did about them. The suspect is the step that made the call."""

import re
from collections.abc import Iterator

from context_time_machine.analysis.actions.failures import error_lines, exit_code_in
from context_time_machine.analysis.actions.origins import origins_of
from context_time_machine.analysis.suspects.attempts import TriedAction
from context_time_machine.analysis.suspects.failed_calls import FailedCall, failed_calls_of
from context_time_machine.analysis.suspects.findings import Finding
from context_time_machine.analysis.suspects.phrases import is_in_code
from context_time_machine.analysis.suspects.quotes import from_reply
from context_time_machine.analysis.suspects.run_view import RunView, StepView
from context_time_machine.common.wording import step_ranges

_WHOLE_LINE = 100


def tool_errors(run: RunView) -> Iterator[Finding]:
    for call in failed_calls_of(run):
        first = call.failures[0]
        kind, sequel, weight = _what_followed(call)
        yield Finding(
            step=first.step.number,
            kind=kind,
            summary=f"The {_failure(first)}{sequel}.",
            evidence=first.evidence,
            weight=weight,
            tool=first.tool,
        )
        if claim := call.false_claim:
            last = call.failures[-1]
            yield Finding(
                step=claim.step,
                kind="success_after_error",
                summary=f"The reply claims success, though at step {last.step.number} the {_failure(last)}, "
                "and no retry had worked.",
                evidence=(claim, last.evidence[0]),
                weight=0.8,
                tool=first.tool,
            )


def _failure(attempt: TriedAction) -> str:
    if attempt.tool:
        return f"call to {attempt.tool} failed"
    return "code in the reply failed" if attempt.code else "reply was answered with an error"


def _what_followed(call: FailedCall) -> tuple[str, str, float]:
    """The finding's kind, the end of its summary, and its weight."""
    first, *retries = call.failures
    again = ""
    if retries:
        again = f", and failed again unchanged at {step_ranges(retry.step.number for retry in retries)}"
    if success := call.success:
        later = (
            f"a later `{first.program}`" if first.program else f"a later {'one' if first.tool else 'attempt'}"
        )
        if success.tool != first.tool:
            later = f"a call to {success.tool}"
        elif success.key == first.key:
            later = "the same one"
        elif first.tool and not first.program:
            later = "one with other arguments"
        # If the very same call worked, the model had made no mistake in it.
        weight = 0.05 if success.key == first.key else 0.2
        if len(retries) > 1:
            # A change that failed three times, and then worked with other values, may not be what was wanted.
            weight = 0.5 if first.changes_state and success.key != first.key else 0.4
        return "error_recovered", f"{again}, but {later} worked at step {success.step.number}", weight
    if retries:
        return "error_retried", again, 0.4 if call.may_be_made_up_for and len(retries) == 1 else 0.6
    if call.may_be_made_up_for:
        return "tool_error", ", and the agent went on with other calls", 0.2
    if call.is_beside_the_point:
        return "tool_error", ", though a change that the agent made had worked", 0.3
    if not call.has_later_reply:
        return "tool_error", ", and the agent has no later reply", 0.5
    if call.is_noticed:
        return "tool_error", ", and no retry worked", 0.5
    return "error_ignored", ", and the agent went on, with no retry that worked", 0.6


def reported_errors(run: RunView) -> Iterator[Finding]:
    """An agent whose own tools are not logged shows their errors only by printing them."""
    with_tools = {run.step(action.step).speaker for action in run.actions}
    for step in run.steps:
        if step.speaker in with_tools or exit_code_in(step.text) is not None:
            continue
        if line := next(
            (line for line in reversed(error_lines(step.text)) if _is_news(line, step, run)), None
        ):
            yield Finding(
                step=step.number,
                kind="reported_error",
                summary="The reply holds an error message that the agent had not been given.",
                evidence=(from_reply(step, *line.span()),),
                weight=0.5,
            )


def _is_news(line: re.Match[str], step: StepView, run: RunView) -> bool:
    # The match may end in the middle of a word.
    words = line[0].rsplit(maxsplit=1)[0] if len(line[0]) > _WHOLE_LINE else line[0]
    search = origins_of(run.session).find(words, step.number, own_words=True)
    return search.is_in_no_message and not is_in_code(step.text, line.start())
