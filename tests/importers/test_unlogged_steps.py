"""A step whose input the log lacks is unknown, in every view of it."""

import pytest

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from context_time_machine.reports.context import Outline
from context_time_machine.reports.timeline import TimelineScan
from tests.support.logs import chat, write_json
from tests.support.records import said, timemachine

RULE = said("user", "Keep the port at 8443 at all times.")
TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {}}}]


def generation(number, messages):
    return {
        "id": f"g{number}",
        "traceId": "t",
        "type": "GENERATION",
        "model": "gpt-4o",
        "startTime": f"2026-03-14T12:00:0{number}Z",
        "endTime": f"2026-03-14T12:00:0{number}Z",
        "input": messages and {"messages": messages, "tools": TOOLS},
        "output": f"a{number}",
        "usageDetails": {"input": 100 * number, "output": 5},
    }


@pytest.fixture
def trace():
    """Steps 2 and 3 have no input. The rule has gone by step 4."""
    system, *rest = chat(3)
    inputs = [[system, RULE, *rest[:3]], None, None, [system, *rest[:5]]]
    return write_json("trace.json", [generation(number, given) for number, given in enumerate(inputs, 1)])


def test_it_is_neither_recorded_nor_another_agents(trace):
    turns = tm.load(trace).turns
    assert [turn.provenance for turn in turns] == ["recorded", "unlogged", "unlogged", "recorded"]
    assert {turn.agent_name for turn in turns} == {"main"}
    assert turns[1].warnings == ["The log lacks the messages that the model was given: unknown."]


@pytest.mark.parametrize(
    ("steps", "unlogged", "unknown"),
    [((1, 2), [2], 5), ((2, 3), [2, 3], 0), ((3, 4), [3], 6), ((2, 1), [2], 5)],
)
def test_a_diff_with_it_claims_nothing(trace, steps, unlogged, unknown):
    found = tm.diff(tm.load(trace), *steps).to_dict()
    assert not any(found[name] for name in ("added", "removed", "changed", "tools", "unchanged"))
    assert (found["unlogged_steps"], len(found["unknown"])) == (unlogged, unknown)


def test_a_diff_across_it_compares_the_logged_steps(trace):
    found = tm.diff(tm.load(trace), 1, 4)
    assert [(gone.message.content, gone.step) for gone in found.removed] == [(RULE["content"], 4)]
    assert (len(found.added), found.unchanged, found.unlogged_steps) == (2, 4, ())


def test_the_terminal_does_not_say_unchanged(trace):
    shown = timemachine("diff", str(trace), "2", "3").stdout
    assert "what changed is unknown" in shown
    assert "unchanged" not in shown


def test_the_viewer_compares_only_logged_steps(trace):
    survey = TimelineScan(tm.load(trace))
    list(survey.reading())
    unlogged, after = (Outline(survey, step).head() for step in (3, 4))
    assert (unlogged.provenance, unlogged.since) == ("unlogged", None)
    assert (after.since.step, len(after.since.came), after.since.left) == (1, 2, 1)


def test_it_cannot_be_forked(trace):
    with pytest.raises(BadInput, match="lacks what the model was given at step 2"):
        tm.fork(str(trace), step=2)
