"""`blame` against a server that bills by genai-prices, for calls that cost more than the standard price."""

import re

import pytest

import context_time_machine as tm
from tests.support import replies
from tests.support.billing import limit_of, listed_cost, one_pass
from tests.support.provider import whole
from tests.support.records import said
from tests.support.stories import FACT, QUESTION, WRONG, Model, chatter, record_steps, told

WRITTEN = 1000
SOUND = {"type": "input_audio", "input_audio": {"format": "wav", "data": "A" * 64_000}}
# Each is an API, a request's fields, and the terms on which the server bills it.
CASES = {
    "priority": ("chat", {"model": "gpt-5.5", "service_tier": "priority"}, {"service_tier": "priority"}),
    "the project's tier": ("responses", {"model": "gpt-5.5"}, {"service_tier": "priority"}),
    "fast": ("anthropic", {"model": "claude-opus-5-5", "extra_body": {"speed": "fast"}}, {"speed": "fast"}),
    "audio": ("chat", {"model": "gpt-audio", "modalities": ["text", "audio"]}, {}),
    "fallback": (
        "anthropic",
        {"model": "claude-haiku-4-5", "extra_body": {"fallbacks": [{"model": "claude-opus-4-8"}]}},
        {},
    ),
}


class DearModel(Model):
    """It is always wrong, at length, and every first attempt declines just before its end."""

    def __init__(self, terms):
        super().__init__()
        self.terms, self.bills = terms, []

    def __call__(self, request):
        api, asked = replies.api_of(request.path), request.json
        sound = 1500 * ("input_audio" in request.raw.decode())
        read = len(request.raw.replace(b"AAAA", b"")) // 3 + sound
        written = min(WRITTEN, limit_of(request) or WRITTEN)
        usage = counts = {"input_tokens": read, "output_tokens": written}
        models = [asked["model"], *(entry["model"] for entry in asked.get("fallbacks", []))]
        if api == "chat":
            usage = {"prompt_tokens": read, "completion_tokens": written}
        if "modalities" in asked:
            counts = counts | {"input_audio_tokens": sound, "output_audio_tokens": written}
            usage["prompt_tokens_details"] = {"audio_tokens": sound}
            usage["completion_tokens_details"] = {"audio_tokens": written}
        if "fallbacks" in asked:
            attempts = zip(("message", "fallback_message"), models, strict=True)
            usage = usage | {"iterations": [one_pass(*attempt, read, written) for attempt in attempts]}
        self.bills.append(sum(listed_cost(model, self.terms, **counts) for model in models))
        stated = {"usage": usage | self.terms} if api == "anthropic" else {"usage": usage} | self.terms
        return whole(replies.body(api, WRONG) | {"model": models[-1]} | stated)


def record(provider, case):
    api, asked, terms = CASES[case]
    provider.model = model = DearModel(terms)
    history = [*told(f"{FACT}."), *chatter(4)]
    question = said("user", [SOUND]) if case == "audio" else QUESTION
    limit = {"max_tokens": 4000} if api == "anthropic" else {}
    record_steps(provider, history[:-1], [*history[2:], question], api=api, **asked, **limit)
    one_call = model.bills[-1]
    model.bills.clear()
    return model, one_call


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("calls_worth", [0.7, 6.5])
def test_the_cap_holds_and_the_reported_cost_is_the_bill(provider, case, calls_worth):
    model, one_call = record(provider, case)
    cap = calls_worth * one_call
    report = tm.blame("run", 2, expect="eu-west-1", yes=True, max_cost=cap)
    assert report.outcome == "stopped" and "before it could pass" in report.conclusion
    assert report.cost == pytest.approx(sum(model.bills)) and report.cost <= cap
    assert len(model.bills) >= int(calls_worth) - 1


@pytest.mark.parametrize("case", CASES)
def test_the_estimates_are_at_the_price_that_is_billed(provider, case, capsys):
    _, one_call = record(provider, case)
    tm.blame("run", 2, expect="eu-west-1", yes=True, max_calls=1)
    tm.compare("run", 2, direct=True, samples=1, yes=True, max_calls=1)
    estimates = re.findall(r"Estimated cost: \$([\d.]+\d)", capsys.readouterr().err)
    assert list(map(float, estimates)) == pytest.approx([one_call] * 2, rel=0.05)
