"""A record of every format version must open, whole, for good. Never regenerate a fixture."""

import datetime as dt

import context_time_machine as tm
from tests.support import sdks
from tests.support.agents import Agent, CountingModel
from tests.support.records import ROOT, reply_text


def test_format_1_opens_whole():
    session = tm.load(ROOT / "tests" / "fixtures" / "format-1")
    assert (session.name, session.status, session.metadata["intent"]) == ("fixture", "completed", "format 1")
    assert [(turn.api, turn.agent_name, turn.attempts, turn.status) for turn in session.turns] == [
        ("chat", "main", 2, "complete"),
        ("chat", "main", 1, "complete"),
        ("responses", "researcher", 1, "complete"),
        ("anthropic", "writer", 1, "complete"),
        ("anthropic", "writer", 1, "error"),
    ]
    first, second, third, fourth, fifth = session.turns
    assert [tool.name for tool in first.tools] == ["forecast"]
    assert reply_text(first) == 'forecast({"city": "Porto"})'
    assert [message.role for message in second.messages] == ["system", "user", "assistant", "tool"]
    assert second.request["messages"][3]["content"] == "Sunny. " * 50
    assert (reply_text(second), second.usage.cached_tokens) == ("It will be sunny.", 100)
    assert third.messages[0].content.startswith("My key is [masked:")
    assert (fourth.request["system"], fifth.request["system"]) == (
        "Rule. " * 700,
        "Rule. " * 700 + "One more.",
    )
    assert fifth.error == "HTTP 400: prompt is too long"
    assert [(run.name, run.arguments, run.result, run.yielded, run.error) for run in session.tool_runs] == [
        ("forecast", {"city": "Porto"}, "Sunny. " * 50, [], None),
        ("days", {}, None, [(dt.date(2026, 3, 14), {1: 2**70})], "KeyError: 'monday'"),
    ]


def test_a_format_1_fork_reruns_and_forks_with_its_edits(provider):
    path, agent = ROOT / "tests" / "fixtures" / "format-1-fork", Agent("chat", sdks.client("chat", provider))
    provider.model = CountingModel(4)
    with tm.rerun(path):
        assert agent() == "Aye, done."
    with tm.fork(path, step=4):
        agent()
    assert [sent.json for sent in provider.requests] == [tm.load(path).turn(4).request]
    assert provider.requests[0].json["messages"][2]["content"] == "Hurry."


def test_a_format_1_record_that_names_our_own_classes_reruns(provider):
    """It holds a `Printed`, and an exception whose module has moved since."""
    from tests.support import own_classes_agent  # It loads the Agents SDK, which takes seconds.

    path, ran = ROOT / "tests" / "fixtures" / "format-1-own-classes", []
    look, load = tm.load(path).tool_runs
    assert (look.name, load.error.partition(":")[0]) == ("look", "RecordNotFound")
    with tm.rerun(path):
        assert own_classes_agent.run(ran) == ("Eleven.", "RecordNotFound")
    assert (ran, provider.requests) == ([], [])


def test_format_1_imported_turns_open_whole():
    session = tm.load(ROOT / "tests" / "fixtures" / "format-1-turns")
    assert (session.source_format, session.metadata, len(session.notes)) == ("generic_json", {"case": 7}, 1)
    assert [(each.content, each.token_count, each.metadata) for each in session.turn(0).messages] == [
        ("Be brief.", 100, {}),
        ("The code is 4817.", 5000, {"from": "web"}),
        ("Noted.", 10, {}),
    ]
    last = session.turn(2)
    assert (last.status, last.simulation.tokens_before) == ("unanswered", 9110)
    assert [each.role for each in last.messages] == ["system", "assistant", "tool_result"]


def test_a_format_1_imported_transcript_opens_whole():
    session = tm.load(ROOT / "tests" / "fixtures" / "format-1-transcript")
    assert [(turn.total_tokens, turn.has_unknown_history, turn.duration) for turn in session.turns] == [
        (1000, True, 2),
        (900, False, None),
    ]
    assert [(run.arguments, run.result) for run in session.tool_runs] == [({"at": "sky"}, "Blue. " * 60)]
    assert (session.turn(2).unlogged_tokens > 800, reply_text(session.turn(2))) == (True, "Blue.")
    assert tm.TokenAnalyzer().analyze_session(session).compaction_turns == [2]
    assert session.record.events[-1].fields["text"] == "No reply followed: Thanks."
