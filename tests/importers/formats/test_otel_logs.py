"""OpenTelemetry log records, alone and joined with their spans."""

import json

import pytest

import context_time_machine as tm
from tests.support.logs import contexts_of, texts, write_lines

START = 1773489600 * 10**9
DETAILS = "gen_ai.client.inference.operation.details"
CALL = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
ABOUT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 120}
EVENTS = [
    ("gen_ai.system.message", {"content": "rules"}),
    ("gen_ai.user.message", {"content": "q"}),
    ("gen_ai.assistant.message", {"content": "Hm.", "tool_calls": [CALL]}),
    ("gen_ai.tool.message", {"id": "c1", "content": "found"}),
    ("gen_ai.choice", {"index": 0, "finish_reason": "stop", "message": {"content": "a"}}),
]
WHOLE = {
    "gen_ai.system_instructions": [{"type": "text", "content": "rules"}],
    "gen_ai.input.messages": [
        {"role": "user", "parts": [{"type": "text", "content": "q"}]},
        {
            "role": "assistant",
            "parts": [
                {"type": "text", "content": "Hm."},
                {"type": "tool_call", "id": "c1", "name": "look", "arguments": {}},
            ],
        },
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "found"}]},
    ],
    "gen_ai.output.messages": [{"role": "assistant", "parts": [{"type": "text", "content": "a"}]}],
}
SEEN = [
    ("system", "rules"),
    ("user", "q"),
    ("assistant", "Hm.\nlook({})"),
    ("tool", "found"),
    ("assistant", "a"),
]


def wrapped(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(wrapped, value))}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def pairs(fields):
    return [{"key": key, "value": wrapped(value)} for key, value in fields.items()]


def record(name, body=None, attributes=None, *, span="s1", tick=0):
    ids = {"traceId": "t", "spanId": span} if span else {}
    timed = {"timeUnixNano": "0", "observedTimeUnixNano": str(START + tick * 10**6)}
    return (
        ids
        | timed
        | {"eventName": name, "body": wrapped(body) if body else {}, "attributes": pairs(attributes or {})}
    )


def per_message(events=EVENTS, span="s1", first_tick=0):
    return [record(*event, span=span, tick=tick) for tick, event in enumerate(events, first_tick)]


