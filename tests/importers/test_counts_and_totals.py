"""Where a log keeps its counts, whose price applies, and when a total is not the whole bill."""

import json

import pytest

import context_time_machine as tm
from tests.importers.formats.test_codex import FIRST, HEADER
from tests.support import replies
from tests.support.logs import call, chat, codex_line, contexts_of, result, write_lines
from tests.support.records import said, timemachine

COUNTS = {"prompt_tokens": 100_000, "completion_tokens": 2000}
ASKS, ANSWERS = said("user", "q"), said("assistant", "a")
# gpt-4o-mini at 15 and 60 cents a million, where gpt-4o would cost 27 cents.
MINI, MINIS_COST = "gpt-4o-mini-2024-07-18", 0.0162


def profile_of(source, **options):
    return tm.TokenAnalyzer().analyze_session(tm.load(source, **options))


def span(answering):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps([ASKS])}
    attributes |= {"gen_ai.request.model": "gpt-4o", "gen_ai.response.model": answering}
    counts = {f"gen_ai.usage.{name}": count for name, count in COUNTS.items()}
    return {"trace_id": "t", "span_id": "1", "name": "chat", "attributes": attributes | counts}


def langsmith(outputs):
    inputs = {"model": "gpt-4o", "messages": [ASKS]}
    return {"id": "1", "run_type": "llm", "inputs": inputs, "outputs": outputs}


BODY = replies.body("chat", "a") | {"model": MINI, "usage": COUNTS}
GENERATION = {"id": "1", "traceId": "t", "type": "GENERATION", "model": "gpt-4o", "input": [ASKS]}
MESSAGE = {"type": "ai", "content": "a", "response_metadata": {"model_name": MINI, "token_usage": COUNTS}}


@pytest.mark.parametrize(
    "trace",
    [
        span(MINI),
        langsmith(BODY),
        langsmith({"generations": [[{"message": MESSAGE}]]}),
        {"data": [GENERATION | {"output": BODY}]},
        {"model_id": "gpt-4o", "turns": [{"messages": [ASKS], "response": BODY}]},
    ],
    ids=["otel", "langsmith", "langchain", "langfuse", "generic"],
)
def test_the_model_that_answered_decides_the_price(trace):
    assert profile_of(trace).total_cost == pytest.approx(MINIS_COST)
    assert profile_of(trace, model="gpt-4o").total_cost == pytest.approx(0.27)


def test_an_unlisted_model_that_answered_makes_the_price_an_estimate():
    (step,) = profile_of(span("house-blend")).per_turn_stats
    assert (step.cost, step.cost_source) == (pytest.approx(0.27), "estimated")
    assert step.cost_notes == ["house-blend answered, and is priced as gpt-4o"]
    given = tm.TokenAnalyzer(price={"gpt-4o": (1, 0)}).analyze_session(tm.load(span("house-blend")))
    assert given.total_cost == pytest.approx(0.1)


def test_the_sum_of_several_calls_is_no_contexts_size():
    metrics = {"prompt_tokens": 600_000, "completion_tokens": 1200}
    steps = [
        {"source": "user", "message": "q"},
        {"source": "agent", "message": "a", "metrics": metrics, "llm_call_count": 6},
    ]
    agent = {"name": "clerk", "model_name": "claude-sonnet-4-5"}
    profile = profile_of({"schema_version": "ATIF-v1.7", "agent": agent, "steps": steps})
    assert profile.peak_tokens < 100 and (profile.input_tokens, profile.output_tokens) == (600_000, 1200)
    assert profile.total_cost == pytest.approx(0.6 * 3 + 0.0012 * 15)
    assert profile.per_turn_stats[0].cost_source == "estimated"


def test_a_total_without_a_sub_agents_calls_is_only_a_floor():
    spawned = codex_line("event_msg", type="collab_agent_spawn_end", new_thread_id="t2")
    path = write_lines("parent.jsonl", [*HEADER, *FIRST, spawned])
    whole, lacking = profile_of([*HEADER, *FIRST]), profile_of(path)
    assert (whole.is_cost_partial, lacking.is_cost_partial) == (False, True)
    assert lacking.total_cost == whole.total_cost
    tm.SessionLoader().store(path)
    assert "at least" in timemachine("profile", "--all").stdout


@pytest.mark.parametrize(
    "logged",
    [
        {"messages": [ASKS, ANSWERS], "usage": COUNTS},
        {"messages": [ASKS, ANSWERS], **COUNTS},
        [ASKS, ANSWERS | COUNTS],
        [ASKS, ANSWERS | {"prompt_eval_count": 100_000, "eval_count": 2000}],
        [ASKS, ANSWERS | {"usage": {"tokens_in": 100_000, "tokens_out": 2000}}],
        {"turns": [{"messages": [ASKS, ANSWERS], **COUNTS}]},
        {"turns": [{"messages": [ASKS, ANSWERS | {"usage": COUNTS}]}]},
        {"turns": [{"messages": [ASKS, ANSWERS]}], "usage": COUNTS},
    ],
)
def test_counts_are_read_wherever_they_stand(logged):
    (turn,) = tm.load(logged).turns
    assert turn.usage[:2] == (100_000, 2000)


def test_the_counts_of_a_run_of_several_steps_are_noted():
    session = tm.load({"messages": chat(2), "usage": COUNTS})
    assert [turn.usage for turn in session.turns] == [None, None]
    assert "100,000 tokens in, 2,000 out" in session.notes[0]


@pytest.mark.parametrize(
    ("position", "label"),
    [
        (2, {"content": "", "source": "sandbox"}),
        (2, {"tool_args": {"query": "red lamps"}}),
        (3, {"content": "", "provider": "openai"}),
        (3, {"tools_used": ["search"]}),
        (3, {"truncation": "disabled"}),
        (3, {"usage": {"words": 3}}),
    ],
)
def test_a_harmless_label_blocks_no_file(position, label):
    plain = [ASKS, call("c1"), result("c1"), ANSWERS, ASKS, ANSWERS]
    plain[position] = plain[position] | {name: label[name] for name in label.keys() & {"content"}}
    labelled = [message | label if at == position else message for at, message in enumerate(plain)]
    assert contexts_of(tm.load(labelled)) == contexts_of(tm.load(plain))


def test_a_role_that_plainly_names_input_is_the_users():
    session = tm.load([ASKS, ANSWERS, said("environment", "done")])
    last = session.turn(2).messages[-1]
    assert (last.role, last.metadata) == ("user", {"sent_role": "environment"})
    assert "'environment' at item 3" in session.notes[0]


def test_a_fleets_table_keeps_a_runs_outcome_apart_from_its_openings():
    tm.SessionLoader().store({"messages": chat(2), "success": False})
    lines = timemachine("profile", "--all", "--outcome", "failed").stdout.splitlines()
    header, row = (line for line in lines if line.startswith(("id ", "import-")))
    assert (header.split()[-2:], row.split()[-2:]) == (["outcome", "opening"], ["failed", "kept"])
