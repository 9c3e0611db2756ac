"""The files that Langfuse's and LangSmith's pages and APIs give."""

import pytest

import context_time_machine as tm
from context_time_machine.records.format.outcome import Outcome
from tests.support.logs import call, contexts_of, texts, write_lines
from tests.support.records import said


def observation(id, type="GENERATION", start=0, end=9, **more):
    times = {"startTime": f"2026-03-14T12:00:0{start}Z", "endTime": f"2026-03-14T12:00:0{end}Z"}
    return {"id": id, "type": type, "name": id, "input": [said("user", id)], "output": "a"} | times | more


def generation(id="g", **more):
    return observation(id, traceId="t", model="gpt-4o", **more)


def test_the_log_view_in_order_of_time():
    session = tm.load(
        [
            observation("planner", "AGENT", 0, 3, depth=0),
            observation("plan", start=1, end=2, depth=1, metadata={"ls_model_name": "gpt-4o"}),
            observation("coder", "AGENT", 4, 9, depth=0),
            observation("code", start=5, end=6, depth=1),
            observation("run", "TOOL", 7, 8, depth=1),
        ]
    )
    assert (session.source_format, contexts_of(session)) == ("langfuse", [["plan"], ["code"]])
    assert [(turn.agent_name, turn.model_id) for turn in session.turns] == [
        ("planner", "gpt-4o"),
        ("coder", "unknown"),
    ]
    assert [(run.step, run.name) for run in session.tool_runs] == [(2, "run")]


def test_the_log_view_in_order_of_the_tree_with_agents_side_by_side():
    session = tm.load(
        [
            observation("one", "AGENT", 0, depth=0),
            observation("late", start=5, depth=1),
            observation("two", "AGENT", 1, depth=0),
            observation("early", start=2, depth=1, input=None),
        ]
    )
    assert [(turn.agent_name, turn.provenance) for turn in session.turns] == [
        ("two", "unlogged"),
        ("one", "recorded"),
    ]


@pytest.mark.parametrize(
    ("metas", "note"),
    [
        ([{"page": 2, "totalPages": 3}], "only page 2 of the 3"),
        ([{"page": 1, "totalPages": 3}, {"page": 3, "totalPages": 3}], "only 2 pages of the 3"),
        ([{"page": 1, "total_pages": 2}, {"page": 2, "total_pages": 2}], None),
        ([{"cursor": "abc"}], "lacks the last page"),
        ([{"cursor": "abc"}, {}], None),
    ],
)
def test_pages_are_joined_and_missing_ones_noted(metas, note):
    pages = [{"data": [generation(f"g{number}")], "meta": meta} for number, meta in enumerate(metas)]
    session = tm.load(write_lines("pages.jsonl", pages))
    assert session.turn_count == len(metas)
    assert [note in text for text in session.notes] == ([True] if note else [])


def test_a_page_of_langsmiths_runs_is_noted():
    run = {"id": "1", "run_type": "llm", "inputs": {"messages": [said("user", "q")]}}
    assert "lacks the last page" in tm.load({"runs": [run], "cursors": {"next": "abc"}}).notes[0]


@pytest.mark.parametrize("roles", [("getStock", "getPrice"), ("getPrice", "getStock"), (None, None)])
def test_langchain_js_results_are_paired_with_their_calls(roles):
    asks = said(
        "assistant",
        "",
        tool_calls=call("c1", "getStock")["tool_calls"] + call("c2", "getPrice")["tool_calls"],
    )
    gives = [
        {"content": "found", "additional_kwargs": {}} | ({"role": role} if role else {}) for role in roles
    ]
    turn = tm.load(generation(input=[said("user", "q"), asks, *gives])).turn(1)
    ids = ["c2", "c1"] if roles[0] == "getPrice" else ["c1", "c2"]
    assert [(message.role, message.call_ids) for message in turn.messages[2:]] == [
        ("tool", {id}) for id in ids
    ]
    assert turn.warnings == []


@pytest.mark.parametrize(
    ("scores", "outcome"),
    [
        (
            [{"name": "passed", "dataType": "BOOLEAN", "value": 0, "stringValue": "False"}],
            Outcome(passed=False),
        ),
        ([{"name": "correctness", "value": 0.5}, {"name": "toxicity", "value": 1}], Outcome(score=0.5)),
        ([{"name": "hallucination", "value": 1}], None),
        ([{"name": "correctness", "value": 1, "observationId": "g"}], None),
    ],
)
def test_a_downloads_scores(scores, outcome):
    assert tm.load({"observations": [generation()], "scores": scores}).outcome == outcome


def test_langsmiths_feedback_and_a_chat_logged_as_one_text():
    run = {
        "id": "1",
        "run_type": "llm",
        "inputs": {"prompts": ["System: rules\nHuman: q"]},
        "extra": {"metadata": {"ls_model_type": "chat"}},
        "feedback_stats": {"correct": {"n": 2, "avg": 1.0}},
    }
    session = tm.load(run)
    assert (session.outcome.passed, session.turn(1).provenance) == (True, "unlogged")
    assert texts(session.turn(1).messages) == run["inputs"]["prompts"]


def test_counts_that_are_not_understood_are_not_used():
    session = tm.load(generation(usageDetails={"input": 10, "output": 5, "from_cache_store": 9000}))
    assert (session.turn(1).usage, "'from_cache_store'" in session.notes[0]) == (None, True)
