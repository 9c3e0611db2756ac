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
from context_time_machine.analysis.suspects.phrases import (
    admits_trouble,
    claim_of_doing,
    claim_of_success,
    passes_on,
)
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
    # The agent's call just before it.
    follows: TriedAction | None = None
    # The agent was counting through pages or the like, and went on to the next.
    was_skipped: bool = False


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
        self._latest: TriedAction | None = None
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
            else:
                self._succeed(attempt)
            self._latest = attempt

    def _fail(self, attempt: TriedAction) -> None:
        """After a change, such as an edit, the same call is a new try."""
        for old in self._open:
            old.is_noticed |= _is_same_sort(old.failures[-1], attempt) and old.has_later_reply
        same = (old for old in self._open if old.failures[0].key == attempt.key)
        since = range(self._last_change + 1, attempt.step.number)
        call = next((old for old in same if old.failures[-1].step.number in since), None)
        if call is None:
            call = FailedCall([], follows=self._latest)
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
        if attempt.action and attempt.changes_state and not attempt.action.is_note:
            self._has_made_change = True
        for call in [old for old in self._open if old.failures[-1].step is not attempt.step]:
            failure = call.failures[-1]
            if failure is self._latest and _count_on(call.follows, failure, attempt):
                call.was_skipped = True
            if call.was_skipped and attempt.key != failure.key:
                continue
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
        is_admitted = admits_trouble(step.text)
        for call in list(self._unmentioned):
            if is_admitted or _is_passed_on(call.failures[-1], step.text):
                call.is_noticed = True
                self._unmentioned.remove(call)
        if not is_answer:
            return
        standing = [call for call in self._unmentioned if not (call.success or call.may_be_made_up_for)]
        for call in standing:
            failure = call.failures[-1]
            if failure.changes_state is not False and (deed := claim_of_doing(failure.tool or "", step.text)):
                call.false_claim = from_reply(step, *deed)
                self._unmentioned.clear()
                return
        if claim := claim_of_success(step.text):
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


def _is_passed_on(failure: TriedAction, text: str) -> bool:
    action = failure.action
    if not (action and action.result):
        return False
    return passes_on(action.result.text, " ".join([*words_in_name(action.name), action.text]), text)


def _count_on(before: TriedAction | None, failure: TriedAction, after: TriedAction) -> bool:
    """Whether three calls differ only in one number, which goes up evenly."""
    if not before or before.failed or not before.tool == failure.tool == after.tool:
        return False
    one, two, three = map(_arguments_of, (before, failure, after))
    rows = ((one.get(path), value, three.get(path)) for path, value in two.items())
    match [row for row in rows if not row[0] == row[1] == row[2]]:
        case [(int(a), int(b), int(c))]:
            return c - b == b - a > 0
    return False


def _arguments_of(attempt: TriedAction) -> dict[str, object]:
    return dict(values_in(attempt.action.arguments)) if attempt.action else {}


def _values_if_mostly_changed(one: TriedAction, other: TriedAction) -> list[tuple[object, object]]:
    """A retry puts a value or two right. A call that changes most of them is about something else."""
    old, new = _arguments_of(one), _arguments_of(other)
    changed = [(old[path], new[path]) for path in old if path in new and str(old[path]) != str(new[path])]
    return [pair for pair in changed if isinstance(pair[0], str)] if 2 * len(changed) > len(old) else []


def _may_make_up_for(failure: TriedAction, success: TriedAction) -> bool:
    if failure.runs_tests:
        return not success.changes_state and speaks_of_tests(" ".join(success.key))
    if failure.changes_state:
        # A shell has many ways to make one change, while two tools that write do different jobs.
        return success.changes_state is not False and bool(failure.program or success.program)
    if failure.changes_state is False:
        return True
    return success.changes_state is not False and _may_do_one_job(failure, success)


def _may_do_one_job(one: TriedAction, other: TriedAction) -> bool:
    """For a call whose effect is unknown. Two tools that share neither a word nor their values do not."""
    if not (one.tool and other.tool) or one.program or other.program:
        return True
    values = [set(map(str, _arguments_of(each).values())) for each in (one, other)]
    return values[0] == values[1] or not set(words_in_name(one.tool)).isdisjoint(words_in_name(other.tool))
