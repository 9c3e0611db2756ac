"""Evidence that quotes a reply, a call, a result or an input."""

from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.language.excerpts import LONGEST_QUOTE, around, opening, sentence_at
from context_time_machine.analysis.suspects.findings import Evidence
from context_time_machine.analysis.suspects.run_view import StepView


def from_reply(step: StepView, start: int, end: int) -> Evidence:
    return Evidence(step.number, "the reply", sentence_at(step.text, start, end))


def from_call(action: ToolAction, value: str = "") -> Evidence:
    """It shows the value, if one is given and the arguments are too long to show whole."""
    at = action.text.find(value)
    end = at + len(value)
    quote = (
        around(action.text, at, end) if at >= 0 and end > LONGEST_QUOTE else opening(action.text)
    ) or action.name
    return Evidence(action.step, f"the call to {action.name}", quote)


def from_result(action: ToolAction) -> list[Evidence]:
    """Nothing if the result is missing or blank."""
    if not action.result or not (quote := opening(action.result.text)):
        return []
    return [Evidence(action.result_step, result_label(action), quote)]


def result_label(action: ToolAction) -> str:
    """A result is quoted from the step that was given it, which is later than its call's."""
    return f"the result of step {action.step}'s {action.name}"


def from_input(step: StepView) -> list[Evidence]:
    """The last message that the step was sent, for a finding that has no words of its own to show."""
    given = (opening(message.content) for message in reversed(step.turn.context.sent_shared_list))
    quote = next(filter(None, given), "")
    return [Evidence(step.number, "the last message that was sent", quote)] if quote else []
