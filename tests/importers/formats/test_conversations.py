import pytest

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.logs import call, chat, contexts_of, result, texts, write_json, write_lines
from tests.support.records import said

MESSAGES = [*chat(1), said("user", "q1"), call("c1"), result("c1")]


@pytest.mark.parametrize(
    "make",
    [
        lambda: MESSAGES,
        lambda: {"messages": MESSAGES},
        lambda: write_json("any.name", MESSAGES),
        lambda: write_lines("messages.jsonl", MESSAGES),
        lambda: [{"task_id": 3, "trial": 0, "traj": MESSAGES}],
    ],
)
def test_a_step_for_each_reply_and_an_unanswered_one(make):
    session = tm.load(make())
    assert session.source_format == "raw_conversation"
    assert [
        (turn.turn_number, len(turn.messages), texts(turn.reply), turn.status) for turn in session.turns
    ] == [
        (1, 2, ["a0"], "complete"),
        (2, 4, ["look({})"], "complete"),
        (3, 6, [], "unanswered"),
    ]
    assert {turn.provenance for turn in session.turns} == {"reconstructed"}
    assert [(run.step, run.name, run.result) for run in session.tool_runs] == [(2, "look", "found")]


def test_the_three_families_give_the_same_steps():
    anthropic = [
        *chat(1)[1:],
        said("user", "q1"),
        said("assistant", [{"type": "tool_use", "id": "c1", "name": "look", "input": {}}]),
        said("user", [{"type": "tool_result", "tool_use_id": "c1", "content": "found"}]),
    ]
    responses = [
        *chat(1),
        said("user", "q1"),
        {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "found"},
    ]
    sessions = [tm.load(each) for each in (MESSAGES, {"system": "rules", "messages": anthropic}, responses)]
    assert [session.turn(1).api for session in sessions] == ["chat", "anthropic", "responses"]
    assert contexts_of(sessions[0]) == contexts_of(sessions[1]) == contexts_of(sessions[2])


def test_an_agents_own_list_with_sdk_objects_in_it(provider):
    with sdks.client("chat", provider) as client:
        answer = sdks.ask("chat", client).choices[0].message
    assert texts(tm.load([said("user", "Hi"), answer]).turn(1).reply) == [sdks.GREETING]


def test_a_reply_logged_beside_its_message_gives_the_model_and_counts():
    answer = said("assistant", "a0", extra={"response": replies.body("chat", "a0")})
    session = tm.load({"instance_id": "bug-1", "messages": [*chat(1)[:2], answer, said("user", "done")]})
    first, last = session.turns
    assert (session.name, first.model_id, first.total_tokens, first.usage.cached_tokens) == (
        "bug-1",
        "gpt-4o",
        120,
        100,
    )
    # Our own count of these few words would look like a collapse.
    assert (last.token_source, last.total_tokens > 120) == ("estimated", True)


def test_many_runs_need_load_all():
    path = write_lines("set.jsonl", [{"messages": chat(n), "reward": n} for n in (1, 2, 2)])
    sessions = tm.SessionLoader().load_all(path)
    assert [(each.name, each.turn_count, each.metadata) for each in sessions] == [
        ("q0", n, {"reward": n}) for n in (1, 2, 2)
    ]
    assert len({each.session_id for each in sessions}) == 3
    with pytest.raises(ValueError, match=r"holds 3 runs.*load_all"):
        tm.load(path)


def test_whole_replies_among_the_messages_and_a_closing_exit():
    session = tm.load([said("user", "q"), replies.body("responses", "a"), said("exit", "Submitted")])
    assert [(texts(turn.reply), turn.total_tokens) for turn in session.turns] == [(["a"], 120)]
    logged = tm.load({"messages": [said("user", "q")], "response": replies.body("chat", "a")})
    assert [(texts(turn.reply), turn.total_tokens) for turn in logged.turns] == [(["a"], 120)]
