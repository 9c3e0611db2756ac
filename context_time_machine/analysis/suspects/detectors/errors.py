"""Calls that failed, and what the agent did about them. The suspect is the step that made the call."""

from collections.abc import Iterator

from context_time_machine.analysis.suspects.attempts import error_lines, shows_exit_code
from context_time_machine.analysis.suspects.findings import Finding
from context_time_machine.analysis.suspects.phrases import is_in_code
from context_time_machine.analysis.suspects.quotes import from_reply
from context_time_machine.analysis.suspects.run_view import RunView
from context_time_machine.analysis.suspects.troubles import Trouble, troubles_of
from context_time_machine.common.wording import step_ranges


def tool_errors(run: RunView) -> Iterator[Finding]:
    for trouble in troubles_of(run):
        first = trouble.failures[0]
        subject = f"call to {first.tool}" if first.tool else "code that was run" if first.code else "attempt"
        kind, sequel, weight = _what_followed(trouble)
        yield Finding(
            step=first.step.number,
            kind=kind,
            summary=f"The {subject} failed{sequel}.",
            evidence=first.evidence,
            weight=weight,
            tool=first.tool,
        )
        if claim := trouble.false_claim:
            last = trouble.failures[-1]
            yield Finding(
                step=claim.step,
                kind="success_after_error",
                summary=f"The reply claims success, though the {subject} at step {last.step.number} failed, "
                "and no retry had worked.",
                evidence=(claim, last.evidence[0]),
                weight=0.8,
                tool=first.tool,
            )


def _what_followed(trouble: Trouble) -> tuple[str, str, float]:
    """The finding's kind, the end of its summary, and its weight."""
    first, *retries = trouble.failures
    again = ""
    if retries:
        again = f", and failed again unchanged at {step_ranges(retry.step.number for retry in retries)}"
    if success := trouble.success:
        later = f"a later `{first.program}`" if first.program else "a later one"
        if success.tool != first.tool:
            later = f"a call to {success.tool}"
        elif success.call == first.call:
            later = "the same one"
        weight = 0.4 if len(retries) > 1 else 0.2
        return "error_recovered", f"{again}, but {later} worked at step {success.step.number}", weight
    if retries:
        return "error_retried", again, 0.4 if trouble.has_way_round and len(retries) == 1 else 0.6
    if trouble.has_way_round:
        return "tool_error", ", and the agent went on with other calls", 0.2
    if not trouble.is_followed:
        return "tool_error", ", and the agent has no later reply", 0.5
    if trouble.is_admitted:
        return "tool_error", ", and no retry worked", 0.5
    return "error_ignored", ", and the agent went on, with no retry that worked", 0.6


def reported_errors(run: RunView) -> Iterator[Finding]:
    """An agent whose own tools are not logged shows their errors only by printing them."""
    seen: set[str] = set()
    with_tools = {run.step(action.step).speaker for action in run.actions}
    for step in run.steps if any(step.speaker not in with_tools for step in run.steps) else ():
        seen.update(line[0] for message in step.inputs for line in error_lines(message.content))
        printed = error_lines(step.text)
        lines = [line for line in printed if line[0] not in seen and not is_in_code(step.text, line.start())]
        seen.update(line[0] for line in printed)
        if lines and step.speaker not in with_tools and not shows_exit_code(step.text):
            yield Finding(
                step=step.number,
                kind="reported_error",
                summary="The reply holds an error message.",
                evidence=(from_reply(step, *lines[-1].span()),),
                weight=0.5,
            )
