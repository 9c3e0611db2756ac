import pytest

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from tests.support.agent_formats import lacking, swe_trajectory, tool_runs
from tests.support.logs import call, contexts_of, texts
from tests.support.records import said

OMITTED = "Old environment output: (2 lines omitted)"


def provenances(session):
    return [turn.context.provenance for turn in session.turns]


def test_a_query_is_what_the_model_saw_even_where_the_history_differs():
    log = swe_trajectory(1, exit_status="exit_cost")
    opening, (step,) = log["history"][:2], log["trajectory"]
    log["history"][2] |= {"tool_calls": call("c", "bash")["tool_calls"]}
    log["trajectory"] = [
        {"query": opening, "response": "no command", "action": "", "observation": ""},
        step | {"query": [*opening, said("assistant", "no command"), said("user", "try again")]},
        {"query": [{}], "response": "Exit due to cost limit", "action": ""},
    ]
    session = tm.load(log)
    assert contexts_of(session) == [["rules", "task"], ["rules", "task", "no command", "try again"]]
    assert texts(session.turns[1].reply) == ["a0\nbash({})"]
    assert (provenances(session), tool_runs(session)) == (["recorded"] * 2, [("bash", False)])
    assert session.name == "shop-12"
    assert str(session.outcome) == "failed (exit_cost)"


def test_the_messages_logged_after_a_step_are_given_to_the_next():
    log = swe_trajectory(2, {"type": "closed_window"})
    log["trajectory"][0]["messages"] = [*log["history"][:3], said("user", "closed")]
    session = tm.load(log)
    assert contexts_of(session) == [["rules", "task"], ["rules", "task", "a0", "closed"]]
    assert provenances(session) == ["reconstructed", "recorded"]


@pytest.mark.parametrize(("polling", "omitted"), [(1, [0, 0, 0, 1, 2, 3]), (3, [0, 0, 0, 0, 0, 3])])
def test_old_observations_are_elided_as_the_configuration_says(polling, omitted):
    session = tm.load(swe_trajectory(6, {"type": "last_n_observations", "n": 2, "polling": polling}))
    assert [context.count(OMITTED) for context in contexts_of(session)] == omitted
    assert contexts_of(session)[-1][:4] == ["rules", "task", "a0", OMITTED]
    assert session.tool_runs[0].name == "cat"


@pytest.mark.parametrize(
    ("tokens", "third", "unknown"), [(0, "Old output omitted (2 lines)", [7, 8]), (900, "o0\nmore", [])]
)
def test_an_old_trajectory_had_the_default_processor_unless_its_counts_deny_it(tokens, third, unknown):
    log = swe_trajectory(8, model_stats={"tokens_sent": tokens})
    del log["replay_config"]
    for item in log["history"]:
        del item["message_type"]
    session = tm.load(log)
    assert (contexts_of(session)[-1][3], lacking(session)) == (third, unknown)


def test_a_tag_keeps_or_removes_an_observation_whatever_its_age():
    log = swe_trajectory(4, {"type": "last_n_observations", "n": 1})
    log["history"][3]["tags"], log["history"][7]["tags"] = ["keep_output"], ["remove_output"]
    assert contexts_of(tm.load(log))[-1][3::2] == ["o0\nmore", OMITTED, OMITTED]


def test_a_demonstration_is_no_call_and_each_attempt_is_a_run():
    log = swe_trajectory(1)
    log["history"].insert(1, said("assistant", "like this", is_demo=True, agent="primary"))
    first, second = tm.SessionLoader().load_all({"attempts": [log, swe_trajectory(2)]})
    assert contexts_of(first) == [["rules", "like this", "task"]]
    assert (len(second.turns), second.name) == (2, "shop-12-attempt-2")


def test_a_processor_whose_work_is_not_logged_is_refused():
    with pytest.raises(BadInput, match=r"this SWE-agent log lacks .* 'closed_window'"):
        tm.load(swe_trajectory(2, {"type": "closed_window"}))
