"""One call, as each tracer logs it, reads the same."""

import json

import pytest

import context_time_machine as tm
from tests.support import replies
from tests.support.logs import call, contexts_of, result, texts, write_lines
from tests.support.records import said

SENT = [said("system", "rules"), said("user", "q"), call("c1"), result("c1")]
START, END = "2026-03-14T12:00:00Z", "2026-03-14T12:00:02Z"
NANOSECONDS = 1773489600 * 10**9
COUNTS = {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 120, "gen_ai.usage.output_tokens": 7}

PARTS = COUNTS | {
    "gen_ai.operation.name": "chat",
    "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "rules"}]),
    "gen_ai.input.messages": json.dumps(
        [
            {"role": "user", "parts": [{"type": "text", "content": "q"}]},
            {
                "role": "assistant",
                "parts": [{"type": "tool_call", "id": "c1", "name": "look", "arguments": {}}],
            },
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "found"}]},
        ]
    ),
    "gen_ai.output.messages": json.dumps(
        [{"role": "assistant", "parts": [{"type": "text", "content": "a"}]}]
    ),
}


def flattened(inputs, outputs, message, tool_call, function):
    attributes = {f"{outputs}.0.{message}role": "assistant", f"{outputs}.0.{message}content": "a"}
    for number, each in enumerate(SENT):
        fields = {name: each[name] for name in ("role", "content", "tool_call_id") if each.get(name)}
        if "tool_calls" in each:
            fields |= {f"tool_calls.0.{tool_call}id": "c1", f"tool_calls.0.{tool_call}{function}name": "look"}
        attributes |= {f"{inputs}.{number}.{message}{name}": value for name, value in fields.items()}
    return attributes


OPENLLMETRY = COUNTS | flattened("gen_ai.prompt", "gen_ai.completion", "", "", "")
OPENINFERENCE = flattened(
    "llm.input_messages", "llm.output_messages", "message.", "tool_call.", "function."
) | {
    "openinference.span.kind": "LLM",
    "llm.model_name": "gpt-4o",
    "llm.token_count.prompt": 120,
}


def flat(attributes, id="1", **more):
    return {
        "trace_id": "t",
        "span_id": id,
        "start_time": START,
        "end_time": END,
        "attributes": attributes,
    } | more


def otlp(attributes):
    listed = [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in attributes.items()
    ]
    times = {"startTimeUnixNano": str(NANOSECONDS), "endTimeUnixNano": str(NANOSECONDS + 2 * 10**9)}
    return {
        "resourceSpans": [
            {"scopeSpans": [{"spans": [{"traceId": "t", "spanId": "1", "attributes": listed} | times]}]}
        ]
    }


def jaeger(attributes):
    tags = [{"key": key, "value": value} for key, value in attributes.items()]
    span = {
        "traceID": "t",
        "spanID": "1",
        "startTime": NANOSECONDS // 1000,
        "duration": 2 * 10**6,
        "tags": tags,
    }
    return {"data": [{"traceID": "t", "spans": [span]}]}


def langchain(kind, content, **more):
    return {
        "lc": 1,
        "type": "constructor",
        "id": ["langchain", f"{kind}Message"],
        "kwargs": {"content": content, **more},
    }


def run(inputs, outputs, **more):
    fields = {"id": "1", "run_type": "llm", "start_time": START, "end_time": END}
    return (
        fields
        | {"inputs": inputs, "outputs": outputs, "extra": {"invocation_params": {"model": "gpt-4o"}}}
        | more
    )


def generation(**more):
    fields = {
        "id": "1",
        "traceId": "t",
        "type": "GENERATION",
        "startTime": START,
        "endTime": END,
        "model": "gpt-4o",
    }
    usage = {"input": 20, "input_cached_tokens": 100, "output": 7, "total": 127}
    return fields | {"input": json.dumps(SENT), "output": "a", "usageDetails": usage} | more


