"""Where the request is not what the model saw."""

import pytest

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.logs import chat, contexts_of, texts
from tests.support.provider import whole
from tests.support.records import record_requests, recorded, said, timemachine, whole_session

LONG = "The quick brown fox jumps over the lazy dog. " * 600
ENCRYPTED = {"type": "compaction", "encrypted_content": "xyz"}


def profile_of(session):
    return tm.TokenAnalyzer().analyze_session(session)


def test_a_conversation_made_in_the_record_is_whole(provider):
    provider.model = lambda sent: whole(
        replies.body("responses", "A") if "responses" in sent.path else {"id": "conv_1"}
    )

    def agent():
        with sdks.client("responses", provider) as client:
            id = client.conversations.create(items=[said("user", "seed")]).id
            sdks.ask("responses", client, "one", conversation=id)
            client.conversations.items.create(id, items=[said("user", "aside")])
            sdks.ask("responses", client, "two", conversation=id)

    session = whole_session(recorded(agent)[0])
    assert contexts_of(session) == [["seed", "one"], ["seed", "one", "A", "aside", "two"]]
    assert not session.turn(2).has_unknown_history


def test_an_anthropic_compaction_hides_what_came_before_it_and_is_paid_for():
    block = {"type": "compaction", "content": "They spoke of foxes."}
    passes = [
        {"type": "compaction", "input_tokens": 10**5, "output_tokens": 0},
        {"type": "message", "input_tokens": 20},
    ]
    compacting = replies.body("anthropic") | {
        "content": [block],
        "usage": {"input_tokens": 20, "iterations": passes},
    }
    sent = [said("user", LONG), said("assistant", [block]), said("user", "And?")]
    requests = [{"model": "claude-sonnet-4-5", "system": "rules", "messages": sent[:n]} for n in (1, 3)]
    session = whole_session(record_requests(requests, "anthropic", responses=[compacting]))
    assert contexts_of(session) == [["rules", LONG], ["rules", "[compaction] They spoke of foxes.", "And?"]]
    assert (session.turn(2).provenance, session.turn(2).request) == ("reconstructed", requests[1])
    profile = profile_of(session)
    assert (profile.compaction_turns, profile.truncations) == ([2], [])
    assert profile.per_turn_stats[0].cost == pytest.approx(100_020 * 3 / 1e6)


def test_a_failed_compaction_hides_nothing_and_a_passing_reminder_expires():
    sent = [
        said("user", "q0"),
        said("system", "Hurry", clear_at="next_user_message"),
        said("assistant", [{"type": "compaction", "content": None}]),
        said("user", "q1"),
    ]
    session = whole_session(record_requests([sent[:2], sent], "anthropic"))
    assert contexts_of(session) == [["q0", "Hurry"], ["q0", "[failed compaction]", "q1"]]


def test_an_encrypted_compaction_in_a_chain_makes_the_rest_unknown():
    first = replies.body("responses", "A") | {"id": "resp_A"}
    first["output"].append(ENCRYPTED)
    requests = [
        {"model": "m", "input": "rule"},
        {"model": "m", "input": "next", "previous_response_id": "resp_A"},
    ]
    session = whole_session(record_requests(requests, "responses", responses=[first]))
    assert texts(session.turn(2).messages) == ["[compaction] (encrypted)", "next"]
    changes = tm.diff(session, 1, 2)
    assert (changes.removed, [each.message.content for each in changes.unknown]) == ([], ["rule"])
    assert profile_of(session).compaction_turns == [2]


def test_the_messages_that_the_compaction_endpoint_hands_back_stay():
    request = {"model": "m", "input": [said("user", "rule"), ENCRYPTED, said("user", "next")]}
    assert len(whole_session(record_requests([request], "responses")).turn(1).messages) == 3
    request["context_management"] = [{"type": "compaction"}]
    assert len(whole_session(record_requests([request], "responses")).turn(1).messages) == 2


def test_far_fewer_tokens_reported_than_sent_is_flagged(api, client):
    run, _ = recorded(lambda: sdks.ask(api, client, LONG))
    session = whole_session(run)
    (found,) = profile_of(session).truncations
    assert (found.step, found.reported_tokens, found.sent_tokens > 5000) == (1, 120, True)
    assert texts(session.turn(1).messages) == [LONG]
    assert "sent, but perhaps not seen" in timemachine("show", run.id, "--brief").stdout


def test_context_editing_and_stripped_thinking_are_not_truncation():
    edits = {"applied_edits": [{"type": "clear_tool_uses_20250919", "cleared_input_tokens": 6500}]}
    thought = said("assistant", [{"type": "thinking", "thinking": LONG}, {"type": "text", "text": "a"}])
    history = [*chat(1)[1:2], thought, said("user", "q1"), said("assistant", "b"), said("user", LONG)]
    answers = [replies.body("anthropic"), replies.body("anthropic") | {"context_management": edits}]
    profile = profile_of(
        whole_session(record_requests([history[:3], history], "anthropic", responses=answers))
    )
    assert profile.truncations == []
    assert [(loss.step, loss.kind, loss.tokens_removed) for loss in profile.evictions] == [
        (2, "server_edit", 6500)
    ]
