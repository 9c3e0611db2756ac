"""Short pieces of a record, unchanged, for evidence."""

import re

from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.suspects.findings import Evidence
from context_time_machine.analysis.suspects.run_view import StepView

_LONGEST, _LEAD = 200, 60
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[\n\u3002\uff01\uff1f]")


def opening(text: str) -> str:
    return text.lstrip()[:_LONGEST].rstrip()


def sentence_at(text: str, start: int, end: int) -> str:
    """The sentence that holds this span, or as much of it as fits."""
    first = max(0, start - _LEAD)
    if ends := list(_SENTENCE_END.finditer(text, first, start)):
        first = ends[-1].end()
    elif first:
        first = text.find(" ", first, start) + 1 or first
    last = _SENTENCE_END.search(text, end, first + _LONGEST)
    return text[first : last.end() if last else first + _LONGEST].strip()


def from_reply(step: StepView, start: int, end: int) -> Evidence:
    return Evidence(step.number, "the reply", sentence_at(step.text, start, end))


def from_call(action: ToolAction, value: str = "") -> Evidence:
    """It shows the value, if one is given and the arguments are too long to show whole."""
    at = action.text.find(value)
    start = at - _LEAD if at + len(value) > _LONGEST else 0
    quote = opening(action.text[max(0, start) :]) or action.name
    return Evidence(action.step, f"the call to {action.name}", quote)


def from_result(action: ToolAction) -> list[Evidence]:
    """Nothing if the result is missing or blank."""
    if not action.result or not (quote := opening(action.result.text)):
        return []
    return [Evidence(action.result.step or action.step, f"the result of {action.name}", quote)]


def from_input(step: StepView) -> list[Evidence]:
    """The last message that the step was sent, for a finding that has no words of its own to show."""
    given = (opening(message.content) for message in reversed(step.turn.context.sent_shared_list))
    quote = next(filter(None, given), "")
    return [Evidence(step.number, "the last message that was sent", quote)] if quote else []
