"""OpenTelemetry spans in the GenAI conventions, old and new, and in OpenInference's."""

from collections.abc import Iterator
from typing import Any

from context_time_machine.importers.documents import embedded
from context_time_machine.importers.formats.otel_spans import RawSpan, listed, read_span, spans_in, under
from context_time_machine.importers.messages import is_system
from context_time_machine.importers.run import Run
from context_time_machine.importers.source import Source
from context_time_machine.importers.traced_calls import Answered, Asked, read_input, read_output
from context_time_machine.importers.traces import Kind, Span, runs_of
from context_time_machine.importers.usage import read_counts
from context_time_machine.providers.shapes import as_dict, as_list, as_text
from context_time_machine.records.jsonio import Json

_KIND_NAMES = (
    *("openinference.span.kind", "gen_ai.operation.name", "llm.request.type"),
    *("traceloop.span.kind", "langsmith.span.kind"),
)
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "chat", "completion", "text_completion", "generate_content"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
}
_MODELS = ("gen_ai.request.model", "llm.model_name", "gen_ai.response.model")
_ADK = "gcp.vertex.agent."
_INPUTS = (
    "gen_ai.input.messages",
    "gen_ai.prompt",
    "ai.prompt.messages",
    "llm.prompts",
    f"{_ADK}llm_request",
)
_OUTPUTS = ("gen_ai.output.messages", "gen_ai.completion", "ai.response.text", f"{_ADK}llm_response")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "input.value", "tool_arguments", f"{_ADK}tool_call_args")
_RESULTS = ("gen_ai.tool.call.result", "output.value", "tool_response", f"{_ADK}tool_response")


def recognises(source: Source) -> bool:
    return any(any(spans_in(each)) for each in source.sample())


def read(source: Source) -> Iterator[Run]:
    return runs_of(source, _spans(source))


def _spans(source: Source) -> Iterator[Span]:
    for holder, place in source.objects():
        found = [_span(source, read_span(each)) for each in spans_in(holder)]
        if not found:
            source.note(f"There is no span at {place}, which is left out.", "empty")
        yield from found


def _span(source: Source, raw: RawSpan) -> Span:
    attributes = raw.attributes
    span = Span(
        id=raw.id,
        parent=raw.parent,
        trace=raw.trace,
        name=raw.name,
        kind=_kind(raw),
        started=source.time(raw.started, f"span {raw.id}"),
        ended=source.time(raw.ended, f"span {raw.id}"),
        error=raw.error,
        agent=as_text(_any_of(attributes, "gen_ai.agent.name", "agent.name")) or None,
    )
    if span.kind == "agent":
        span.agent = span.agent or raw.name
        if listed(attributes, "llm.output_messages"):
            # Some agents are traced whole, with no span for each call, and so with only their task for input.
            span.kind, span.model = "model", _any_of(attributes, *_MODELS)
            span.asked, span.answered = Asked(_asked(raw).items), _answered(raw)
    elif span.kind == "tool":
        span.name = as_text(_any_of(attributes, "gen_ai.tool.name", "tool.name")) or raw.name
        span.arguments, span.result = _any_of(attributes, *_ARGUMENTS), _any_of(attributes, *_RESULTS)
    elif span.kind == "model":
        span.model = _any_of(attributes, *_MODELS)
        span.asked, span.answered = _asked(raw), _answered(raw)
    return span


def _kind(raw: RawSpan) -> Kind:
    attributes = raw.attributes
    if named := as_text(_any_of(attributes, *_KIND_NAMES)).lower():
        return _KINDS.get(named, "other")
    has_messages = any(name.startswith((*_INPUTS, "llm.input_messages")) for name in attributes)
    has_messages = has_messages or any(name.startswith("gen_ai.") for name, _ in raw.events)
    return "model" if has_messages or "gen_ai.usage.output_tokens" in attributes else "other"


def _any_of(attributes: Json, *names: str) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) not in (None, "", "{}")), None)


def _asked(raw: RawSpan) -> Asked:
    attributes = raw.attributes
    asked = read_input(
        _any_of(attributes, _INPUTS[0])
        or _spelled_out(attributes, "llm.input_messages", "gen_ai.prompt")
        or _any_of(attributes, *_INPUTS)
        or _in_events(raw, is_input=True)
    )
    # An exporter cuts a span at 128 attributes, so the raw request may have more than was spelled out.
    whole = read_input(attributes.get("input.value"))
    system = [item for item in asked.items[:1] if item.get("role") == "system"]
    if not asked.items or (whole.has_roles and len(whole.items) >= len(asked.items) - len(system)):
        has_own = whole.given.keys() & {"system", "instructions"} or any(map(is_system, whole.items[:1]))
        whole.given |= {"system": system[0]["content"]} if system and not has_own else {}
        asked = whole
    asked.given = beside_the_messages(attributes) | asked.given
    return asked


