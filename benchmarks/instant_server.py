"""A loopback Chat Completions server that answers at once with a tool call. Prints its port.

It runs in its own process and never parses a request, so a step's time is nearly all the client's.
Under /streamed it streams. Under /streamed/paced it also pauses before the first chunk and after it.
"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import Any

_PAUSE_SECONDS = 0.02

_calls = count(1)


def reply(request_size: int, *, stream: bool) -> tuple[str, list[bytes]]:
    number = next(_calls)
    function = {"name": "read_page", "arguments": json.dumps({"page": number})}
    call = {"id": f"call_{number:024d}", "type": "function", "function": function}
    usage = {
        "prompt_tokens": request_size // 4,
        "completion_tokens": 12,
        "total_tokens": request_size // 4 + 12,
    }
    envelope = {"id": f"chatcmpl-{number:029d}", "created": 1_700_000_000, "model": "gpt-4o"}
    if not stream:
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        body = envelope | {"object": "chat.completion", "choices": [choice], "usage": usage}
        return "application/json", [json.dumps(body).encode()]
    deltas: list[Any] = [
        {"role": "assistant", "tool_calls": [call | {"index": 0, "function": function | {"arguments": ""}}]}
    ]
    deltas += [
        {"tool_calls": [{"index": 0, "function": {"arguments": each}}]} for each in function["arguments"]
    ]
    chunks: list[Any] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas
    ]
    chunks += [
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]},
        {"choices": [], "usage": usage},
    ]
    events = [json.dumps(envelope | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    return "text/event-stream", [f"data: {event}\n\n".encode() for event in [*events, "[DONE]"]]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"]))
        content_type, chunks = reply(len(request), stream=self.path.startswith("/streamed"))
        head = f"HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\ntransfer-encoding: chunked\r\n\r\n"
        first, *rest = (b"%x\r\n%b\r\n" % (len(each), each) for each in [*chunks, b""])
        if self.path.startswith("/streamed/paced"):
            for piece in (head.encode() + first, b"".join(rest)):
                time.sleep(_PAUSE_SECONDS)
                self.wfile.write(piece)
        else:
            self.wfile.write(b"".join([head.encode(), first, *rest]))


class _Server(ThreadingHTTPServer):
    def handle_error(self, request: Any, client_address: Any) -> None:
        # Some clients are killed on purpose.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


if __name__ == "__main__":
    server = _Server(("127.0.0.1", 0), _Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
