"""Draw samples: a few at a time, within the budget, and no faster than the server allows."""

import queue
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from context_time_machine.common.wording import dollars, plural
from context_time_machine.recorder.notices import notify
from context_time_machine.replay.experiments.sampling.failures import Failure
from context_time_machine.replay.experiments.sampling.progress import Bar
from context_time_machine.replay.experiments.sampling.spending import Budget
from context_time_machine.replay.metering.account import ENDED, Account, at_max_calls, at_max_cost
from context_time_machine.replay.metering.bills import Spend, spend_in

_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_ASKED = 0.5, 30, 120
# Pauses in a row before the server is given up, and failures in a row before one subject is.
_PATIENCE = {"limited": 12, "passing": 5}
_MOST_FAILURES = 8
_GRACE_SECONDS = 20
# Adding up so many bills after each call would slow the run.
_MANY_CALLS, _SECONDS_BETWEEN_UPDATES = 200, 0.5


class Subject(ABC):
    """Something that is sampled again and again: a request, or a variant of a fork."""

    def __init__(self) -> None:
        self.errors = self.errors_in_a_row = 0
        # Why it can have no more samples.
        self.error: str | None = None

    def cheapest(self) -> Spend:
        """A sample starts only if so much is left. The meter, not this, keeps it within the caps."""
        return Spend(calls=1)

    @abstractmethod
    def draw(self) -> Failure | None:
        """Take one sample, and keep it. Several threads may be here at once."""


class Halted(Exception):
    """No more samples can be drawn. The message completes "It stopped"."""

    def __init__(self, reason: str, *, is_error: bool = False) -> None:
        super().__init__(reason)
        self.is_error = is_error


_Outcome = Failure | BaseException | None


class _Job(NamedTuple):
    subject: Subject
    calls: int
    # How many pauses there had been when it started.
    pauses: int


