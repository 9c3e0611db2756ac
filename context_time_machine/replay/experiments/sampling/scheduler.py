"""Draw samples: a few at a time, within the budget, and no faster than the server allows."""

import math
import queue
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import NamedTuple, cast

from context_time_machine.common.errors import BadInput, Cancelled
from context_time_machine.common.wording import dollars, plural
from context_time_machine.records.format.layout import Directory, store_root
from context_time_machine.replay.callbacks import POLL_SECONDS, Callbacks, Progress, Quote
from context_time_machine.replay.experiments.sampling.failures import SampleFailure
from context_time_machine.replay.experiments.sampling.sample_cache import SampleCache
from context_time_machine.replay.experiments.sampling.spending import Budget
from context_time_machine.replay.metering.account import CANCELLED, ENDED, at_max_calls, at_max_cost
from context_time_machine.replay.metering.bills import Spend, spend_in

CONCURRENCY = 4

_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_ASKED = 0.5, 30, 120
# Pauses in a row before the server is given up, and failures in a row before one subject is.
_PATIENCE = {"limited": 12, "passing": 5}
_MOST_FAILURES = 8
_SECONDS_AFTER_INTERRUPT = 20
# Adding up so many bills after each call would slow the run.
_MANY_CALLS, _SECONDS_BETWEEN_UPDATES = 200, 0.5


class Subject(ABC):
    """Something that is sampled again and again: a request, or a variant of a fork."""

    # How long a sample that is under way is waited for, once the work is cancelled.
    seconds_after_cancel: float = 2

    def __init__(self) -> None:
        self.errors = self.errors_in_a_row = 0
        # Why it can have no more samples.
        self.error: str | None = None

    def cheapest(self) -> Spend:
        """A sample starts only if so much is left. The meter, not this, keeps it within the caps."""
        return Spend(calls=1)

    def prepare(self) -> None:  # noqa: B027
        """Called before each sample, in the scheduler's own thread."""

    @abstractmethod
    def draw(self) -> SampleFailure | None:
        """Take one sample, and keep it. Several threads may be here at once."""


class Halted(Exception):
    """No more samples can be drawn. The message completes "It stopped"."""

    def __init__(self, reason: str, *, is_error: bool = False) -> None:
        super().__init__(reason)
        self.is_error = is_error


_Outcome = SampleFailure | BaseException | None


