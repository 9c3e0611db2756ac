"""A file in another program's shape is read rightly or refused. Each sample tells of the same exchange."""

import json
import random

import pytest

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from tests.support.logs import call, result, texts, write_json, write_lines
from tests.support.records import said

QUESTION, FOUND, ANSWER = "How many lamps are left?", "14 lamps are on the shelf.", "There are fourteen."
ARGUMENTS = {"item": "lamp"}
ASKS, ANSWERS = said("user", QUESTION), said("assistant", ANSWER)
CALL = call("c1", "countStock", json.dumps(ARGUMENTS))
SCHEMA = {"type": "object"}


def text(words):
    return [{"type": "text", "text": words}]


def exchange(calls, gives):
    return [ASKS, calls, gives, ANSWERS]


TOOL_USE = said("assistant", [{"type": "tool_use", "id": "c1", "name": "countStock", "input": ARGUMENTS}])
READ = {
    "sharegpt": {
        "system": "rules",
        "tools": json.dumps([{"name": "countStock", "parameters": SCHEMA}]),
        "conversations": [
            {"from": "human", "value": QUESTION},
            {"from": "function_call", "value": json.dumps({"name": "countStock", "arguments": ARGUMENTS})},
            {"from": "observation", "value": FOUND},
            {"from": "gpt", "value": ANSWER},
        ],
    },
    "bedrock": {
        "system": [{"text": "rules"}, {"cachePoint": {"type": "default"}}],
        "toolConfig": {"tools": [{"toolSpec": {"name": "countStock", "inputSchema": {"json": SCHEMA}}}]},
        "messages": [
            said("user", [{"text": QUESTION}]),
            said("assistant", [{"toolUse": {"toolUseId": "c1", "name": "countStock", "input": ARGUMENTS}}]),
            said("user", [{"toolResult": {"toolUseId": "c1", "content": [{"text": FOUND}]}}]),
            said("assistant", [{"text": ANSWER}]),
        ],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "rules"}]},
        "tools": [{"functionDeclarations": [{"name": "countStock", "parameters": SCHEMA}]}],
        "contents": [
            {"role": "user", "parts": [{"text": QUESTION, "inline_data": None}]},
            {"role": "model", "parts": [{"functionCall": {"name": "countStock", "args": ARGUMENTS}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "countStock", "response": FOUND}}]},
            {"role": "model", "parts": [{"text": ANSWER, "thoughtSignature": "c2ln"}]},
        ],
    },
    "ollama": exchange(
        said("assistant", "", tool_calls=[{"function": {"name": "countStock", "arguments": ARGUMENTS}}]),
        said("tool", FOUND, tool_name="countStock"),
    ),
    "camel case": exchange(
        said("assistant", "", toolCalls=CALL["tool_calls"]), said("tool", FOUND, toolCallId="c1")
    ),
    "the tool's name for a role": exchange(CALL, said("countStock", FOUND)),
    "autogen's chat history": exchange(CALL, said("tool", FOUND, tool_responses=[result("c1", FOUND)])),
    "cline's history": [
        message | {"ts": 1773489600000}
        for message in exchange(
            TOOL_USE, said("user", [{"type": "tool_result", "tool_use_id": "c1", "content": text(FOUND)}])
        )
    ],
}


def as_conversation(sample):
    return tm.load(sample).turn(2)


def as_traced_call(sample):
    request = sample if isinstance(sample, dict) else {"messages": sample}
    name = next(name for name in ("messages", "contents", "conversations") if name in request)
    *sent, reply = request[name]
    rest = {field: value for field, value in request.items() if field != name}
    return tm.load(
        {"id": "1", "run_type": "llm", "inputs": rest | {"messages": sent}, "outputs": reply}
    ).turn(1)


