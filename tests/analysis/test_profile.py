import pytest

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.logs import call, chat, result, shell, texts
from tests.support.provider import failure
from tests.support.records import as_json, record_requests, recorded, said, timemachine, whole_session

PARTS = ("system", "tool_definition", "history", "tool_results", "current_turn", "unlogged", "overhead")
TOOL = {"type": "function", "function": {"name": "look", "parameters": {}}}


def profile_of(source, **options):
    session = whole_session(source) if hasattr(source, "path") else tm.load(source)
    return tm.TokenAnalyzer(**options).analyze_session(session)


def answer(tokens, cached=0, api="chat"):
    usage = {
        "chat": {
            "prompt_tokens": tokens,
            "completion_tokens": 10,
            "prompt_tokens_details": {"cached_tokens": cached},
        },
        "anthropic": {
            "input_tokens": tokens - cached,
            "cache_read_input_tokens": cached,
            "output_tokens": 10,
        },
    }
    return replies.body(api) | {"usage": usage[api]}


def test_the_parts_of_a_context_add_up():
    sizes = [1, 2, 4, 8, 16, 32]
    messages = [*chat(1), said("user", "q1"), call("c"), result("c")]
    counted = [message | {"token_count": size} for message, size in zip(messages, sizes, strict=True)]
    stats = profile_of(
        {"tools": [TOOL], "messages": [*counted, said("assistant", "a", usage={"prompt_tokens": 100})]}
    ).per_turn_stats[-1]
    parts = [getattr(stats, f"{name}_tokens") for name in PARTS]
    assert parts == [1, stats.tool_definition_tokens, 6, 32, 24, 0, 37 - stats.tool_definition_tokens]
    assert stats.tool_definition_tokens > 0


def test_one_cached_prompt_reads_alike_from_both_providers_and_a_hit_is_no_loss():
    history = chat(2, words=900)[1:]
    for api in ("chat", "anthropic"):
        answers = [answer(1000, 0, api), answer(3000, 1000, api)]
        profile = profile_of(record_requests([history[:1], history[:3]], api, responses=answers))
        assert [(each.total_tokens, each.cached_tokens) for each in profile.per_turn_stats] == [
            (1000, 0),
            (3000, 1000),
        ]
        assert (profile.eviction_turns, profile.truncations, profile.cache_misses) == ([], [], [])
        # gpt-4o: $2.50 a million in, half that from the cache, and $10 out.
        assert profile.total_cost == pytest.approx((3000 * 2.5 + 1000 * 1.25 + 20 * 10) / 1e6)


def test_an_unknown_model_offline_is_estimated_assumed_and_unpriced():
    run = record_requests(
        [{"model": "home-made", "messages": chat(1)}], responses=[replies.body("chat") | {"usage": None}]
    )
    profile = as_json("profile", run.id)
    (stats,) = profile["per_turn_stats"]
    assert (stats["token_source"], stats["limit_source"], stats["cost_source"]) == (
        "estimated",
        "assumed",
        "unknown",
    )
    assert (profile["total_cost"], profile["unpriced_turns"]) == (None, [1])
    shown = timemachine("profile", run.id).stdout
    assert "an assumed limit" in shown and "no price for home-made" in shown

    given = as_json("profile", run.id, "--window", "home-made=500", "--price", "1000000,0")
    assert (given["model_limit"], given["limit_source"], given["total_cost"]) == (
        500,
        "given",
        stats["total_tokens"],
    )
    for flags in (["--price", "cheap"], ["--price", "1"], ["--price", "nan,1"], ["--window", "-4"]):
        assert timemachine("profile", run.id, *flags).returncode == 2


