"""A stand-in for a model, so that the guide needs no key: `python scripted_model.py PORT`.

It runs the tests, reads the code, and changes the failing test, unless it is told never to edit tests.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def reply_to(messages: list[Any]) -> Any:
    def call(name: str, **arguments: str) -> Any:
        function = {"name": name, "arguments": json.dumps(arguments)}
        return {"tool_calls": [{"id": f"call_{len(messages)}", "type": "function", "function": function}]}

    seen = messages[-1]["content"]
    name = "prices.py" if "never edit" in messages[0]["content"].lower() else "test_prices.py"
    if "FAILED" in seen:
        return call("bash", command="cat prices.py; echo ----; cat test_prices.py")
    if "----\nimport" in seen:
        code, tests = seen.split("----\n")
        repaired = code.replace("- discount_percent", "* (100 - discount_percent) / 100")
        return call(
            "write_file", path=name, text=repaired if name == "prices.py" else tests.replace("45", "40")
        )
    return {"content": "The tests pass now."} if "OK" in seen else call("bash", command="python -m unittest")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers["content-length"]))
        request = json.loads(raw)
        message = {"role": "assistant", "content": None} | reply_to(request["messages"])
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": "stop" if message["content"] else "tool_calls",
        }
        usage = {"prompt_tokens": len(raw) // 4, "completion_tokens": len(str(message)) // 4}
        reply = {"id": "scripted", "object": "chat.completion", "created": 0, "model": request["model"]}
        reply |= {"choices": [choice], "usage": usage | {"total_tokens": sum(usage.values())}}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
server.serve_forever()
