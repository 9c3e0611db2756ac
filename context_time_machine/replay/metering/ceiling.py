"""The most that one call can cost, and the limit on its reply that brings that under a sum."""

import math
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from context_time_machine.analysis.tokens.pricing import Rates
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES, token_bounds
from context_time_machine.providers.billing import terms_in
from context_time_machine.providers.endpoints import generates_no_tokens, model_in_url
from context_time_machine.providers.family import Family
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.recorder.core.guards import address_of
from context_time_machine.replay.metering.account import Account
from context_time_machine.replay.metering.rates import likely_terms, listed_name, listing_of

# The largest that models have, for one whose own is not listed.
_LONGEST_REPLY = 1_000_000
_OTHER_WAY = "use --max-calls instead"


class Unbounded(BadInput):
    """A call's cost has no bound that we know. The message names the fix."""


@dataclass(frozen=True)
class MeteredCall:
    """`api` is None unless it makes a reply. `request` is None if its cost cannot be read from it."""

    label: str
    url: str = ""
    api: str | None = None
    request: Json | None = None
    size: int = 0
    features: str = ""
    # A signed body cannot.
    can_be_changed: bool = True

    @cached_property
    def model(self) -> str:
        return as_text(as_dict(self.request).get("model")) or model_in_url(self.url) or ""

    @property
    def is_stream(self) -> bool:
        return bool(as_dict(self.request).get("stream"))


class Offer(NamedTuple):
    """A way to make a call. `limit` is the one that we put on its reply, if any."""

    dollars: float
    input_tokens: int
    changes: Json
    limit: int | None = None
    # Whether more money would allow a longer reply.
    is_tight: bool = False


class _Attempt(NamedTuple):
    """A model that may be billed for a call: its own, or one that the server falls back on."""

    # On each of the terms that may apply.
    rates: list[Rates]
    # Only a fallback has one that the request's limit does not replace.
    own_limit: int = 0


