import json
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.analysis.actions.calls import actions_of
from context_time_machine.analysis.actions.failures import says_it_failed
from tests.support import replies, sdks
from tests.support.acting import did, messages_of, run_of
from tests.support.agents import Agent, CountingModel
from tests.support.logs import call, result
from tests.support.provider import whole
from tests.support.records import record_requests, recorded, said, whole_session


def test_each_family_gives_calls_with_their_results_under_a_sliding_window(api, client, provider):
    provider.model = CountingModel(5)
    actions = actions_of(whole_session(recorded(Agent(api, client, keep=2))[0]))
    assert [(a.step, a.name, a.arguments) for a in actions] == [
        (n, "count", {"shelf": n}) for n in range(1, 5)
    ]
    assert [(a.result.step, a.result.text) for a in actions] == [
        (n + 1, f"Shelf {n} holds {n * 11} boxes.") for n in range(1, 5)
    ]
    assert all(a.run.arguments["shelf"] == a.step and not a.failed for a in actions)


def test_parallel_results_go_by_id_and_a_reused_id_by_the_latest_call():
    messages = messages_of([did("look", "first", n=1), did("look", "second", n=2)])
    messages[3:5] = messages[4], messages[3]
    messages[5:5] = [call("c0_0", "look", '{"n": 3}'), result("c0_0", "third")]
    found = actions_of(tm.load({"messages": messages}))
    assert [(a.arguments["n"], a.result.text) for a in found] == [(1, "first"), (2, "second"), (3, "third")]


def test_a_result_that_only_another_agent_is_given_is_found(provider, chat):
    provider.queue(whole(replies.body("chat", "", [("h", "hand_over", {})])))
    with tm.record() as run:
        with tm.agent("first"):
            chat([said("user", "Help.")])
        with tm.agent("second"):
            chat([said("user", "Help."), call("h", "hand_over"), result("h", "Error: nobody is there")])
    (action,) = actions_of(whole_session(run))
    assert (action.agent, action.result.step, action.failed) == ("first", 2, True)


def test_a_hosted_call_has_its_result_in_the_reply():
    reply = replies.body("anthropic")
    reply["content"][:0] = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "tides"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": "High at noon."},
    ]
    run = record_requests([[said("user", "When?")]], api="anthropic", responses=[reply])
    (action,) = actions_of(whole_session(run))
    assert (action.is_hosted, action.result.text, action.effect.changes) == (True, "High at noon.", False)


def test_a_reply_that_the_agent_threw_away_is_marked():
    asked = [said("user", "Pay.")]
    bodies = [replies.body("chat", "", [(id, "pay", {})]) for id in "ab"]
    run = record_requests([asked, asked, [*asked, call("b", "pay"), result("b")]], responses=bodies)
    assert [action.was_discarded for action in actions_of(whole_session(run))] == [True, False]


def test_what_a_tool_really_did_outweighs_its_name(provider):
    @tm.tool
    def get_report(name):
        Path(name).write_text("figures")

    @tm.tool
    def get_price(name):
        with open("journal.txt", "a") as journal:
            journal.write(name)

    @tm.tool
    def ledger(name):
        return Path(name).read_text()

    @tm.tool
    def burst(name):
        raise OSError(name)

    tools = {tool.__name__: tool for tool in (get_report, get_price, ledger, burst)}
    provider.queue(whole(replies.body("chat", "", [(name, name, {"name": "out.txt"}) for name in tools])))
    with tm.record() as run, sdks.client("chat", provider) as client, pytest.raises(OSError, match="out"):
        for each in sdks.ask("chat", client, "Go.").choices[0].message.tool_calls:
            tools[each.function.name](**json.loads(each.function.arguments))
    found = [(a.effect.changes, a.effect.basis, a.failed) for a in actions_of(whole_session(run))]
    assert found == [
        (True, "record", False),
        (False, "wording", False),
        (False, "record", False),
        (None, "wording", True),
    ]


def test_a_tool_that_is_run_on_a_reply_in_prose_is_an_action_but_those_inside_it_are_not(chat):
    @tm.tool
    def inner():
        return 1

    @tm.tool
    def bash(command):
        return inner()

    with tm.record() as run:
        chat("Tidy up.")
        bash("rm notes.txt")
    (action,) = actions_of(whole_session(run))
    assert (action.name, action.is_in_reply, action.result.text, action.effect.changes) == (
        "bash",
        False,
        "1",
        True,
    )


def test_arguments_that_are_not_json_stay_text():
    session = tm.load({"messages": [said("user", "Go."), call("c", "apply_patch", "*** Begin"), result("c")]})
    assert [action.arguments for action in actions_of(session)] == ["*** Begin"]
    assert actions_of(run_of()) == []


@pytest.mark.parametrize(
    "text",
    [
        "Error: no such order",
        "Error executing tool pay: closed",
        "KeyError: 'x'",
        "Traceback (most recent call last):",
        "<tool_use_error>Read it first.</tool_use_error>",
        '{"error": "closed"}',
        '{"success": false}',
        '{"status": 503}',
        '{"returncode": 2, "output": ""}',
        "Wall time: 1 seconds\nProcess exited with code 1",
        "exitcode: 1 (execution failed)",
        "The script exited with Unix exit code: 1",
        "Fehler: unbekannt",
        "<returncode>-9</returncode>",
        "Command 'make' returned non-zero exit status 2",
        "Insufficient stock.",
        "<html><head><title>504 Gateway Timeout</title>",
        '{"status": "failed", "paid": false}',
        "错误：订单不存在",  # noqa: RUF001
    ],
)
def test_results_that_say_the_call_failed(text):
    assert says_it_failed(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "No errors were found.",
        "Error rates fell by half.",
        "Error handling in Rust",
        "Error: none",
        "No jobs failed.",
        "Failed: 0",
        '{"error": "none"}',
        "Finished with status 200",
        "Return code: 55120",
        "def main():\n    raise ValueError('x')",
        '{"error": null, "total": 3}',
        '{"build_id": 7, "status": "failed"}',
        "Process exited with code 0\nError: is a line of this file",
    ],
)
def test_results_that_only_mention_a_failure(text):
    assert not says_it_failed(text)


@pytest.mark.parametrize(
    ("step", "failed"),
    [
        (did("sh", "..F\n== 2 failed, 5 passed in 1.1s ==", command="pytest | tail"), True),
        (did("sh", "Tests: 0 failed, 5 passed", command="npm test"), False),
        (did("run_tests", "FAILED (failures=1)"), True),
        (did("get_test_report", "2 failed, 5 passed"), False),
        (did("sh", "Exit code 1", command="cd src && grep -r todo ."), False),
        (did("sh", "Exit code 2", command="grep -r todo nowhere"), True),
        (did("sh", "Exit code 1", command="make && grep ok log"), True),
        (did("pay_bill", {"status": "declined"}), True),
        (did("decline_offer", {"status": "declined"}), False),
        (did("get_offer", {"status": "declined"}), False),
    ],
)
def test_whether_a_result_is_a_failure_can_depend_on_the_call(step, failed):
    assert [action.failed for action in actions_of(run_of(step))] == [failed]


@pytest.mark.parametrize(
    ("command", "program"),
    [
        (["git", "commit", "-m", "Fix it"], "git commit"),
        (["bash", "-lc", "cd app && npm test"], "npm test"),
        ("# Don't stop early\nexport A=$(pwd); sudo python -m pytest -x", "python -m pytest"),
    ],
)
def test_the_program_that_a_command_is_run_for(command, program):
    assert [action.program for action in actions_of(run_of(did("sh", command=command)))] == [program]
