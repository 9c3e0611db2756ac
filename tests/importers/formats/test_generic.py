"""Generic JSON, and the calls that programs written for ContextTimeMachine make on it."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from tests.support.logs import chat, contexts_of, shell, texts, write_json, write_lines
from tests.support.records import said

COUNTED = {
    "model_id": "gpt-4",
    "metadata": {"case": 7},
    "turns": [
        {
            "turn": 0,
            "timestamp": "2026-03-14T12:00:00",
            "messages": [
                said("system", "rules", token_count=10),
                said("user", "q0", token_count=20, metadata={"from": "web"}),
                said("assistant", "a0", token_count=30),
            ],
        },
        {
            "turn": 1,
            "messages": [said("tool", "t", token_count=4), said("tool_result", "r", token_count=5)],
        },
    ],
}


def turns_of(*lists, **more):
    return {"turns": [{"messages": messages} for messages in lists], **more}


@pytest.mark.parametrize("as_file", [False, True])
def test_the_original_calls_and_fields(as_file, tmp_path):
    session = tm.SessionLoader().load(str(write_json("run.json", COUNTED)) if as_file else COUNTED)
    assert (session.source_format, session.model_id, session.metadata) == (
        "generic_json",
        "gpt-4",
        {"case": 7},
    )
    assert (session.turn_count, session.max_tokens) == (2, 69)
    first = session.turns[0]
    assert session.created_at == first.timestamp == datetime(2026, 3, 14, 12, tzinfo=UTC)
    assert (first.turn_number, first.model_id, first.total_tokens) == (0, "gpt-4", 60)
    assert [(m.role.value, m.content, m.token_count, m.metadata) for m in first.messages] == [
        ("system", "rules", 10, {}),
        ("user", "q0", 20, {"from": "web"}),
        ("assistant", "a0", 30, {}),
    ]

    context = tm.ContextReconstructor().reconstruct(session, 1)
    assert (context.session_id, context.turn_number, context.total_tokens) == (session.session_id, 1, 69)
    assert [message.role for message in context.messages[3:]] == ["tool", "tool_result"]
    assert (context.model_limit, context.distance_to_limit) == (8192, 8123)
    assert context.utilization_percent == pytest.approx(100 * 69 / 8192)
    assert context.components == {"system": 10, "history": 24, "tool_results": 5, "current": 30}
    for number in (-1, 2):
        with pytest.raises(ValueError, match="out of range"):
            tm.ContextReconstructor().reconstruct(session, number)

    profile = tm.TokenAnalyzer().analyze_session(session)
    assert (profile.peak_turn, profile.peak_tokens, profile.max_tokens) == (1, 69, 69)
    assert (profile.eviction_turns, profile.average_growth_rate) == ([], 9)
    assert [each.tokens_added_this_turn for each in profile.per_turn_stats] == [60, 9]
    assert [path.name for path in tmp_path.iterdir()] == ["run.json"] * as_file


def test_a_missing_file_and_an_unknown_one_raise_the_original_errors(tmp_path):
    with pytest.raises(FileNotFoundError):
        tm.SessionLoader().load("nothing.json")
    (tmp_path / "notes.txt").write_text("Dear diary")
    with pytest.raises(ValueError, match="line 1 is not JSON"):
        tm.SessionLoader().load("notes.txt")
    with pytest.raises(ValueError, match="no format"):
        tm.SessionLoader().load({"colour": "blue"})


def test_a_bare_list_and_numbered_lines_are_turns():
    turns = [{"turn": 5, "messages": [{"content": "one"}]}, {"turn": 2, "messages": [{"content": "two"}]}]
    for source in (turns, write_lines("turns.jsonl", turns)):
        session = tm.load(source)
        assert [turn.turn_number for turn in session.turns] == [2, 5]
        assert contexts_of(session) == [["two"], ["two", "one"]]
    with pytest.raises(ValueError, match="no such turn"):
        session.turn(3)


def test_turns_that_share_a_number_are_all_kept():
    session = tm.load([{"turn": 1, "messages": [said("user", text)]} for text in "ab"])
    assert contexts_of(session) == [["a"], ["a", "b"]]
    assert "share a number" in session.notes[0]


@given(st.integers(2, 12), st.integers(3, 30), st.booleans(), st.booleans(), st.booleans())
def test_growing_and_sliding_snapshots_are_told_from_deltas(count, window, has_system, with_reply, says_ok):
    system, *history = chat(count)
    history = [
        said("assistant", "ok") if says_ok and each["role"] == "assistant" else each for each in history
    ]
    window += with_reply
    snapshots = [[system] * has_system + history[: 2 * n + 1 + with_reply][-window:] for n in range(count)]
    session = tm.load(turns_of(*snapshots))
    assert contexts_of(session) == [[each["content"] for each in turn] for turn in snapshots]
    assert "as snapshots" in session.notes[0]

    deltas = [history[2 * n : 2 * n + 2] for n in range(count)]
    session = tm.load(turns_of([system] * has_system + deltas[0], *deltas[1:]))
    assert len(session.turns[-1].messages) == has_system + 2 * count
    assert "as deltas" in session.notes[0]


def test_turns_that_are_all_alike_are_deltas():
    assert len(tm.load(turns_of(*[chat(1)[1:]] * 4)).turns[-1].messages) == 8


def test_the_style_can_be_overridden():
    data = turns_of(chat(1), chat(2))
    assert len(tm.load(data, turns="deltas").turn(1).messages) == 8
    assert contexts_of(tm.load(turns_of(chat(1)[:2], chat(1)[2:]), turns="snapshots"))[1] == ["a0"]
    with pytest.raises(ValueError, match="deltas or snapshots"):
        tm.load(data, turns="both")


def test_each_named_agent_has_its_own_history():
    turns = [{"agent_name": name, "messages": [said("user", f"{name}{n}")]} for n in (1, 2) for name in "ab"]
    assert contexts_of(tm.load(turns))[2:] == [["a1", "a2"], ["b1", "b2"]]


def test_interleaved_snapshots_are_told_apart():
    other = [said("system", "Translate."), said("user", "Hola")]
    session = tm.load(turns_of(chat(1), other, chat(2), [*other, *chat(1)[1:]], chat(3)))
    assert [turn.agent_name for turn in session.turns] == ["main", "side-1", "main", "side-1", "main"]
    assert tm.TokenAnalyzer().analyze_session(session).eviction_turns == []


@pytest.mark.parametrize(
    ("totals", "expected"), [([100, 205, 300], [100, 205, 300]), ([100] * 3, [100, 200, 300])]
)
def test_a_deltas_total_counts_only_if_it_is_a_running_one(totals, expected):
    turns = [
        {"total_tokens": n, "messages": [said("user", f"{i}", token_count=100)]} for i, n in enumerate(totals)
    ]
    assert [turn.total_tokens for turn in tm.load(turns).turns] == expected


def test_a_reply_is_found_in_the_next_snapshot():
    session = tm.load(turns_of(chat(1)[:-1], chat(2)[:-1]))
    assert [(texts(turn.reply), turn.status) for turn in session.turns] == [
        (["a0"], "complete"),
        ([], "unanswered"),
    ]


def test_the_shell_knows_a_step_0():
    session = tm.load(turns_of(chat(1), chat(2)))
    assert shell(session, "sn").startswith("[event 1 · step 0] request")
    assert shell(session, "step 1", "sp", "next").endswith("[event 2 · step 0] response · a0")
    assert "step 0 → step 1" in shell(session, "step 1", "diff")


@pytest.mark.parametrize(
    ("turn", "complaint"),
    [
        ({"turn": -1, "messages": []}, "turn number -1"),
        ({"messages": "Hi"}, "no list of `messages`"),
        ({"messages": [7]}, "message 1 is 7"),
        ({"messages": [{"role": "user", "body": "Hi"}]}, "has no `content`, only body"),
    ],
)
def test_a_bad_turn_is_named(turn, complaint):
    with pytest.raises(tm.TimeMachineError, match=rf"turns\[1\].*{complaint}"):
        tm.load({"turns": [{"messages": chat(1)}, turn]})


def test_deltas_that_repeat_themselves_and_snapshots_that_pin_their_task():
    again = [said("assistant", "retry"), said("user", "error")]
    assert (
        "as deltas"
        in tm.load(turns_of(chat(1)[:2], again, again, [*again, said("assistant", "I give up")])).notes[0]
    )
    task = said("user", "Find out why the build fails.")
    assert "as snapshots" in tm.load(turns_of(*([task, *chat(4)[n : n + 2]] for n in (2, 4, 6)))).notes[0]


def test_counts_written_as_text():
    assert (
        tm.load([{"turn": "3", "messages": [said("user", "Hi", token_count="40")]}]).turn(3).total_tokens
        == 40
    )


def test_a_reply_belongs_to_one_turn():
    session = tm.load(turns_of([said("user", "q")], [said("assistant", "a")]))
    assert [texts(turn.reply) for turn in session.turns] == [[], ["a"]]
    assert session.model_id == "unknown"


def test_rising_totals_of_each_turn_alone_are_not_running_ones():
    turns = [{"total_tokens": 2 * n, "messages": [said("user", "1 2 " * (n // 2))]} for n in (40, 44, 48)]
    assert "covers each turn alone" in tm.load({"turns": turns}).notes[1]


def test_other_fields_are_read_kept_or_named():
    session = tm.load(
        {"metadata": ["x"], "turns": [{"messages": [said("user", "q")], "response": "a", "mood": 1}]}
    )
    assert (texts(session.turn(0).reply), session.metadata) == (["a"], {"metadata": ["x"]})
    assert "'mood' of turns[0]" in session.notes[0]