class Ceiling:
    """Making one raises Unbounded."""

    def __init__(self, call: MeteredCall, account: Account) -> None:
        self.call, self.account = call, account
        self._family = FAMILIES[call.api] if call.api else None
        if call.request is None or (self._family and not self._family.limit_fields):
            raise Unbounded(f"--max-cost cannot bound the cost of {call.label}; {_OTHER_WAY}")
        self._request, self._name = call.request, listed_name(account, call.model)
        self._dearer_units = token_bounds.dearer_units(call.request)
        self._predicted_tokens = token_bounds.predicted_tokens(call.request)
        self._choices = token_bounds.choice_count(call.request)
        self._own_limit = token_bounds.own_limit(self._family, call.request) if self._family else None
        self._can_be_limited = call.api is not None and call.can_be_changed
        self._attempts = [_Attempt(self._rates_of(call.model, call.request))] + [
            _Attempt(self._rates_of_fallback(fallback), fallback.limit)
            for fallback in token_bounds.fallbacks_of(call.request)
        ]
        if parts := token_bounds.open_ended_parts(call.request):
            raise Unbounded(
                f"--max-cost cannot bound what the provider bills for {', '.join(parts)}; "
                f"take that out of the request, as with --set, or {_OTHER_WAY}"
            )
        if token_bounds.bills_for_searches(self._name):
            raise Unbounded(f"--max-cost cannot bound what {call.model} bills for its searches; {_OTHER_WAY}")
        self.pieces = token_bounds.pieces_of(call.request, self._name, account.stored)
        self.least()

    @property
    def server(self) -> str:
        """Tokens are counted alike, and the same limits taken, wherever this is the same."""
        return f"{self.call.model} at {address_of(self.call.url)} by {self.call.api}"

    @property
    def may_reason_unseen(self) -> bool:
        return self.call.api is None or token_bounds.may_reason_unseen(self._name, self._request)

    def input_tokens(self) -> int:
        """A request that the server has counted bounds all the pieces that it shares with this one."""
        # A conversation grows while its name stays.
        link = self._family.server_state.link(self._request) if self._family else None
        earlier = [] if link and link.conversation else self.account.counted.copy()
        bounds = [
            self._beyond(call["pieces"]) + call["tokens"] for call in earlier if call["server"] == self.server
        ]
        return self._or_the_window(min([self._beyond([]), *bounds]))

    def cost_with(self, input_tokens: int, output_tokens: int) -> float:
        first, *fallbacks = self._attempts
        dollars = self._most_for(first, input_tokens, output_tokens + self._predicted_tokens)
        written = output_tokens
        for attempt in fallbacks:
            # It has a tokenizer of its own, and may be given what the others wrote before they declined.
            limit = attempt.own_limit or output_tokens
            dollars += self._most_for(attempt, self._or_the_window(self._beyond([])) + written, limit)
            written += limit
        return dollars

    def unlimited(self) -> Offer:
        tokens, longest = self.input_tokens(), self._longest_reply
        return Offer(self.cost_with(tokens, longest * self._choices), tokens, self._asking_for_usage)

    def least(self) -> float:
        if not self._can_be_limited:
            return self.unlimited().dollars
        shortest = min(self._longest_reply, token_bounds.lowest_limit(self._request))
        return self.cost_with(self.input_tokens(), shortest * self._choices)

    def within(self, room: float) -> Offer | None:
        unlimited = self.unlimited()
        if unlimited.dollars <= room:
            return unlimited
        if self._family is None or self.least() > room:
            return None
        tokens = unlimited.input_tokens
        name, accepted = self._accepted_limit(self._family, tokens)
        affordable = bisect_right(
            range(1, accepted + 1), room, key=lambda limit: self.cost_with(tokens, limit * self._choices)
        )
        limit = max(token_bounds.lowest_limit(self._request), affordable)
        changes = unlimited.changes | token_bounds.limited_to(self._family, self._request, limit, name)
        return Offer(
            self.cost_with(tokens, limit * self._choices), tokens, changes, limit, affordable < accepted
        )

    def learn_from_refusal(self, offer: Offer, refusal: str) -> bool:
        """Whether the server refused something that we added, and another request may do."""
        for_usage = self._family.asking_for_usage(self._request).keys() if self._family else set[str]()
        if for_usage & offer.changes.keys() and token_bounds.is_about_usage(refusal):
            self.account.learn(f"no usage from {self.server}", True)
            return True
        if offer.limit is None or self._own_limit:
            return False
        (name,) = offer.changes.keys() - for_usage
        if acceptable := token_bounds.acceptable_limit(refusal, name, offer.limit):
            self.account.learn(f"limit of {self.server}", acceptable)
        return acceptable is not None

    def _rates_of(self, model: str, request: Json) -> list[Rates]:
        """A server may give the standard tier in place of the one asked for, or its project's own."""
        listed = listing_of(self.account, model, self.call.url).prices
        give_one = f"give --price {model and f'{model}='}IN,OUT"
        if listed is None:
            raise Unbounded(
                f"--max-cost needs the price of {model or 'the model'}, which is not listed; {give_one}"
            )
        possible = [{}, terms_in(request), likely_terms(self.account, model, self.call.url, request)]
        lacking = [what for terms in possible for what in listed.unlisted_terms(terms).values()]
        if lacking := lacking or listed.rates({}).unpriced(self._dearer_units):
            raise Unbounded(
                f"--max-cost needs the price of {model} with {lacking[0]}, which is not listed; "
                f"{give_one}, or {_OTHER_WAY}"
            )
        return [listed.rates(terms) for terms in possible]

    def _rates_of_fallback(self, fallback: token_bounds.Fallback) -> list[Rates]:
        """It takes the request's speed only if it has that speed."""
        model, request = fallback.model, self._request
        listed = listing_of(self.account, model, self.call.url).prices
        if listed and "speed" in listed.unlisted_terms(terms_in(request)):
            request = request | {"speed": "standard"}
        return self._rates_of(model, request | fallback.fields)

    def _most_for(self, attempt: _Attempt, input_tokens: int, output_tokens: int) -> float:
        return max(rates.most_for(input_tokens, output_tokens, self._dearer_units) for rates in attempt.rates)

    def _accepted_limit(self, family: Family, input_tokens: int) -> tuple[str, int]:
        """The field for a limit, and the highest that the server is likely to take."""
        name = family.limit_field(self._name, self._request)
        if own := self._own_limit:
            return name, own
        # Some servers refuse a limit that would not fit the window together with the input.
        beside_input = window - input_tokens if (window := self._window or 0) > 2 * input_tokens else None
        likely = token_bounds.likely_longest_reply(self._name) or beside_input or self._longest_reply
        name, tokens = self.account.facts.get(f"limit of {self.server}", (name, likely))
        return name, tokens

    def _or_the_window(self, bound: float) -> int:
        if bound < math.inf:
            return int(bound)
        if self._window is None:
            raise Unbounded(
                "--max-cost cannot bound a request with a file or with history that the server holds, "
                f"since the context window of {self.call.model} is not listed; {_OTHER_WAY}"
            )
        return self._window

    def _beyond(self, counted: list[int]) -> float:
        left, tokens = Counter(counted), float(token_bounds.FRAME_TOKENS)
        for piece in self.pieces:
            left[piece.fingerprint] -= 1
            if left[piece.fingerprint] < 0:
                tokens += math.inf if piece.tokens is None else piece.tokens
        return tokens

    @property
    def _window(self) -> int | None:
        call = self.call
        return (
            token_bounds.extended_window(call.features)
            or listing_of(self.account, call.model, call.url).window
        )

    @property
    def _longest_reply(self) -> int:
        if generates_no_tokens(self.call.url):
            return 0
        at_its_vendor = token_bounds.longest_reply_at(self.call.url, self._name)
        return self._own_limit or at_its_vendor or self._window or _LONGEST_REPLY

    @property
    def _asking_for_usage(self) -> Json:
        """Without its usage, a stream is counted at a token a byte, and would use up the cap early."""
        can_ask = self._can_be_limited and f"no usage from {self.server}" not in self.account.facts
        return self._family.asking_for_usage(self._request) if self._family and can_ask else {}
