"""What a reply or a user says that points at a step: a guess, giving up, a bare claim, a correction."""

import re
from collections.abc import Iterator

from context_time_machine.analysis.actions.origins import origins_of
from context_time_machine.analysis.language.excerpts import sentence_at
from context_time_machine.analysis.suspects import phrases
from context_time_machine.analysis.suspects.attempts import attempts_of, user_words
from context_time_machine.analysis.suspects.findings import Evidence, Finding
from context_time_machine.analysis.suspects.quotes import from_reply
from context_time_machine.analysis.suspects.run_view import RunView, StepView
from context_time_machine.providers.neutral import Role

_ADMISSIONS = (
    (phrases.STAND_IN_DATA, "stand_in_data", "The reply speaks of data that is not real.", 0.4),
    (phrases.GUESS, "guess", "The reply speaks of a guess or an assumption.", 0.4),
    (phrases.GIVING_UP, "giving_up", "The reply says that something could not be done.", 0.3),
)
_PASSED = re.compile(r"\b(?:passed|passing|green|succe\w+ful)\b|^ok\b.", re.IGNORECASE | re.MULTILINE)


def admissions(run: RunView) -> Iterator[Finding]:
    for step in run.steps:
        for pattern, kind, summary, weight in _ADMISSIONS:
            found = pattern.search(step.text, 0, phrases.LONGEST)
            # A task may well ask for mock data.
            if found and not origins_of(run.session).find(found[0], step.number).origin:
                evidence = (from_reply(step, *found.span()),)
                yield Finding(step=step.number, kind=kind, summary=summary, evidence=evidence, weight=weight)


def bare_claims(run: RunView) -> Iterator[Finding]:
    """A reply says that it did or checked something, before any call that could have done so."""
    worked = {attempt.step for attempt in attempts_of(run) if not attempt.failed}
    has_checked = False
    for step in run.steps:
        context = step.turn.context
        is_under_way = not step.previous and any(message.is_tool_result for message in step.inputs)
        may_change = any(action.effect.changes is not False for action in step.actions)
        if context.may_hold_more or is_under_way or may_change:
            return
        has_checked |= step in worked or any(not action.failed for action in step.actions)
        if (run.actions or context.tools) and (claim := phrases.statement(phrases.CLAIM_OF_DEED, step.text)):
            yield _bare_claim(step, claim, "done, but no call up to it seems to change state", 0.5)
        elif not has_checked and (claim := phrases.statement(phrases.CLAIM_OF_CHECKING, step.text)):
            yield _bare_claim(step, claim, "checked, but the record shows no call that worked before it", 0.3)


def untested_claims(run: RunView) -> Iterator[Finding]:
    """A reply says that tests pass, before any call that could have run them and any word that they do."""
    for step in run.steps if run.actions else ():
        may_test = (action.runs_tests or action.effect.changes is None for action in step.actions)
        was_told = (
            _PASSED.search(message.content) for message in step.inputs if message.role is not Role.SYSTEM
        )
        if step.turn.context.may_hold_more or any(may_test) or any(was_told):
            return
        if claim := phrases.statement(phrases.CLAIM_OF_PASSING_TESTS, step.text):
            yield Finding(
                step=step.number,
                kind="bare_claim",
                summary="The reply says that tests pass, but no call up to it seems to run any.",
                evidence=(from_reply(step, *claim),),
                weight=0.6,
            )


def _bare_claim(step: StepView, claim: tuple[int, int], what: str, weight: float) -> Finding:
    return Finding(
        step=step.number,
        kind="bare_claim",
        summary=f"The reply says that something was {what}.",
        evidence=(from_reply(step, *claim),),
        weight=weight,
    )


def corrections(run: RunView) -> Iterator[Finding]:
    """The suspect is the latest change since the user spoke before, or else the reply that was answered."""
    changes: dict[str, StepView] = {}
    for step in run.steps:
        if step.previous and (said := user_words(step)):
            suspect = changes.pop(step.agent, step.previous)
            if found := phrases.CORRECTION.search(said, 0, 500):
                yield Finding(
                    step=suspect.number,
                    kind="correction",
                    summary="The user objects in their next message.",
                    evidence=(Evidence(step.number, "the user's message", sentence_at(said, *found.span())),),
                    weight=0.5,
                )
        if any(action.effect.changes for action in step.actions):
            changes[step.agent] = step
