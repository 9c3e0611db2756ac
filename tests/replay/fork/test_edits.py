"""Edits hold for the agent's later requests, and leave requests that providers accept."""

import json
from contextlib import nullcontext, suppress

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.history.edits import (
    DropMessage,
    InsertMessage,
    ReplaceText,
    RestoreMessage,
)
from context_time_machine.providers import FAMILIES
from context_time_machine.replay.fork.draft import Draft, faults
from tests.support import replies, sdks
from tests.support.agents import SYSTEM, TASK, rejection
from tests.support.provider import whole
from tests.support.records import record_requests, recorded, said, whole_session

THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}


def call(shelf):
    return f'Shelf {shelf} next.\ncount({{"shelf": {shelf}}})'


def result(shelf):
    return f"Shelf {shelf} holds {shelf * 11} boxes."


def contexts(branch):
    """Each live step's messages. The model has accepted every one."""
    turns = whole_session(branch).turns[branch.report.step - 1 :]
    assert [turn.error for turn in turns] == [None] * len(turns)
    return [[message.content for message in turn.messages] for turn in turns]


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"edit": {0: "New.", 1: "Count."}}, ["New.", "Count.", call(1), result(1)]),
        ({"edit": {2: "Hm.", 3: "None."}}, [SYSTEM, TASK, 'Hm.\ncount({"shelf": 1})', "None."]),
        ({"tool_result": {"call_1": "Empty."}}, [SYSTEM, TASK, call(1), "Empty."]),
        ({"drop": [0, 2]}, [TASK]),
        ({"drop": [3], "insert": [(4, "user", "Next.")]}, [SYSTEM, TASK, "Shelf 1 next.", "Next."]),
        (
            {"insert": [(2, "user", "A."), (2, "assistant", "B."), (2, "user", "C.")]},
            [SYSTEM, TASK, "A.", "B.", "C.", call(1), result(1)],
        ),
        ({"insert": [(3, "user", "Wait.")]}, [SYSTEM, TASK, call(1), result(1), "Wait."]),
    ],
)
def test_an_edit_holds_for_every_later_request(api, provider, client, counting, edits, expected):
    run, agent = counting(api, client, steps=5)
    with tm.fork(run.id, step=3, **edits) as branch:
        agent()
    later = [text for shelf in (2, 3, 4) for text in (call(shelf), result(shelf))]
    assert contexts(branch) == [expected + later[:count] for count in (2, 4, 6)]


def test_the_model_and_parameters_are_set_and_removed(api, provider, client, counting):
    run, agent = counting(api, client, steps=3, metadata={"user_id": "u"})
    with tm.fork(run.id, step=2, model="other", set={"metadata": None, "a.b": [1], "tools[0].strict": True}):
        agent()
    for body in (sent.json for sent in provider.requests):
        assert (body["model"], body["a"], body["tools"][0]["strict"]) == ("other", {"b": [1]}, True)
        assert "metadata" not in body


def test_edits_follow_their_messages_as_the_window_slides(api, provider, client, counting):
    run, agent = counting(api, client, steps=7, keep=2)
    edits = {"tool_result": {"call_3": "Empty."}, "insert": [(4, "user", "Mind the step.")]}
    with tm.fork(run.id, step=4, **edits) as branch:
        agent()
    assert contexts(branch)[:3] == [
        [SYSTEM, "Go on.", call(2), result(2), "Mind the step.", call(3), "Empty."],
        [SYSTEM, "Mind the step.", "Go on.", call(3), "Empty.", call(4), result(4)],
        [SYSTEM, "Mind the step.", "Go on.", call(4), result(4), call(5), result(5)],
    ]


def test_a_restored_result_brings_its_call_and_stays(api, provider, client, counting):
    run, agent = counting(api, client, steps=7, keep=2)
    with tm.fork(run.id, step=5, restore=["2:3", (1, 1)]) as branch:
        agent()
    assert [each[:5] for each in contexts(branch)] == [[SYSTEM, TASK, call(1), result(1), "Go on."]] * 3