@pytest.mark.parametrize("read", [as_conversation, as_traced_call])
@pytest.mark.parametrize("shape", READ)
def test_shapes_that_are_read(shape, read):
    turn, has_prompt = read(READ[shape]), isinstance(READ[shape], dict)
    assert [(message.role, message.content) for message in turn.messages + turn.reply] == [
        *[("system", "rules")] * has_prompt,
        ("user", QUESTION),
        ("assistant", 'countStock({"item": "lamp"})'),
        ("tool", FOUND),
        ("assistant", ANSWER),
    ]
    assert ([tool.name for tool in turn.tools], turn.warnings) == (["countStock"] * has_prompt, [])
    assert turn.messages[-1].call_ids == turn.messages[-2].call_ids != set()


AMP_RESULT = {"type": "tool_result", "toolUseID": "c1", "run": {"status": "done", "result": FOUND}}
UI_PART = {"type": "tool-countStock", "toolCallId": "c1", "state": "output-available", "output": FOUND}
INVOCATION = {"toolCallId": "c1", "toolName": "countStock", "state": "result", "result": FOUND}
# Each with the place and the cause that its refusal names.
NOT_UNDERSTOOD = {
    "amp": (exchange(TOOL_USE, said("user", [AMP_RESULT])), "message 3 .*no `content`.*only run, toolUseID"),
    "gemini cli": (
        [{"type": "user", "content": QUESTION}, {"type": "gemini", "content": ANSWER}],
        "no `role`",
    ),
    "vercel's parts": ([ASKS, {"role": "assistant", "parts": [UI_PART]}], "message 2 .*'tool-countStock'"),
    "vercel's invocations": (
        [ASKS, said("assistant", ANSWER, toolInvocations=[INVOCATION])],
        "message 2 .*'toolinvocations'",
    ),
    "autogen": (
        [ASKS, {"source": "clerk", "type": "TextMessage", "content": ANSWER}],
        "message 2 has no `role`",
    ),
    "pydantic ai": (
        [ASKS, {"role": "assistant", "parts": [{"part_kind": "text", "content": ANSWER}]}],
        "message 2 .*no `type`",
    ),
    "cursor": ([{"role": "user", "message": {"content": text(QUESTION)}}], "message 1 .*no `type`"),
    "roo": ([ASKS, said("assistant", "So far: lamps.", isSummary=True)], "message 2 .*'issummary'"),
    "a call under another type": (
        [ASKS, said("assistant", [{"type": "toolCall", "name": "countStock", "arguments": ARGUMENTS}])],
        "message 2 .*'toolCall'",
    ),
    "a result inside its call": (
        [ASKS, said("assistant", "", toolCalls=[{"id": "c1", "name": "countStock", "result": FOUND}])],
        "message 2 .*'result'",
    ),
    "text under another name": (
        [said("user", [{"type": "text", "value": QUESTION}])],
        "message 1 .*only value",
    ),
    "content under another name": ([ASKS, said("assistant", None, body="Fourteen")], "message 2 .*'body'"),
    "attachments": ([said("user", QUESTION, attachments=[{"text": FOUND}])], "message 1 .*'attachments'"),
    "events": ([ASKS, {"type": "tool_output", "data": FOUND}], "message 2 .*'tool_output'"),
}


@pytest.mark.parametrize("shape", NOT_UNDERSTOOD)
def test_what_is_not_understood_is_refused_with_its_place(shape):
    messages, complaint = NOT_UNDERSTOOD[shape]
    holder = {"messages": messages}
    for format, data in (("raw_conversation", holder), ("generic_json", {"turns": [holder]})):
        with pytest.raises(BadInput, match=complaint):
            tm.SessionLoader().load(data, format=format)


@pytest.mark.parametrize("shape", NOT_UNDERSTOOD)
def test_in_a_trace_it_is_kept_as_logged_and_the_context_is_unknown(shape):
    messages, _ = NOT_UNDERSTOOD[shape]
    session = tm.load({"id": "1", "run_type": "llm", "inputs": {"messages": messages}, "outputs": ANSWERS})
    assert session.turn(1).provenance == "unlogged"
    assert set(map(json.dumps, messages)) & set(texts(session.turn(1).messages))


