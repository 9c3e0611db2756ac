"""A step costs what genai-prices says for all that its request and reply tell."""

from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.analysis.tokens.models import listed_prices
from context_time_machine.analysis.tokens.pricing import cost_of_bill
from context_time_machine.providers.billing import Bill, Pass
from tests.support import replies, sdks
from tests.support.billing import listed_cost, one_pass
from tests.support.provider import streamed, whole
from tests.support.records import timemachine

USED = {"input_tokens": 100_000, "output_tokens": 2000}
HI = {"type": "text", "text": "Hi"}


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def profile_of(request, provider):
    """Records one call, which is answered with `usage` and the other fields of `reply`."""

    def profile(api, model, usage, reply=None, price=None, **asked):
        body = replies.body(api) | {"model": model, "usage": usage} | (reply or {})
        provider.queue(streamed(replies.sse(api, body)) if request.param else whole(body))
        with tm.record("run") as run, sdks.client(api, provider) as client:
            answer = sdks.ask(api, client, model=model, stream=request.param, extra_body=asked)
            if request.param:
                list(answer)
        return tm.TokenAnalyzer(price=price).analyze_session(tm.load(run.id))

    return profile


def cost_and_source(profile):
    (step,) = profile.per_turn_stats
    assert (
        profile.is_cost_partial
        == bool(profile.unpriced_turns)
        == (step.cost_source in ("partial", "unknown"))
    )
    return step.cost, step.cost_source


def priced(*amounts):
    return pytest.approx(sum(amounts)), "priced"


def usage_of(api):
    return {"prompt_tokens": 100_000, "completion_tokens": 2000} if api == "chat" else USED


@pytest.mark.parametrize("family", ["chat", "responses"])
@pytest.mark.parametrize(
    ("asked", "served", "billed"),
    [
        ("flex", "flex", "flex"),
        ("auto", "priority", "priority"),
        ("priority", "default", "default"),
        ("fast", None, "fast"),
    ],
)
def test_the_tier_that_served_a_call_is_the_one_billed(profile_of, family, asked, served, billed):
    profile = profile_of(family, "gpt-5.5", usage_of(family), {"service_tier": served}, service_tier=asked)
    assert cost_and_source(profile) == priced(listed_cost("gpt-5.5", {"service_tier": billed}, **USED))


@pytest.mark.parametrize(
    ("stated", "context"),
    [
        ({"speed": "fast", "inference_geo": "global"}, {"speed": "fast"}),
        ({"speed": "standard", "service_tier": "batch"}, {"processing": "batch"}),
    ],
)
def test_speed_and_batch_apply_to_each_kind_of_cache_write(profile_of, stated, context):
    lives = {"ephemeral_1h_input_tokens": 3000, "ephemeral_5m_input_tokens": 1000}
    usage = USED | stated | {"cache_creation_input_tokens": 4000, "cache_creation": lives}
    counts = USED | {"input_tokens": 104_000, "cache_write_tokens": 4000, "cache_write_1h_tokens": 3000}
    profile = profile_of("anthropic", "claude-opus-5-5", usage, speed="fast")
    assert cost_and_source(profile) == priced(listed_cost("claude-opus-5-5", context, **counts))


def test_each_pass_is_priced_by_its_own_model_and_searches_once(profile_of):
    passes = [
        one_pass("compaction", None, 9000, 500),
        one_pass("message", None, 1000, 100),
        one_pass("advisor_message", "claude-opus-5", 1000, 2000),
        one_pass("message", "claude-haiku-4-5-20251001", 3000, 100),
    ]
    usage = {"input_tokens": 4000, "output_tokens": 200, "iterations": passes}
    usage["server_tool_use"] = {"web_search_requests": 3, "web_fetch_requests": 9}
    advice = listed_cost("claude-opus-5", input_tokens=1000, output_tokens=2000)
    own = listed_cost("claude-haiku-4-5", input_tokens=13_000, output_tokens=700, web_searches=3)
    assert cost_and_source(profile_of("anthropic", "claude-haiku-4-5", usage)) == priced(own, advice)
    del usage["server_tool_use"]
    given_one = profile_of("anthropic", "claude-haiku-4-5", usage, price={"claude-haiku-4-5": (1, 0)})
    assert cost_and_source(given_one) == priced(0.013, advice)


@pytest.mark.parametrize(
    ("category", "written", "is_billed"), [("cyber", 0, False), ("bio", 0, True), ("cyber", 50, True)]
)
def test_an_attempt_that_declined_is_billed_as_its_category_says(provider, category, written, is_billed):
    passes = [
        one_pass("message", "claude-opus-5-5", 5000, written),
        one_pass("fallback_message", "claude-opus-4-8", 4000, 200),
    ]
    usage = {"input_tokens": 4000, "output_tokens": 200, "iterations": passes, "speed": "standard"}
    content = [{"type": "fallback", "trigger": {"type": "refusal", "category": category}}, HI]
    provider.queue(whole(replies.body("anthropic") | {"usage": usage, "content": content}))
    with tm.record("run"), sdks.client("anthropic", provider) as client:
        asked = {"speed": "fast", "fallbacks": [{"model": "claude-opus-4-8", "speed": "standard"}]}
        client.beta.messages.create(**sdks.arguments("anthropic", model="claude-opus-5-5", **asked))
    profile = tm.TokenAnalyzer().analyze_session(tm.load("run"))
    declined = listed_cost("claude-opus-5-5", {"speed": "fast"}, input_tokens=5000, output_tokens=written)
    answered = listed_cost("claude-opus-4-8", input_tokens=4000, output_tokens=200)
    assert cost_and_source(profile) == priced(answered, declined * is_billed)
    assert profile.peak_tokens == 4000


