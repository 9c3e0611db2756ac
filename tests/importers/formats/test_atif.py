from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from context_time_machine.records.format.import_provenance import LACKS_CALLS
from tests.support.agent_formats import (
    agents_of,
    atif,
    atif_boundary,
    atif_step,
    atif_with_sub_agent,
    lacking,
    tool_runs,
)
from tests.support.logs import contexts_of, write_json

QUESTION, ANSWER = atif_step("user", "q"), atif_step("agent", "a")
COPIED = {"is_copied_context": True}


def test_results_sub_agents_and_a_compaction():
    session = tm.load(atif_with_sub_agent())
    assert contexts_of(session) == [
        ["rules", "q"],
        ["go"],
        ["rules", "q", "a1\nlook({})", "found"],
        ["summary"],
    ]
    assert (agents_of(session), lacking(session)) == (["main", "scout", "main", "main"], [])
    assert tuple(session.turns[0].usage) == (100, 5, 60, 30, 0)
    assert (tool_runs(session), session.outcome.passed) == ([("look", False)], True)


@pytest.mark.parametrize(
    ("boundary", "context", "unknown"),
    [
        (atif_boundary("replace"), ["q2"], [2]),
        (atif_boundary("truncate"), ["q2"], [2]),
        (atif_boundary("append", "a hint"), ["q", "a", "a hint", "q2"], []),
    ],
)
def test_a_boundary_that_does_not_say_what_it_kept_leaves_that_unknown(boundary, context, unknown):
    session = tm.load(atif(QUESTION, ANSWER, boundary, atif_step("user", "q2"), ANSWER))
    assert (contexts_of(session)[1], lacking(session)) == (context, unknown)


@pytest.mark.parametrize(
    ("calls", "results", "roles", "unknown"),
    [
        (["c"], [{"content": "out"}], ["tool"], []),
        (["c", "d"], [{"content": "one screen"}], ["user"], []),
        (["c", "d"], [{"source_call_id": "d", "content": ""}], ["tool", "tool"], [2]),
    ],
)
def test_results_that_name_no_call_or_are_missing(calls, results, roles, unknown):
    session = tm.load(atif(QUESTION, atif_step("agent", "a", calls, results), ANSWER))
    assert [message["role"] for message in session.turns[1].request["messages"][2:]] == roles
    assert lacking(session) == unknown


def test_copied_and_scripted_steps_are_context_but_no_calls():
    steps = QUESTION | COPIED, ANSWER | COPIED, atif_step("agent", "scripted", llm_call_count=0), ANSWER
    assert contexts_of(tm.load(atif(*steps))) == [["q", "a", "scripted"]]


def test_steps_marked_as_copied_by_their_own_compaction_are_calls():
    steps = QUESTION | COPIED, ANSWER | COPIED, atif_boundary("replace", "summary"), ANSWER
    assert contexts_of(tm.load(atif(*steps))) == [["q"], ["summary"]]


def test_a_sidechain_has_a_context_of_its_own():
    aside = {"extra": {"is_sidechain": True, "agent_id": "scout"}}
    session = tm.load(atif(QUESTION, atif_step("user", "go", **aside), ANSWER | aside, ANSWER))
    assert (contexts_of(session), agents_of(session)) == ([["go"], ["q"]], ["scout", "main"])


def test_the_first_score_of_an_export_from_inspect_is_the_outcome():
    assert (
        str(tm.load(atif(QUESTION, ANSWER, extra={"scores": {"match": "I"}})).outcome)
        == "failed (score 0, I)"
    )


def test_a_trial_has_its_continuation_its_sub_agents_and_its_reward():
    Path("trial/agent").mkdir(parents=True)
    references = [
        {"trajectory_path": path} for path in ("scout.json", "../../outside.json", "trajectory.json")
    ]
    delegating = atif_step("system", "", results=[{"subagent_trajectory_ref": references}])
    write_json("outside.json", atif(QUESTION, ANSWER))
    write_json("trial/agent/scout.json", atif(atif_step("user", "go"), ANSWER, name="scout"))
    write_json("trial/agent/more.json", atif(atif_step("user", "summary", **COPIED), ANSWER))
    write_json(
        "trial/result.json", {"trial_name": "ports__1", "verifier_result": {"rewards": {"reward": 0.0}}}
    )
    first = atif(QUESTION, ANSWER, delegating, continued_trajectory_ref="more.json")
    session = tm.load(write_json("trial/agent/trajectory.json", first))
    assert (contexts_of(session), agents_of(session)) == (
        [["q"], ["go"], ["summary"]],
        ["main", "scout", "main"],
    )
    assert (session.name, session.outcome.passed) == ("ports__1", False)
    assert session.notes == [
        f"The trajectory '../../outside.json' was not found beside this one. {LACKS_CALLS}"
    ]


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (atif(atif_step("oracle", "q")), "source 'oracle'"),
        (atif(atif_step("user", [{"type": "smell"}])), "content type 'smell'"),
        (atif(atif_boundary("shuffle")), "context boundary 'shuffle'"),
        (atif(QUESTION, schema_version="ATIF-v2.0"), "version 'ATIF-v2.0'"),
    ],
)
def test_what_is_not_understood_is_refused(log, cause):
    with pytest.raises(BadInput, match=f"this ATIF log has the unknown {cause}"):
        tm.load(log)
