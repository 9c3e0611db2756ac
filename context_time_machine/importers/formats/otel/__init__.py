"""OpenTelemetry spans and log records in the GenAI conventions, old and new, and in OpenInference's."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.otel.logs import CallTexts, Logs, calls_in, records_in
from context_time_machine.importers.formats.otel.spans import (
    DETAILS,
    RawSpan,
    has_gaps,
    is_input_event,
    listed,
    read_span,
    spans_in,
    under,
)
from context_time_machine.importers.input.documents import embedded
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.run import ImportedRun
from context_time_machine.importers.translation.message_parts import needs_converting
from context_time_machine.importers.translation.messages import is_system
from context_time_machine.importers.translation.traced_calls import (
    Answered,
    TracedInput,
    read_input,
    read_output,
)
from context_time_machine.importers.translation.traces import Kind, TraceSpan, note_miscount, runs_of
from context_time_machine.importers.translation.usage import billed_as, read_counts
from context_time_machine.providers.neutral import Usage
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts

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
_EVALUATION = "gen_ai.evaluation.result"
_ADK = "gcp.vertex.agent."
_INPUTS = (
    "gen_ai.input.messages",
    "gen_ai.prompt",
    "ai.prompt.messages",
    "llm.prompts",
    f"{_ADK}llm_request",
)
_OUTPUTS = ("gen_ai.output.messages", "gen_ai.completion", "ai.response.text", f"{_ADK}llm_response")
_FLATTENED_INPUTS = ("llm.input_messages", "gen_ai.prompt")
_BLOCK_TYPES = (
    *("text", "input_", "output_", "image", "audio", "file", "document", "refusal"),
    *("tool", "function", "server_", "thinking", "reasoning", "redacted_"),
)
_COUNTS = ("ai.usage.", "gen_ai.usage.", "llm.token_count.")
_TIERS = tuple(
    f"{prefix}openai.{side}.service_tier" for side in ("response", "request") for prefix in ("", "gen_ai.")
)
_ARGUMENTS = ("gen_ai.tool.call.arguments", "input.value", "tool_arguments", f"{_ADK}tool_call_args")
_RESULTS = ("gen_ai.tool.call.result", "output.value", "tool_response", f"{_ADK}tool_response")


def recognises(source: Source) -> bool:
    return any(any(spans_in(holder)) or any(records_in(holder)) for holder in source.sample())


def read(source: Source) -> Iterator[ImportedRun]:
    texts = CallTexts(source.scratch)
    spans = (_span(source, raw, texts) for raw in _raw_spans(source))
    return runs_of(source, spans, mend=texts.restore)


def _raw_spans(source: Source) -> Iterator[RawSpan]:
    logs = Logs(source)
    for holder, place in source.objects():
        found = list(map(read_span, spans_in(holder)))
        if not found and not any(records_in(holder)):
            source.note(f"There is no span or log record at {place}, which is left out.", "empty")
        yield from (joined for raw in found for joined in _with_logs(raw, logs))
    for records in logs.without_spans():
        yield from calls_in(records)


def _with_logs(raw: RawSpan, logs: Logs) -> list[RawSpan]:
    """The records of a model call's span complete it. Those of any other span are calls made within it."""
    records = list(logs.of(raw))
    calls = list(calls_in(records))
    is_call = _kind(raw) == "model" or (_kind(raw) == "other" and _any_of(raw.attributes, *_MODELS))
    if is_call and len(calls) == 1:
        # A span that has the messages in its own events would otherwise have each twice.
        has_own = any(is_input_event(event.name) for event in raw.events)
        return [raw if has_own else replace(raw, events=raw.events + [record.event for record in records])]
    scores = [record.event for record in records if record.event.name == _EVALUATION]
    asked = {name: value for name, value in raw.attributes.items() if name.startswith("gen_ai.request.")}
    return [replace(raw, events=raw.events + scores), *(replace(call, attributes=asked) for call in calls)]


def _span(source: Source, raw: RawSpan, texts: CallTexts) -> TraceSpan:
    details = {
        name: value for event in raw.events if event.name == DETAILS for name, value in event.fields.items()
    }
    raw = replace(raw, attributes=details | raw.attributes)
    attributes = raw.attributes
    span = TraceSpan(
        id=raw.id,
        parent=raw.parent,
        trace=raw.trace,
        name=raw.name,
        kind=_kind(raw),
        started=source.time(raw.started, f"span {raw.id}"),
        ended=source.time(raw.ended, f"span {raw.id}"),
        error=raw.error,
        agent=as_text(_any_of(attributes, "gen_ai.agent.name", "agent.name")) or None,
        scores=[
            (as_text(event.fields.get("gen_ai.evaluation.name")), score)
            for event in raw.events
            if event.name == _EVALUATION
            for score in under(event.fields, "gen_ai.evaluation.score.").values()
        ],
    )
    if span.kind == "agent":
        span.agent = span.agent or raw.name
        if listed(attributes, "llm.output_messages"):
            # Some agents are traced whole, with no span for each call, and so with only their task for input.
            span.kind, span.model = "model", _any_of(attributes, *_MODELS)
            span.asked, span.answered = TracedInput(_asked(raw).items), _answered(raw)
    elif span.kind == "tool":
        span.name = as_text(_any_of(attributes, "gen_ai.tool.name", "tool.name")) or raw.name
        span.arguments, span.result = _any_of(attributes, *_ARGUMENTS), _any_of(attributes, *_RESULTS)
    elif span.kind == "model":
        span.model = _any_of(attributes, *_MODELS)
        span.asked, span.answered = _asked(raw), _answered(raw)
        note_miscount(source, _counts(attributes), span)
        if raw.events:
            texts.remember(span)
    return span


