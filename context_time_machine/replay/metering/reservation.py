"""A call that has been allowed, until its bill is known."""

import os
import threading
import weakref
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES, token_bounds
from context_time_machine.providers.billing import Bill, Billing, terms_in
from context_time_machine.providers.family import read_error
from context_time_machine.providers.framing.sse import looks_like_events, split_events
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.recorder.core.callers import caller
from context_time_machine.records.format.reader import parse_body
from context_time_machine.replay.metering import bills, presence
from context_time_machine.replay.metering.account import Account, Stop, at_max_cost
from context_time_machine.replay.metering.ceiling import Ceiling, MeteredCall, Offer
from context_time_machine.replay.metering.rates import cost_in, learn_terms

# A gateway gave up, while the model may have gone on.
_TIMED_OUT = (408, 502, 504, 524)
_FREE = Bill((), {})

_of_this_thread = threading.local()


def _reservations_here() -> "weakref.WeakSet[Reservation]":
    reservations: weakref.WeakSet[Reservation] = vars(_of_this_thread).setdefault(
        "reservations", weakref.WeakSet()
    )
    return reservations


def has_calls_in_other_tasks() -> bool:
    """Whether this thread's event loop has others under way."""
    return any(reservation.is_awaited_by_another() for reservation in _reservations_here())


class Reservation:
    """`ceiling` and `offer` are there under a cap on cost. A call that is never settled keeps its reserve."""

    def __init__(
        self,
        id: str,
        call: MeteredCall,
        caller: int,
        account: Account,
        ceiling: Ceiling | None,
        offer: Offer | None,
        held: int | None,
    ) -> None:
        """`held` is the descriptor that shows this process to be alive."""
        self.id, self.call = id, call
        self.changes = offer.changes if offer else {}
        self.limits_the_reply = bool(offer and offer.limit)
        # Set if the reply is not the one that the agent asked for.
        self.stop: Stop | None = None
        self.background_id: str | None = None
        self._account, self._ceiling, self._offer, self._held = account, ceiling, offer, held
        self._pid, self._is_settled = os.getpid(), False
        self._caller = caller
        _reservations_here().add(self)

    def is_awaited_by_another(self) -> bool:
        is_under_way = not (self._is_settled or self.background_id) and self._pid == os.getpid()
        return is_under_way and self._caller != caller()

    def set_reading(self, is_reading: bool) -> None:
        if self._offer and not self._is_settled:
            presence.set_reading(self._account.folder / self.id, is_reading)

    def goes_on_as(self, background_id: str) -> None:
        """Its reply is fetched by a later request."""
        self.background_id = background_id
        self._account.write(in_background=self.id)

    def failed(self, *, was_never_sent: bool = False) -> None:
        if self.background_id is not None:
            return
        if was_never_sent:
            self._settle(_FREE, 0)
        else:
            self._settle(self._estimated_bill({}), None, is_estimate=True)

    def answered(self, status: int, body: bytes, *, is_all: bool = True) -> None:
        """Without `is_all`, more of a stream may follow."""
        if self._is_settled and self.limits_the_reply and status < 300:
            # The client's transport has asked again, with our limit still in the request.
            self._stop_if_cut(self._read(body)[0])
        if self._is_settled or (self.background_id and status >= 300):
            return
        if status >= 300:
            self._refused(status, body)
            return
        reply, is_whole, is_over = self._read(body)
        state = FAMILIES[self.call.api].server_state if self.call.api else None
        is_pending = state and state.is_pending(reply) and as_dict(self.call.request).get("background")
        if is_pending and is_all:
            self.goes_on_as(as_text(reply.get("id")))
        elif is_all or is_over:
            self._replied(reply, is_whole and not read_error(reply))

    def _read(self, body: bytes) -> tuple[Json, bool, bool]:
        """The reply, whether the model has said all, and whether the last event has come."""
        if not (self.call.api and looks_like_events(body)):
            reply = as_dict(parse_body(body))
            return reply, bool(reply), False
        assembler = FAMILIES[self.call.api].assembler()
        return assembler.add_all(split_events(body)), assembler.answered, assembler.done

    def _refused(self, status: int, body: bytes) -> None:
        ceiling, offer = self._ceiling, self._offer
        refusal = read_error(parse_body(body)) or body.decode(errors="replace")
        if status in (400, 422) and ceiling and offer and ceiling.learn_from_refusal(offer, refusal):
            self.stop = Stop("limit_refused", "since the server refused a setting that --max-cost added")
        if status in _TIMED_OUT:
            self.failed()
        else:
            self._settle(_FREE, 0)

    def _replied(self, reply: Json, is_whole: bool) -> None:
        call, ceiling, offer = self.call, self._ceiling, self._offer
        request, counted = as_dict(call.request), bills.usage_in(call.api, reply)
        bill = counted[0].bill(request, reply, counted[1]) if counted else self._estimated_bill(reply)
        if not is_whole or ceiling is None or offer is None:
            self._settle(bill, None, is_estimate=not (is_whole and counted))
        elif counted:
            learn_terms(self._account, call.model, call.url, request, bill.terms)
            cost = cost_in(self._account, bill, call.model, call.url)
            most = cost.dollars if cost.is_whole else max(offer.dollars, cost.dollars or 0)
            self._settle(bill, most, **self._learned(ceiling, reply, *counted))
        else:
            most = min(offer.dollars, ceiling.cost_with(offer.input_tokens, self._bytes_shown(reply)))
            self._settle(bill, None if ceiling.may_reason_unseen else most, is_estimate=True)
        self._stop_if_cut(reply)

    def _stop_if_cut(self, reply: Json) -> None:
        offer, counted = self._offer, bills.usage_in(self.call.api, reply)
        if offer and offer.limit:
            allowed = offer.limit * token_bounds.choice_count(as_dict(self.call.request))
            if FAMILIES[self.call.api or ""].reached_limit(reply) or (
                counted and counted[1].output_tokens == allowed
            ):
                reason = f", which cut a reply short at {offer.limit:,} tokens"
                self.stop = at_max_cost(self._account.read(), reason)

    def _estimated_bill(self, reply: Json) -> Bill:
        terms = terms_in(as_dict(self.call.request), reply)
        return bills.estimated_bill(self.call.size, self._bytes_shown(reply), terms)

    def _bytes_shown(self, reply: Json) -> int:
        said = FAMILIES[self.call.api].read_reply(reply).utterances if self.call.api else []
        # A tool call has tokens around its name and arguments.
        return sum(len(part.render().encode(errors="replace")) + 20 for one in said for part in one.parts)

    def _learned(self, ceiling: Ceiling, reply: Json, billing: Billing, usage: Usage) -> dict[str, Any]:
        pieces = [piece.fingerprint for piece in ceiling.pieces]
        counted = {"server": ceiling.server, "pieces": pieces, "tokens": usage.input_tokens}
        is_its_own_count = billing.counts_the_request(reply)
        return {
            "counted": counted if is_its_own_count else None,
            "stored": billing.stored_tokens(reply, usage),
        }

    def _settle(
        self, bill: Bill, dollars: float | None, *, is_estimate: bool = False, **learned: Any
    ) -> None:
        """`dollars` is the most that it cost, or None for all that was reserved."""
        if self._is_settled or os.getpid() != self._pid:
            return
        self._is_settled = True
        reserved = self._offer.dollars if self._offer else 0
        self._account.write(
            bill=self.id,
            dollars=reserved if dollars is None else dollars,
            tokens=0 if is_estimate else bill.tokens,
            is_estimate=is_estimate,
            **bill.to_dict(),
            **learned,
        )
        if self._held is not None:
            os.close(self._held)
