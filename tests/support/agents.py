"""A tool-using agent for each API, and a model that reads its request and rejects what providers do."""

import hashlib
import json

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.provider import failure, streamed, whole

SYSTEM = "You count things."
TASK = "Count the boxes on each shelf."
BINDING_BETA = "thinking-binding-controls-2026-08-01"

_SCHEMA = {"type": "object", "properties": {"shelf": {"type": "integer"}}}
TOOLS = {
    "chat": [{"type": "function", "function": {"name": "count", "parameters": _SCHEMA}}],
    "responses": [{"type": "function", "name": "count", "parameters": _SCHEMA}],
    "anthropic": [{"name": "count", "input_schema": _SCHEMA}],
}


def history_of(body):
    found = body.get("messages", body.get("input"))
    return [{"role": "user", "content": found}] if isinstance(found, str) else found


def calls_and_results(item):
    blocks = item["content"] if isinstance(item.get("content"), list) else []
    calls = [call["id"] for call in item.get("tool_calls") or []]
    calls += [block["id"] for block in blocks if block["type"] == "tool_use"]
    calls += [item["call_id"]] if item.get("type") == "function_call" else []
    results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
    results += [item["tool_call_id"]] if item.get("role") == "tool" else []
    results += [item["call_id"]] if item.get("type") == "function_call_output" else []
    return calls, results


def rejection(api, body):
    """Why a provider would answer 400, if it would."""
    history, waiting = history_of(body), []
    if not history or (api == "anthropic" and {history[0]["role"], history[-1]["role"]} != {"user"}):
        return "the history must begin and end with the user"
    for item in history:
        calls, results = calls_and_results(item)
        if not set(results) <= set(waiting):
            return f"results with no call: {results}"
        waiting = [call for call in waiting if call not in results]
        if waiting and (api == "anthropic" or not (results or (api == "responses" and calls))):
            return f"calls with no result: {waiting}"
        if item.get("content") in ("", []) and not (calls or results):
            return "an empty message"
        waiting += calls
    return f"calls with no result: {waiting}" if waiting else None


def _signature(body, history, thought):
    bare = [
        item | {"content": [block for block in item["content"] if block["type"] != "thinking"]}
        if isinstance(item["content"], list)
        else item
        for item in history
    ]
    prefix = json.dumps([body.get("system"), body.get("tools"), bare], sort_keys=True)
    return ".".join(hashlib.sha256(each.encode()).hexdigest() for each in (thought, prefix))


class CountingModel:
    """Calls `count` for the shelf after the latest that it sees a result for, and answers at step `steps`."""

    def __init__(self, steps):
        self.steps = steps
        self._threads = {}

    def __call__(self, request):
        api, body = replies.api_of(request.path), request.json
        if previous := body.get("thread", {}).get("previous_message_id"):
            held = self._threads[previous]
            body = held | body | {"messages": held["messages"] + body["messages"]}
        if reason := rejection(api, body):
            return failure(400, reason)
        history = history_of(body)
        results = [result for item in history for result in calls_and_results(item)[1]]
        shelf = max((int(result.rpartition("_")[2]) for result in results), default=0) + 1
        if shelf < self.steps and body.get("tools"):
            reply = replies.body(api, f"Shelf {shelf} next.", [(f"call_{shelf}", "count", {"shelf": shelf})])
        else:
            reply = replies.body(api, "Aye, done." if "pirate" in request.raw.decode() else "Done.")
        if body.get("thinking") and (reason := self._think(request, reply, f"Thinking of shelf {shelf}.")):
            return failure(400, reason)
        if "thread" in body:
            said = {"role": "assistant", "content": reply["content"]}
            self._threads[reply["id"]] = body | {"messages": [*history, said]}
        if api == "responses":
            # Unique within a run, as a tool runner insists, and the same in the next.
            reply["output"][0]["id"] = f"msg_{shelf}"
        return streamed(replies.sse(api, reply)) if body.get("stream") else whole(reply)

    def _think(self, request, reply, thought):
        """Each thinking block is signed together with everything before it."""
        body, history = request.json, request.json["messages"]
        may_drop = BINDING_BETA in request.headers.get("anthropic-beta", "") and body["thinking"].get(
            "block_binding"
        ) == {"prefix_mismatch_behavior": "drop_block"}
        for index, item in enumerate(history):
            for block in item["content"] if isinstance(item["content"], list) else ():
                if block["type"] != "thinking":
                    continue
                expected = _signature(body, history[:index], block["thinking"])
                if expected != block["signature"]:
                    if not may_drop or expected.split(".")[0] != block["signature"].split(".")[0]:
                        return "invalid signature in a thinking block"
                    reply.setdefault("input_transformations", []).append({"type": "thinking_dropped"})
        signature = _signature(body, history, thought)
        reply["content"].insert(0, {"type": "thinking", "thinking": thought, "signature": signature})
        return None


class Agent:
    """`runs` lists the shelves that its tool really counted. `keep` trims to that many latest exchanges."""

    def __init__(self, api, client, *, keep=None, stream=False, **parameters):
        self.api, self.client, self.keep, self.stream, self.parameters = api, client, keep, stream, parameters
        self.task, self.system, self.runs = TASK, SYSTEM, []

    @tm.tool
    def count(self, shelf):
        self.runs.append(shelf)
        return f"Shelf {shelf} holds {shelf * 11} boxes."

    def __call__(self):
        self.runs = []
        exchanges = [[{"role": "user", "content": self.task}]]
        while True:
            if self.keep and len(exchanges) > self.keep:
                exchanges = [[{"role": "user", "content": "Go on."}], *exchanges[-self.keep :]]
            said, calls, text = self._ask([item for exchange in exchanges for item in exchange])
            if not calls:
                return text
            exchanges.append([*said, *(self.result(id, self.count(**arguments)) for id, arguments in calls)])

    def result(self, id, text):
        if self.api == "chat":
            return {"role": "tool", "tool_call_id": id, "content": text}
        if self.api == "responses":
            return {"type": "function_call_output", "call_id": id, "output": text}
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text}]}

    def _ask(self, history):
        api, more = self.api, {"tools": TOOLS[self.api], **self.parameters}
        if api == "chat":
            history = [{"role": "system", "content": self.system}, *history]
        else:
            more["system" if api == "anthropic" else "instructions"] = self.system
        if self.stream:
            with sdks.resource(api, self.client).stream(**sdks.arguments(api, history, **more)) as events:
                reply = events.get_final_message()
        else:
            reply = sdks.ask(api, self.client, history, **more)
        if api == "chat":
            message = reply.choices[0].message
            calls = [(call.id, json.loads(call.function.arguments)) for call in message.tool_calls or []]
            return [message.model_dump(exclude_none=True)], calls, message.content
        if api == "responses":
            calls = [
                (each.call_id, json.loads(each.arguments))
                for each in reply.output
                if each.type == "function_call"
            ]
            return [item.model_dump(exclude_none=True) for item in reply.output], calls, reply.output_text
        calls = [(block.id, block.input) for block in reply.content if block.type == "tool_use"]
        content = [block.model_dump(exclude_none=True) for block in reply.content]
        text = "".join(block.text for block in reply.content if block.type == "text")
        return [{"role": "assistant", "content": content}], calls, text
