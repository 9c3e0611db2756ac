from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from tests.support.agent_formats import (
    action,
    action_events,
    agents_of,
    lacking,
    observation,
    sdk_action,
    sdk_events,
    sdk_output,
    sdk_says,
    tool_runs,
    write_zip,
)
from tests.support.logs import contexts_of, texts, write_json

FOUND = "found\n[Command finished with exit code 0]"
OPENING = ["rules", "q1\nskill"]
RESULTS = [*OPENING, "terminal({})\nterminal({})", FOUND, "bad call"]
SDK_CONTEXTS = [OPENING, RESULTS, [*OPENING, "summary", "a1", "q2"], [*RESULTS, "a1", "q3"]]


def test_sdk_events_follow_their_branch_and_their_condensations():
    session = tm.load(sdk_events())
    assert contexts_of(session) == SDK_CONTEXTS
    assert (tool_runs(session), lacking(session)) == ([("terminal", False), ("terminal", True)], [])


@pytest.mark.parametrize("given", ["base_state.json", "events/event-00000-s.json"])
def test_a_conversation_in_files_takes_its_counts_from_its_state(given):
    Path("events").mkdir()
    for number, event in enumerate(sdk_events()):
        write_json(f"events/event-{number:05}-{event['id']}.json", event)
    counts = {"prompt_tokens": 100, "completion_tokens": 5, "cache_read_tokens": 60}
    meters = {"agent": {"token_usages": [counts | {"response_id": id} for id in ("r1", "r3")]}}
    state = {"agent": {"llm": {"model": "gpt-4o"}}, "workspace": {}, "max_iterations": 9}
    write_json("base_state.json", state | {"stats": {"usage_to_metrics": meters}})
    session = tm.load(given)
    assert (agents_of(session)[2], lacking(session)) == ("condenser", [3])
    assert (session.turns[0].model_id, tuple(session.turns[0].usage)) == ("gpt-4o", (100, 5, 60, 0, 0))
    with pytest.raises(BadInput, match="is one event of a conversation"):
        tm.load("events/event-00001-u1.json")


def test_a_downloaded_conversation_is_an_archive():
    members = {f"event_{number:06}_x.json": event for number, event in enumerate(sdk_events())}
    session = tm.load(write_zip("conversation.zip", {"meta.json": {"title": "Ports"}} | members))
    assert (contexts_of(session), session.name) == (SDK_CONTEXTS, "Ports")


def test_the_middle_of_a_long_output_was_not_seen():
    output = sdk_output("a", "x" * 20_000 + "secret" + "y" * 20_000)
    events = [sdk_says("u", "user", "q"), sdk_action("a", "r"), output, sdk_says("m", "assistant", "a")]
    head, tail = contexts_of(tm.load(events))[1][-1].split("<response clipped>")
    assert (head, len(tail), "secret" in tail) == ("x" * 14_944, 14_943, False)


def test_an_event_whose_parent_is_missing_lacks_history():
    assert lacking(
        tm.load([sdk_says("u", "user", "q", parent_id="gone"), sdk_says("m", "assistant", "a")])
    ) == [1]


def test_actions_and_observations():
    line = {"instance_id": "shop-12", "history": action_events(), "report": {"resolved": False}}
    session = tm.load(line)
    opening = ["rules", "q1", "repo_instructions: use tabs"]
    denied = "denied\n[Error occurred in processing last action]"
    assert contexts_of(session) == [
        opening,
        [*opening, "execute_bash({})\nexecute_bash({})", FOUND, denied],
        # One forgotten result takes the whole exchange with it.
        ["rules", "q1", "summary", "a1", "q2"],
    ]
    assert [turn.usage and turn.usage.input_tokens for turn in session.turns] == [100, 140, None]
    assert tool_runs(session) == [("execute_bash", False), ("execute_bash", True)]
    assert texts(session.turns[2].reply) == ["done"]
    assert (session.name, session.outcome.passed) == ("shop-12", False)


def test_early_pairs_and_a_delegate():
    pairs = [
        [action(0, "message", "user", content="q"), observation(0, "null", "")],
        [action(1, "delegate", agent="Browser"), action(2, "message", "user", content="go")],
        [action(3, "finish"), observation(4, "delegate", "", outputs={"content": "gone"}) | {"cause": 1}],
        [action(5, "message", content="a"), observation(6, "agent_state_changed", "", agent_state="error")],
    ]
    session = tm.load({"history": pairs})
    assert contexts_of(session) == [["q"], ["go"], ["q", 'delegate({"agent": "Browser"})', "gone"]]
    assert (agents_of(session), session.status) == (["main", "Browser", "main"], "failed")


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ([sdk_says("u", "user", "q"), {"kind": "DreamEvent"}], "unknown kind of event 'DreamEvent'"),
        ([sdk_says("u", "oracle", "q")], "unknown role 'oracle'"),
        ([action(0, "dream")], "unknown action 'dream'"),
        ([observation(0, "dream", "")], "unknown observation 'dream'"),
        (
            {"history": action_events(), "metadata": {"condenser_config": {"type": "recent"}}},
            "condenser 'recent'",
        ),
    ],
)
def test_what_is_not_understood_is_refused(log, cause):
    with pytest.raises(BadInput, match=f"this OpenHands log .*{cause}"):
        tm.load(log)