def _kind(raw: RawSpan) -> Kind:
    attributes = raw.attributes
    if named := as_text(_any_of(attributes, *_KIND_NAMES)).lower():
        return _KINDS.get(named, "other")
    has_messages = any(name.startswith((*_INPUTS, "llm.input_messages")) for name in attributes)
    events = (event.name for event in raw.events if event.name != _EVALUATION)
    has_messages = has_messages or any(name.startswith("gen_ai.") for name in events)
    return "model" if has_messages or "gen_ai.usage.output_tokens" in attributes else "other"


def _any_of(attributes: Json, *names: str) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) not in (None, "", "{}")), None)


def _asked(raw: RawSpan) -> TracedInput:
    attributes = raw.attributes
    if not _any_of(attributes, _INPUTS[0]) and (flattened := _spelled_out(attributes, *_FLATTENED_INPUTS)):
        asked = read_input(flattened)
        is_cut = raw.lacks_attributes or any(has_gaps(attributes, prefix) for prefix in _FLATTENED_INPUTS)
    elif in_one := _any_of(attributes, *_INPUTS):
        asked, is_cut = read_input(in_one), False
    else:
        asked, is_cut = read_input(_in_events(raw, is_input=True)), raw.lacks_events
        asked.may_lack_text = any(
            is_input_event(name) and "tool_calls" in fields and "content" not in fields
            for name, fields in raw.events
        )
    asked.is_known &= not is_cut
    # An exporter cuts a span at 128 attributes, so the raw request may have more than was spelled out.
    whole = read_input(attributes.get("input.value"))
    system = [item for item in asked.items[:1] if item.get("role") == "system"]
    if not asked.items or (
        whole.has_roles and whole.is_known and len(whole.items) >= len(asked.items) - len(system)
    ):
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
        [tool.get("tool.json_schema") for tool in listed(attributes, "llm.tools")]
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
    answered.model = answered.model or whole.model
    answered.items += read_output(attributes.get("ai.response.toolCalls")).items
    answered.usage = billed_by(attributes, whole.usage or counted_in(attributes) or answered.usage)
    reasons = as_list(embedded(attributes.get("gen_ai.response.finish_reasons")))
    answered.finish_reason = answered.finish_reason or whole.finish_reason or next(iter(reasons), None)
    return answered


def counted_in(attributes: Json) -> Usage | None:
    return read_counts(_counts(attributes))


def billed_by(attributes: Json, usage: Usage | None) -> Usage | None:
    return billed_as(
        usage,
        service_tier=_any_of(attributes, *_TIERS),
        provider=_any_of(attributes, "gen_ai.provider.name", "llm.provider", "gen_ai.system"),
        model=_any_of(attributes, "gen_ai.response.model", "ai.response.model", "llm.response.model_name"),
    )


def _counts(attributes: Json) -> Json:
    return {name: count for prefix in _COUNTS for name, count in under(attributes, prefix).items()}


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
    calls = [call | under(call, "tool_call.") for call in listed(fields, "tool_calls")]
    if name := _any_of(fields, "function_call_name", "function_call.name"):
        calls.append(
            {
                "name": name,
                "arguments": _any_of(fields, "function_call_arguments_json", "function_call.arguments"),
            }
        )
    blocks = [_block(under(block, "message_content.")) for block in listed(fields, "contents")]
    content = fields.get("content") or "\n".join(
        as_text(part[""]) for part in listed(fields, "content") if "" in part
    )
    # OpenLLMetry writes a list of blocks as JSON.
    parsed = as_list(embedded(content)) if fields.get("role") != "tool" else []
    if _are_blocks(parsed):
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


def _are_blocks(parsed: list[Any]) -> bool:
    """Text that is a list in JSON may also be what someone really said."""
    return bool(parsed) and all(
        as_text(as_dict(block).get("type")).startswith(_BLOCK_TYPES) or needs_converting([block])
        for block in parsed
    )


def _block(fields: Json) -> Json:
    if url := fields.get("image.image.url"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "text"} | fields


def _in_events(raw: RawSpan, *, is_input: bool) -> Any:
    """The conventions once put each message in an event."""
    messages = []
    logged = [(as_text(event.get("event.name")), event) for event in listed(raw.attributes, "events")]
    for name, fields in [*raw.events, *logged]:
        if whole := _any_of(fields, *(_INPUTS if is_input else _OUTPUTS)):
            return whole
        fields = fields | as_dict(embedded(fields.get("gen_ai.event.content")))
        if is_input and is_input_event(name):
            messages.append(_event_message(name.split(".")[1], fields))
        elif not is_input and name == "gen_ai.choice":
            said = fields.get("message", {"content": fields.get("content")})
            is_whole = as_dict(embedded(said)).keys() & {"role", "content", "tool_calls"} or said == {}
            message = embedded(said) if is_whole else {"content": said}
            message = {"tool_calls": fields.get("tool_calls")} | message
            messages.append(
                _event_message("assistant", message) | {"finish_reason": fields.get("finish_reason")}
            )
    return messages


def _event_message(role: str, fields: Json) -> Json:
    """Gemini's events have a whole message for their content, and Bedrock's a list of blocks."""
    content = fields.get("content")
    parsed = embedded(content)
    if "parts" in as_dict(parsed):
        return {"role": role, "parts": parsed["parts"]}
    return {
        "role": role,
        "content": parsed if _are_blocks(as_list(parsed)) else content,
        "tool_calls": list(map(_event_call, dicts(embedded(fields.get("tool_calls"))))),
        "tool_call_id": fields.get("id") if role == "tool" else None,
    }


def _event_call(call: Json) -> Json:
    """With content capture off, a call still has its name."""
    function = as_dict(call.get("function"))
    return call | {"function": {"arguments": "not logged"} | function} if function else call
