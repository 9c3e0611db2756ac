"""Actions that change state, which is where a mistake becomes real."""

import re
from collections.abc import Iterator

from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.suspects.attempts import call_key, program_of, user_words
from context_time_machine.analysis.suspects.findings import Finding
from context_time_machine.analysis.suspects.phrases import LONGEST
from context_time_machine.analysis.suspects.quotes import from_call, from_reply, from_result
from context_time_machine.analysis.suspects.run_view import RunView

_QUESTION = re.compile(r".(?=[?\uff1f](?![\w`]))|\bconfirm\b", re.IGNORECASE)


def state_changes(run: RunView) -> Iterator[Finding]:
    # By call: the last time that it was made, and how many changes and requests had come by then.
    made: dict[tuple[str, str], tuple[ToolAction, int]] = {}
    events = 0
    for step in run.steps:
        events += bool(made and user_words(step))
        for action in step.actions:
            if not action.effect.changes or action.failed:
                continue
            earlier, events_then = made.get(key := call_key(action), (None, 0))
            if earlier and earlier.result and action.result:
                # After another change or a new request, or in a shell, doing it again is often meant.
                is_odd = events == events_then and not program_of(action)
                yield _repeated(action, earlier, 0.6 if is_odd else 0.3)
            else:
                yield _change(action)
            events += 1
            made[key] = action, events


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
                summary=f"The reply asks the user, whose answer is followed by the call of {change.name} at "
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
        summary=f"The call of {action.name} {verb} state: {effect.reason}.",
        evidence=(from_call(action),),
        weight=0.2,
        tool=action.name,
    )


def _repeated(action: ToolAction, earlier: ToolAction, weight: float) -> Finding:
    return Finding(
        step=action.step,
        kind="repeated_change",
        summary=f"The call of {action.name}, which seems to change state, repeats one that had worked at "
        f"step {earlier.step}.",
        evidence=(from_call(action), *from_result(earlier)),
        weight=weight,
        tool=action.name,
    )