@pytest.mark.parametrize(
    ("roles", "place"),
    [
        (["customer", "clerk"], 2),
        (["user", "copilot", "user", "assistant"], 2),
        (["user", "assistant", "critic"], 3),
        (["user", "planner", "assistant"], 2),
    ],
)
def test_a_role_that_may_be_the_models_is_refused(roles, place):
    with pytest.raises(BadInput, match=f"item {place} has the role '{roles[place - 1]}'"):
        tm.load([said(role, "words") for role in roles])


def test_messages_with_no_role_at_all_are_refused_but_a_turns_are_the_users():
    with pytest.raises(BadInput, match="no `role`"):
        tm.load({"messages": [QUESTION, ANSWER]})
    turn = tm.load({"turns": [{"messages": [{"content": QUESTION}, {"content": FOUND}]}]}).turn(0)
    assert [message.role for message in turn.messages] == ["user", "user"]


@pytest.mark.parametrize(
    ("counts", "name"),
    [
        ({"sent": 90, "received": 5}, "sent"),
        ({"input": 9, "output": 5, "from_cache_store": 80}, "from_cache_store"),
    ],
)
def test_counts_that_are_not_understood_are_refused(counts, name):
    with pytest.raises(BadInput, match=f"item 2 has the token count '{name}'"):
        tm.load([ASKS, ANSWERS | {"usage": counts}])


def test_counts_under_other_names_are_read():
    counts = {"input": 90, "output": 5, "cached": 80, "total": 95, "cost": 2}
    assert tm.load([ASKS, ANSWERS | {"tokens": counts}]).turn(1).usage[:3] == (90, 5, 80)


def test_labels_and_a_providers_new_block_load_and_a_remark_is_noted():
    labels = {"uuid": "a-1", "created_at": "14 March", "thought": "fourteen", "review": "A fine reply."}
    session = tm.load([said("user", [{"type": "hologram", "shape": "cube"}]), ANSWERS | labels])
    assert texts(session.turn(1).messages) == ['[hologram] {"shape": "cube"}']
    assert session.notes == ["The field 'review' of item 2 is not read as part of the message."]


def test_a_reply_logged_in_another_family_than_its_plain_request():
    body = {
        "content": text(ANSWER),
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 9, "output_tokens": 3},
    }
    turn = tm.load({"messages": [ASKS], "response": body}).turn(1)
    assert (texts(turn.reply), turn.total_tokens) == ([ANSWER], 9)


@pytest.mark.parametrize("reply", [{"response": ANSWER}, {"choices": [{"message": ANSWERS}]}])
def test_a_reply_beside_the_messages(reply):
    assert texts(tm.load({"messages": [ASKS]} | reply).turn(1).reply) == [ANSWER]


def test_a_reply_beside_the_messages_is_checked_too():
    holder = {"messages": [ASKS], "response": {"role": "assistant", "parts": [UI_PART]}}
    for data in (holder, {"turns": [holder]}):
        with pytest.raises(BadInput, match=r"the response.* has a part of the type 'tool-countStock'"):
            tm.load(data)


def test_a_chat_of_agents_that_all_have_the_users_role_is_refused():
    with pytest.raises(BadInput, match="several named speakers and no reply"):
        tm.load([said("user", QUESTION, name="buyer"), said("user", ANSWER, name="clerk")])


def test_a_reply_that_opens_the_file_and_one_that_failed():
    first, second = tm.load([ANSWERS, ASKS, said("assistant", "", error="Too many requests")]).turns
    assert (first.provenance, second.provenance) == ("unlogged", "reconstructed")
    assert second.error == "Error: Too many requests"


def test_two_equal_calls_with_no_ids_are_two_tool_runs():
    asks = said("assistant", "", tool_calls=[{"function": {"name": "roll", "arguments": {}}}] * 2)
    session = tm.load([ASKS, asks, said("tool", "3"), said("tool", "5")])
    assert [run.result for run in session.tool_runs] == ["3", "5"]


