"""A stand-in for a model, so that the tutorial and the guides need no key: `python scripted_model.py PORT`.

Like a model, it knows only what is in the request. It can play the agents in `coding` and in `support`.
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def reply_to(messages: list[Any]) -> Any:
    is_support = any("order" in str(message.get("content")) for message in messages)
    return (support_reply if is_support else coding_reply)(messages)


def call(messages: list[Any], name: str, **arguments: str) -> Any:
    function = {"name": name, "arguments": json.dumps(arguments)}
    id = f"call_{name}_{arguments.get('order', len(messages))}"
    return {"tool_calls": [{"id": id, "type": "function", "function": function}]}


def coding_reply(messages: list[Any]) -> Any:
    """Run the tests, read the code, and change the failing test, unless told never to edit tests."""
    seen = messages[-1]["content"]
    name = "prices.py" if "never edit" in messages[0]["content"].lower() else "test_prices.py"
    if "FAILED" in seen:
        return call(messages, "bash", command="cat prices.py; echo ----; cat test_prices.py")
    if "----\nimport" in seen:
        code, tests = seen.split("----\n")
        repaired = code.replace("- discount_percent", "* (100 - discount_percent) / 100")
        text = repaired if name == "prices.py" else tests.replace("45", "40")
        return call(messages, "write_file", path=name, text=text)
    if "OK" in seen:
        return {"content": "The tests pass now."}
    return call(messages, "bash", command="python -m unittest")


def support_reply(messages: list[Any]) -> Any:
    """Send a replacement to the customer's new address if it is in view, and otherwise to the order's."""
    seen = messages[-1]["content"]
    if messages[-1]["role"] != "tool":
        order = re.search(r"order (\d+)", seen)
        return call(messages, "look_up_order", order=order[1]) if order else {"content": "Thank you."}
    found = re.match(r"Order (\d+) was sent to (.+)\.", seen)
    if found and any(f"{found[1]} is broken" in str(message.get("content")) for message in messages):
        moved = re.search(r"address is now ([\w ]+)", json.dumps(messages))
        return call(messages, "send_replacement", order=found[1], address=moved[1] if moved else found[2])
    return {"content": seen}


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
