"""Conversations, compactions and orphans, as `show` and a fork both see them."""

import openai
import pytest

import context_time_machine as tm
from context_time_machine.providers import FAMILIES
from context_time_machine.replay.fork.draft import faults
from tests.support import sdks
from tests.support.histories import random_session
from tests.support.holding_server import HoldingServer
from tests.support.logs import texts
from tests.support.provider import whole
from tests.support.records import record_requests, recorded, said, whole_session


@pytest.fixture
def server(provider):
    provider.model = HoldingServer()
    return provider.model


def test_an_item_whose_id_the_record_lacks_makes_the_step_unsure(provider, server):
    client = openai.OpenAI()

    def agent():
        conversation = client.conversations.create(items=[said("user", "one"), said("user", "two")]).id
        provider.queue(whole({"id": conversation}))
        client.conversations.items.delete("msg_from_elsewhere", conversation_id=conversation)
        for text in ("three", "four"):
            sdks.ask("responses", client, text, conversation=conversation)

    run, _ = recorded(agent)
    assert all("may have been deleted" in turn.warnings[0] for turn in whole_session(run).turns)
    with pytest.raises(tm.TimeMachineError, match="does not show which"):
        tm.fork(run.id, 2)


def test_a_fork_lists_and_deletes_in_its_own_copy_of_a_conversation(provider, server):
    client = openai.OpenAI()

    def agent():
        conversation, items = client.conversations.create().id, client.conversations.items
        sdks.ask("responses", client, "one", conversation=conversation)
        for _ in range(2):
            (last,) = items.list(conversation, limit=1, order="desc").data
            items.delete(last.id, conversation_id=conversation)
        sdks.ask("responses", client, "two", conversation=conversation)

    run, _ = recorded(agent)
    provider.requests.clear()
    with tm.fork(run.id, 1) as branch:
        agent()
    assert [sent.path for sent in provider.requests] == ["/v1/responses"] * 2
    with tm.fork(branch.id, 2):
        agent()
    assert server.seen == [["one"], ["two"], ["one"], ["two"], ["two"]]
    assert texts(whole_session(run).turn(2).messages) == ["two"]


def test_an_edit_goes_to_the_shown_copy_of_a_message_that_a_compaction_also_hides(provider, server):
    summary = said("assistant", [{"type": "compaction", "content": "A summary."}])
    history = [said("user", "ok"), said("assistant", "Yes?"), said("user", "ok"), summary, said("user", "ok")]
    client = sdks.client("anthropic", provider)
    run, _ = recorded(lambda: sdks.ask("anthropic", client, history))
    with tm.fork(run.id, 1, edit={1: "Stop."}):
        sdks.ask("anthropic", client, history)
    assert server.seen[-1] == ["[compaction] A summary.", "Stop."]


@pytest.mark.parametrize(
    ("edits", "roles", "is_moved"),
    [
        ({"insert": [(1, "system", "Now.")]}, "user system system assistant user system", False),
        ({"insert": [(2, "system", "Now.")]}, "user system assistant user system system", True),
        ({"insert": [(4, "user", "More.")]}, "user system assistant user user system", True),
        ({"drop": [1]}, "user user system", False),
    ],
)
def test_edits_leave_system_messages_where_anthropic_takes_them(provider, edits, roles, is_moved):
    """The expired message is sent, but has no position."""
    expired = said("system", "Hurry.", clear_at="next_user_message")
    history = [
        said("user", "One"),
        expired,
        said("assistant", "A"),
        said("user", "Two"),
        said("system", "Rule."),
    ]
    client = sdks.client("anthropic", provider)
    run, _ = recorded(lambda: sdks.ask("anthropic", client, history))
    with tm.fork(run.id, 1, **edits) as branch:
        sdks.ask("anthropic", client, history)
    assert any("is moved" in warning for warning in branch.report.warnings) == is_moved
    assert [message["role"] for message in provider.requests[-1].json["messages"]] == roles.split()


def test_a_users_message_between_a_call_and_its_result_parts_them_for_the_profile_and_a_fork():
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    history = [
        said("assistant", None, tool_calls=[call]),
        said("user", "Wait."),
        said("tool", "1", tool_call_id="c"),
    ]
    session = whole_session(record_requests([history]))
    orphans = tm.TokenAnalyzer().analyze_session(session).orphans
    assert [orphan.kind for orphan in orphans] == ["call", "result"]
    assert faults(FAMILIES["chat"].editor, session.turn(1).request, {}) == [
        "has the tool call c, but no result for it",
        "has a result for the tool call c, but not the call",
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_fork_finds_the_orphans_that_show_warns_of(seed):
    counted = 0
    for turn in random_session(seed).turns:
        warned = [warning for warning in turn.warnings if "Orphan" in warning]
        found = faults(FAMILIES["chat"].editor, turn.request, {})
        assert [fault.split("call ")[1].partition(",")[0] for fault in found] == [
            warning.partition(": the tool ")[2].split()[1] for warning in warned
        ]
        counted += len(found)
    assert counted
