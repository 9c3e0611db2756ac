"""Failed calls, cut-off replies, copies, orphans, and work that was done twice."""

import json
from contextlib import suppress

import pytest
from context_cases.scripts import Script, ScriptedStep, answered, called, said, tools_named

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.provider import DISCONNECT, failure, streamed, whole
from tests.support.scripted_runs import findings_in, record_script, repaired

PROMPT, TASK = said("system", "You send parcels."), said("user", "Send the parcel to the depot, please.")
SEND = called("call_1", "send_parcel", {"parcel": "P-17"})
SENT = [TASK, SEND, answered(SEND, "On its way.")]
DONE = said("assistant", "It is sent.")


def answering(provider, api, *responses, text="Hi", **more):
    """The same request, once for each response."""
    provider.queue(*responses)
    with tm.record(workspace=False) as run, sdks.client(api, provider) as client:
        for _ in responses:
            with suppress(sdks.sdk_of(api).APIError, sdks.http_library(api).HTTPError):
                reply = sdks.ask(api, client, text, **more)
                list(reply) if more.get("stream") else None
    return tm.load(run.path)


def ended(api, reason, text="The first of the reasons is"):
    body = replies.body(api, text)
    if api == "chat":
        body["choices"][0]["finish_reason"] = {"limit": "length", "filter": "content_filter"}[reason]
    elif api == "responses":
        why = {"limit": "max_output_tokens", "filter": "content_filter"}[reason]
        body |= {"status": "incomplete", "incomplete_details": {"reason": why}}
    else:
        body["stop_reason"] = {"limit": "max_tokens", "filter": "refusal"}[reason]
    return whole(body)


def limit(api, tokens):
    return {"max_output_tokens" if api == "responses" else "max_tokens": tokens}


def test_a_reply_at_its_limit_is_repaired_with_more_room(provider, api):
    session = answering(provider, api, ended(api, "limit"), **limit(api, 50))
    (found,) = findings_in(session)
    assert (found.kind, found.evidence[0].quote) == ("cut_off_reply", "The first of the reasons is")
    assert repaired(session, found.repairs[0]).items() >= limit(api, 200).items()


def test_a_limit_of_one_token_is_meant(provider, api):
    assert findings_in(answering(provider, api, ended(api, "limit", "yes"), **limit(api, 1))) == []


def test_a_filtered_reply(provider, api):
    (found,) = findings_in(answering(provider, api, ended(api, "filter", "")))
    assert (found.summary, found.repairs) == ("The provider refused or filtered the reply.", ())


def test_an_empty_reply(provider, api):
    assert [found.kind for found in findings_in(answering(provider, api, whole(replies.body(api, ""))))] == [
        "empty_reply"
    ]


@pytest.mark.parametrize("ending", [[], [DISCONNECT]], ids=["closed", "dropped"])
def test_a_stream_that_stops_short(provider, api, ending):
    chunks = replies.sse(api, replies.body(api))[:4] + ending
    (found,) = findings_in(answering(provider, api, streamed(chunks), stream=True))
    assert found.kind in ("cut_off_reply", "failed_model_call")
    assert found.weight >= 0.65


def test_a_failed_call_weighs_most_if_it_was_the_last_and_little_if_it_was_made_again(provider, api):
    (last,) = findings_in(answering(provider, api, failure(400, "The prompt is too long")))
    assert (last.kind, last.weight) == ("failed_model_call", 0.8)
    assert "The prompt is too long" in last.evidence[0].quote
    again = findings_in(answering(provider, api, ended(api, "filter"), whole(replies.body(api))))
    assert [(found.weight, found.summary.endswith("step 2 asked again.")) for found in again] == [
        (0.25, True)
    ]