def test_restoring_a_shortened_result_puts_the_whole_one_back(provider, chat):
    asked = said(
        "assistant",
        None,
        tool_calls=[{"id": "c", "type": "function", "function": {"name": "f", "arguments": ""}}],
    )

    def agent():
        for text in ("The whole result.", "[cut]", "[cut more]"):
            chat([said("user", "Hi"), asked, said("tool", text, tool_call_id="c")])

    with tm.fork(recorded(agent)[0].id, step=2, restore="1:2"):
        agent()
    assert [sent.json["messages"][2]["content"] for sent in provider.requests[3:]] == [
        "The whole result."
    ] * 2


def test_an_edit_of_a_repeated_message_stays_with_that_one(provider, chat):
    def agent():
        history = []
        for number in range(5):
            history = [*history, said("assistant", f"Part {number}."), said("user", "Go on.")][-4:]
            chat(history)

    with tm.fork(recorded(agent)[0].id, step=2, edit={3: "Stop."}):
        agent()
    sent = [[message["content"] for message in each.json["messages"][1::2]] for each in provider.requests[5:]]
    assert sent == [["Go on.", "Stop."], ["Stop.", "Go on."], ["Go on.", "Go on."], ["Go on.", "Go on."]]


@pytest.mark.parametrize("is_named", [False, True])
def test_a_side_call_is_not_edited_and_a_compacted_history_is(provider, chat, is_named):
    def agent():
        history = []
        for number in range(4):
            if number == 2:
                with tm.agent("summariser") if is_named else nullcontext():
                    chat([said("system", "Summarise."), *history])
                history = [said("user", "A summary.")]
            history += [said("assistant", f"Part {number}."), said("user", f"Question {number}?")]
            chat([said("system", f"You help. It is 10:0{number}."), *history])

    with tm.fork(recorded(agent)[0].id, step=2, system="New.", insert=[(3, "user", "A rule.")]):
        agent()
    sent = [[message["content"] for message in each.json["messages"]] for each in provider.requests[5:]]
    assert [(each[0], "A rule." in each) for each in sent] == [
        ("New.", True),
        ("Summarise.", False),
        *[("New.", True)] * 2,
    ]


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"step": 9}, "step 9 is out of range"),
        ({"drop": [6]}, "message 6 is out of range: step 3 has messages 0 to 5"),
        ({"edit": {-1: "x"}}, "out of range"),
        ({"edit": {1: " "}}, "needs some text"),
        ({"edit": ["text"]}, "wrong shape"),
        ({"drop": [0, 1, 2, 4]}, "has no messages"),
        ({"insert": [(2, "tool", "x")]}, "use tool_result="),
        ({"insert": [(7, "user", "x")]}, "inserted at 0 to 6"),
        ({"restore": ["1:1"]}, "still in the context, as message 1"),
        ({"restore": ["one"]}, "write STEP:I"),
        ({"tool_result": {"call_3": "x"}}, "fork at the agent's next step"),
        ({"tool_result": {"nope": "x"}}, "the latest are call_1, call_2"),
        ({"set": {"stream": True}}, "cannot be set"),
        ({"set": {"tools[4].name": "x"}}, r"has no \$.tools\[4\]"),
        ({"set": {"temperature": float("nan")}}, "is not JSON"),
        ({"max_steps": 0}, "1 or more"),
        ({"base_url": "localhost:80"}, "not a base URL"),
        ({"api_key_env": "NOT_SET"}, "is not set"),
    ],
)
def test_a_bad_edit_is_refused_before_anything_is_spent(api, provider, client, counting, edits, message):
    run, _ = counting(api, client, steps=4)
    with pytest.raises(tm.TimeMachineError, match=message):
        tm.fork(run.id, **{"step": 3} | edits)
    assert (provider.requests, len(tm.sessions())) == ([], 1)


