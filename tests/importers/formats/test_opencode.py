import pytest

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from tests.support.agent_formats import (
    agents_of,
    lacking,
    opencode_export,
    opencode_message,
    opencode_session,
    opencode_tool,
    tool_runs,
)
from tests.support.logs import contexts_of

CALL = "look({})"
QUESTION, ANSWER = opencode_message("u", "user", 0, "q"), opencode_message("z", "assistant", 9, "a")


def test_a_result_is_cleared_once_it_is_pruned_and_a_compaction_keeps_its_tail():
    session = tm.load(opencode_session())
    assert contexts_of(session) == [
        ["q1"],
        ["q1", CALL, "found"],
        ["q1", CALL, "[Old tool result content cleared]", "a1", "q2"],
        [],
        ["What did we do so far?", "summary", "q2", "a2", "q3"],
    ]
    assert (agents_of(session)[3], lacking(session)) == ("compaction", [4])
    assert (tuple(session.turns[0].usage), session.name) == (
        (100, 8, 60, 30, 3),
        "Find the port",
    )


def test_an_old_message_holds_several_steps():
    def step(part, tokens):
        return {"type": "step-start"}, part, {"type": "step-finish", "tokens": {"input": tokens, "output": 1}}

    parts = *step(opencode_tool("c", "", status="error", error="denied"), 10), *step("a", 20)
    session = tm.load([QUESTION, opencode_message("a", "assistant", 1, *parts, system=["rules"])])
    assert contexts_of(session) == [["rules", "q"], ["rules", "q", CALL, "denied"]]
    assert ([turn.total_tokens for turn in session.turns], tool_runs(session)) == ([10, 20], [("look", True)])


@pytest.mark.parametrize(
    ("error", "context"),
    [
        ("APIError", ["q"]),
        ("MessageAbortedError", ["q", f"half\n{CALL}", "[Tool execution was interrupted]"]),
    ],
)
def test_a_failed_reply_is_sent_back_only_if_the_user_stopped_it(error, context):
    failed = opencode_message(
        "a", "assistant", 1, "half", opencode_tool("c", "", status="running"), error={"name": error}
    )
    assert contexts_of(tm.load(opencode_export(QUESTION, failed, ANSWER)))[1] == context


def test_a_command_of_the_user_is_no_model_call():
    ran = opencode_message("r", "user", 0, "The following tool was executed by the user")
    output = opencode_message("o", "assistant", 1, opencode_tool("c", "found"))
    (context,) = contexts_of(tm.load(opencode_export(ran, output, QUESTION, ANSWER)))
    assert context[1:] == [CALL, "found", "q"]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (opencode_message("x", "oracle", 1, "q"), "role 'oracle'"),
        (opencode_message("x", "user", 1, {"type": "smell"}), "part type 'smell'"),
        (opencode_message("x", "assistant", 1, {"type": "smell"}), "part type 'smell'"),
        (opencode_message("x", "assistant", 1, opencode_tool("c", "", status="lost")), "tool status 'lost'"),
    ],
)
def test_what_is_not_understood_is_refused(message, cause):
    with pytest.raises(BadInput, match=f"message 2.* of this OpenCode log has the unknown {cause}"):
        tm.load(opencode_export(QUESTION, message))