@pytest.mark.parametrize(("arguments", "count"), [('{"parcel": "P-', 1), ("{ echo hi; }", 0), ("", 0)])
def test_arguments_that_are_broken_json_and_not_just_text(provider, arguments, count):
    body = replies.body("chat", "", [("call_1", "send_parcel", {})])
    body["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = arguments
    assert len(findings_in(answering(provider, "chat", whole(body)))) == count


@pytest.mark.parametrize(("counted", "kinds"), [(2048, ["server_truncation"]), (9000, []), (10, [])])
def test_a_server_that_counts_far_less_than_was_sent(provider, monkeypatch, counted, kinds):
    monkeypatch.delattr("context_time_machine.analysis.tokens.counting.find_or_download")
    body = replies.body("chat")
    body["usage"] = {"prompt_tokens": counted, "completion_tokens": 5}
    session = answering(provider, "chat", whole(body), whole(body), text="Mind the gap. " * 3000)
    assert [found.kind for found in findings_in(session)] == kinds


def script(*contexts_and_replies):
    steps = [ScriptedStep([PROMPT, *context], reply) for context, reply in contexts_and_replies]
    return Script(steps, tools_named(["send_parcel"]))


def test_history_that_is_sent_twice_is_found_once_and_its_copies_dropped(provider, api):
    thanks = said("user", "Thanks.")
    doubled = script(
        ([TASK], SEND), (SENT, DONE), ([*SENT, DONE, *SENT, DONE, thanks], said("assistant", "Bye."))
    )
    session = record_script(provider, doubled, api)
    (found,) = findings_in(session)
    assert (found.kind, found.step, found.summary) == (
        "duplicated_history",
        3,
        "The context has 4 messages twice.",
    )
    request = json.dumps(repaired(session, found.repairs[0]))
    assert [request.count(words) for words in ("to the depot", "On its way.", "Thanks.")] == [1, 1, 1]


def test_a_prompt_that_is_added_at_every_turn_is_repaired_at_the_last_step_too():
    turns = [[said("user", f"Parcel {n}."), said("assistant", f"Sent {n}."), PROMPT] for n in range(4)]
    history = [message for turn in turns for message in turn]
    (found,) = findings_in(script(*((history[: 3 * n + 1], history[3 * n + 1]) for n in range(4))).session())
    assert found.summary == "The context has 1 message twice, and by step 4 it has 3 copies."
    assert [(repair.step, len(repair.edits)) for repair in found.repairs] == [(2, 1), (4, 3)]


def test_what_was_really_said_twice_is_no_copy():
    again = [SEND, answered(SEND, "On its way.")]
    assert findings_in(script(([TASK], SEND), (SENT, SEND), (SENT + again, DONE)).session()) == []
    resumed = [said("user", "Are you there?"), said("assistant", "I am."), *[TASK, DONE] * 3, TASK]
    assert findings_in(script((resumed, DONE)).session()) == []


@pytest.mark.parametrize(("kind", "kept"), [("orphaned_call", SENT[:2]), ("orphaned_result", SENT[::2])])
def test_an_orphan_is_found_where_it_is_first_sent_and_can_be_dropped(provider, api, kind, kept):
    later = [*kept, said("user", "Well?")]
    session = record_script(
        provider, script(([TASK], SEND), (later, DONE), ([*later, DONE, TASK], DONE)), api
    )
    (found,) = findings_in(session)
    assert (found.kind, found.step) == (kind, 2)
    assert "call_1" not in json.dumps(repaired(session, found.repairs[0]))


def sent_again(*context):
    return script(
        ([TASK], SEND), (SENT, DONE), (context, called("call_2", "send_parcel", {"parcel": "P-17"}))
    )


def test_a_change_that_is_made_again_once_its_record_has_left(provider, api):
    session = record_script(
        provider, sent_again(TASK, said("assistant", "Working."), said("user", "Go on.")), api
    )
    (found,) = findings_in(session)
    assert (found.kind, found.step, found.weight) == ("repeated_work", 3, 0.65)
    assert "On its way." in json.dumps(repaired(session, found.repairs[0]))


@pytest.mark.parametrize(
    "context",
    [
        [*SENT, DONE, TASK],
        [TASK, said("user", "Send P-17 again.")],
        [TASK, said("user", "Summary: P-17 is sent.")],
    ],
    ids=["in view", "asked for", "in a summary"],
)
def test_a_repeat_that_the_context_accounts_for(context):
    assert findings_in(sent_again(*context).session()) == []