def test_anthropics_own_rules_are_kept(provider, counting):
    run, agent = counting("anthropic", sdks.client("anthropic", provider), steps=3)
    with pytest.raises(tm.TimeMachineError, match="ends with the assistant's"):
        tm.fork(run.id, step=2, drop=3)
    with tm.fork(run.id, step=2, drop=1) as branch:
        agent()
    assert (
        TASK not in contexts(branch)[0] and "must not begin with the assistant" in branch.report.warnings[0]
    )
    assert faults(
        FAMILIES["anthropic"].editor,
        sdks.arguments("anthropic", top_k=1),
        {"anthropic-version": "2026-10-21"},
    )


def test_signed_thinking_is_kept_when_nothing_is_edited(provider, counting):
    run, agent = counting("anthropic", sdks.client("anthropic", provider), steps=4, stream=True, **THINKING)
    with tm.fork(run.id, step=3) as branch:
        agent()
    assert [sent.json for sent in provider.requests] == [turn.request for turn in tm.load(run.id).turns[2:]]
    assert len(contexts(branch)) == 2 and not branch.report.warnings + branch.report.notes


@pytest.mark.parametrize(
    ("edits", "warning"),
    [
        ({"system": "New."}, "thinking in 2 messages is bound"),
        ({"edit": {2: "Hm."}}, "Message 2 loses its signed thinking"),
    ],
)
def test_thinking_that_an_edit_invalidates_is_reported_and_the_request_accepted(
    provider, counting, capsys, edits, warning
):
    run, agent = counting("anthropic", sdks.client("anthropic", provider), steps=4, stream=True, **THINKING)
    with tm.fork(run.id, step=3, **edits) as branch:
        assert warning in capsys.readouterr().err
        agent()
    assert len(contexts(branch)) == 2
    assert branch.report.notes == ["The provider dropped earlier thinking at steps 3–4."]


@pytest.mark.parametrize("link", ["previous_response_id", "conversation", "thread"])
def test_history_on_the_server_is_expanded_and_never_written_to(provider, link):
    api = "anthropic" if link == "thread" else "responses"
    client = sdks.client(api, provider)

    def agent():
        previous = None
        for text in ("one", "two", "three", "four"):
            thread = {"type": "continue", "previous_message_id": previous} if previous else {"type": "create"}
            value = {"previous_response_id": previous, "conversation": "conv_1", "thread": thread}[link]
            previous = sdks.ask(api, client, text, extra_body={link: value} if value else {}).id

    run, _ = recorded(agent)
    with tm.fork(run.id, step=3, edit={0: "uno"}) as branch:
        agent()
    with tm.fork(branch.id, step=4, edit={2: "dos"}) as again:
        agent()
    assert not any(link in sent.json for sent in provider.requests[4:])
    hello = sdks.GREETING
    assert contexts(branch)[1] == ["uno", hello, "two", hello, "three", hello, "four"]
    assert contexts(again) == [["uno", hello, "dos", hello, "three", hello, "four"]]


def test_items_added_to_a_conversation_stay_in_the_fork(provider):
    client = openai.OpenAI()
    provider.model = lambda sent: whole(
        replies.body("responses") if "responses" in sent.path else {"id": "conv_1"}
    )

    def agent():
        id = client.conversations.create(items=[said("user", "seed")]).id
        sdks.ask("responses", client, "one", conversation=id)
        client.conversations.items.create(id, items=[said("user", "aside")])
        sdks.ask("responses", client, "two", conversation=id)

    run, _ = recorded(agent)
    with tm.fork(run.id, step=1, edit={1: "uno"}) as branch:
        agent()
    assert [sent.path for sent in provider.requests[4:]] == ["/v1/responses"] * 2
    assert contexts(branch)[1] == ["seed", "uno", sdks.GREETING, "aside", "two"]


def test_history_that_was_not_recorded_is_refused(provider):
    run, _ = recorded(lambda: sdks.ask("responses", openai.OpenAI(), previous_response_id="resp_earlier"))
    with pytest.raises(tm.TimeMachineError, match="the server held the start"):
        tm.fork(run.id, step=1)