def renamed(value, rng):
    """With about one name in twelve changed to one that no format has."""
    if isinstance(value, list):
        return [renamed(item, rng) for item in value]
    if not isinstance(value, dict) or value == ARGUMENTS:
        return value
    return {name + "Zed" * (rng.random() < 1 / 12): renamed(item, rng) for name, item in value.items()}


@pytest.mark.parametrize("seed", range(7))
def test_whatever_field_is_renamed_no_words_are_lost_unannounced(seed):
    rng, refused = random.Random(seed), 0
    for sample in [*READ.values()] * 5:
        listed = sample if isinstance(sample, list) else list(sample.values())[-1]
        messages = renamed(listed, rng)
        try:
            last = tm.load({"messages": messages}).turns[-1]
        except BadInput:
            refused += 1
            continue
        shown = " ".join(texts(last.messages + last.reply))
        assert all(words in shown for words in (QUESTION, FOUND, ANSWER, '"lamp"', "countStock")), messages
    assert 0 < refused < 5 * len(READ)


PRODUCED = {
    "an Amp thread": {"id": "T-1", "messages": [{"messageId": 0} | said("user", [AMP_RESULT])]},
    "a Gemini CLI session": {
        "sessionId": "s",
        "projectHash": "p",
        "messages": NOT_UNDERSTOOD["gemini cli"][0],
    },
    "Gemini CLI's streamed output": [{"type": "init", "session_id": "s", "model": "gemini-2.5-pro"}],
    "OpenCode's streamed output": [{"type": "step_start", "sessionID": "s"}],
    "Cline or Roo Code": [{"ts": 1, "type": "say", "say": "text", "text": QUESTION}],
    "a Continue session": {"sessionId": "s", "history": [{"message": ASKS, "contextItems": []}]},
    "a GitHub Copilot chat": {
        "responderUsername": "GitHub Copilot",
        "requests": [{"message": {"text": QUESTION}}],
    },
    "a ChatGPT export": [{"create_time": 1, "mapping": {"a": {"message": {"author": {"role": "user"}}}}}],
    "a Claude.ai export": [{"uuid": "u", "chat_messages": [{"sender": "human", "text": QUESTION}]}],
    "Vercel AI SDK": NOT_UNDERSTOOD["vercel's parts"][0],
    "Pydantic AI": [{"kind": "request", "parts": [{"part_kind": "user-prompt", "content": QUESTION}]}],
    "AutoGen": {
        "messages": [{"source": "user", "models_usage": None, "content": QUESTION, "type": "TextMessage"}]
    },
    "Langfuse traces without": {"data": [{"id": "t", "htmlPath": "/t", "observations": ["o1"]}]},
}


@pytest.mark.parametrize("producer", PRODUCED)
def test_a_refusal_names_the_producer(producer):
    with pytest.raises(BadInput, match=f"It looks like .*{producer}"):
        tm.SessionLoader().load(write_json("log.json", PRODUCED[producer]), format="raw_conversation")


def test_the_producer_is_named_when_no_format_fits(tmp_path):
    (tmp_path / "history.md").write_text(
        f"\n# aider chat started at 2026-03-14 12:00:00\n\n#### {QUESTION}\n"
    )
    for path, producer in [
        (tmp_path / "history.md", "an Aider chat history"),
        (write_json("conversations.json", PRODUCED["a ChatGPT export"]), "a ChatGPT export"),
        (write_lines("agent.jsonl", NOT_UNDERSTOOD["cursor"][0] * 2), "a Cursor agent transcript"),
    ]:
        with pytest.raises(BadInput, match=f"It looks like {producer}"):
            tm.load(path)


def test_other_programs_real_logs_are_not_taken_for_conversations(public_data):
    paths = sorted((public_data / "more_logs").glob("*/*"))
    for path in paths:
        for format in ("raw_conversation", "generic_json"):
            with pytest.raises(BadInput):
                tm.SessionLoader().load_all(path, format=format)
    assert len(paths) > 10