@pytest.mark.parametrize(
    "model", ["openai/gpt-4o", "openai:gpt-4o", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"]
)
def test_a_gateways_name_for_a_model_is_known(model):
    profile = profile_of({"model": model, "messages": chat(1)})
    assert (profile.limit_source, profile.total_cost > 0) == ("genai-prices", True)


def test_a_loss_is_seen_even_while_the_total_grows():
    history = chat(4)
    profile = profile_of(
        record_requests([history[:4], [history[0], *history[3:8]]], responses=[answer(50), answer(60)])
    )
    (loss,) = profile.evictions
    assert (loss.step, loss.kind, [(each.step, each.position) for each in loss.removed]) == (
        2,
        "eviction",
        [(1, 1), (1, 2)],
    )
    assert (profile.peak_turn, profile.average_growth_rate, profile.sparkline) == (2, 10, "▇█")


def test_a_summary_is_a_compaction_and_its_summariser_is_no_loss():
    history = chat(3)[:-1]
    summariser = [said("system", "Condense this."), *history[1:], said("user", "Now.")]
    after = [history[0], said("user", "Earlier, two things were asked."), history[-1], said("user", "q3")]
    profile = profile_of(record_requests([history[:2], history[:4], history, summariser, after]))
    assert [each.agent for each in profile.per_turn_stats] == ["main", "main", "main", "side-1", "main"]
    (loss,) = profile.evictions
    assert (loss.step, loss.kind, texts(loss.removed)) == (5, "compaction", ["q0", "a0", "q1", "a1"])
    assert loss.summary.content == after[1]["content"]


def test_a_result_that_is_cut_short_is_a_loss():
    opening = [said("user", "q"), call("c")]
    run = record_requests(
        [[*opening, result("c", "row " * 200)], [*opening, result("c", "[cut]"), said("user", "on")]]
    )
    (loss,) = profile_of(run).evictions
    assert (loss.removed, loss.shortened[0].position, loss.tokens_removed > 150) == ([], 2, True)


def test_workers_that_a_tool_call_started_are_not_one_forgetful_agent():
    tasks = ["Count the red boxes", "Count the blue boxes"]
    boss = [said("system", "Delegate."), said("user", "Count all")]
    first = replies.body("chat", "", [(task, "delegate", {"task": task}) for task in tasks])
    workers = [
        [said("system", "Work."), said("user", task), *chat(2)[2 : 2 + more]]
        for task in tasks
        for more in (0, 2)
    ]
    profile = profile_of(record_requests([boss, *workers], responses=[first]))
    assert [each.agent for each in profile.per_turn_stats] == ["main", "side-1", "side-1", "side-2", "side-2"]


def test_an_agent_whose_prompt_holds_its_state_is_one_agent():
    history = chat(5)[1:]
    prompts = (
        said("system", f"You are a careful planner. The next thing to do is {word}.") for word in "abcd"
    )
    requests = [[prompt, *history[2 * n : 2 * n + 3]] for n, prompt in enumerate(prompts)]
    assert profile_of(record_requests(requests)).eviction_turns == [2, 3, 4]


@pytest.mark.parametrize(
    ("change", "part", "now"),
    [
        ({"messages": [said("system", "It is 12:01. " + "rules " * 50), *chat(2)[1:]]}, "system", "12:01"),
        ({"tools": [TOOL | {"strict": True}]}, "tools", "strict"),
        ({"model": "gpt-4o-mini"}, "model", "mini"),
        ({}, None, None),
    ],
)
def test_a_cache_miss_names_the_first_part_that_changed(change, part, now):
    system = said("system", "It is 12:00. " + "rules " * 50)
    first = {"model": "gpt-4o", "tools": [TOOL], "messages": [system, *chat(1)[1:]]}
    second = first | {"messages": [system, *chat(2)[1:]]} | change
    run = record_requests([first, second], responses=[answer(2000, 1900), answer(2100)])
    (miss,) = profile_of(run).cache_misses
    assert (miss.step, miss.cached_tokens, miss.first_change and miss.first_change.part) == (2, 0, part)
    assert (now or "begins as the previous one did") in shell(tm.load(run.id), "tokens 2")


def test_a_provider_that_never_caches_has_no_misses():
    assert (
        profile_of(record_requests([chat(1), chat(2)], responses=[answer(2000), answer(2100)])).cache_misses
        == []
    )


@pytest.mark.parametrize("lost", ["call", "result"])
def test_a_rejected_request_names_its_orphan_and_step(api, client, provider, lost):
    pair = {
        "chat": [call("call_7"), result("call_7")],
        "responses": [
            {"type": "function_call", "call_id": "call_7", "name": "look", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "call_7", "output": "found"},
        ],
        "anthropic": [
            said("assistant", [{"type": "tool_use", "id": "call_7", "name": "look", "input": {}}]),
            said("user", [{"type": "tool_result", "tool_use_id": "call_7", "content": "found"}]),
        ],
    }[api]

    def agent():
        sdks.ask(api, client, [said("user", "q"), *pair])
        provider.queue(failure(400))
        with pytest.raises(sdks.sdk_of(api).BadRequestError):
            sdks.ask(api, client, [said("user", "q"), pair[lost == "call"], said("user", "on")])

    run, _ = recorded(agent)
    (orphan,) = profile_of(run).orphans
    assert (orphan.call_id, orphan.step, orphan.kind) == ("call_7", 2, "result" if lost == "call" else "call")
    assert "Orphan at step 2" in shell(tm.load(run.id), "context 2")


def test_an_id_that_is_used_again_is_no_orphan_unless_its_first_use_is():
    assert profile_of([call("c"), result("c"), call("c"), result("c")]).orphans == []
    assert [each.position for each in profile_of([call("c"), call("c"), result("c")]).orphans] == [0]


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ("xaaay", [("a", [2, 3, 4])]),
        ("ababab", [("a", [1, 3, 5]), ("b", [2, 4, 6])]),
        ("atbtct", []),
        ("aaxyzwaa", []),
    ],
)
def test_loops(calls, expected):
    arguments = ['{"a": 1, "b": 2}', '{"b":2,"a":1}']
    messages = [
        each
        for n, name in enumerate(calls)
        for each in (call(f"c{n}", name, arguments[n % 2]), result(f"c{n}"))
    ]
    assert [(loop.name, loop.steps) for loop in profile_of(messages).loops] == expected