class _Draw(NamedTuple):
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
    """One budget, one account and one consent, for any number of samplers. Making it sends nothing."""

    def __init__(self, budget: Budget, directory: Directory) -> None:
        self.budget, self.account = budget, budget.open_account()
        self.activity = ""
        # Why the latest `collect` ended early, for a caller whose experiment has caught that.
        self.halted: Halted | None = None
        # The samplers' connections, which are closed with the scheduler.
        self.resources = ExitStack()
        self._root, self._caches = store_root(directory), dict[str, SampleCache]()
        self._quote: Quote | None = None
        self._has_consent = False
        self._running: list[_Draw] = []
        self._finished: queue.SimpleQueue[tuple[_Draw, _Outcome]] = queue.SimpleQueue()
        self._drawn = self._pauses = self._pauses_in_a_row = 0
        self._resume_at = self._shown_at = 0.0

    def cache_of(self, record_id: str) -> SampleCache:
        if record_id not in self._caches:
            self._caches[record_id] = SampleCache(self._root, record_id)
            if self._has_consent:
                self._caches[record_id].begin_writing(self.callbacks.notice)
        return self._caches[record_id]

    @contextmanager
    def running(
        self,
        quote: Quote,
        callbacks: Callbacks,
        *,
        samples: int | None = None,
        width: int = CONCURRENCY,
        inline: bool = False,
    ) -> Iterator[None]:
        """`collect` works inside this. Consent is asked only once a sample is needed.

        `samples` are those to expect, if not one for each call. `width` is the default concurrency. With
        `inline`, samples are drawn in the caller's thread, which signals reach.
        """
        if self._quote is not None:
            raise BadInput("this plan has been run already; make another")
        self._quote, self.callbacks, self._inline = quote, callbacks, inline
        self._expected = quote.calls if samples is None else samples
        self._most_width = self._width = self.budget.concurrency or width
        with self.resources, closing(self.account):
            yield
        # A run that needed no new sample may have finished with its old ones.
        if not self._has_consent and not self.budget.fresh:
            for cache in self._caches.values():
                cache.flush(callbacks.notice)

    def collect(self, wanted: Iterable[Subject]) -> None:
        """One sample for each item, unless its subject is given up. Raises Halted."""
        waiting, self.halted = deque(wanted), None
        try:
            while waiting or self._running:
                self.callbacks.raise_if_cancelled()
                if waiting and waiting[0].error:
                    waiting.popleft()
                elif waiting and self._may_start(waiting[0]):
                    self._start(waiting.popleft())
                elif failed := self._await_one():
                    waiting.append(failed)
        except KeyboardInterrupt:
            self.account.stop(None, ENDED)
            if len(self._running) > self._finished.qsize():
                calls = plural(len(self._running), "call")
                self.callbacks.notice(f"waiting for {calls} under way; Ctrl-C again gives them up")
            self._wind_down(_SECONDS_AFTER_INTERRUPT)
            self.callbacks.notice(
                f"interrupted; the samples so far are kept, and {self.budget.how_to_resume}"
            )
            raise
        except Cancelled:
            self.account.stop(None, CANCELLED)
            self._wind_down(math.inf)
            self.halted = Halted(CANCELLED.text)
            raise self.halted from None
        except Exception as error:
            self.halted = error if isinstance(error, Halted) else None
            self._wind_down(math.inf)
            raise

    def _may_start(self, subject: Subject) -> bool:
        account, cheapest = self.account.read(), subject.cheapest()
        most_calls, most_dollars, _ = account.caps
        needed = len(account.calls) + sum(draw.calls for draw in self._running) + cheapest.calls
        lacks_calls = most_calls is not None and needed > most_calls
        # A sample under way may give back what it has reserved.
        least = round(account.committed + (cheapest.dollars or 0), 10)
        lacks_money = most_dollars is not None and not self._running and least > most_dollars
        fits = not (lacks_calls or lacks_money)
        if not fits and not self._running:
            raise Halted((at_max_calls(account.caps) if lacks_calls else at_max_cost(account)).text)
        # The first reply shows what a call really costs.
        width = 1 if self.budget.max_cost is not None and not self._drawn else self._width
        has_room = fits and len(self._running) < width
        return has_room and self._finished.empty() and time.monotonic() >= self._resume_at

    def _start(self, subject: Subject) -> None:
        if not self._has_consent:
            self.callbacks.require_consent(lambda: cast(Quote, self._quote))
            for cache in self._caches.values():
                cache.begin_writing(self.callbacks.notice)
            self._has_consent = True
            self.callbacks.raise_if_cancelled()
        subject.prepare()
        self._show()
        draw = _Draw(subject, subject.cheapest().calls, self._pauses)

        def work() -> None:
            try:
                self._finished.put((draw, subject.draw()))
            except BaseException as error:
                self._finished.put((draw, error))

        self._running.append(draw)
        if self._inline:
            work()
        else:
            threading.Thread(target=work, daemon=True).start()

    def _await_one(self) -> Subject | None:
        """Waits for a sample, or for a pause to end. Returns the subject if it must be tried again."""
        pause = self._resume_at - time.monotonic()
        timeout = pause if pause > 0 else None if self._running else 0
        if self.callbacks.is_cancelled and timeout != 0:
            timeout = min(timeout or POLL_SECONDS, POLL_SECONDS)
        try:
            draw, outcome = self._finished.get(timeout=timeout)
        except queue.Empty:
            return None
        self._settle(draw, outcome)
        if isinstance(outcome, BaseException):
            raise outcome
        if outcome:
            self._handle(draw, outcome)
        else:
            draw.subject.errors_in_a_row = self._pauses_in_a_row = 0
            self._width = min(self._most_width, self._width + (self._drawn % (4 * self._width) == 0))
        self._show()
        return draw.subject if outcome else None

    def _settle(self, draw: _Draw, outcome: _Outcome) -> None:
        self._running.remove(draw)
        self._drawn += outcome is None
        draw.subject.errors += isinstance(outcome, SampleFailure) and not outcome.is_our_stop

    def _handle(self, draw: _Draw, failure: SampleFailure) -> None:
        subject = draw.subject
        if failure.is_our_stop:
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
        if draw.pauses == self._pauses:
            self._pauses, self._pauses_in_a_row = self._pauses + 1, self._pauses_in_a_row + 1
            self._width = max(1, self._width // 2) if failure.kind == "limited" else self._width
        if self._pauses_in_a_row > _PATIENCE[failure.kind]:
            raise Halted(f"since the server kept failing: {failure.message}", is_error=True)
        backoff = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** (self._pauses_in_a_row - 1))
        pause = backoff if failure.wait is None else failure.wait
        self._resume_at = max(self._resume_at, time.monotonic() + pause)

    def _wind_down(self, patience: float) -> None:
        """Calls under way are paid for, so their replies are worth waiting for."""
        deadline = time.monotonic() + patience
        while self._running and time.monotonic() < deadline:
            if self.callbacks.cancelled:
                wait = max(draw.subject.seconds_after_cancel for draw in self._running)
                deadline = min(deadline, time.monotonic() + wait)
            with suppress(queue.Empty):
                self._settle(*self._finished.get(timeout=POLL_SECONDS))

    def _show(self) -> None:
        if not self.callbacks.progress:
            return
        pause = self._resume_at - time.monotonic()
        is_recent = time.monotonic() < self._shown_at + _SECONDS_BETWEEN_UPDATES
        if is_recent and pause <= 1 and len(self.account.calls) > _MANY_CALLS:
            return
        spent, self._shown_at = spend_in(self.account), time.monotonic()
        facts = [
            plural(spent.calls, "call"),
            dollars(spent.dollars) if spent.dollars else "",
            f"waiting {pause:.0f}s for the server" if pause > 1 else self.activity,
        ]
        # A search may outrun its estimate.
        total = self._expected if self._drawn <= self._expected else self._drawn + 1
        self.callbacks.progress(Progress(self._drawn, total, " · ".join(filter(None, facts))))
