"""What each API says on the wire for a given text and tool calls, streamed or not."""

import json
from itertools import count

INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 120, 100, 7

_ids = count(1)


def api_of(path):
    return "chat" if "/chat/" in path else "responses" if "/responses" in path else "anthropic"


def body(api, text="Hello there, world", calls=()):
    """`calls` are (id, name, arguments)."""
    number = next(_ids)
    if api == "chat":
        message = {"role": "assistant", "content": text or None}
        if calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
                for id, name, arguments in calls
            ]
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": 127}
        return {
            "id": f"chatcmpl-{number}",
            "object": "chat.completion",
            "created": 1,
            "model": "gpt-4o",
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": usage | {"prompt_tokens_details": {"cached_tokens": CACHED_TOKENS}},
        }
    if api == "responses":
        part = {"type": "output_text", "text": text, "annotations": []}
        message = {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [part],
        }
        output = [message] * bool(text) + [
            {
                "type": "function_call",
                "id": f"fc_{id}",
                "call_id": id,
                "name": name,
                "arguments": json.dumps(arguments),
            }
            for id, name, arguments in calls
        ]
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": 127}
        return {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": 1,
            "model": "gpt-4o",
            "status": "completed",
            "output": output,
            "usage": usage | {"input_tokens_details": {"cached_tokens": CACHED_TOKENS}},
        }
    content = [{"type": "text", "text": text}] * bool(text)
    content += [
        {"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in calls
    ]
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": "claude-test",
        "content": content,
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {
            "input_tokens": INPUT_TOKENS - CACHED_TOKENS,
            "cache_read_input_tokens": CACHED_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
        },
    }


def events(api, whole, size=4):
    """The events that stream `whole`, with its texts in pieces of `size` characters."""

    def pieces(text):
        return [text[start : start + size] for start in range(0, len(text or ""), size)]

    return list({"chat": _chat, "responses": _responses, "anthropic": _anthropic}[api](whole, pieces))


def sse(api, whole, size=4):
    chunks = [encode(event) for event in events(api, whole, size)]
    return chunks + [b"data: [DONE]\n\n"] * (api == "chat")


def encode(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _chat(whole, pieces):
    envelope = {name: whole[name] for name in ("id", "created", "model", "service_tier") if name in whole} | {
        "object": "chat.completion.chunk"
    }
    choice = whole["choices"][0]
    calls = choice["message"].get("tool_calls", [])
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in pieces(choice["message"]["content"]))]
    for index, call in enumerate(calls):
        deltas.append(
            {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        )
    arguments = [
        (turn, index, piece)
        for index, call in enumerate(calls)
        for turn, piece in enumerate(pieces(call["function"]["arguments"]))
    ]
    # Sorted by turn, so that the calls' arguments interleave.
    deltas += [
        {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
        for _, index, piece in sorted(arguments)
    ]
    for delta in deltas:
        yield envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield envelope | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield envelope | {"choices": [], "usage": whole["usage"]}


def _responses(whole, pieces):
    yield {
        "type": "response.created",
        "response": whole | {"status": "in_progress", "output": [], "usage": None},
    }
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            part, place = item["content"][0], place | {"content_index": 0}
            yield {
                "type": "response.output_item.added",
                "output_index": index,
                "item": item | {"content": []},
            }
            yield {"type": "response.content_part.added", **place, "part": part | {"text": ""}}
            for piece in pieces(part["text"]):
                yield {"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []}
        else:
            yield {
                "type": "response.output_item.added",
                "output_index": index,
                "item": item | {"arguments": ""},
            }
            for piece in pieces(item["arguments"]):
                yield {"type": "response.function_call_arguments.delta", **place, "delta": piece}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": whole}


def _anthropic(whole, pieces):
    start = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(whole["content"]):
        kind = block["type"]
        if kind == "tool_use":
            empty = {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": each}
                for each in pieces(json.dumps(block["input"]))
            ]
        else:
            empty = {kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: each} for each in pieces(block[kind])]
        if kind == "thinking":
            empty["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": whole["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}
