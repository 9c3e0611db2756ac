"""Real transcripts and traces. What each should give is worked out here from the file itself."""

import json
import re

import pytest

import context_time_machine as tm
from context_time_machine.providers.content import flatten
from tests.support.logs import walk

pytestmark = pytest.mark.usefixtures("vocabulary")

# How many model calls each has.
TRACES = {
    "langfuse/claude-agent-2025-12-22.trace.json": 4,
    "langfuse/langgraph-python-2025-08-22.trace.json": 2,
    "langfuse/microsoft-agent-2025-12-17.trace.json": 2,
    "langsmith/langsmith_py_wrap_openai_.json": 1,
    "langsmith/langsmith_py_wrap_openai_stream.json": 1,
    "langsmith/trace_albums_tracks.jsonl": 4,
    "langsmith/trace_genres_revenue.jsonl": 4,
    "otel/flat_spans/openai_agents_openinference_live_spans.json": 5,
    "otel/flat_spans/pydantic_ai_live_spans.json": 2,
    "otel/genai_tempo_jaeger/tempo_export_with_batches.json": 2,
    "otel/otlp_openinference/rag_earnings_agent.json": 1,
}


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def checked(path):
    """The file's sessions, once each has been stored, compared with its copy, walked and found sound."""
    sessions = tm.SessionLoader().load_all(path)
    for session, stored in zip(
        sessions, map(tm.load, (row.path for row in tm.SessionLoader().store(path))), strict=True
    ):
        for turn, copy in zip(session.turns, stored.turns, strict=True):
            assert (turn.request, turn.response, turn.usage) == (copy.request, copy.response, copy.usage)
        assert walk(stored)
        profile = tm.TokenAnalyzer().analyze_session(stored)
        assert (profile.eviction_turns, profile.truncations, profile.orphans) == ([], [], []), path
    return sessions


@pytest.mark.parametrize("name", TRACES)
def test_traces(public_data, name):
    (session,) = checked(public_data / name)
    assert (session.source_format, session.turn_count) == (name.partition("/")[0], TRACES[name])
    assert all(turn.messages and turn.reply and turn.token_source == "reported" for turn in session.turns)


def test_claude_code(public_data):
    paths = sorted((public_data / "claude_code").iterdir())
    for path in paths:
        (session,) = checked(path)
        lines = [line for line in lines_of(path) if "message" in line]
        usages = {
            line["message"]["id"]: line["message"]["usage"] for line in lines if line["type"] == "assistant"
        }
        totals = [
            sum(count for name, count in each.items() if name.endswith("input_tokens"))
            for each in usages.values()
        ]
        assert [turn.total_tokens for turn in session.turns] == totals
        assert len({turn.agent_name for turn in session.turns}) == sum(
            not line["parentUuid"] for line in lines
        )
        assert session.turn(1).unlogged_tokens > 10_000
    assert len(paths) == 4


def test_codex(public_data):
    paths = sorted((public_data / "codex").iterdir())
    for path in paths:
        (session,) = checked(path)
        infos = [line["payload"]["info"] for line in lines_of(path) if line["payload"].get("info")]
        own = [turn.total_tokens for turn in session.turns if turn.agent_name == "main"]
        assert own == [info["last_token_usage"]["input_tokens"] for info in infos]
    assert (len(paths), session.turn_count, len({turn.agent_name for turn in session.turns})) == (4, 9, 3)


def test_tau_bench(public_data):
    path = public_data / "tau_bench" / "gpt-4o-airline.json"
    runs, failed = json.loads(path.read_text()), 0
    for session, run in zip(checked(path), runs, strict=True):
        assert session.turn_count == sum(message["role"] == "assistant" for message in run["traj"]) + 1
        assert len(session.turns[-1].messages) == len(run["traj"])
        assert session.metadata["reward"] == session.outcome.score == run["reward"]
        failed += session.outcome.passed is False
    assert (len(runs), failed) == (100, 69)


def test_mini_swe_agent(public_data):
    paths = sorted((public_data / "mini_swe_agent").iterdir())
    for path in paths:
        (session,) = checked(path)
        logged = json.loads(path.read_text())
        stats = logged["info"]["model_stats"]
        assert (session.turn_count, session.outcome.label) == (
            stats["api_calls"],
            logged["info"]["exit_status"],
        )
        codes = [run.result["returncode"] for run in session.tool_runs if run.result]
        assert [code for code in codes if code is not None] == [
            int(found[1])
            for message in logged["messages"]
            if (found := re.match(r"<returncode>(\d+)", flatten(message["content"])))
        ]
        assert tm.TokenAnalyzer().analyze_session(session).total_cost == pytest.approx(stats["instance_cost"])
    assert len(paths) == 6