def test_a_call_that_only_compacts_is_priced_by_that_pass(profile_of):
    usage = {
        "input_tokens": 0,
        "output_tokens": 0,
        "iterations": [one_pass("compaction", None, 100_000, 2000)],
    }
    profile = profile_of("anthropic", "claude-haiku-4-5", usage)
    assert cost_and_source(profile) == priced(listed_cost("claude-haiku-4-5", **USED))


def test_audio_has_its_own_price(profile_of):
    usage = usage_of("chat") | {
        "prompt_tokens_details": {"audio_tokens": 60_000},
        "completion_tokens_details": {"audio_tokens": 1500},
    }
    expected = listed_cost("gpt-audio", **USED, input_audio_tokens=60_000, output_audio_tokens=1500)
    assert cost_and_source(profile_of("chat", "gpt-audio", usage)) == priced(expected)
    assert cost_and_source(profile_of("chat", "gpt-4o", usage))[1] == "partial"
    assert cost_and_source(profile_of("chat", "gpt-4o", usage, price=(1, 0))) == priced(0.1)


def test_the_hosted_calls_of_a_response_are_billed_or_named(provider):
    def profile_with(*items):
        provider.queue(whole(replies.body("responses") | {"usage": USED, "output": list(items)}))
        with tm.record("run") as run, sdks.client("responses", provider) as client:
            sdks.ask("responses", client)
        return tm.TokenAnalyzer().analyze_session(tm.load(run.id))

    searches = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")]
    expected = listed_cost("gpt-4o", **USED, web_searches=1, storage_searches=1)
    assert cost_and_source(profile_with(*searches, {"type": "file_search_call"})) == priced(expected)
    drawn = profile_with({"type": "image_generation_call"})
    assert cost_and_source(drawn) == (pytest.approx(listed_cost("gpt-4o", **USED)), "partial")
    assert drawn.cost_notes == ["no price for gpt-4o with generated images"]


@pytest.mark.parametrize(
    ("stated", "source", "named"),
    [
        ({"service_tier": "priority"}, "unknown", "the priority tier"),
        ({"speed": "fast"}, "unknown", "fast speed"),
        ({"inference_geo": "us"}, "partial", "the region us"),
        (
            {
                "iterations": [
                    one_pass("message", None, 100_000, 2000),
                    one_pass("advisor_message", "sage", 9, 9),
                ]
            },
            "partial",
            "sage",
        ),
    ],
)
def test_what_has_no_price_is_named(profile_of, stated, source, named):
    profile = profile_of("anthropic", "claude-haiku-4-5", USED | stated)
    known = pytest.approx(listed_cost("claude-haiku-4-5", **USED)) if source == "partial" else None
    assert cost_and_source(profile) == (known, source) and named in profile.cost_notes[0]


def test_a_total_says_that_it_leaves_out_a_call_that_is_no_step(provider):
    embedding = {"data": [{"embedding": [0.5], "index": 0}], "usage": {"prompt_tokens": 9}}
    with tm.record("run"), sdks.client("chat", provider) as client:
        sdks.ask("chat", client)
        provider.queue(whole(embedding))
        client.embeddings.create(model="home-made", input="Hi")
    shown = " ".join(timemachine("profile", "run").stdout.split())
    assert "Cost at least $0.0" in shown and "no price for home-made" in shown


def test_a_tier_is_estimated_at_its_first_listed_price_on_an_earlier_day():
    def cost_on(day):
        bill, when = Bill((Pass(USED),), {"service_tier": "priority"}), datetime(2026, *day, tzinfo=UTC)
        return cost_of_bill(bill, "gpt-5.5", lambda model: listed_prices(model, "", when))

    assert cost_on((6, 1))[:2] == (cost_on((10, 20)).dollars, "estimated")


_LISTED = [
    (host, model, variant)
    for host in get_snapshot().providers
    if host.id in ("openai", "anthropic", "google", "deepseek", "perplexity")
    for model in host.models
    if host.find_model(model.id) is model
    for variant in ({}, *(variant.when for variant in model.price_variants or ()))
    if variant.keys() <= {"service_tier", "speed"}
]


@given(
    listed=st.sampled_from(_LISTED),
    parts=st.lists(st.integers(0, 90_000), min_size=10, max_size=10),
    hour=st.integers(0, 23),
)
def test_our_sums_agree_with_the_list_and_never_pass_their_bound(listed, parts, hour):
    host, model, terms = listed
    fresh, read, written, for_an_hour, sound, cached_sound, shown, spoken, reasoning, searches = parts
    counts = {
        "input_tokens": fresh + read + written + for_an_hour + sound + cached_sound,
        "cache_read_tokens": read + cached_sound,
        "cache_write_tokens": written + for_an_hour,
        "cache_write_1h_tokens": for_an_hour,
        "input_audio_tokens": sound + cached_sound,
        "cache_audio_read_tokens": cached_sound,
        "output_tokens": shown + spoken + reasoning,
        "output_audio_tokens": spoken,
        "output_reasoning_tokens": reasoning,
    }
    when = datetime(2026, 12, 20, hour, 40, tzinfo=UTC)
    rates = listed_prices(model.id, "", when, host.id).rates(terms)
    usage = genai_prices.Usage(**counts, web_searches=searches)
    expected = model.calc_price(usage, host, genai_request_timestamp=when, price_context=terms).total_price
    assert rates.cost(counts | {"web_searches": searches}) == pytest.approx(float(expected))
    assert (
        rates.cost(counts) <= rates.most_for(counts["input_tokens"], counts["output_tokens"], counts) + 1e-9
    )
