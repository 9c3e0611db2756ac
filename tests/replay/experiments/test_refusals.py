"""Which of a server's refusals are tried again, and what experiments never send."""

import pytest

import context_time_machine as tm
from context_time_machine.providers.hosted import without_hosted_tools
from tests.support.agents import TOOLS
from tests.support.provider import failure
from tests.support.records import said
from tests.support.stories import FACT, QUESTION, Model, record_eviction, record_steps, tallies, told

TOO_LARGE = "Request too large for gpt-4o on tokens per min (TPM): Limit 2000, Requested 3000."
ADVISOR = {"type": "advisor_20260301", "name": "advisor", "model": "claude-opus-5"}


def why():
    return tm.why("run", 2, FACT, expect="eu-west-1", yes=True, samples=5, concurrency=1)


def test_a_429_for_a_request_that_can_never_fit_makes_blame_try_smaller_sets(provider):
    history = told(*(f"{FACT if n == 1 else n}. " + f"filler{n} " * 200 for n in range(8)))
    record_steps(provider, history[:-1], [*history[-2:], QUESTION])
    model, refused = Model(), []

    def limited(request):
        if len(request.raw) < 8000:
            return model(request)
        refused.append(request.raw)
        return failure(429, TOO_LARGE)

    provider.model = limited
    report = tm.blame("run", 2, expect="eu-west-1", yes=True, samples=5, concurrency=1)
    assert report.outcome == "cause" and FACT in str(report.culprits)
    assert 0 < len(refused) == len(set(refused))


@pytest.mark.parametrize("status", [400, 404, 429])
def test_any_refusal_is_tried_again_if_the_server_says_so(api, provider, status):
    record_eviction(provider, api)
    provider.queue(failure(status, **{"x-should-retry": "true"}))
    assert tallies(why())["control"] == (0, 5) and provider.requests[0].raw in [
        request.raw for request in provider.requests[1:]
    ]


@pytest.mark.parametrize("status", [409, 429, 500, 529])
def test_none_is_tried_again_if_the_server_says_not_to(api, provider, status):
    record_eviction(provider, api)
    provider.model = lambda request: failure(status, "Not again.", **{"x-should-retry": "false"})
    assert "Not again." in why().error
    assert len(provider.requests) == len({request.raw for request in provider.requests})


@pytest.mark.parametrize("refusal", [failure(500, **{"x-should-retry": "false"}), failure(429, TOO_LARGE)])
def test_a_comparison_starts_no_other_fork_after_such_a_refusal(provider, refusal):
    record_eviction(provider)
    provider.model = lambda request: refusal
    report = tm.compare("run", 2, direct=True, samples=3, yes=True, concurrency=1)
    assert [variant.errors for variant in report.variants] == [1] and len(provider.requests) == 1


@pytest.mark.parametrize(
    ("refusal", "sends"),
    [
        (failure(429, TOO_LARGE), 1),
        (failure(429, TOO_LARGE, **{"x-should-retry": "true"}), 1),
        (failure(500, **{"x-should-retry": "false"}), 1),
        (failure(400, **{"x-should-retry": "true"}), 2),
        (failure(429, "Slow down."), 2),
    ],
)
def test_a_direct_fork_sends_again_only_what_may_yet_be_answered(api, provider, refusal, sends):
    record_eviction(provider, api)
    provider.queue(refusal)
    report = tm.fork("run", step=2).run_direct()
    assert (len(provider.requests), TOO_LARGE in str(report.error)) == (sends, TOO_LARGE in str(refusal))
    assert report.status == ("completed" if sends == 2 else "failed")


def test_the_advisor_is_left_out_so_a_cap_on_cost_can_hold(provider):
    choice = {"type": "tool", "name": "advisor"}
    tools = [*TOOLS["anthropic"], ADVISOR]
    record_eviction(provider, "anthropic", model="claude-haiku-4-5", tools=tools, tool_choice=choice)
    report = tm.why("run", 2, FACT, expect="eu-west-1", yes=True, samples=5, max_cost=1)
    assert tallies(report)["restored"] == (5, 5) and "advisor_20260301" in str(report.notes)
    assert not any(b"advisor" in request.raw for request in provider.requests)


def test_a_request_stays_valid_without_its_hosted_tools():
    own = {"type": "function", "name": "advisor_lookup"}
    tools = [
        own | {"allowed_callers": ["programmatic"]},
        {"type": "programmatic_tool_calling"},
        {"type": "x_search"},
    ]
    choice = {"type": "allowed_tools", "mode": "auto", "tools": [own, {"type": "x_search"}]}
    request, _ = without_hosted_tools("responses", {"tools": tools, "tool_choice": choice})
    assert request == {"tools": [own], "tool_choice": choice | {"tools": [own]}}

    thought = said("assistant", [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}])
    asked = {"messages": [QUESTION, thought], "thinking": {"type": "adaptive"}, "tools": [ADVISOR]}
    request, _ = without_hosted_tools("anthropic", asked)
    assert request["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
