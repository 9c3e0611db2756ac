"""Model calls that failed, and replies or requests that were cut short."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from context_time_machine.analysis.language.excerpts import ending, opening
from context_time_machine.analysis.suspects.findings import Evidence, Finding, Repair
from context_time_machine.analysis.suspects.quotes import from_input
from context_time_machine.analysis.suspects.run_view import RunView, StepView
from context_time_machine.history.edits import SetParameter
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.shapes import as_count, field_at

# A limit this low is chosen to get a word or two, as from a classifier.
_DELIBERATE_LIMIT = 5
_MORE_ROOM = 4
# No model's window is smaller, so a lower count says more about the server's counting than about its window.
_SMALLEST_WINDOW = 500
_RECOVERED = 0.25

_EARLY_ENDS = {
    "limit": "The reply was cut off at its token limit",
    "window": "The reply was cut off because the context window was full",
    "filter": "The provider refused or filtered the reply",
}


class _Fault(NamedTuple):
    kind: str
    summary: str
    weight: float
    evidence: list[Evidence]
    repairs: tuple[Repair, ...] = ()


def cut_off_replies(run: RunView) -> Iterator[Finding]:
    faults = {step: _fault(step, run.session.status == "recording") for step in run.steps}
    # For each step, the first that asked the same again and got a whole reply.
    recovered: dict[StepView, int] = {}
    for step in reversed(run.steps):
        earlier = step.previous
        again = recovered.get(step) if faults[step] else step.number
        if again and earlier and faults[earlier] and _asks_again(earlier, step):
            recovered[earlier] = again
    for step, fault in faults.items():
        if fault is None or not (evidence := fault.evidence or from_input(step)):
            continue
        summary, weight = fault.summary, fault.weight
        if step in recovered:
            summary, weight = f"{summary}, and step {recovered[step]} asked again", _RECOVERED
        elif step is run.steps[-1] and fault.kind == "failed_model_call":
            summary, weight = f"{summary}, and the run made no call after it", 0.8
        yield Finding(
            step=step.number,
            kind=fault.kind,
            summary=f"{summary}.",
            evidence=evidence,
            weight=weight,
            repairs=fault.repairs,
        )


def server_truncation(run: RunView) -> Iterator[Finding]:
    """Only each agent's first, since a context that has outgrown the window mostly stays so."""
    reported: set[str] = set()
    for step in run.steps:
        found = None if step.agent in reported else step.turn.truncation(by_length=True)
        if found and found.reported_tokens >= _SMALLEST_WINDOW and (evidence := from_input(step)):
            reported.add(step.agent)
            yield Finding(
                step=step.number,
                kind="server_truncation",
                summary=f"The server may have cut the context: about {found.sent_tokens:,} tokens were sent, "
                f"and it counted {found.reported_tokens:,}.",
                evidence=evidence,
                weight=0.6,
            )


def _asks_again(earlier: StepView, step: StepView) -> bool:
    context = step.turn.context
    return not context.is_unlogged and context.history == earlier.turn.context.history


def _fault(step: StepView, is_live: bool) -> _Fault | None:
    turn, status = step.turn, step.turn.status
    last_words = ending(step.reply[-1].content) if step.reply else ""
    said = [Evidence(step.number, "the end of the reply", last_words)] if last_words else []
    if status == "error":
        error = [Evidence(step.number, "the error", text)] if (text := opening(turn.error or "")) else []
        return _Fault("failed_model_call", "The model call failed", 0.55, error)
    if status == "partial":
        return _Fault("cut_off_reply", "The reply's stream ended before the reply did", 0.65, said)
    if status == "cancelled":
        return _Fault("cut_off_reply", "The call was cancelled before the reply ended", 0.4, said)
    if status == "unfinished" and not is_live:
        return _Fault("failed_model_call", "The record has no end for the model call", 0.55, said)
    if status != "complete" or (turn.context.log and turn.context.log.lacks_reply):
        return None
    family, reason = FAMILIES[turn.api], turn.finish_reason
    why = [Evidence(step.number, "the finish reason", reason)] if reason else []
    if end := family.early_end(reason):
        limits = {name: as_count(field_at(turn.context.parameters, name)) for name in family.limit_fields}
        if end == "limit" and 0 < max(limits.values(), default=0) <= _DELIBERATE_LIMIT:
            return None
        more = [SetParameter(name, _MORE_ROOM * tokens) for name, tokens in limits.items() if tokens]
        repairs = (Repair(step.number, "raise the reply's token limit", more),) if more else ()
        return _Fault("cut_off_reply", _EARLY_ENDS[end], 0.7, said + why, repairs if end == "limit" else ())
    parts = [part for message in step.reply for part in message.parts]
    for call in (part for part in parts if part.kind == "tool_call"):
        # Some tools take plain text, and a program may open with a brace too.
        if call.text.lstrip("{ \n")[:1] == '"' and call.text[:1] == "{" and _is_broken(call.text):
            broken = [Evidence(step.number, f"the end of the call to {call.name}", ending(call.text))]
            return _Fault(
                "invalid_arguments", f"The arguments for {call.name} are not valid JSON", 0.65, broken
            )
    if _is_empty(step, has_reason=bool(reason)):
        return _Fault("empty_reply", "The reply has no words and no tool call", 0.55, [])
    return None


def _is_broken(arguments: str) -> bool:
    """Valid JSON may be too deep, or have a number too long, for Python to read."""
    try:
        json.loads(arguments, strict=False, parse_int=str)
    except (ValueError, RecursionError) as error:
        return isinstance(error, ValueError)
    return False


def _is_empty(step: StepView, *, has_reason: bool) -> bool:
    """With no finish reason, the reply may be queued, in a form that we cannot read, or not logged."""
    parts = (part for message in step.reply for part in message.parts if part.kind != "thinking")
    if any(part.kind != "text" or part.text.strip() for part in parts) or not has_reason:
        return False
    return step.turn.finish_reason not in ("queued", "in_progress", "pause_turn")