def test_an_edited_reply_loses_its_reasoning_and_the_ids_tied_to_it():
    reply = replies.body("responses", "Looking.", [("c", "f", {})])["output"]
    items = [said("user", "Hi"), {"type": "reasoning", "id": "rs_1", "summary": []}, *reply]
    items.append({"type": "function_call_output", "call_id": "c", "output": "ok"})
    draft = Draft(tm.load(record_requests([{"model": "m", "input": items}], "responses").id), 1)
    draft.add(ReplaceText(1, "Hm."))
    edited = draft.editor.request()["input"]
    assert (
        edited[1] == said("assistant", "Hm.", type="message") and "id" not in edited[2] and len(edited) == 4
    )


def test_random_edits_give_a_valid_request_or_a_refusal(api, provider, client, counting):
    run, _ = counting(api, client, steps=6, keep=3)
    session, position = tm.load(run.id), st.integers(0, 8)
    edit = st.one_of(
        st.builds(DropMessage, position),
        st.builds(ReplaceText, position, st.just("text")),
        st.builds(InsertMessage, position, st.sampled_from(["user", "assistant"]), st.just("text")),
        st.builds(RestoreMessage, st.integers(1, 5), position),
    )

    @given(st.lists(edit, min_size=1, max_size=5))
    def check(edits):
        draft = Draft(session, 5)
        for each in edits:
            with suppress(tm.TimeMachineError):
                draft.add(each)
        with suppress(tm.TimeMachineError):
            draft.check()
            assert rejection(api, draft.editor.request()) is None

    check()


def test_every_real_request_can_be_edited_and_converted(public_data):
    checked = 0
    for cassette in sorted((public_data / "http").glob("*.json")):
        for exchange in json.loads(cassette.read_text())["exchanges"]:
            path, body = exchange["url"].partition("?")[0], exchange["request_body"]
            if not body or not path.endswith(("/chat/completions", "/responses", "/messages")):
                continue
            api = replies.api_of(path)
            dialect = FAMILIES[api].editor
            if dialect.family.server_state.link(body) or faults(dialect, body, {}):
                continue
            draft = Draft(tm.load(record_requests([body], api).id), 1)
            assert draft.editor.request() == body
            sent = len(draft.turn.messages) + draft.turn.context.superseded - draft.editor.positions.first
            assert dialect.history(body) and len(draft.editor.shown) == sent
            for position in range(len(draft.turn.messages)):
                for edit in (
                    DropMessage(position),
                    ReplaceText(position, "new"),
                    InsertMessage(position, "user", "new"),
                ):
                    with suppress(tm.TimeMachineError):
                        draft.add(edit)
                        edited = draft.editor.request()
                        draft.undo()
                        assert not [each for each in faults(dialect, edited, {}) if "tool call" in each]
                        assert edited != body and (edit.kind == "drop" or '"new"' in json.dumps(edited))
            for other in FAMILIES:
                converted = FAMILIES.convert(body, api, other)[0]
                assert not [
                    each for each in faults(FAMILIES[other].editor, converted, {}) if "tool" in each
                ], cassette.name
            checked += 1
    assert checked > 340


def sent_texts(provider, since):
    return [[message["content"] for message in each.json["messages"]] for each in provider.requests[since:]]


def test_workers_with_one_prompt_and_one_last_message_stay_apart(provider, chat):
    def agent():
        histories = [[said("system", "Work."), said("user", f"Ticket {name}")] for name in "AB"]
        for history in histories * 3:
            chat(history)
            history += [said("assistant", "Looking."), said("user", "ok")]

    with tm.fork(recorded(agent)[0].id, step=3, system="New.") as branch:
        agent()
    assert [each[:2] for each in sent_texts(provider, 6)] == [["New.", "Ticket A"], ["Work.", "Ticket B"]] * 2
    assert "not edited: steps 4, 6" in branch.report.notes[0]


