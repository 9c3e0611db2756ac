"""Actions that change state, which is where a mistake becomes real."""

import re
from collections.abc import Iterator

from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.actions.verbs import is_stepwise, name_destroys
from context_time_machine.analysis.language.tokens import tokens_of
from context_time_machine.analysis.suspects.attempts import target_of, user_words
from context_time_machine.analysis.suspects.findings import Finding
from context_time_machine.analysis.suspects.phrases import LONGEST, REMOVAL, is_foreign
from context_time_machine.analysis.suspects.quotes import from_call, from_reply, from_result
from context_time_machine.analysis.suspects.run_view import RunView

_READ = 1000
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
                is_odd = still_stands and bool(action.arguments) and not is_stepwise(action.name)
                yield _repeated(action, earlier, 0.6 if is_odd else 0.3)
            elif not action.is_note:
                yield _change(action)
            made[key] = latest_by_tool[action.name] = latest_by_target[target] = action


def unasked_removals(run: RunView) -> Iterator[Finding]:
    """Until a prompt or a user speaks of removing anything. An agent may remove what it made itself."""
    own_values: set[str] = set()
    for step in () if is_foreign(run.request) else run.steps:
        orders = (message for message in step.inputs if not message.is_tool_result)
        if step.turn.context.may_hold_more or any(REMOVAL.search(message.content) for message in orders):
            return
        for action in (action for action in step.actions if action.effect.changes and not action.failed):
            destroys = name_destroys(action.program.partition(" ")[0] or action.name)
            if action.is_note:
                continue
            if destroys is False:
                texts = action.text, action.result.text if action.result else ""
                own_values.update(token for text in texts for token in tokens_of(text[:_READ]))
            elif not own_values.issuperset(tokens_of(str(target_of(action) or action.name)[:_READ])):
                # The user may have agreed to the agent's own proposal.
                was_agreed = step.previous is not None and bool(user_words(step))
                yield Finding(
                    step=step.number,
                    kind="unasked_removal",
                    summary=f"The call to {action.name} seems to remove or end something, and no "
                    "message from the user seems to ask for that.",
                    evidence=(from_call(action),),
                    weight=0.5 if destroys and not (action.program or was_agreed) else 0.3,
                    tool=action.name,
                )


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
        summary=f"The call to {action.name} {verb} state, {effect.reason}.",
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