def beside_the_messages(attributes: Json) -> Json:
    """A request's parameters, tools and instructions."""
    instructions = embedded(attributes.get("gen_ai.system_instructions"))
    if isinstance(instructions, list):
        instructions = "\n".join(as_text(as_dict(part).get("content", part)) for part in instructions)
    tools = (
        [each.get("tool.json_schema") for each in listed(attributes, "llm.tools")]
        or listed(attributes, "llm.request.functions")
        or _any_of(attributes, "gen_ai.tool.definitions", "ai.prompt.tools")
        or as_dict(embedded(attributes.get("model_request_parameters"))).get("function_tools")
    )
    given = as_dict(embedded(attributes.get("llm.invocation_parameters"))) | under(
        attributes, "gen_ai.request."
    )
    return given | {name: value for name, value in (("tools", tools), ("system", instructions)) if value}


def _answered(raw: RawSpan) -> Answered:
    attributes = raw.attributes
    whole = read_output(attributes.get("output.value"))
    answered = read_output(
        _any_of(attributes, _OUTPUTS[0])
        or _spelled_out(attributes, "llm.output_messages", "gen_ai.completion")
        or _any_of(attributes, *_OUTPUTS)
        or _in_events(raw, is_input=False)
    )
    answered = whole if whole.body or not answered.items else answered
    answered.items += read_output(attributes.get("ai.response.toolCalls")).items
    counts = under(attributes, "gen_ai.usage.") | under(attributes, "llm.token_count.")
    answered.usage = whole.usage or read_counts(counts) or answered.usage
    reasons = as_list(embedded(attributes.get("gen_ai.response.finish_reasons")))
    answered.finish_reason = answered.finish_reason or whole.finish_reason or next(iter(reasons), None)
    return answered


def _spelled_out(attributes: Json, *prefixes: str) -> list[Json]:
    """Messages that were flattened into one attribute a field."""
    flattened = (
        listed(attributes, prefix) for prefix in prefixes if not isinstance(attributes.get(prefix), str)
    )
    messages: list[Json] = []
    for fields in next(filter(None, flattened), []):
        message = _message(fields | under(fields, "message."))
        # OpenInference gives each of a reply's calls a message of its own.
        if messages and messages[-1]["tool_calls"] and message["tool_calls"] and not message["content"]:
            messages[-1]["tool_calls"] += message["tool_calls"]
        else:
            messages.append(message)
    return messages


def _message(fields: Json) -> Json:
    calls = [each | under(each, "tool_call.") for each in listed(fields, "tool_calls")]
    if name := _any_of(fields, "function_call_name", "function_call.name"):
        calls.append(
            {
                "name": name,
                "arguments": _any_of(fields, "function_call_arguments_json", "function_call.arguments"),
            }
        )
    blocks = [_block(under(each, "message_content.")) for each in listed(fields, "contents")]
    content = fields.get("content") or "\n".join(
        as_text(each[""]) for each in listed(fields, "content") if "" in each
    )
    # OpenLLMetry writes a list of blocks as JSON.
    parsed = as_list(embedded(content)) if fields.get("role") != "tool" else []
    if parsed and all("type" in as_dict(block) for block in parsed):
        content = parsed
    return {name: fields.get(name) for name in ("role", "name", "tool_call_id", "finish_reason")} | {
        "content": content or blocks or None,
        "tool_calls": [
            {
                "id": call.get("id"),
                "name": _any_of(call, "function.name", "name"),
                "arguments": _any_of(call, "function.arguments", "arguments") or "{}",
            }
            for call in calls
        ],
    }


def _block(fields: Json) -> Json:
    if url := fields.get("image.image.url"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "text"} | fields


def _in_events(raw: RawSpan, *, is_input: bool) -> Any:
    """The conventions once put each message in an event."""
    messages = []
    logged = [(as_text(each.get("event.name")), each) for each in listed(raw.attributes, "events")]
    for name, fields in [*raw.events, *logged]:
        if whole := _any_of(fields, *(_INPUTS if is_input else _OUTPUTS)):
            return whole
        fields = fields | as_dict(embedded(fields.get("gen_ai.event.content")))
        if is_input and name.startswith("gen_ai.") and name.endswith(".message"):
            role, message = name.split(".")[1], fields
        elif not is_input and name == "gen_ai.choice":
            role, message = (
                "assistant",
                as_dict(embedded(fields.get("message"))) or {"content": fields.get("message")},
            )
        else:
            continue
        answers = {"tool_call_id": message.get("id")} if role == "tool" else {}
        messages.append(
            {
                "role": role,
                "content": message.get("content"),
                "tool_calls": message.get("tool_calls"),
                **answers,
            }
        )
    return messages