@contextmanager
def interrupted_by_any_signal() -> Iterator[None]:
    """If this process simply died, the programs that its other threads had started would go on spending."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    known = (getattr(signal, name) for name in names if hasattr(signal, name))
    fatal = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


class Scheduler:
    """`begin` is called before the first sample, and gives how many to expect. It may raise."""

    def __init__(
        self, budget: Budget, account: Account, width: int, begin: Callable[[], int], *, inline: bool = False
    ) -> None:
        """With `inline`, samples are drawn in the caller's thread, which signals reach."""
        self._account = account
        self.activity = ""
        self._budget, self._begin, self._inline = budget, begin, inline
        self._most_width = self._width = width
        self._bar: Bar | None = None
        self._running: list[_Job] = []
        self._finished: queue.SimpleQueue[tuple[_Job, _Outcome]] = queue.SimpleQueue()
        self._drawn = self._pauses = self._pauses_in_a_row = 0
        self._resume_at = self._shown_at = 0.0

    def collect(self, wanted: Iterable[Subject]) -> None:
        """One sample for each item, unless its subject is given up. Raises Halted."""
        waiting = deque(wanted)
        try:
            while waiting or self._running:
                if waiting and waiting[0].error:
                    waiting.popleft()
                elif waiting and self._may_start(waiting[0]):
                    self._start(waiting.popleft())
                elif failed := self._await_one():
                    waiting.append(failed)
        except KeyboardInterrupt:
            self.close()
            self._account.stop(None, ENDED)
            self._wind_down(_GRACE_SECONDS)
            notify(f"interrupted; the samples so far are kept, and {self._budget.how_to_resume}")
            raise
        except Exception:
            self._wind_down(None)
            raise

    def close(self) -> None:
        if self._bar:
            self._bar.close()

    def _may_start(self, subject: Subject) -> bool:
        account, cheapest = self._account.read(), subject.cheapest()
        most_calls, most_dollars, _ = account.caps
        needed = len(account.calls) + sum(job.calls for job in self._running) + cheapest.calls
        lacks_calls = most_calls is not None and needed > most_calls
        # A sample under way may give back what it has reserved.
        least = round(account.committed + (cheapest.dollars or 0), 10)
        lacks_money = most_dollars is not None and not self._running and least > most_dollars
        fits = not (lacks_calls or lacks_money)
        if not fits and not self._running:
            raise Halted((at_max_calls(account.caps) if lacks_calls else at_max_cost(account)).text)
        # The first reply shows what a call really costs.
        width = 1 if self._budget.max_cost is not None and not self._drawn else self._width
        has_room = fits and len(self._running) < width
        return has_room and self._finished.empty() and time.monotonic() >= self._resume_at

    def _start(self, subject: Subject) -> None:
        self._bar = self._bar or Bar(self._begin())
        self._show()
        job = _Job(subject, subject.cheapest().calls, self._pauses)

        def draw() -> None:
            try:
                self._finished.put((job, subject.draw()))
            except BaseException as error:
                self._finished.put((job, error))

        self._running.append(job)
        if self._inline:
            draw()
        else:
            threading.Thread(target=draw, daemon=True).start()

    def _await_one(self) -> Subject | None:
        """Waits for a sample, or for a pause to end. Returns the subject if it must be tried again."""
        pause = self._resume_at - time.monotonic()
        try:
            job, outcome = self._finished.get(timeout=pause if pause > 0 else None if self._running else 0)
        except queue.Empty:
            return None
        self._settle(job, outcome)
        if isinstance(outcome, BaseException):
            raise outcome
        if outcome:
            self._handle(job, outcome)
        else:
            job.subject.errors_in_a_row = self._pauses_in_a_row = 0
            self._width = min(self._most_width, self._width + (self._drawn % (4 * self._width) == 0))
        self._show()
        return job.subject if outcome else None

    def _settle(self, job: _Job, outcome: _Outcome) -> None:
        self._running.remove(job)
        self._drawn += outcome is None
        job.subject.errors += isinstance(outcome, Failure) and outcome.kind not in (
            "over_budget",
            "unbounded",
        )

    def _handle(self, job: _Job, failure: Failure) -> None:
        subject = job.subject
        if failure.kind in ("over_budget", "unbounded"):
            raise Halted(failure.message, is_error=failure.kind == "unbounded")
        if failure.kind == "fatal":
            raise Halted(f"at an error: {failure.message}", is_error=True)
        subject.errors_in_a_row += failure.kind == "passing"
        if failure.kind == "rejected" or subject.errors_in_a_row >= _MOST_FAILURES:
            subject.error = failure.message
            return
        if (failure.wait or 0) > _LONGEST_ASKED:
            raise Halted(f"when asked to wait {failure.wait:,.0f} seconds: {failure.message}", is_error=True)
        # Calls that were under way together fail together, and count as one.
        if job.pauses == self._pauses:
            self._pauses, self._pauses_in_a_row = self._pauses + 1, self._pauses_in_a_row + 1
            self._width = max(1, self._width // 2) if failure.kind == "limited" else self._width
        if self._pauses_in_a_row > _PATIENCE[failure.kind]:
            raise Halted(f"since the server kept failing: {failure.message}", is_error=True)
        backoff = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** (self._pauses_in_a_row - 1))
        pause = backoff if failure.wait is None else failure.wait
        self._resume_at = max(self._resume_at, time.monotonic() + pause)

    def _wind_down(self, patience: float | None) -> None:
        """Calls under way are paid for, so their replies are worth waiting for."""
        if patience and len(self._running) > self._finished.qsize():
            notify(f"waiting for {plural(len(self._running), 'call')} under way; Ctrl-C again gives them up")
        deadline = patience and time.monotonic() + patience
        with suppress(queue.Empty):
            while self._running:
                self._settle(*self._finished.get(timeout=deadline and max(0, deadline - time.monotonic())))

    def _show(self) -> None:
        pause = self._resume_at - time.monotonic()
        is_recent = time.monotonic() < self._shown_at + _SECONDS_BETWEEN_UPDATES
        if is_recent and pause <= 1 and len(self._account.calls) > _MANY_CALLS:
            return
        spent, self._shown_at = spend_in(self._account), time.monotonic()
        facts = [
            plural(spent.calls, "call"),
            dollars(spent.dollars) if spent.dollars else "",
            f"waiting {pause:.0f}s for the server" if pause > 1 else self.activity,
        ]
        if self._bar:
            self._bar.show(self._drawn, " · ".join(filter(None, facts)))