def test_a_changing_prompt_is_the_same_agent_and_a_new_side_call_is_not(provider, chat):
    def agent(summarise=False):
        history = []
        for topic in ("apples", "billing", "couriers", "delays"):
            history = [*history, said("assistant", f"On {topic}."), said("user", f"And {topic}?")][-4:]
            chat([said("system", f"Answer from: {topic * 9}"), *history])
        if summarise:
            chat([said("system", "Summarise."), *history])

    with tm.fork(recorded(agent)[0].id, step=2, model="new"):
        agent(summarise=True)
    assert [sent.json["model"] for sent in provider.requests[4:]] == ["new", "new", "new", "gpt-4o"]


def test_an_edit_follows_a_message_that_the_agent_rewords(provider, chat):
    def agent():
        for first in ("The first question. Be brief.", "The first question."):
            chat([said("user", "Hello."), said("user", first)])
        for pad in ("", " Thought.", " Thought. Action."):
            chat([said("system", "Pad."), said("user", f"The whole scratchpad.{pad}")])

    run, _ = recorded(agent)
    with tm.fork(run.id, step=1, edit={1: "Another."}):
        agent()
    with tm.fork(run.id, step=3, edit={1: "Edited."}):
        agent()
    texts = [each[1] for each in sent_texts(provider, 5)]
    assert texts[:2] + texts[5:] == [
        "Another.",
        "Another.",
        "Edited.",
        "Edited. Thought.",
        "Edited. Thought. Action.",
    ]


def test_a_reused_call_id_does_not_inherit_an_edit_and_a_setting_skips_a_request_it_does_not_fit(
    provider, chat
):
    def agent():
        for number in range(2):
            function = {"name": "f", "arguments": str(number)}
            asked = said(
                "assistant", "On it.", tool_calls=[{"id": "c", "type": "function", "function": function}]
            )
            tools = {} if number else {"tools": [{"type": "function", "function": {"name": "f"}}]}
            chat([said("user", "Hi"), asked, said("tool", str(number), tool_call_id="c")], **tools)

    settings = {"tools[0].function.strict": True, "tool_choice": "required"}
    with (
        tm.agent("a"),
        tm.fork(recorded(agent)[0].id, 1, tool_result={"c": "Edited."}, set=settings) as branch,
    ):
        agent()
    assert [each[2] for each in sent_texts(provider, 2)] == ["Edited.", "1"]
    assert provider.requests[-1].json.keys() == {"model", "messages"} and len(branch.report.notes) == 3


def test_a_compaction_is_of_the_edited_history_and_the_parents_reply_is_not_deleted(provider):
    client, summary = openai.OpenAI(), {"type": "compaction", "encrypted_content": "x"}
    compacted = whole({"output": [summary], "usage": {"input_tokens": 5, "output_tokens": 1}})
    provider.model = lambda sent: compacted if "compact" in sent.path else whole(replies.body("responses"))

    def agent():
        first = sdks.ask("responses", client, "one").id
        history = [said("user", "one"), said("user", "two")]
        sdks.ask("responses", client, history)
        reply = client.post("/responses/compact", body={"model": "m", "input": history}, cast_to=object)
        sdks.ask("responses", client, [*reply["output"], said("user", "three")])
        client.responses.delete(first)

    with tm.fork(recorded(agent)[0].id, step=2, edit={0: "uno"}, model="new") as branch:
        agent()
    _, compaction, after = provider.requests[5:]
    assert (compaction.json["input"][0]["content"], after.json["model"]) == ("uno", "new")
    assert branch.report.tokens_spent == 2 * 127 + 6


def test_a_restored_message_does_not_replace_one_that_begins_alike(provider, chat):
    first, later = "A customer writes: hello", "A customer writes: where is my kettle?"

    def agent():
        chat(first)
        chat([said("user", later), said("user", "Well?")])

    with tm.fork(recorded(agent)[0].id, step=2, restore="1:0"):
        agent()
    assert sent_texts(provider, 2) == [[first, later, "Well?"]]
