"""What a run tried and how it went: tool calls, and code in a reply that another speaker ran."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from weakref import WeakKeyDictionary

from context_time_machine.analysis.actions.arguments import FILE_FIELDS, values_in
from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.actions.failures import (
    error_lines,
    exit_code_in,
    is_program_output,
    opens_with_error_line,
)
from context_time_machine.analysis.language.excerpts import opening, sentence_at
from context_time_machine.analysis.suspects.findings import Evidence
from context_time_machine.analysis.suspects.quotes import from_call, from_result
from context_time_machine.analysis.suspects.run_view import RunView, StepView
from context_time_machine.providers.neutral import Role

# An executor may speak a few turns after the code, once a manager has called on it.
_TURNS_TO_RUN = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class TriedAction:
    step: StepView
    # None for code in a reply.
    action: ToolAction | None
    failed: bool
    # What was tried, and what came back.
    evidence: tuple[Evidence, ...]
    # Equal for the very same call.
    key: tuple[str, str]
    # The code in the reply, if that is what was run.
    code: str = ""

    @property
    def tool(self) -> str | None:
        return self.action.name if self.action else None

    @property
    def program(self) -> str:
        """A shell is one tool, but `git diff` working does not make up for `pytest` failing."""
        return self.action.program if self.action else ""

    @property
    def runs_tests(self) -> bool:
        return bool(self.action and self.action.runs_tests)

    @property
    def changes_state(self) -> bool | None:
        return self.action.effect.changes if self.action else None


_KNOWN: WeakKeyDictionary[RunView, list[TriedAction]] = WeakKeyDictionary()


def attempts_of(run: RunView) -> list[TriedAction]:
    """In order, without the calls whose outcome the record lacks. Made once for a run."""
    if run not in _KNOWN:
        _KNOWN[run] = list(_attempts(run))
    return _KNOWN[run]


def _attempts(run: RunView) -> Iterator[TriedAction]:
    followers = {step.previous: step for step in run.steps}
    for at, step in enumerate(run.steps):
        for action in step.actions:
            if action.result and not action.is_thought:
                yield TriedAction(
                    step=step,
                    action=action,
                    failed=action.failed,
                    evidence=(*from_result(action), from_call(action)) if action.failed else (),
                    key=action.key,
                )
        # Where the agent has tools, an error after plain words was pasted by a user.
        if not step.actions and step.text.strip() and (not run.actions or "```" in step.text):
            later = list(run.steps[at + 1 : at + 1 + _TURNS_TO_RUN])
            yield from islice(_run_by_another(step, followers.get(step), later), 1)


def target_of(action: ToolAction | None) -> object:
    """What a call acts on: the file that it names, or else its first argument that is not prose."""
    values = list(values_in(action.arguments)) if action else []
    files = (value for path, value in values if path.lower().endswith(FILE_FIELDS))
    return next(chain(files, (value for _, value in values if " " not in str(value))), None)


def user_words(step: StepView) -> str | None:
    """What a user last said just before this step. An executor's message is not a user's."""
    if step.previous and any(not action.is_in_reply for action in step.previous.actions):
        return None
    said = (
        message.content
        for message in reversed(step.inputs)
        if message.role is Role.USER and all(part.kind != "tool_result" for part in message.parts)
    )
    return next((text for text in said if not is_program_output(text)), None)


def _run_by_another(
    step: StepView, follower: StepView | None, later: list[StepView]
) -> Iterator[TriedAction]:
    code = "```".join(step.text.split("```")[1:-1]).partition("\n")[2]
    answers = [
        (follower.number, message.utterance.name, message.content)
        for message in (follower.inputs if follower else ())
        if follower and message.role is Role.USER
    ]
    for other in later if code and not answers else ():
        if other.speaker != step.speaker and exit_code_in(other.text) is not None:
            answers.append((other.number, other.speaker, other.text))
        elif "```" in other.text:
            break
    for number, sender, text in answers:
        exit_code = exit_code_in(text)
        failed = opens_with_error_line(text) if exit_code is None else exit_code != 0
        was_run = failed or exit_code is not None
        # A label, as in "Observation: 42", marks a program's output too.
        if text.strip() and (was_run or code or re.match(r"\w{1,20}: ", text)):
            source = f"the message from {sender}" if sender else "the message that followed"
            lines = error_lines(text)
            quote = sentence_at(text, *lines[-1].span()) if lines else opening(text)
            yield TriedAction(
                step=step,
                action=None,
                failed=failed,
                evidence=(Evidence(number, source, quote),),
                key=("", code or step.text),
                code=code if was_run else "",
            )
