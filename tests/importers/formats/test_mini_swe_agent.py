"""mini-swe-agent's trajectories, and the outcomes that conversations state."""

import json

import pytest

import context_time_machine as tm
from context_time_machine.records.format.outcome import Outcome
from tests.support import replies
from tests.support.logs import call, chat, texts
from tests.support.records import said

START = 1773489600
OPENING = [said("system", "rules"), said("user", "task")]
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def trajectory(messages, status="Submitted", version="1.1", **info):
    config = {"model": {"model_name": "gpt-4o", "model_kwargs": {"temperature": 0.5}}}
    info = {"exit_status": status, "config": config} | info
    return {"info": info, "messages": OPENING + messages, "trajectory_format": f"mini-swe-agent-{version}"}


def asks(style, command, second):
    arguments, id = json.dumps({"command": command}), f"c{second}"
    action = {"command": command} | ({} if style == "text" else {"tool_call_id": id})
    extra = {"actions": [action], "timestamp": START + second}
    if style == "responses":
        output = [{"type": "function_call", "call_id": id, "name": "bash", "arguments": arguments}]
        return replies.body("responses", "") | {"output": output, "extra": extra}
    message = said("assistant", f"```\n{command}\n```") if style == "text" else call(id, "bash", arguments)
    return message | {"extra": extra | {"response": replies.body("chat", "")}}


def gives(style, code, asked_at, second, **more):
    extra = {"raw_output": "all of it", "returncode": code, "timestamp": START + second} | more
    return {
        "text": said("user", "shown"),
        "tools": said("tool", "shown", tool_call_id=f"c{asked_at}"),
        "responses": {"type": "function_call_output", "call_id": f"c{asked_at}", "output": "shown"},
    }[style] | {"extra": extra}


def leaves(status, content="", **more):
    return said("exit", content, extra={"exit_status": status} | more)


def runs_of(session):
    return [
        (run.step, run.arguments["command"], run.result, run.status, run.duration)
        for run in session.tool_runs
    ]


@pytest.mark.parametrize("style", ["text", "tools", "responses"])
def test_version_2(style):
    messages = [
        asks(style, "make", 1),
        gives(style, 2, 1, 4),
        asks(style, SUBMIT, 9),
        leaves("Submitted", "patch"),
    ]
    session = tm.SessionLoader().load(trajectory(messages), format="mini_swe_agent")
    assert runs_of(session) == [
        (1, "make", {"returncode": 2, "output": "all of it"}, "error", 3),
        (2, SUBMIT, {"returncode": 0, "output": "patch"}, "complete", None),
    ]
    last = session.turns[-1]
    assert (session.turn_count, last.duration, last.total_tokens, texts(last.messages)[-1]) == (
        2,
        5,
        120,
        "shown",
    )
    assert (last.parameters["temperature"], session.outcome) == (0.5, Outcome(label="Submitted"))


def test_a_reply_in_the_wrong_form_is_a_step_that_the_history_lacks():
    complaint = said("user", "Use a tool.", extra={"interrupt_type": "FormatError"})
    with_reply = complaint | {"extra": complaint["extra"] | {"response": replies.body("chat", "Hm.")}}
    session = tm.load(
        trajectory([with_reply, complaint, leaves("RepeatedFormatError")], "RepeatedFormatError")
    )
    first, second = session.turns
    assert (texts(first.reply), first.total_tokens, texts(second.messages[2:])) == (
        ["Hm."],
        120,
        ["Use a tool."],
    )
    assert second.warnings == ["The log lacks the model's reply: unknown."]
    assert (session.status, session.outcome.passed) == ("completed", False)


def test_a_refused_command_did_not_run_and_the_users_own_is_no_step():
    messages = [
        asks("tools", "rm -r build", 1),
        gives("tools", -1, 1, 2, exception_info="action was not executed"),
        said("user", "Commands not executed.", extra={"interrupt_type": "UserRejection"}),
        said("user", "User command: ls", extra={"actions": [{"command": "ls"}]}),
        gives("text", 0, 0, 3),
    ]
    session = tm.load(trajectory(messages, status=""))
    assert [run.arguments["command"] for run in session.tool_runs] == ["ls"]
    assert ([turn.status for turn in session.turns], session.outcome) == (["complete", "unanswered"], None)


def test_a_crash_fails_the_run():
    ending = leaves("ContextWindowExceededError", "too long", traceback="...")
    session = tm.load(trajectory([ending], "ContextWindowExceededError"))
    assert (session.status, session.outcome) == (
        "failed",
        Outcome(passed=False, label="ContextWindowExceededError"),
    )


def version_1(command, created):
    response = replies.body("chat", "") | {"created": START + created}
    return said("assistant", f"THOUGHT: next.\n\n```bash\n{command}\n```", extra={"response": response})


VERSION_1 = [
    version_1("make", 0),
    said("user", "<returncode>2</returncode>\n<output>\nno rule\n</output>"),
    version_1("ls\n```\n```bash\npwd", 10),
    said("user", "Please always provide EXACTLY ONE action."),
    version_1("sleep 99", 20),
    said("user", "The last command <command>sleep 99</command> timed out and has been killed."),
    version_1(SUBMIT, 60),
    said("user", "patch"),
]


def test_version_1():
    session = tm.load(trajectory(VERSION_1, version="1", model_stats={"api_calls": 4}))
    assert [(turn.timestamp.timestamp() - START, turn.status) for turn in session.turns] == [
        (second, "complete") for second in (0, 10, 20, 60)
    ]
    assert [
        (step, command, result["returncode"], status) for step, command, result, status, _ in runs_of(session)
    ] == [
        (1, "make", 2, "error"),
        (3, "sleep 99", None, "error"),
        (4, SUBMIT, None, "complete"),
    ]
    assert (session.tool_runs[0].result["output"], session.notes) == ("no rule\n", [])


def test_the_oldest_trajectories_are_bare_lists():
    assert runs_of(tm.load(OPENING + VERSION_1[:2]))[0][:2] == (1, "make")


def test_calls_that_the_file_counts_but_does_not_show_are_noted():
    session = tm.load(trajectory(VERSION_1, version="1", model_stats={"api_calls": 6}))
    assert session.notes == ["The file counts 6 model calls, and shows the replies of 4."]


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"task_id": 1, "trial": 0, "reward": 0.0, "traj": chat(1)}, Outcome(passed=False, score=0)),
        ({"task_id": 1, "trial": 0, "reward": 1.0, "traj": chat(1)}, Outcome(passed=True, score=1)),
        ({"messages": chat(1), "reward": 1}, Outcome(score=1)),
        (
            {"messages": chat(1), "metadata": {"success": False, "score": 0.25}},
            Outcome(passed=False, score=0.25),
        ),
        ({"turns": [{"messages": chat(1)}], "outcome": "Passed"}, Outcome(passed=True, label="Passed")),
        ({"messages": chat(1), "success": True, "resolved": False}, None),
        ({"messages": chat(1), "score": {"speed": 3}, "reward": float("nan")}, None),
    ],
)
def test_outcomes_that_a_conversation_states(fields, outcome):
    assert tm.load(fields).outcome == outcome


def test_a_list_of_conversations_with_outcomes_is_not_a_list_of_turns():
    sessions = tm.SessionLoader().load_all(
        [{"messages": chat(1), "success": passed} for passed in (True, False)]
    )
    assert [session.outcome.passed for session in sessions] == [True, False]
