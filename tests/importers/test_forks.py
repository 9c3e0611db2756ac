"""An import forks directly, with a request that a provider would take."""

import pytest

import context_time_machine as tm
from tests.support import sdks
from tests.support.logs import call, chat, claude_line, contexts_of, result, texts, write_json
from tests.support.records import as_json, said


def test_step_0_of_a_file_that_was_never_stored(provider):
    messages = [
        said("tool_result", "sunny", token_count=3),
        said("user", "q", metadata={"a": 1}),
        said("assistant", "a"),
    ]
    path = write_json("run.json", {"model_id": "gpt-4o", "turns": [{"messages": messages}]})
    report = as_json("fork", path, "--step", 0, "--edit", 1, "other")
    assert provider.requests[0].json == {
        "model": "gpt-4o",
        "messages": [said("user", "sunny"), said("user", "other")],
    }
    assert [(each["step"], each["before"], each["after"]) for each in report["replies"]] == [
        (0, "a", sdks.GREETING)
    ]
    assert (report["first_changed_step"], tm.load(report["id"]).turn(0).total_tokens) == (0, 120)


def test_a_stored_conversation_keeps_its_earlier_steps_and_answers_known_calls(provider):
    (stored,) = tm.SessionLoader().store([*chat(1), said("user", "q1"), call("c1"), result("c1")])
    with pytest.raises(tm.TimeMachineError, match="names no model"):
        tm.fork(stored.id, 2).run_direct()
    provider.say(calls=[("new", "look", {})])
    report = tm.fork(stored.id, 2, model="gpt-4o", system="other").run_direct()
    assert contexts_of(tm.load(report.id)) == [
        ["rules", "q0"],
        ["other", "q0", "a0", "q1"],
        ["other", "q0", "a0", "q1", "look({})", "found"],
    ]
    assert "no tool definitions" in report.warnings[0]
    with pytest.raises(tm.TimeMachineError, match="imported file"), tm.fork(stored.id, 2):
        pass


def test_claude_goes_to_anthropic(provider):
    lines = [claude_line("u", None, "user", "q"), claude_line("a", "u", "assistant", "a")]
    for source in (lines, {"model": "claude-sonnet-4-5", "messages": chat(1)[1:]}):
        tm.fork(write_json("run.json", source), 1).run_direct()
        sent = provider.requests[-1]
        assert (sent.path, sent.json["model"], len(sent.json["messages"])) == (
            "/v1/messages",
            "claude-sonnet-4-5",
            1,
        )
        assert sent.json["max_tokens"] > 0


def test_a_simulated_step_forks_as_shown_and_can_restore_what_it_lost(provider):
    turns = [{"messages": [said("user", f"q{n}", token_count=3000)]} for n in range(4)]
    path = write_json("run.json", {"model_id": "gpt-4", "turns": turns})
    assert texts(tm.load(path).turn(3).messages) == ["q2", "q3"]
    tm.fork(path, 3, restore="0:0").run_direct()
    assert [each["content"] for each in provider.requests[0].json["messages"]] == ["q0", "q2", "q3"]


def test_a_real_model_answers_differently_once_the_fact_is_back(model_url):
    fact = [said("user", "The door code is 4817."), said("assistant", "Noted.")]
    question = said("user", "What is the door code?")
    path = write_json(
        "run.json", {"model_id": "local", "turns": [{"messages": fact}, {"messages": [question]}]}
    )
    (stored,) = tm.SessionLoader().store(path, turns="snapshots")
    options = {"base_url": f"{model_url}/v1", "set": {"temperature": 0, "max_tokens": 30}}
    assert "4817" not in tm.fork(stored.id, 1, **options).run_direct().replies[0]["after"]
    assert "4817" in tm.fork(stored.id, 1, restore="0:0", **options).run_direct().replies[0]["after"]


def test_signed_thinking_and_empty_messages_are_not_sent(provider):
    thought = [{"type": "thinking", "thinking": "Hmm", "signature": "xyz"}, {"type": "text", "text": "a0"}]
    messages = [said("user", "q0"), said("assistant", thought), said("user", None), said("user", "q1")]
    report = tm.fork(
        write_json("run.json", {"model": "claude-sonnet-4-5", "messages": messages}), 2
    ).run_direct()
    assert provider.requests[0].json["messages"] == [messages[0], said("assistant", thought[1:]), messages[3]]
    assert "thinking is left out" in report.warnings[0]


def test_a_closing_reply_can_be_restored_but_not_edited(provider):
    path = write_json(
        "run.json", {"model_id": "gpt-4o", "turns": [{"messages": chat(1)}, {"messages": chat(2)[::3]}]}
    )
    tm.fork(path, 1, restore="0:2").run_direct()
    assert [each["content"] for each in provider.requests[0].json["messages"]] == ["rules", "a0", "q1"]
    with pytest.raises(tm.TimeMachineError, match="own reply"):
        tm.fork(path, 0, edit={2: "other"})


def test_another_makers_model_is_not_sent_to_openai():
    # With no key in the environment, nothing could be sent even if this check failed.
    with pytest.raises(tm.TimeMachineError, match="give base_url=URL or model=NAME"):
        tm.fork(write_json("run.json", {"model": "gemini-3-pro", "messages": chat(1)}), 1).run_direct()
