"""A change that was made, and then made again once the context no longer showed it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from context_time_machine.analysis.actions.arguments import SHELL_FIELDS, values_in
from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.profile.losses import PREVIEW
from context_time_machine.analysis.suspects.findings import Finding, Repair
from context_time_machine.analysis.suspects.missing.current_context import CurrentContext
from context_time_machine.analysis.suspects.missing.word_keys import keys_in
from context_time_machine.analysis.suspects.quotes import from_call, from_result
from context_time_machine.analysis.suspects.run_view import RunView
from context_time_machine.history.edits import RestoreMessage


class _Done(NamedTuple):
    action: ToolAction
    # It was made again while the agent could see that it had been made, so it is no one-off.
    is_routine: bool


def repeated_work(run: RunView) -> Iterator[Finding]:
    contexts: dict[str, CurrentContext] = defaultdict(CurrentContext)
    done: dict[tuple[str, str, str], _Done] = {}
    for step in run.steps:
        current = contexts[step.agent]
        current.advance_to(step)
        for action in step.actions:
            call = (step.agent, *action.key)
            earlier = done.get(call)
            if earlier is None or earlier.action.failed:
                done[call] = _Done(action, False)
                continue
            if not (earlier.is_routine or _is_in_view(earlier.action, current, run)):
                yield from _finding(earlier.action, action, current)
            done[call] = _Done(action, True)


def _is_in_view(action: ToolAction, current: CurrentContext, run: RunView) -> bool:
    result = action.shown_result
    if not current.is_known or result is None or result.step is None or result.position is None:
        return True
    shown = run.step(result.step).turn.context.shared_list[result.position]
    return current.count(shown) > 0 or current.has_call(action.call_id, action.name)


def _finding(first: ToolAction, again: ToolAction, current: CurrentContext) -> Iterator[Finding]:
    fields, result = dict(values_in(again.arguments)), first.shown_result
    assert result and result.step is not None and result.position is not None
    values = keys_in(" ".join(str(value) for value in fields.values())[:PREVIEW])
    # Commands are often right to repeat, once other changes have undone them.
    if (
        not (again.effect.changes and values and again.is_in_reply)
        or fields.keys() & {*SHELL_FIELDS, "code"}
        or again.program
    ):
        return
    # A summary or a reply may say that it was done, and a newer message may ask for it again.
    mentions = current.with_all({key for key in values if not key.isalpha()} or values)
    if any(given.step > first.step and given.source != "result" for given in mentions):
        return
    yield Finding(
        step=again.step,
        kind="repeated_work",
        summary=f"The call to {again.name} repeats that of step {first.step}, which had left the context.",
        evidence=[from_call(again), *from_result(first)],
        # Writing a file again does no harm of itself, as sending a message or paying again does.
        weight=0.35 if any(not name or "path" in name for name in fields) else 0.65,
        tool=again.name,
        repairs=[
            Repair(
                again.step,
                f"restore the call of step {first.step} and its result",
                [RestoreMessage(result.step, result.position)],
            )
        ],
    )
