"""The one place where a live call is allowed, made to wait, or refused."""

import os
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import dollars
from context_time_machine.providers.billing import terms_in
from context_time_machine.recorder.core.scope import NOWHERE
from context_time_machine.recorder.http.handlers import running_caller
from context_time_machine.recorder.http.messages import Caller
from context_time_machine.recorder.processes import other_languages
from context_time_machine.replay.destination import without_login
from context_time_machine.replay.metering import presence
from context_time_machine.replay.metering.account import Account, Step, Stop, at_max_cost
from context_time_machine.replay.metering.ceiling import Ceiling, MeteredCall, Offer, Unbounded
from context_time_machine.replay.metering.reservation import Reservation

_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.05
# How long another call is waited for.
_SECONDS_FOR_A_REPLY = 900
# A stream ends only when the agent reads on, which it may do only after the call that is waiting.
_SECONDS_UNREAD = 1


class Share(NamedTuple):
    """One fork's part in an account, as plain data that its processes are handed."""

    folder: str
    fork: str
    max_steps: int

    @classmethod
    def new(cls, account: Account, max_steps: int) -> "Share":
        return cls(str(account.folder), os.urandom(6).hex(), max_steps)


class Meter:
    """`refuse` gives the exception for a refused call. With a share, its fork then makes no more."""

    def __init__(
        self,
        account: Account,
        refuse: Callable[[Stop], BaseException],
        share: Share | None = None,
        *,
        is_in_a_child: bool = False,
    ) -> None:
        self.account = account
        # The calls whose replies are being made in the background, by the reply's id or its URL.
        self.in_background: dict[str, Reservation] = {}
        self._refuse, self._share, self._is_in_a_child = refuse, share, is_in_a_child
        self._fork = share.fork if share else None

    @property
    def stop(self) -> Stop | None:
        return self.account.read().stop_of(self._fork)

    def stopped(self, stop: Stop) -> BaseException:
        if self._share:
            self.account.stop(self._fork, stop._replace(is_in_a_child=self._is_in_a_child))
        return self._refuse(self.stop or stop)

    def admit(self, call: MeteredCall, step: Step | None, caller: Caller) -> Reservation:
        for outcome in self.admission(call, step, caller, is_async=False):
            if isinstance(outcome, Reservation):
                return outcome
            time.sleep(outcome)
        raise AssertionError

    def admit_unseen(self, calls: str, step: Step) -> None:
        """For a call of which neither the request nor the reply can be read. `calls` names its kind."""
        if "WebSocket" in calls:
            self.refuse_if_capped(f"{calls} cannot be counted; use the HTTP API")
        if calls == other_languages.CALLS:
            self.refuse_if_capped(f"{calls} cannot be counted; make them from Python, or run without a cap")
        counted_as = None if "embedding" in calls else step
        self.admit(MeteredCall(calls), counted_as, running_caller(NOWHERE)).failed()

    def refuse_if_capped(self, problem: str) -> None:
        """For something that could make any number of calls unseen."""
        if self.account.caps.are_set:
            raise self.stopped(Stop("unbounded", f"since its caps could not hold: {problem}"))

    def admission(
        self, call: MeteredCall, step: Step | None, caller: Caller, *, is_async: bool
    ) -> Iterator[float | Reservation]:
        """Gives seconds to wait for as long as other calls hold the money, and then the reservation."""
        account, pause = self.account.read(), _FIRST_PAUSE
        try:
            ceiling = None if account.caps.dollars is None else Ceiling(call, account)
            while True:
                line = self._line(call, step, caller)
                if stop := account.read().obstacle(line):
                    raise self.stopped(stop)
                offer, must_wait = self._offer(ceiling, caller, is_async) if ceiling else (None, False)
                if must_wait:
                    yield (pause := min(2 * pause, _LONGEST_PAUSE))
                elif reservation := self._reserve(line, call, caller, ceiling, offer):
                    yield reservation
                    return
        except Unbounded as error:
            raise self.stopped(Stop("unbounded", f"since {error}")) from None

    def _line(self, call: MeteredCall, step: Step | None, caller: Caller) -> Json:
        url = without_login(call.url).partition("?")[0]
        return {
            "call": os.urandom(8).hex(),
            "fork": self._fork,
            "step": step,
            "max_steps": self._share and self._share.max_steps,
            "dollars": 0,
            "size": call.size,
            "priced_as": None if call.request is None else [call.model, url, terms_in(call.request)],
            "by": [os.getpid(), caller.thread, caller.id],
            "time": time.time(),
        }

    def _offer(self, ceiling: Ceiling, caller: Caller, is_async: bool) -> tuple[Offer | None, bool]:
        """A call waits rather than have its reply limited for the sake of money that may come back."""
        account = self.account
        under_way, committed = account.snapshot()
        room = (account.caps.dollars or 0) - committed
        returning = sum(other["dollars"] for other in under_way if self._will_end(other, caller, is_async))
        offer = ceiling.within(room)
        if offer and offer.limit is None:
            return offer, False
        if returning and (not offer or offer.is_tight or ceiling.unlimited().dollars <= room + returning):
            return None, True
        if offer is None:
            reason = f": the next call needs {dollars(ceiling.least())} set aside"
            raise self.stopped(at_max_cost(account, reason))
        return offer, False

    def _will_end(self, other: Json, caller: Caller, is_async: bool) -> bool:
        pid, thread, task = other["by"]
        is_held_up = task == caller.id or (not is_async and thread == caller.thread)
        path = self.account.folder / other["call"]
        return (
            not (pid == os.getpid() and is_held_up)
            and time.time() < other["time"] + _SECONDS_FOR_A_REPLY
            and presence.seconds_unread(path) < _SECONDS_UNREAD
            and presence.is_present(path, pid)
        )

    def _reserve(
        self, line: Json, call: MeteredCall, caller: Caller, ceiling: Ceiling | None, offer: Offer | None
    ) -> Reservation | None:
        """None if another call came first."""
        account = self.account
        held = presence.show(account.folder / line["call"]) if offer else None
        was_written = account.write(**line | {"dollars": offer.dollars if offer else 0})
        if line["call"] in account.read().calls:
            return Reservation(line["call"], call, caller.id, account, ceiling, offer, held)
        if held is not None:
            os.close(held)
        if not was_written:
            raise self.stopped(Stop("unbounded", f"since its calls could not be counted in {account.folder}"))
        return None