LANGCHAIN = [
    langchain("System", "rules"),
    langchain("Human", "q"),
    langchain("AI", "", tool_calls=[{"id": "c1", "name": "look", "args": {}}]),
    langchain("Tool", "found", tool_call_id="c1"),
]
ANSWER = {"generations": [[{"message": langchain("AI", "a", usage_metadata={"input_tokens": 120})}]]}
EVENTS = [
    *({"name": f"gen_ai.{each['role']}.message", "attributes": each | {"id": "c1"}} for each in SENT),
    {"name": "gen_ai.choice", "attributes": {"message": json.dumps({"content": "a"})}},
]
TRACES = [
    *(("otel", wrap(each)) for wrap in (flat, otlp, jaeger) for each in (PARTS, OPENLLMETRY, OPENINFERENCE)),
    ("otel", flat({"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 120}, events=EVENTS)),
    ("langsmith", run({"messages": [LANGCHAIN]}, ANSWER)),
    (
        "langsmith",
        {"id": "0", "run_type": "chain", "child_runs": [run({"messages": SENT}, replies.body("chat", "a"))]},
    ),
    ("langsmith", {"post": [run({"messages": SENT}, {})], "patch": [{"id": "1", "outputs": ANSWER}]}),
    ("langfuse", {"trace": {"id": "t", "observations": [generation()]}, "observations": [generation()]}),
    ("langfuse", {"data": [generation(input={"messages": SENT}, output=said("assistant", "a"))]}),
]


@pytest.mark.parametrize(("format", "trace"), TRACES)
def test_every_spelling_of_a_call(format, trace):
    session = tm.load(trace)
    (turn,) = session.turns
    assert (session.source_format, turn.model_id, turn.total_tokens, turn.duration) == (
        format,
        "gpt-4o",
        120,
        2,
    )
    assert [(each.role, each.content) for each in turn.messages + turn.reply] == [
        ("system", "rules"),
        ("user", "q"),
        ("assistant", "look({})"),
        ("tool", "found"),
        ("assistant", "a"),
    ]
    assert (turn.timestamp.isoformat(), turn.warnings) == ("2026-03-14T12:00:00+00:00", [])


def test_a_call_traced_twice_is_one_step_but_one_inside_a_tool_is_another():
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "ask", "gen_ai.agent.name": "boss"}
    spans = [
        flat(COUNTS | {"gen_ai.agent.name": "boss"}, "outer"),
        flat(PARTS, "inner", parent_span_id="outer"),
        flat(tool, "tool", parent_span_id="outer"),
        flat(PARTS | {"gen_ai.agent.name": "helper"}, "nested", parent_span_id="tool"),
    ]
    session = tm.load(spans)
    assert [turn.agent_name for turn in session.turns] == ["boss", "helper"]
    assert [(each.step, each.name) for each in session.tool_runs] == [(1, "ask")]


def test_steps_are_in_time_order_and_each_trace_is_a_run():
    lines = [
        generation(id="late", input="second", startTime=END),
        generation(id="early", input="first"),
        generation(id="other", traceId="u", input="apart"),
    ]
    sessions = tm.SessionLoader().load_all(write_lines("all.jsonl", lines))
    assert list(map(contexts_of, sessions)) == [[["first"], ["second"]], [["apart"]]]


def test_a_failed_call_keeps_its_request_and_error():
    session = tm.load(flat(COUNTS | OPENLLMETRY, status={"code": "STATUS_CODE_ERROR", "message": "too long"}))
    assert (session.status, session.turn(1).status, session.turn(1).error) == (
        "failed",
        "error",
        "Error: too long",
    )


def test_messages_that_were_not_traced_are_unknown_not_lost():
    session = tm.load([flat(PARTS | {"gen_ai.agent.name": "a"}), flat(COUNTS, "2", start_time=END)])
    assert (session.turn(2).has_unknown_history, session.turn(2).unlogged_tokens) == (True, 120)
    assert tm.TokenAnalyzer().analyze_session(session).eviction_turns == []


def test_a_call_that_logs_only_its_results_is_rebuilt():
    session = tm.load(
        [generation(input=SENT[:2], output=SENT[2]), generation(id="2", input=SENT[3:], startTime=END)]
    )
    assert texts(session.turn(2).messages) == ["rules", "q", "look({})", "found"]
    assert session.turn(2).provenance == "reconstructed"


@pytest.mark.parametrize(
    "reply",
    [
        '{"name": "Ana", "role": "pilot"}',
        '{"message": "Sorry", "refund": 5}',
        '["a", "b"]',
        '{"choices": ["x"]}',
    ],
)
def test_a_reply_in_json_is_kept_whole(reply):
    assert texts(tm.load(generation(output=reply)).turn(1).reply) == [reply]


@pytest.mark.parametrize(
    "logged",
    [
        '{"prompt": "q", "document": "the text"}',
        json.dumps(SENT)[:50],
        repr(SENT),
        "[HumanMessage(content='q')]",
    ],
)
def test_input_that_is_not_messages_is_kept_whole_and_the_context_unknown(logged):
    turn = tm.load(generation(input=logged)).turn(1)
    assert (texts(turn.messages), turn.has_unknown_history) == ([logged], True)


@pytest.mark.parametrize(
    ("raw", "length"),
    [("hello", 4), ({"messages": ["Message(role=...)"] * 5}, 4), ({"messages": SENT * 2}, 8)],
)
def test_a_spans_raw_input_counts_only_if_it_has_more_real_messages(raw, length):
    messages = tm.load(flat(OPENINFERENCE | {"input.value": json.dumps(raw)})).turn(1).messages
    assert (len(messages), messages[1].content) == (length, "q")


def test_vercels_blocks_and_geminis_candidates():
    asks = {"toolCallId": "c1", "toolName": "look", "input": {}}
    gives = {"type": "tool-result", "toolCallId": "c1", "output": {"type": "text", "value": "found"}}
    sent = [said("assistant", [{"type": "tool-call"} | asks]), said("tool", [gives])]
    turn = tm.load(generation(input=sent, output=[asks], modelParameters={"system": "openai.chat"})).turn(1)
    assert (texts(turn.messages + turn.reply), turn.warnings) == (["look({})", "found", "look({})"], [])

    counts = {"prompt_token_count": 6, "candidates_token_count": 2, "thoughts_token_count": 9}
    answer = {
        "candidates": [{"content": {"role": "model", "parts": [{"text": "a"}]}}],
        "usage_metadata": counts,
    }
    turn = tm.load(generation(input={"model": "gemini", "contents": "q"}, output=answer)).turn(1)
    assert (texts(turn.messages + turn.reply), turn.usage[:2]) == (["q", "a"], (6, 11))


def test_tools_and_instructions_beside_the_messages_are_found():
    attributes = {
        "gen_ai.system_instructions": "more rules",
        "llm.tools.0.tool.json_schema": '{"name": "look"}',
    }
    turn = tm.load(generation(metadata={"attributes": attributes})).turn(1)
    assert (texts(turn.messages[:2]), [tool.name for tool in turn.tools]) == (
        ["more rules", "rules"],
        ["look"],
    )
