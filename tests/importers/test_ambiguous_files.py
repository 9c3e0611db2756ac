"""Files that could be read in two ways, and the options that settle them."""

import pytest

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from tests.support.logs import call, chat, contexts_of, result, write_json
from tests.support.records import as_json, said, timemachine

PLANNED = [said("Human", "q"), said("Lead Planner", "plan"), said("AI", "a")]
RULES = said("system", "rules")


@pytest.mark.parametrize(
    ("meant", "contexts"), [("user", [["q", "plan"]]), ("assistant", [["q"], ["q", "plan"]])]
)
def test_the_option_that_a_refusal_names_settles_a_role(meant, contexts):
    path = write_json("planned.json", PLANNED)
    with pytest.raises(BadInput, match="--role lead_planner=user"):
        tm.load(path)
    assert contexts_of(tm.load(path, roles={"Lead Planner": meant})) == contexts
    (row,) = as_json("load", str(path), "--role", f"lead_planner={meant}")
    assert contexts_of(tm.load(row["id"])) == contexts


def test_a_role_that_stands_for_a_tool_answers_its_call():
    messages = [said("user", "q"), call("c1"), said("environment", "found"), said("assistant", "a")]
    assert [run.result for run in tm.load(messages, roles={"environment": "tool"}).tool_runs] == ["found"]


@pytest.mark.parametrize("given", ["planner", "planner=", "planner=boss", "=user"])
def test_a_role_must_stand_for_a_known_one(given):
    ran = timemachine("load", str(write_json("planned.json", PLANNED)), "--role", given)
    assert ran.returncode == 2 and "does not say what a role stands for" in ran.stderr


def exchange(number):
    return [said("user", f"q{number}"), said("assistant", f"a{number}")]


def items(*lists, **fields):
    return [{"messages": messages} | fields for messages in lists]


@pytest.mark.parametrize(
    "listed",
    [
        items([RULES, *exchange(0)], [RULES, *exchange(1)], [RULES, *exchange(2)]),
        items([RULES, *exchange(0)], exchange(1), [RULES, *exchange(2)]),
        items([RULES, said("user", "q0")], [RULES, said("user", "q1")], ideal="a"),
        items(exchange(0), exchange(1), system="rules"),
        items(exchange(0) + exchange(1), exchange(2) + exchange(3)),
        [{"session_id": f"s{number}", "messages": exchange(number)} for number in range(2)],
    ],
    ids=["fine-tuning", "most have a prompt", "eval", "prompt apart", "whole chats", "own ids"],
)
def test_separate_conversations_are_separate_runs(listed):
    sessions = tm.SessionLoader().load_all(listed)
    alone = [tm.load(item) for item in listed]
    assert list(map(contexts_of, sessions)) == list(map(contexts_of, alone))
    assert "--format generic_json" in sessions[0].notes[0]
    assert tm.load(listed, format="generic_json").turn_count == len(listed)
    assert tm.load(listed, turns="snapshots").turn_count == len(listed)


@pytest.mark.parametrize(
    "listed",
    [
        items(chat(1), chat(2), chat(3), model="gpt-4o"),
        items([RULES, *exchange(0)], exchange(1), exchange(2), latency=1),
        items([said("user", "q"), call("c1")], [result("c1"), said("assistant", "a")], latency=1),
        items([RULES, *exchange(0)], [RULES, *exchange(1)], timestamp="2026-03-14T12:00:00"),
        items([RULES, *exchange(0)], [RULES, *exchange(1)], agent_name="clerk"),
        items(exchange(0), exchange(1), session_id="s"),
        items(exchange(0), exchange(1)),
    ],
    ids=["growing", "prompted once", "a call answered", "timed", "an agent's", "one id", "bare"],
)
def test_turns_with_no_numbers_are_one_run(listed):
    session = tm.load(listed)
    assert (session.source_format, session.turn_count) == ("generic_json", len(listed))


@pytest.mark.parametrize("fields", [{"id": 7}, {"model": "gpt-4o"}])
def test_items_that_may_be_either_are_refused(fields):
    listed = items(exchange(0), exchange(1), **fields)
    with pytest.raises(BadInput, match="--format raw_conversation or --format generic_json"):
        tm.load(listed)
    assert len(tm.SessionLoader().load_all(listed, format="raw_conversation")) == 2
