"""Actions that change state, which is where a mistake becomes real."""

import re
from collections.abc import Iterator

from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.language.tokens import words_in_name
from context_time_machine.analysis.suspects.attempts import target_of, user_words
from context_time_machine.analysis.suspects.findings import Finding
from context_time_machine.analysis.suspects.phrases import LONGEST
from context_time_machine.analysis.suspects.quotes import from_call, from_reply, from_result
from context_time_machine.analysis.suspects.run_view import RunView

# Doing one of these twice goes two steps further.
_STEPWISE = frozenset({"click", "press", "type", "move", "turn", "toggle", "next", "increase", "decrease"})
_QUESTION = re.compile(r".(?=[?\uff1f](?![\w`]))|\bconfirm\b", re.IGNORECASE)


def state_changes(run: RunView) -> Iterator[Finding]:
    made: dict[tuple[str, str], ToolAction] = {}
    # Since the last request or shell command, either of which may call for a change to be made again.
    latest_by_tool: dict[str, ToolAction] = {}
    latest_by_target: dict[object, ToolAction] = {}
    for step in run.steps:
        if latest_by_tool and user_words(step):
            latest_by_tool.clear()
        for action in step.actions:
            if action.effect.changes is not False and action.program:
                latest_by_tool.clear()
            if not action.effect.changes or action.failed:
                continue
            earlier, target = made.get(key := action.key), target_of(action)
            if earlier and earlier.result and action.result:
                still_stands = earlier is latest_by_tool.get(action.name) is latest_by_target.get(target)
                is_odd = (
                    still_stands
                    and bool(action.arguments)
                    and _STEPWISE.isdisjoint(words_in_name(action.name))
                )
                yield _repeated(action, earlier, 0.6 if is_odd else 0.3)
            else:
                yield _change(action)
            made[key] = latest_by_tool[action.name] = latest_by_target[target] = action


def proposals(run: RunView) -> Iterator[Finding]:
    """A change that the user agreed to was decided in the reply that put it to them."""
    for step in run.steps:
        asked = step.previous
        change = next((action for action in step.actions if action.effect.changes), None)
        if not (change and asked and change.is_in_reply) or asked.actions or not user_words(step):
            continue
        if question := _QUESTION.search(asked.text, 0, LONGEST):
            yield Finding(
                step=asked.number,
                kind="proposal",
                summary=f"The reply asks the user, whose answer is followed by the call to {change.name} at "
                f"step {step.number}.",
                evidence=(from_reply(asked, *question.span()), from_call(change)),
                weight=0.1,
                tool=change.name,
            )


def _change(action: ToolAction) -> Finding:
    effect = action.effect
    verb = "changes" if effect.is_recorded else "seems to change"
    return Finding(
        step=action.step,
        kind="state_change",
        summary=f"The call to {action.name} {verb} state: {effect.reason}.",
        evidence=(from_call(action),),
        weight=0.2,
        tool=action.name,
    )


def _repeated(action: ToolAction, earlier: ToolAction, weight: float) -> Finding:
    return Finding(
        step=action.step,
        kind="repeated_change",
        summary=f"The call to {action.name}, which seems to change state, repeats one that had worked at "
        f"step {earlier.step}.",
        evidence=(from_call(action), *from_result(earlier)),
        weight=weight,
        tool=action.name,
    )
