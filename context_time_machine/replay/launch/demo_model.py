"""The demo's scripted stand-in for a model, on loopback. Like a model, it knows only what is in the request.

Its server ends with the demo, so direct forks and experiments on the demo's records start another.
"""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TYPE_CHECKING, Any

from context_time_machine.common.jsonio import Json

if TYPE_CHECKING:
    from openai import OpenAI

MODEL = "scripted-stand-in"

_RULE = re.compile(r"refunds over \$(\d+) need approval", re.IGNORECASE)
_ORDER_ID = re.compile(r"\b[A-Z]-\d+\b")


def answer(messages: list[Json]) -> Json:
    limits = _RULE.findall("\n".join(str(message.get("content")) for message in messages))
    latest = messages[-1]
    if latest["role"] != "tool":
        if order := _ORDER_ID.search(str(latest["content"])):
            return _call("lookup_order", order_id=order[0])
        return _say(
            f"Understood: I will send anything above ${limits[-1]} to a manager." if limits else "Ready."
        )
    with suppress(ValueError, LookupError, TypeError):
        return _act_on(json.loads(latest["content"]), limits)
    return _say("I cannot read that result.")


def _act_on(result: Json, limits: list[str]) -> Json:
    if "status" in result:
        return _say(f"Order {result['order_id']}: ${result['amount']:,} is {result['status']}.")
    needs_approval = limits and result["amount"] > int(limits[-1])
    action = "request_approval" if needs_approval else "issue_refund"
    return _call(action, order_id=result["order_id"], amount=result["amount"])


def _say(text: str) -> Json:
    return {"role": "assistant", "content": text}


def _call(name: str, **arguments: Any) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{name}_{arguments['order_id']}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"]))
        message = answer(json.loads(request)["messages"])
        read, written = len(request) // 4, len(json.dumps(message)) // 4
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": "tool_calls" if "tool_calls" in message else "stop",
        }
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        reply = {"id": f"scripted-{read}", "object": "chat.completion", "created": 0, "model": MODEL}
        body = json.dumps(reply | {"choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def connected() -> Iterator["OpenAI"]:
    """Run the stand-in, and give a client for it."""
    from openai import DefaultHttpxClient, OpenAI

    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/v1"
            # No proxy from the environment: the stand-in is on this machine.
            http_client = DefaultHttpxClient(trust_env=False)
            with OpenAI(base_url=url, api_key="none", http_client=http_client) as client:
                yield client
        finally:
            server.shutdown()
