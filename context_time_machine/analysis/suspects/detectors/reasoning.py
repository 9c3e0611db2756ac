"""Steps where a run rests on the model alone: its own knowledge, its conclusion, or its program.

These are weak signs. They matter in a run that went wrong with no error, and with no tool to check it.
"""

import math
import re
from collections.abc import Iterator

from context_time_machine.analysis.language.excerpts import opening
from context_time_machine.analysis.suspects import phrases
from context_time_machine.analysis.suspects.attempts import attempts_of
from context_time_machine.analysis.suspects.findings import Evidence, Finding
from context_time_machine.analysis.suspects.quotes import from_call, from_reply
from context_time_machine.analysis.suspects.run_view import RunView, StepView
from context_time_machine.providers.shapes import as_dict, as_text

_LEAST_NEW_WORDS = 20
_WORD = re.compile(r"\w{4,}")


def own_knowledge(run: RunView) -> Iterator[Finding]:
    """Each speaker's first reply to bring in much that is new, if later replies build on it."""
    if run.actions:
        return
    first_result = min((attempt.step.number for attempt in attempts_of(run)), default=math.inf)
    last_said = {word: step.number for step in run.steps for word in _words(step.text)}
    given, speakers = set[str](), set[str]()
    for step in run.steps:
        if step.turn.context.hides_history or step.number > first_result:
            return
        given.update(word for message in step.new_messages.values() for word in _words(message.content))
        new = _words(step.text) - given
        given |= new
        is_prose = not step.text.rstrip().endswith("}") and not run.restates_request(step)
        if len(new) >= _LEAST_NEW_WORDS and is_prose and step.speaker not in speakers:
            speakers.add(step.speaker)
            if taken_up := {word for word in new if last_said[word] > step.number}:
                yield Finding(
                    step=step.number,
                    kind="own_knowledge",
                    summary="The reply brings in much that is new, with no tool's result before it, and "
                    "later replies take it up.",
                    evidence=(_line_with_most(taken_up, step),),
                    weight=0.3,
                )


def first_conclusion(run: RunView) -> Iterator[Finding]:
    """In a run that looks nothing up, later steps mostly agree with it."""
    has_lookups = run.actions or any(not (attempt.code or attempt.failed) for attempt in attempts_of(run))
    for step in () if has_lookups or len(run.steps) < 2 else run.steps:
        span = phrases.statement(phrases.CONCLUSION, step.text)
        if span and not run.restates_request(step):
            yield Finding(
                step=step.number,
                kind="conclusion",
                summary="The reply is the first that is worded as a conclusion.",
                evidence=(from_reply(step, *span),),
                weight=0.4,
            )
            return


def programs(run: RunView) -> Iterator[Finding]:
    """A program that runs without an error may still do the wrong thing."""
    for attempt in attempts_of(run):
        if action := attempt.action:
            if action.effect.changes is not None or "\n" not in as_text(
                as_dict(action.arguments).get("code")
            ):
                continue
            evidence = from_call(action)
        elif attempt.code:
            evidence = Evidence(attempt.step.number, "the reply", opening(attempt.code))
        else:
            continue
        yield Finding(
            step=attempt.step.number,
            kind="program",
            summary="The reply holds a program that the model wrote, and that was then run.",
            evidence=(evidence,),
            weight=0.3,
            tool=attempt.tool,
        )


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text[: phrases.LONGEST].lower()))


def _line_with_most(words: set[str], step: StepView) -> Evidence:
    lines = step.text[: phrases.LONGEST].splitlines()
    return Evidence(
        step.number, "the reply", max(map(opening, lines), key=lambda line: len(_words(line) & words))
    )