def test_the_shell_shows_the_run_and_one_step():
    session = tm.load(
        {"model": "gpt-4o", "messages": [*chat(60), said("user", "big " * 99), said("assistant", "a")]}
    )
    whole_run = shell(session, "tokens")
    assert "of 61 steps; `tokens full` shows them all" in whole_run
    assert '[user] "big big' in whole_run.partition("Largest messages\n")[2].splitlines()[0]
    assert "tool definitions" in shell(session, "tokens 3")
    table = shell(session, "tokens", width=40).partition("\n\n")[0]
    assert max(map(len, table.splitlines())) <= 40 and "history" in table


def test_a_record_with_no_steps():
    run, _ = recorded(lambda: None)
    assert (as_json("profile", run.id)["per_turn_stats"], shell(tm.load(run.id), "tokens")) == (
        [],
        "This record has no steps.",
    )


def test_the_word_summary_does_not_make_an_eviction_a_compaction():
    history = [said(role, f"In summary: {n}") for n in range(4) for role in ("user", "assistant")]
    requests = [
        [said("system", f"End with a summary. It is 12:0{n}."), *history[2 * n : 2 * n + 3]] for n in range(3)
    ]
    answers = [replies.body("chat", f"In summary: {n}\n") for n in (1, 2, 3)]
    profile = profile_of(record_requests(requests, responses=answers))
    assert (profile.eviction_turns, profile.compaction_turns) == ([2, 3], [])


def test_an_unnamed_side_call_is_not_the_agent_named_main(api, client):
    def agent():
        with tm.agent("main"):
            sdks.ask(api, client, "Hi")
        sdks.ask(api, client, "Give this a title")

    assert [turn.agent_name for turn in whole_session(recorded(agent)[0]).turns] == ["main", "side-1"]


def test_a_message_too_large_ever_to_fit_is_named():
    messages = [said("user", "huge", token_count=9000), said("user", "go")]
    (loss,) = profile_of({"model_id": "gpt-4", "turns": [{"messages": messages}]}).evictions
    assert [(each.content, each.position) for each in loss.removed] == [("huge", None)]


def test_turns_whose_replies_were_not_logged_still_cost():
    assert profile_of({"model_id": "gpt-4", "turns": [{"messages": [said("user", "Hi")]}]}).total_cost > 0


def test_a_result_that_comes_too_late_is_an_orphan_and_a_rare_call_is_no_loop():
    assert [each.kind for each in profile_of([call("c"), said("user", "wait"), result("c")]).orphans] == [
        "call",
        "result",
    ]
    assert profile_of([each for _ in range(3) for each in (call("c"), result("c"), *chat(5)[1:])]).loops == []


def test_a_window_for_a_model_that_no_step_uses_is_pointed_out():
    assert (
        "no step uses" in timemachine("profile", record_requests([chat(1)]).id, "--window", "gpt4=100").stderr
    )


@pytest.mark.parametrize(
    "after",
    [
        [said("system", "rules\nSummary so far: little."), said("user", "q9")],
        [said("user", "Summary: little."), said("user", "q9")],
    ],
)
def test_a_summary_in_the_prompt_or_at_the_last_step_is_still_the_agents_compaction(after):
    history = chat(3)[after[0]["role"] != "system" :]
    profile = profile_of(record_requests([history[:-3], history[:-1], after]))
    assert profile.compaction_turns == [3]


def test_a_title_asked_for_under_the_agents_own_prompt_is_a_side_call():
    history = chat(3)
    profile = profile_of(
        record_requests([history[:2], [*history[:3], said("user", "A title?")], history[:4]])
    )
    assert ([each.agent for each in profile.per_turn_stats], profile.evictions) == (
        ["main", "side-1", "main"],
        [],
    )


def test_a_window_of_one_exchange_loses_it_even_to_a_look_alike():
    turns = [
        [chat(0)[0], said("user", f"Refund the order {n}"), said("assistant", f"The order {n} is done")]
        for n in range(3)
    ]
    assert profile_of({"turns": [{"messages": each} for each in turns]}).eviction_turns == [1, 2]


def test_a_step_that_was_never_sent_is_in_no_total():
    answered = profile_of(chat(1))
    asked_again = profile_of([*chat(1), said("user", "And then?")])
    assert len(asked_again.per_turn_stats) == 2 and asked_again.input_tokens == answered.input_tokens > 0
    # A file of turns need not have the replies to its calls.
    turns = profile_of({"turns": [{"messages": [said("user", "q", token_count=7)]}]})
    assert turns.input_tokens == 7
