"""Arguments and claims whose values stand in no earlier message."""

from collections import Counter
from collections.abc import Iterator

from context_time_machine.analysis.suspects.findings import Finding
from context_time_machine.analysis.suspects.grounding import ExactValue, Grounds, passed_by, stated_in
from context_time_machine.analysis.suspects.quotes import from_call, from_reply
from context_time_machine.analysis.suspects.run_view import RunView
from context_time_machine.common.wording import some_of, squeeze


def unfounded_arguments(run: RunView) -> Iterator[Finding]:
    for step in run.steps:
        grounds = Grounds(run, step)
        # The program that made up a call from a reply's prose may have supplied values of its own.
        for action in (action for action in step.actions if action.is_in_reply and not action.is_hosted):
            if new := grounds.lacks(passed_by(action)):
                yield Finding(
                    step=step.number,
                    kind="unfounded_argument",
                    summary=f"The call to {action.name} passes {_listed(new, grounds)}.",
                    evidence=(from_call(action, new[0].text),),
                    weight=0.6 if grounds.is_striking(new[0]) else 0.3,
                    tool=action.name,
                )


def unfounded_claims(run: RunView) -> Iterator[Finding]:
    """In a run with no tools, a model is meant to speak from what it knows, so none of these stands out."""
    # What a provider's own tool found is in the same reply, or is not shown at all.
    steps = [step for step in run.steps if step.text and not any(call.is_hosted for call in step.actions)]
    claims = {step: stated_in(step.text) for step in steps}
    replies_with = Counter(value.text for values in claims.values() for value in values)
    for step, values in claims.items():
        grounds = Grounds(run, step)
        repeated = {value for value in values if replies_with[value.text] > 1}
        new = grounds.lacks(v for v in values if v.form != "name" or (v in repeated and not run.actions))
        if new:
            is_taken_up = not repeated.isdisjoint(new) and not run.restates_request(step)
            is_notable = is_taken_up or (bool(run.actions) and new[0].form == "link")
            yield Finding(
                step=step.number,
                kind="unfounded_claim",
                summary=f"The reply states {_listed(new, grounds)}.",
                evidence=(from_reply(step, new[0].start, new[0].start + len(new[0].text)),),
                weight=0.5 if run.actions and grounds.is_striking(new[0]) else 0.2 if is_notable else 0.1,
            )


def _listed(values: list[ExactValue], grounds: Grounds) -> str:
    listed = some_of([squeeze(value.text, 60) for value in values])
    verb = "stands" if len(values) == 1 else "stand"
    doubt = f", though the log lacks {grounds.unlogged}" if grounds.lacks_prompt else ""
    return f"{listed}, which {verb} in no earlier message that the agent had{doubt}"
