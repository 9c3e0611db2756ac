"""`--max-cost` against a server that keeps the bill."""

import json
import threading

import pytest

import context_time_machine as tm
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.token_bounds import pieces_of
from context_time_machine.replay.metering.account import Account, Caps
from context_time_machine.replay.metering.ceiling import Ceiling, MeteredCall, Unbounded
from tests.support.billing import PRICE, BilledModel, limit_of
from tests.support.provider import DISCONNECT, Response, failure
from tests.support.records import said
from tests.support.stories import FACT, record_eviction, tallies

CLEAN = {"control": (0, 5), "restored": (5, 5), "moved": (5, 5)}
URLS = {
    "chat": "https://api.openai.com/v1/chat/completions",
    "anthropic": "https://api.anthropic.com/v1/messages",
}


def why(**options):
    return tm.why("run", 2, FACT, **{"expect": "eu-west-1", "yes": True, "samples": 5} | options)


def billed(provider, *arguments, **options):
    provider.model = BilledModel(*arguments, **options)
    return provider.model


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_that_the_cap_cuts_short_is_neither_a_sample_nor_kept(api, provider, stream):
    record_eviction(provider, api, stream=stream, **({"max_tokens": 9000} if api == "anthropic" else {}))
    model = billed(provider, 8000)
    options = {"price": PRICE, "set": {"stream_options": {"include_usage": True}} if stream else {}}
    report = why(max_cost=0.2, **options)
    assert report.cost == pytest.approx(model.dollars) and 0.19 < model.dollars <= 0.2
    assert report.calls == len(provider.requests) == 3 and "before it could pass" in report.conclusion
    assert sum(each.samples + each.errors for each in report.experiments) == 2
    resumed = why(**options)
    assert (tallies(resumed), resumed.reused) == (CLEAN, 2)


def test_an_ample_cap_changes_no_request_and_lets_calls_run_together(api, provider):
    record_eviction(provider, api)
    why(concurrency=1)
    uncapped = sorted(each.raw for each in provider.requests)
    provider.requests.clear()
    model, pairs = BilledModel(), threading.Barrier(2)

    def in_pairs(request):
        if len(provider.requests) > 1:
            pairs.wait(20)
        return model(request)

    provider.model = in_pairs
    assert tallies(why(max_cost=100, price=PRICE, fresh=True, concurrency=2)) == CLEAN
    assert sorted(each.raw for each in provider.requests) == uncapped


def test_a_cap_a_little_above_the_cost_is_enough(api, provider):
    record_eviction(provider, api)
    model = billed(provider)
    cost = why(price=PRICE).cost
    report = why(price=PRICE, max_cost=1.2 * cost, fresh=True, concurrency=8)
    assert tallies(report) == CLEAN and model.dollars == pytest.approx(2 * cost, rel=0.05)


@pytest.mark.parametrize(("name", "field"), [("gpt-4o", "max_tokens"), ("o3", "max_completion_tokens")])
def test_every_choice_is_paid_for(provider, name, field):
    record_eviction(provider, n=5)
    model = billed(provider, 16_000)
    report = why(max_cost=0.05, model=name, price=PRICE)
    assert 0.04 < model.dollars <= 0.05 and field in provider.requests[0].json and report.outcome == "stopped"


def test_a_reply_that_meets_the_agents_own_limit_is_a_sample(provider):
    record_eviction(provider, max_tokens=50)
    billed(provider, 8000)
    assert tallies(why(max_cost=1))["restored"] == (0, 5)


def test_a_thinking_budget_is_never_lowered(provider):
    record_eviction(
        provider, "anthropic", max_tokens=9000, thinking={"type": "enabled", "budget_tokens": 4000}
    )
    billed(provider)
    report = why(max_cost=0.04, price=PRICE)
    assert provider.requests == [] and "set aside" in report.conclusion
    assert tallies(why(max_cost=0.07, price=PRICE)) == CLEAN
    assert all(4000 < limit_of(each) < 7000 for each in provider.requests)
    assert {each.json["thinking"]["budget_tokens"] for each in provider.requests} == {4000}


def test_a_limit_that_the_server_refuses_is_lowered_to_what_it_takes(provider):
    record_eviction(provider)
    billed(provider, longest=8192)
    assert tallies(why(max_cost=1, model="local", price=PRICE)) == CLEAN
    assert [limit_of(each) for each in provider.requests[1:]] == [8192] * 15


def test_a_call_that_is_cut_off_keeps_what_it_reserved_and_an_error_does_not(provider):
    record_eviction(provider, max_tokens=4000)
    provider.queue(failure(429), failure(500))
    provider.model = lambda request: Response([b'{"id": ', DISCONNECT])
    report = why(max_cost=0.085, concurrency=1)
    assert len(provider.requests) == 4 and "2 calls reported no usage" in str(report.notes)


