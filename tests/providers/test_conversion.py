"""Conversion carries what it can, and names the rest."""

import json
from copy import deepcopy
from itertools import permutations

import pytest

from context_time_machine.providers import FAMILIES
from context_time_machine.providers.endpoints import classify

SCHEMA = {"type": "object", "properties": {"q": {}}, "required": ["q"], "additionalProperties": False}
ASKED = {"role": "user", "content": "Hi"}
# Their contents are the user's own data, which is carried or dropped whole.
OPAQUE = ("parameters", "input_schema", "schema", "metadata", "source", "tool_choice")


def test_strictness_effort_and_serial_calls_survive_every_route():
    request = {
        "model": "m",
        "messages": [ASKED],
        "tools": [{"type": "function", "function": {"name": "f", "parameters": SCHEMA, "strict": True}}],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "parallel_tool_calls": False,
        "reasoning_effort": "high",
        "max_completion_tokens": 9,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": SCHEMA, "strict": True},
        },
    }
    for first, second in permutations(["responses", "anthropic"]):
        converted = request
        for source, target in (("chat", first), (first, second), (second, "chat")):
            converted, lost = FAMILIES.convert(converted, source, target)
            assert lost == []
        assert converted == request


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"seed": 0}, "the parameter seed"),
        ({"temperature": 0}, "the parameter temperature"),
        ({"reasoning_effort": "minimal"}, "the parameter reasoning_effort"),
        ({"reasoning": {"exclude": True}}, "the parameter reasoning.exclude"),
        ({"response_format": {"type": "json_object"}}, "the parameter response_format"),
        ({"tool_choice": {"type": "allowed_tools"}}, "the parameter tool_choice"),
        ({"messages": [ASKED | {"name": "Ann"}]}, "the message field name"),
        (
            {"tools": [{"type": "function", "function": {"name": "f", "new": 1}}]},
            "the tool field function.new",
        ),
        (
            {
                "messages": [
                    ASKED | {"content": [{"type": "image_url", "image_url": {"url": "u", "detail": "low"}}]}
                ]
            },
            "the content field image_url.detail",
        ),
    ],
)
def test_what_anthropic_has_no_place_for_is_named(fields, named):
    assert FAMILIES.convert({"model": "m", "messages": [ASKED]} | fields, "chat", "anthropic")[1] == [named]


@pytest.mark.parametrize("target", ["chat", "responses"])
def test_an_error_mark_and_a_schema_that_openai_would_refuse_are_named(target):
    call = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "No such file", "is_error": True}
    request = {
        "messages": [ASKED, {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}],
        "tools": [{"name": "f", "input_schema": SCHEMA | {"required": []}, "strict": True}],
    }
    converted, lost = FAMILIES.convert(request, "anthropic", target)
    assert lost[0] == "the content field is_error" and lost[1].startswith("strict for f")
    assert '"strict": false' in json.dumps(converted) and "No such file" in json.dumps(converted)


def test_namespaced_functions_stay_callable_and_distinct():
    def namespace(name, *members):
        return {
            "type": "namespace",
            "name": name,
            "tools": [{"type": "function", "name": one} for one in members],
        }

    call = {"type": "function_call", "call_id": "a", "name": "find", "namespace": "mail", "arguments": "{}"}
    request = {
        "input": [ASKED, call, {"type": "function_call_output", "call_id": "a", "output": "none"}],
        "tools": [namespace("crm", "find", "add"), namespace("mail", "find")],
    }
    converted, lost = FAMILIES.convert(request, "responses", "chat")
    assert FAMILIES["chat"].tool_names(converted) == ["crm__find", "add", "mail__find"]
    assert converted["messages"][1]["tool_calls"][0]["function"]["name"] == "mail__find"
    assert "the namespace crm, whose functions now stand alone" in lost


def real_requests(public_data):
    for cassette in sorted((public_data / "http").glob("*.json")):
        for exchange in json.loads(cassette.read_text())["exchanges"]:
            endpoint, body = classify("POST", exchange["url"], True), exchange["request_body"]
            if endpoint and endpoint.generates and isinstance(body, dict):
                yield FAMILIES[endpoint.api], body


def test_every_real_text_and_call_arrives_in_every_direction(public_data):
    def said(family, request):
        messages = [family.editor.system(request), *(entry.said for entry in family.editor.history(request))]
        parts = [part for message in messages if message for part in message.parts]
        calls = [call.name for entry in family.editor.history(request) for call in entry.calls]
        return [part.text for part in parts if part.kind == "text"], calls

    checked = 0
    for family, request in real_requests(public_data):
        texts, calls = said(family, request)
        for target in FAMILIES.values():
            before = deepcopy(request)
            converted, lost = FAMILIES.convert(request, family.name, target.name)
            new_texts, new_calls = said(target, converted)
            assert request == before and new_calls == calls
            assert all(text.strip() in "\n".join(new_texts) for text in texts)
            for name in set(family.tool_names(request)) - set(target.tool_names(converted)):
                assert any(name in loss for loss in lost)
            checked += 1
    assert checked > 1000


def test_a_new_field_anywhere_in_a_real_request_is_carried_or_named(public_data):
    def objects(value, path=()):
        if isinstance(value, dict):
            yield (*path, str(value.get("type"))), value
            for name, inner in value.items():
                if name not in OPAQUE and not (name == "input" and path):
                    yield from objects(inner, (*path, str(value.get("type")), name))
        elif isinstance(value, list):
            for inner in value:
                yield from objects(inner, path)

    seen, silent = set(), set()
    for family, request in real_requests(public_data):
        for place, holder in list(objects(request)):
            for target in FAMILIES.keys() - {family.name}:
                if (family.name, target, place) in seen:
                    continue
                seen.add((family.name, target, place))
                plain = FAMILIES.convert(request, family.name, target)
                holder["brand_new"] = "field"
                changed = FAMILIES.convert(request, family.name, target)
                del holder["brand_new"]
                if changed == plain and not is_accounted_for(place, holder, " ".join(plain[1])):
                    silent.add((family.name, place))
    assert len(seen) > 150 and silent == set()


def is_accounted_for(place, holder, named):
    """Whether the object means nothing to the model, or is in something that is named as lost whole."""
    words = set(place) - {
        "None",
        "messages",
        "input",
        "content",
        "output",
        "tools",
        "message",
        "text",
        "function",
    }
    if words & {"cache_control", "prompt_cache_breakpoint", "prompt_cache_options", "stream_options"}:
        return True
    if words & {"thinking", "redacted_thinking", "reasoning_details"} and "the model's reasoning" in named:
        return True
    if "tools" in place and "function" not in place and "input_schema" not in holder:
        return "the provider's own tool" in named or any(word in named for word in words)
    return any(word in named for word in words)
