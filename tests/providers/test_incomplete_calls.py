"""A call that the model did not finish is shown, but not as a call."""

import json

import pytest

from context_time_machine.providers import FAMILIES
from context_time_machine.providers.replies import read_body

HALF = '{"path": "/et'
TOOL_USE = [
    {
        "type": "content_block_start",
        "index": 0,
        "content_block": {"type": "tool_use", "id": "a", "name": "rm"},
    },
    {"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": HALF}},
]
FALLBACK = {"type": "content_block_start", "index": 0, "content_block": {"type": "fallback"}}
ITEM = {"type": "function_call", "call_id": "a", "name": "rm", "arguments": HALF, "status": "incomplete"}
DELTA = {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "rm", "arguments": HALF}}]}


@pytest.mark.parametrize(
    ("api", "events"),
    [
        ("anthropic", [*TOOL_USE, {"type": "content_block_stop", "index": 0, "incomplete": True}]),
        ("anthropic", [*TOOL_USE, {"type": "content_block_stop", "index": 0, "incomplete": True}, FALLBACK]),
        ("anthropic", [*TOOL_USE, {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}}]),
        ("responses", [{"type": "response.incomplete", "response": {"output": [ITEM]}}]),
        ("chat", [{"choices": [{"delta": DELTA, "finish_reason": "length"}]}]),
    ],
)
def test_it_is_not_a_call(api, events):
    family = FAMILIES[api]
    reply = read_body(family, "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())
    shown = [part.render() for said in family.read_reply(reply).utterances for part in said.parts]
    assert family.requested_calls(reply) == [] and f"[incomplete call] rm({HALF}" in shown


def test_a_reply_that_is_not_streamed_may_end_within_a_call_too():
    calls = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in ("ls", "rm")]
    (call,) = FAMILIES["anthropic"].requested_calls({"content": calls, "stop_reason": "max_tokens"})
    assert call.name == "ls"


def test_a_whole_call_at_the_limit_is_still_a_call():
    message = {"tool_calls": [{"id": "a", "function": {"name": "rm", "arguments": "{}"}}]}
    (call,) = FAMILIES["chat"].requested_calls({"choices": [{"message": message, "finish_reason": "length"}]})
    assert call.name == "rm"
