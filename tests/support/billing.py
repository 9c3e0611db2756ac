"""A model that counts tokens, obeys a request's limit on its reply, and keeps the bill."""

import threading

import genai_prices

from tests.support import replies
from tests.support.provider import failure, streamed, whole
from tests.support.stories import FACT, RIGHT, WRONG

LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# Dollars a million tokens. These are gpt-4o's.
PRICE = (2.5, 10)


def limit_of(request):
    return next((request.json[name] for name in LIMITS if name in request.json), None)


class BilledModel:
    """It would like to write `length` tokens for each choice. It is right if it is given the fact."""

    def __init__(self, length=7, *, longest=None, reports_usage=True, obeys=True):
        self.length, self.longest, self.reports_usage, self.obeys = length, longest, reports_usage, obeys
        self.dollars, self.tokens = 0.0, 0
        self._lock = threading.Lock()

    def __call__(self, request):
        api, asked, limit = replies.api_of(request.path), request.json, limit_of(request)
        if self.longest and (limit or 0) > self.longest:
            return failure(400, f"max_tokens is too large: {limit}. At most {self.longest} are supported.")
        each = min(self.length, limit) if limit and self.obeys else self.length
        read, written = len(request.raw) // 3, each * asked.get("n", 1)
        with self._lock:
            self.dollars += (read * PRICE[0] + written * PRICE[1]) / 1e6
            self.tokens += read + written
        is_cut = each < self.length
        body = replies.body(api, "To" if is_cut else RIGHT if FACT in request.raw.decode() else WRONG)
        names = ("prompt_tokens", "completion_tokens") if api == "chat" else ("input_tokens", "output_tokens")
        body["usage"] = dict(zip(names, (read, written), strict=True))
        if is_cut:
            _mark_as_cut(api, body)
        if not asked.get("stream"):
            return whole(body if self.reports_usage else body | {"usage": None})
        chunks = replies.sse(api, body)
        if api == "chat" and not asked.get("stream_options", {}).get("include_usage"):
            del chunks[-2]
        return streamed(chunks)


def _mark_as_cut(api, body):
    if api == "chat":
        body["choices"][0]["finish_reason"] = "length"
    elif api == "responses":
        body |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    else:
        body["stop_reason"] = "max_tokens"


def listed_cost(model, context=None, **counts):
    """By genai-prices' own sums."""
    return float(
        genai_prices.calc_price(genai_prices.Usage(**counts), model, price_context=context).total_price
    )


def one_pass(kind, model, read, written):
    """An entry of Anthropic's `usage.iterations`."""
    return {"type": kind, "model": model, "input_tokens": read, "output_tokens": written}
