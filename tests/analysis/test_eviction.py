import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from tests.support import replies
from tests.support.logs import call, chat, result, shell, texts, write_json
from tests.support.records import as_json, record_requests, said, timemachine, whole_session, write_script

STRATEGIES = ["oldest-first", "sliding-window", "local-global"]


def deltas(count, model, tokens=1000):
    turns = [[said("user", f"m{n}", token_count=tokens)] for n in range(count)]
    turns[0].insert(0, said("system", "rules", token_count=100))
    return {"model_id": model, "turns": [{"messages": messages} for messages in turns]}


def last_context(source, **limits):
    session = tm.load(source)
    return tm.ContextReconstructor(**limits).reconstruct(session, session.turns[-1].turn_number)


@given(
    st.lists(
        st.tuples(st.sampled_from(["system", "user", "call"]), st.integers(1, 80)), min_size=1, max_size=30
    ),
    st.integers(1, 800),
    st.sampled_from([*STRATEGIES, lambda messages, room: messages[::2]]),
)
def test_whatever_the_strategy_the_rules_hold(plan, limit, strategy):
    messages = []
    for number, (kind, tokens) in enumerate([*plan, ("user", 5)]):
        made = (
            [call("same", f"t{number}"), result("same", f"r{number}")]
            if kind == "call"
            else [said(kind, f"m{number}")]
        )
        messages += [each | {"token_count": tokens} for each in made]
    whole, context = last_context(messages), last_context(messages, limit=limit, strategy=strategy)
    kept = texts(context.messages)
    assert kept == [text for text in texts(whole.messages) if text in kept]
    staying = [each for each in whole.messages if each.role == "system"] + whole.messages[-1:]
    assert set(texts(staying)) <= set(kept)
    assert all((f"t{n}({{}})" in kept) == (f"r{n}" in kept) for n in range(len(plan)))
    assert context.total_tokens == sum(each.token_count for each in context.messages)
    assert context.total_tokens <= limit or len(kept) == len(staying)
    assert (context.provenance == "simulated") == (len(kept) < len(messages))
    assert whole.total_tokens > limit or len(kept) == len(messages)


def test_deltas_that_outgrow_the_window_are_simulated():
    session = tm.load(deltas(10, "gpt-4"))
    assert [turn.provenance for turn in session.turns] == ["reconstructed"] * 8 + ["simulated"] * 2
    assert texts(session.turn(9).messages) == ["rules", *(f"m{n}" for n in range(2, 10))]
    profile = tm.TokenAnalyzer().analyze_session(session)
    assert [(loss.step, loss.simulated, texts(loss.removed)) for loss in profile.evictions] == [
        (8, True, ["m0"]),
        (9, True, ["m1"]),
    ]


@pytest.mark.parametrize(
    ("model", "strategy"),
    [("claude-3-opus", "oldest-first"), ("deepseek-chat", "sliding-window"), ("gemma-2-9b", "local-global")],
)
def test_each_family_has_its_own_strategy(model, strategy):
    assert last_context(deltas(300, model)).simulation.strategy == strategy


def test_local_global_keeps_both_ends_and_samples_the_middle():
    kept = [
        int(text[1:])
        for text in texts(
            last_context(deltas(64, "gpt-4o", 10), limit=260, strategy="local-global").messages[1:]
        )
    ]
    assert kept == [0, 1, 2, 16, 24, 32, 40, 48, *range(56, 64)]


def test_the_sliding_window_drops_the_old_and_bulky_before_the_small():
    sizes = {"far": 50, "small": 5, "bulky": 40, "recent": 60, "newest": 10}
    messages = [said("user", text, token_count=tokens) for text, tokens in sizes.items()]
    assert texts(last_context(messages, limit=100, strategy="sliding-window").messages) == [
        "small",
        "recent",
        "newest",
    ]
    assert texts(last_context(messages, limit=100).messages) == ["recent", "newest"]


def test_nothing_is_evicted_on_a_guess():
    unknown = last_context(deltas(200, "home-made"))
    assert (unknown.provenance, unknown.limit_source, len(unknown.messages)) == (
        "reconstructed",
        "assumed",
        201,
    )
    assert last_context(deltas(200, "home-made"), window=5000).provenance == "simulated"
    answer = said("assistant", "a", usage={"prompt_tokens": 9500})
    assert (
        len(
            last_context(
                {"model": "gpt-4", "messages": [*deltas(1, "")["turns"][0]["messages"] * 9, answer]}
            ).messages
        )
        == 18
    )


def test_a_recorded_context_is_evicted_only_on_request():
    run = record_requests(
        [{"model": "gpt-4", "messages": chat(20, words=400)[:-1]}], responses=[{"error": "too long"}]
    )
    shown = as_json("show", run.id)
    assert (shown["provenance"], len(shown["messages"]), shown["total_tokens"] > 8192) == (
        "recorded",
        40,
        True,
    )
    assert "━━━ limit 8,192 tokens: what follows does not fit" in timemachine("show", run.id).stdout

    limited = as_json("show", run.id, "--limit", 2000, "--strategy", "oldest-first")
    assert (limited["provenance"], limited["request"]) == ("simulated", shown["request"])
    assert len(limited["messages"]) + len(limited["simulation"]["evicted"]) == 40
    lines = timemachine("show", run.id, "--limit", 2000, "--brief").stdout.splitlines()
    place = next(number for number, line in enumerate(lines) if line.startswith("━━━ limit 2,000"))
    assert (lines[place - 1].split()[0], lines[place + 1].split()[0]) == ("✗", "1")


def test_the_shell_turns_a_limit_on_and_off_and_forks_only_what_was_sent():
    session = whole_session(
        record_requests([chat(5, words=50)], responses=[replies.body("chat") | {"usage": None}])
    )
    assert "simulated" in shell(session, "limit 200 local-global", "context")
    assert "simulated" not in shell(session, "limit 200", "limit off", "context")
    with pytest.raises(tm.TimeMachineError, match="leave out the limit"):
        shell(session, "limit 200", "fork")


def test_a_strategy_of_ones_own_from_the_command_line(tmp_path):
    write_script(
        tmp_path / "mine.py", "def odd(messages, room): return messages[1::2]\ndef bad(m, room): return ['x']"
    )
    path = write_json("run.json", deltas(6, "gpt-4o", 10))
    shown = as_json("show", path, "--limit", 150, "--strategy", "mine:odd")
    assert [each["content"] for each in shown["messages"]] == ["rules", "m0", "m2", "m4", "m5"]
    for flags, complaint in [
        (["--strategy", "mine:bad", "--limit", 150], "must return some of the messages"),
        (["--strategy", "mine:none"], "no function"),
        (["--strategy", "random"], "unknown strategy"),
        (["--limit", 0], "1 or more"),
    ]:
        refused = timemachine("show", path, *flags)
        assert (refused.returncode, complaint in refused.stderr) == (2, True)
