"""Follow each failed call: was it retried, put right, owned up to, or covered by a claim of success?"""

import re
from collections import defaultdict, deque
from dataclasses import dataclass

from context_time_machine.analysis.actions.arguments import values_in
from context_time_machine.analysis.actions.commands import speaks_of_tests
from context_time_machine.analysis.actions.origins import origins_of
from context_time_machine.analysis.language.tokens import words_in_name
from context_time_machine.analysis.suspects.attempts import TriedAction, attempts_of, target_of, user_words
from context_time_machine.analysis.suspects.findings import Evidence
from context_time_machine.analysis.suspects.phrases import admits_trouble, claim_of_success
from context_time_machine.analysis.suspects.quotes import from_reply
from context_time_machine.analysis.suspects.run_view import RunView, StepView

# This bounds the work for each later call.
_MOST_OPEN = 100


@dataclass(eq=False)
class FailedCall:
    """A call that failed, with its unchanged retries."""

    failures: list[TriedAction]
    # The first later call that worked, and was of its sort or did its job.
    success: TriedAction | None = None
    # Some other call with the like effect worked later, and may have made up for it.
    may_be_made_up_for: bool = False
    # A reply spoke of trouble, or a call of its sort was tried again.
    is_noticed: bool = False
    has_later_reply: bool = False
    # A reply that claimed success while it stood.
    false_claim: Evidence | None = None
    # It is not known to be a change, and the success that was claimed may be that of one that had worked.
    is_beside_the_point: bool = False


def failed_calls_of(run: RunView) -> list[FailedCall]:
    by_step: dict[StepView, list[TriedAction]] = defaultdict(list)
    for attempt in attempts_of(run):
        by_step[attempt.step].append(attempt)
    watches: dict[str, _FailureWatch] = defaultdict(lambda: _FailureWatch(run))
    for step in run.steps:
        watches[step.agent].see(step, by_step[step])
    return [call for watch in watches.values() for call in watch.failed_calls]


class _FailureWatch:
    """Show it each step of one agent, in order."""

    def __init__(self, run: RunView) -> None:
        self._run = run
        self.failed_calls: list[FailedCall] = []
        self._open: deque[FailedCall] = deque()
        # Those since the user last spoke, of which no reply has said anything.
        self._unmentioned: deque[FailedCall] = deque(maxlen=_MOST_OPEN)
        self._last_request = self._last_change = -1
        # Since the user last spoke.
        self._has_made_change = False

    def see(self, step: StepView, attempts: list[TriedAction]) -> None:
        for call in self._open if step.reply else ():
            call.has_later_reply = True
        if (self._open or self._has_made_change) and user_words(step):
            self._has_made_change = False
            self._last_request = step.number
            self._unmentioned.clear()
        if self._unmentioned and step.text:
            self._read_reply(step, is_answer=not attempts and not step.actions)
        for attempt in attempts:
            if attempt.failed:
                self._fail(attempt)
                continue
            if self._open:
                self._succeed(attempt)
            if attempt.action and attempt.changes_state and not attempt.action.is_note:
                self._has_made_change = True

    def _fail(self, attempt: TriedAction) -> None:
        """After a change, such as an edit, the same call is a new try."""
        for old in self._open:
            old.is_noticed |= _is_same_sort(old.failures[-1], attempt) and old.has_later_reply
        same = (old for old in self._open if old.failures[0].key == attempt.key)
        since = range(self._last_change + 1, attempt.step.number)
        call = next((old for old in same if old.failures[-1].step.number in since), None)
        if call is None:
            call = FailedCall([])
            self.failed_calls.append(call)
            if len(self._open) == _MOST_OPEN:
                # We stop following the oldest, so we may not say that nothing made up for it.
                self._open.popleft().may_be_made_up_for = True
            self._open.append(call)
        call.failures.append(attempt)
        call.has_later_reply = False
        self._unmentioned.append(call)

    def _succeed(self, attempt: TriedAction) -> None:
        if attempt.changes_state is not False:
            self._last_change = attempt.step.number
        for call in [old for old in self._open if old.failures[-1].step is not attempt.step]:
            failure = call.failures[-1]
            if self._mends(failure, attempt):
                call.success = attempt
                self._open.remove(call)
            else:
                call.may_be_made_up_for |= _may_make_up_for(failure, attempt)

    def _mends(self, failure: TriedAction, success: TriedAction) -> bool:
        is_same_sort = _is_same_sort(failure, success)
        if failure.program or not failure.changes_state:
            return is_same_sort
        old, new = target_of(failure.action), target_of(success.action)
        if not is_same_sort:
            shares_word = not set(words_in_name(failure.tool or "")).isdisjoint(
                words_in_name(success.tool or "")
            )
            is_file = bool(re.fullmatch(r"[^@]*[/.][^@]*", str(old)[:200]))
            return bool(success.changes_state and old) and old == new and (shares_word or is_file)
        if self._last_request > failure.step.number:
            return True
        # Asked to refund two orders, the agent does not mend one refund by making the other.
        origins = origins_of(self._run.session)
        return not any(
            all(origins.find(value, failure.step.number).origin for value in pair)
            for pair in ([(old, new)] if old != new else _values_if_mostly_changed(failure, success))
        )

    def _read_reply(self, step: StepView, *, is_answer: bool) -> None:
        if admits_trouble(step.text):
            for call in self._unmentioned:
                call.is_noticed = True
            self._unmentioned.clear()
        elif is_answer and (claim := claim_of_success(step.text)):
            standing = [call for call in self._unmentioned if not (call.success or call.may_be_made_up_for)]
            for call in standing if self._has_made_change else ():
                failure = call.failures[-1]
                call.is_beside_the_point = not (
                    failure.changes_state or failure.program or failure.runs_tests
                )
            if standing := [call for call in standing if not call.is_beside_the_point]:
                standing[-1].false_claim = from_reply(step, *claim)
            self._unmentioned.clear()


def _is_same_sort(one: TriedAction, other: TriedAction) -> bool:
    return (one.tool, one.program) == (other.tool, other.program)


def _values_if_mostly_changed(one: TriedAction, other: TriedAction) -> list[tuple[object, object]]:
    """A retry puts a value or two right. A call that changes most of them is about something else."""
    old, new = (dict(values_in(each.action.arguments)) if each.action else {} for each in (one, other))
    changed = [(old[path], new[path]) for path in old if path in new and str(old[path]) != str(new[path])]
    return [pair for pair in changed if isinstance(pair[0], str)] if 2 * len(changed) > len(old) else []


def _may_make_up_for(failure: TriedAction, success: TriedAction) -> bool:
    if failure.runs_tests:
        return not success.changes_state and speaks_of_tests(" ".join(success.key))
    if failure.changes_state:
        # A shell has many ways to make one change, while two tools that write do different jobs.
        return success.changes_state is not False and bool(failure.program or success.program)
    return failure.changes_state is False or success.changes_state is not False
