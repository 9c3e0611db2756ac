"""Tool calls that were sent without their results, and results without their calls."""

from collections.abc import Iterator

from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.language.excerpts import opening
from context_time_machine.analysis.profile.tool_calls import OrphanWatch
from context_time_machine.analysis.suspects.findings import Evidence, Finding, Repair
from context_time_machine.analysis.suspects.quotes import from_input
from context_time_machine.analysis.suspects.run_view import RunView, StepView
from context_time_machine.history.edits import DropMessage

# A window that parts one result from its call will do so at every step.
_MOST_FOR_AN_AGENT = 3


def orphans(run: RunView) -> Iterator[Finding]:
    watch = OrphanWatch()
    for step in run.steps:
        if not step.turn.context.is_unlogged:
            watch.see(step.turn)
    reported: dict[str, set[int]] = {}
    for orphan in watch.orphans():
        step = run.step(orphan.step)
        earlier = reported.setdefault(step.agent, set())
        message = step.turn.context.shared_list[orphan.position]
        own = (opening(part.render()) for part in message.parts if part.call_id == orphan.call_id)
        if step.number in earlier or len(earlier) == _MOST_FOR_AN_AGENT:
            continue
        text = next(own, "")
        evidence = [Evidence(step.number, f"message {orphan.position}", text)] if text else from_input(step)
        if not evidence:
            continue
        is_call = orphan.kind == "call"
        # A transcript may lack a result that the model was given.
        is_sure = not ((log := step.turn.context.log) and log.is_rebuilt)
        call = _call_before(step, orphan.call_id) if is_call else None
        whose = f"step {call.step}'s call" if call else "a call"
        what = f"{whose} to {orphan.name} with no result" if is_call else "a tool's result with no call"
        # A log that has other results does not leave them out as a rule.
        is_notable = is_sure or (call is not None and any(action.shown_result for action in run.actions))
        yield Finding(
            step=call.step if call and not is_sure else step.number,
            kind="orphaned_call" if is_call else "orphaned_result",
            summary=f"{'The request' if is_sure else 'The log'} has {what}.",
            evidence=evidence,
            weight=0.6 if is_notable and not earlier else 0.3,
            tool=orphan.name,
            repairs=[Repair(step.number, f"drop message {orphan.position}", [DropMessage(orphan.position)])],
        )
        earlier.add(step.number)


def _call_before(step: StepView, call_id: str) -> ToolAction | None:
    made = (action for earlier in step.back_to_first() if earlier is not step for action in earlier.actions)
    return next((action for action in made if action.call_id == call_id), None)