def logs(records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def spans(attributes, **more):
    times = {"startTimeUnixNano": str(START), "endTimeUnixNano": str(START + 2 * 10**9)}
    span = {"traceId": "t", "spanId": "s1", "attributes": pairs(attributes)} | times | more
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def load(*lines):
    return tm.load(write_lines("collector.jsonl", lines))


def seen(turn):
    return [(message.role, message.content) for message in turn.messages + turn.reply]


def console(name, body):
    ids = {"trace_id": "0x" + "0" * 32, "span_id": "0x" + "0" * 16}
    return ids | {"body": json.dumps(body), "severity_number": 9, "attributes": {"event.name": name}}


SPAN = spans(ABOUT)


@pytest.mark.parametrize(
    "lines",
    [
        [logs(per_message()), SPAN],
        [SPAN, logs(per_message()[3:]), logs(per_message()[:3])],
        [logs(per_message()), SPAN, logs(per_message())],
        [SPAN, logs([record(DETAILS, attributes=WHOLE)])],
        [SPAN, logs([*per_message(), record(DETAILS, attributes=WHOLE, tick=9)])],
        [
            spans(
                ABOUT, events=[{"name": DETAILS, "attributes": pairs({name: WHOLE[name]})} for name in WHOLE]
            )
        ],
    ],
    ids=["logs first", "batches out of order", "a batch sent twice", "details", "both kinds", "span events"],
)
def test_records_complete_their_span(lines):
    (turn,) = load(*lines).turns
    assert (seen(turn), turn.provenance, turn.warnings) == (SEEN, "recorded", [])
    assert (turn.model_id, turn.total_tokens, turn.duration) == ("gpt-4o", 120, 2)


@pytest.mark.parametrize(
    "lines",
    [
        [logs(per_message() + per_message(span="s2", first_tick=9))],
        [logs(per_message(EVENTS * 2, span=None))],
        [logs(per_message(EVENTS * 2)), spans({"gen_ai.operation.name": "invoke_agent"})],
        [logs([record(DETAILS, attributes=ABOUT | WHOLE, tick=tick) for tick in (1, 2)])],
        [console(*event) for event in EVENTS * 2],
    ],
    ids=["by span", "with no span", "within an agent's span", "details", "console"],
)
def test_records_with_no_model_span_are_calls_of_their_own(lines):
    assert list(map(seen, load(*lines).turns)) == [SEEN, SEEN]


def test_details_logged_at_the_start_and_at_the_end_are_one_call():
    sent = {name: value for name, value in WHOLE.items() if "output" not in name}
    session = load(
        logs([record(DETAILS, attributes=sent), record(DETAILS, attributes=ABOUT | WHOLE, tick=5)])
    )
    assert [(seen(turn), turn.total_tokens) for turn in session.turns] == [(SEEN, 120)]


def calling(text, span):
    choice = {"message": {"tool_calls": [CALL]} | ({"content": text} if text else {})}
    return per_message([*EVENTS[:2], ("gen_ai.choice", choice)], span=span)


WITHOUT_TEXT = [*EVENTS[:2], ("gen_ai.assistant.message", {"tool_calls": [CALL]}), *EVENTS[3:]]


@pytest.mark.parametrize(
    ("replies", "shown", "provenance", "is_unknown"),
    [
        (["Hm."], "Hm.\nlook({})", "reconstructed", False),
        ([None], "look({})", "recorded", False),
        ([], "look({})", "reconstructed", True),
        (["Hm.", "Aha."], "look({})", "reconstructed", True),
    ],
    ids=["it had text", "it had none", "it is not in the file", "two replies fit"],
)
def test_the_text_beside_a_call_comes_from_the_reply_that_made_it(replies, shown, provenance, is_unknown):
    earlier = [logs(calling(text, f"e{number}")) for number, text in enumerate(replies)]
    turn = load(logs(per_message(WITHOUT_TEXT, first_tick=9)), *earlier).turns[-1]
    assert (turn.messages[2].content, turn.provenance) == (shown, provenance)
    assert turn.has_unknown_history == is_unknown


def test_that_reply_may_be_in_another_trace():
    earlier = [logged | {"traceId": "u"} for logged in calling("Hm.", "e")]
    path = write_lines("collector.jsonl", [logs(earlier + per_message(WITHOUT_TEXT, first_tick=9))])
    assert seen(tm.SessionLoader().load_all(path)[1].turn(1)) == SEEN


def test_with_content_capture_off_nothing_is_known():
    silent = [
        ("gen_ai.system.message", None),
        ("gen_ai.user.message", None),
        ("gen_ai.choice", {"message": {}}),
    ]
    turn = load(SPAN, logs(per_message(silent))).turn(1)
    assert (turn.provenance, turn.messages, turn.reply) == ("unlogged", [], [])
    assert turn.warnings[-1] == "The log lacks the model's reply: unknown."


def flattened(*numbers, content="q"):
    fields = {"role": "user", "content": content}
    return {f"gen_ai.prompt.{number}.{name}": value for number in numbers for name, value in fields.items()}


@pytest.mark.parametrize(
    "line",
    [
        spans(ABOUT | flattened(0, 1), droppedAttributesCount=7),
        spans(ABOUT | flattened(4, 5)),
        spans(ABOUT | flattened(0, content="__REDACTED__")),
        spans(ABOUT | {"gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text"}]}]}),
        spans(
            ABOUT, events=[{"name": EVENTS[1][0], "attributes": pairs(EVENTS[1][1])}], droppedEventsCount=1
        ),
        logs(per_message(EVENTS[:2] + EVENTS, span=None)),
    ],
    ids=["dropped attributes", "a gap", "hidden", "no text", "dropped events", "two calls run together"],
)
def test_input_that_is_not_whole_is_not_called_recorded(line):
    assert load(line).turn(1).provenance == "unlogged"


def test_bedrocks_blocks_and_geminis_contents_in_events():
    events = [
        ("gen_ai.user.message", {"content": [{"text": "q"}]}),
        ("gen_ai.choice", {"index": 0, "content": {"role": "model", "parts": [{"text": "a"}]}}),
    ]
    assert seen(load(logs(per_message(events))).turn(1)) == [("user", "q"), ("assistant", "a")]


def test_a_list_in_json_that_the_user_sent_stays_text():
    rows = json.dumps([{"type": "lamp", "count": 14}])
    assert texts(load(spans(ABOUT | flattened(0, content=rows))).turn(1).messages) == [rows]


def test_other_records_are_counted_and_an_evaluation_is_the_outcome():
    score = {"gen_ai.evaluation.name": "correctness", "gen_ai.evaluation.score.label": "fail"}
    others = [record("app.started"), record("gen_ai.evaluation.result", attributes=score, tick=9)]
    session = load(SPAN, logs(per_message() + others))
    assert contexts_of(session) == [["rules", "q", "Hm.\nlook({})", "found"]]
    assert (session.notes, session.outcome.passed) == (
        ["Log records that are not GenAI events are left out: 1."],
        False,
    )


def test_the_cache_and_the_tier_reach_the_price():
    def cost(**more):
        counts = {"gen_ai.request.model": "gpt-5", "gen_ai.usage.input_tokens": 100_000}
        return tm.TokenAnalyzer().analyze_session(load(spans(ABOUT | counts | more))).total_cost

    assert cost(**{"openai.response.service_tier": "flex"}) == pytest.approx(cost() / 2)
    assert cost(**{"gen_ai.usage.cache_read.input_tokens": 100_000}) == pytest.approx(cost() / 10)
