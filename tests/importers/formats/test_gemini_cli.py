import pytest

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from tests.support.agent_formats import (
    GEMINI_HEADER,
    agents_of,
    at,
    gemini_call,
    gemini_lines,
    gemini_reply,
    gemini_result,
    gemini_user,
    lacking,
    tool_runs,
)
from tests.support.logs import contexts_of, texts, write_lines

CALL = "look({})"


def document(*messages):
    return tm.load(GEMINI_HEADER | {"messages": list(messages)})


def test_each_step_has_the_messages_as_they_stood():
    session = tm.load(write_lines("session.jsonl", gemini_lines()))
    assert contexts_of(session) == [
        ["q1"],
        ["q1", CALL, "found"],
        ["q1", CALL, "<tool_output_masked>", "a1", "oops"],
        ["q1", CALL, "<tool_output_masked>", "a1", "q3"],
        ["<state_snapshot>all so far</state_snapshot>", "Noted.", "q3", "a3", "q4"],
    ]
    assert [turn.context.log.follows_compaction for turn in session.turns] == [False] * 4 + [True]
    assert (lacking(session), session.name) == ([], "Find the port")
    assert tuple(session.turns[0].usage) == (1000, 8, 100, 0, 3)
    assert [run.duration for run in session.tool_runs] == [2]


def test_a_list_of_messages_replaces_the_context_and_is_no_new_call():
    first = [gemini_user("u1", "q1"), gemini_reply("g1", "a1")]
    kept = {"$set": {"messages": [gemini_user("s", "summary"), first[1] | {"content": [{"text": "a1"}]}]}}
    lines = [GEMINI_HEADER, *first, kept, gemini_user("u2", "q2"), gemini_reply("g2", "a2")]
    assert contexts_of(tm.load(write_lines("session.jsonl", lines))) == [["q1"], ["summary", "a1", "q2"]]


def test_thoughts_are_in_the_reply_and_are_not_sent_back():
    thoughts = [{"subject": "Plan", "description": "guess"}]
    session = document(
        gemini_user("u", "q"), gemini_reply("a", "a1", thoughts=thoughts), gemini_reply("b", "a2")
    )
    assert "guess" in texts(session.turns[0].reply)[0]
    assert contexts_of(session)[1] == ["q", "a1"]


def test_tool_calls_after_a_notice_belong_to_the_reply_before_it():
    both = [gemini_result("c", "found"), gemini_result("d", "denied")]
    calls = [gemini_call("c", "", result=both), gemini_call("d", "", result=both, status="error")]
    session = document(
        gemini_user("u", "q"),
        gemini_reply("a", "a1"),
        {"id": "i", "type": "info", "content": "Update available"},
        gemini_reply("b", "", toolCalls=calls) | {"tokens": None},
        gemini_reply("c", "a2"),
    )
    assert [context[-2:] for context in contexts_of(session)] == [["q"], ["found", "denied"]]
    assert tool_runs(session) == [("look", False), ("look", True)]


def test_a_result_that_was_only_ever_logged_masked_is_lacking():
    masked = gemini_reply("a", "", toolCalls=[gemini_call("c", "<tool_output_masked>...")])
    assert lacking(document(gemini_user("u", "q"), masked, gemini_reply("b", "a"))) == [2]


@pytest.mark.parametrize(("tokens", "context", "unknown"), [(3000, ["q3"], [3]), (15_000, None, [])])
def test_a_compression_that_is_not_logged_shows_in_the_counts(tokens, context, unknown):
    said = ["q1", "a1", "word " * 10_000, "a2", "q3"]
    session = document(
        *(gemini_user("u1", said[0]), gemini_reply("g1", "a1")),
        *(gemini_user("u2", said[2]), gemini_reply("g2", "a2", 30_000)),
        *(gemini_user("u3", "q3"), gemini_reply("g3", "a3", tokens)),
    )
    assert (contexts_of(session)[2], lacking(session)) == (context or said, unknown)


def test_a_saved_chat_is_a_plain_conversation():
    history = [{"role": role, "parts": [{"text": text}]} for role, text in (("user", "q"), ("model", "a"))]
    assert contexts_of(tm.load({"history": history})) == [["q"]]


def test_a_sub_agent_is_read_from_the_folder_of_the_session():
    call = gemini_call("c", "found", agentId="x", args={"agent_name": "scout"})
    lines = [
        gemini_user("u", "q") | {"timestamp": at(0)},
        gemini_reply("a", "", toolCalls=[call], timestamp=at(1)),
    ]
    inner = [gemini_user("u", "go") | {"timestamp": at(2)}, gemini_reply("a", "gone")]
    write_lines("chats/s1/x.jsonl", [GEMINI_HEADER | {"sessionId": "x"}, *inner])
    assert agents_of(tm.load(write_lines("chats/session.jsonl", [GEMINI_HEADER, *lines]))) == [
        "main",
        "scout",
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"id": "x", "type": "oracle", "content": "q"}, "unknown message type 'oracle'"),
        (gemini_user("x", [{"hologram": {}}]), "unknown kind of part 'hologram'"),
        ({"$shuffle": ["u"]}, "unknown kind of line"),
        ({"$patch": {"hideIds": ["u"]}}, "unknown kind of patch 'hideIds'"),
    ],
)
def test_what_is_not_understood_is_refused(line, cause):
    with pytest.raises(BadInput, match=f"line 2 of this Gemini CLI log has the {cause}"):
        tm.load(write_lines("session.jsonl", [GEMINI_HEADER, line, gemini_reply("g", "a")]))