def test_a_reply_without_usage_is_bounded_by_its_size_unless_it_may_hide_reasoning(provider):
    record_eviction(provider, max_tokens=4000)
    model = billed(provider, reports_usage=False)
    assert tallies(why(max_cost=0.1)) == CLEAN
    model.length, model.dollars = 4000, 0
    assert why(max_cost=0.1, model="o3", price=PRICE).outcome == "stopped" and model.dollars <= 0.1


@pytest.mark.parametrize("name", ["o3", "gpt-4o"])
def test_a_stream_is_asked_for_its_usage(provider, name):
    record_eviction(provider, stream=True)
    model = billed(provider, 500)
    report = why(max_cost=0.1, model=name, price=PRICE)
    assert tallies(report) == CLEAN and report.cost == pytest.approx(model.dollars)


def test_a_server_that_refuses_to_give_a_streams_usage_is_not_asked_again(provider):
    record_eviction(provider, stream=True)
    model, refusal = BilledModel(), failure(400, "Unknown parameter: 'stream_options'.")
    provider.model = lambda request: refusal if "stream_options" in request.json else model(request)
    assert tallies(why(max_cost=1, concurrency=1)) == CLEAN and len(provider.requests) == 16


def test_a_server_that_ignores_the_limit_is_not_said_to_have_kept_it(provider):
    record_eviction(provider)
    model = billed(provider, 16_000, obeys=False)
    report = why(max_cost=0.01)
    assert (report.calls, report.cost) == (1, pytest.approx(model.dollars))
    assert "before" not in report.conclusion and "--max-cost was passed" in str(report.notes)


def test_blame_stops_at_a_cut_reply_and_accuses_nothing(provider):
    record_eviction(provider)
    model = billed(provider, 1000)
    report = tm.blame("run", 2, expect="eu-west-1", samples=5, yes=True, max_cost=0.1)
    assert (report.outcome, report.culprits) == ("stopped", []) and 0.09 < model.dollars <= 0.1


@pytest.fixture(scope="module")
def account():
    opened = Account.create(Caps(dollars=1))
    yield opened
    opened.close()


def most(account, api="chat", model="gpt-4o", **fields):
    request = {"model": model, "messages": [said("user", "Hi")], FAMILIES[api].limit_fields[0]: 1} | fields
    return Ceiling(MeteredCall("", URLS.get(api, URLS["chat"]), api, request), account).unlimited().dollars


def test_dearer_kinds_of_input_reserve_more(account):
    text = {"type": "text", "text": "x" * 100_000}
    kept = text | {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    claude = [
        most(account, "anthropic", "claude-sonnet-4-5", messages=[said("user", blocks)])
        for blocks in ([text], [kept], [text] * 3)
    ]
    assert claude == pytest.approx([0.375, 0.6, 2.25], rel=0.01)
    assert most(account, service_tier="priority") > 1.5 * most(account)


def test_what_only_the_server_can_see_is_taken_at_its_largest(account):
    def image(url):
        return most(account, messages=[said("user", [{"type": "image_url", "image_url": {"url": url}}])])

    assert image("https://a.test/b.png") == image("data:image/png;base64," + "A" * 10**6) > 0.03
    for unseen in ({"previous_response_id": "resp_0"}, {"input": [{"type": "item_reference", "id": "a"}]}):
        assert most(account, "responses", **unseen) == pytest.approx(128_000 * 2.5e-6, rel=0.001)


@pytest.mark.parametrize(
    ("model", "tokens"),
    [("gpt-4o-mini", 48_169), ("gpt-5.5", 12_000), ("gpt-5.6-sol", 36_000), ("next-years", 36_000)],
)
def test_an_image_is_taken_at_the_most_that_its_model_bills(model, tokens):
    request = {"messages": [said("user", [{"type": "image_url", "image_url": {"url": "https://a.test/b"}}])]}
    assert tokens <= pieces_of(request, model, {})[0].tokens < 1.1 * tokens


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [{"type": "web_search"}]},
        {"tools": [{"type": "a_tool_of_next_year"}]},
        {"web_search_options": {}},
        {"modalities": ["text", "audio"]},
        {"context_management": {"edits": [{"type": "compact_20260112"}]}},
        {"model": "gpt-4o-search-preview"},
        {"service_tier": "scale"},
        {"inference_geo": "us"},
        {"fallbacks": "default"},
        {"prompt_cache_options": {"ttl": "12h"}},
    ],
    ids=json.dumps,
)
def test_what_has_no_bound_is_refused_with_the_fix(account, fields):
    with pytest.raises(Unbounded, match="--max-calls"):
        most(account, **fields)
