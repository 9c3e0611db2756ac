"""Real logs with compactions and reviews, against counts that are taken from each file here."""

import pytest

import context_time_machine as tm
from tests.importers.test_real_files import lines_of

pytestmark = pytest.mark.usefixtures("vocabulary")


def imported(path):
    session = tm.load(path)
    counted = [(turn.usage.input_tokens, turn.usage.output_tokens) for turn in session.turns if turn.usage]
    results = {
        id for turn in session.turns for said in turn.messages if said.is_tool_result for id in said.call_ids
    }
    return session, counted, results


@pytest.mark.parametrize(
    ("name", "compactions", "cut_off"), [("compaction", 1, 0), ("v0144_review_mode", 0, 1)]
)
def test_codex(public_data, name, compactions, cut_off):
    path = public_data / "more_logs" / "codex" / f"{name}.jsonl"
    payloads = [row["payload"] for row in lines_of(path)]
    by_total = {}
    for info in filter(None, (payload.get("info") for payload in payloads)):
        by_total.setdefault(info["total_token_usage"]["total_tokens"], info["last_token_usage"])
    outputs = {payload["call_id"] for payload in payloads if payload.get("type", "").endswith("_output")}
    session, counted, results = imported(path)
    assert counted == [(usage["input_tokens"], usage["output_tokens"]) for usage in by_total.values()]
    assert session.turn_count == len(counted) + cut_off
    # The last results before a compaction were given only to the call that compacted, which is not logged.
    assert len(outputs - results) == 3 * compactions
    assert len(tm.TokenAnalyzer().analyze_session(session).compaction_turns) == compactions


def test_claude_code(public_data):
    path = public_data / "more_logs" / "claude_code" / "compaction.jsonl"
    usages = {
        row["message"]["id"]: row["message"]["usage"] for row in lines_of(path) if row["type"] == "assistant"
    }
    session, counted, _ = imported(path)
    assert counted == [
        (sum(count for name, count in usage.items() if name.endswith("input_tokens")), usage["output_tokens"])
        for usage in usages.values()
        if usage["output_tokens"]
    ]
    assert len(tm.TokenAnalyzer().analyze_session(session).compaction_turns) == 1
