"""The standard workload: a 200-step tool loop through the openai SDK against an instant loopback server.

Its request grows by 2 KB a step, to 410 KB. This module needs only openai, since the peers run it too.
"""

import json
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from openai import OpenAI

STEPS = 200
# With the two messages around it, a page adds 2 KB to the request.
PAGE_BYTES = 1795
KEY = "sk-benchmark-0123456789abcdef"

_SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]}
_TOOLS: Any = [
    {
        "type": "function",
        "function": {"name": "read_page", "description": "Read a page.", "parameters": _SCHEMA},
    }
]


def _make_pages() -> list[str]:
    """Distinct prose-like pages, so that nothing is saved by their being alike."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmfwypvbgk", k=rng.randint(2, 9))) for _ in range(5000)]
    lines = [" ".join(rng.choices(words, k=14)) + "." for _ in range(STEPS * 30)]
    return ["\n".join(lines[30 * page : 30 * page + 30])[:PAGE_BYTES] for page in range(STEPS)]


_PAGES = _make_pages()


def read_page(page: int) -> str:
    return _PAGES[page % STEPS]


def agent_steps(client: OpenAI, tool: Callable[..., str], *, stream: bool) -> Iterator[float]:
    """The agent. It pauses after each step, and yields the `perf_counter` at which its reply began."""
    messages: list[Any] = [
        {"role": "system", "content": "You read a long report, one page at a time."},
        {"role": "user", "content": "Read the report to its end."},
    ]
    for _ in range(STEPS):
        call_id, arguments, began = (_ask_streamed if stream else _ask)(client, messages)
        function = {"name": "read_page", "arguments": arguments}
        call = {"id": call_id, "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call_id, "content": tool(**json.loads(arguments))})
        yield began


def _ask(client: OpenAI, messages: list[Any]) -> tuple[str, str, float]:
    reply: Any = client.chat.completions.create(model="gpt-4o", messages=messages, tools=_TOOLS)
    call = reply.choices[0].message.tool_calls[0]
    return call.id, call.function.arguments, time.perf_counter()


def _ask_streamed(client: OpenAI, messages: list[Any]) -> tuple[str, str, float]:
    chunks: Any = client.chat.completions.create(model="gpt-4o", messages=messages, tools=_TOOLS, stream=True)
    began = 0.0
    calls: list[Any] = []
    for chunk in chunks:
        began = began or time.perf_counter()
        calls += [call for choice in chunk.choices for call in choice.delta.tool_calls or []]
    return calls[0].id, "".join(call.function.arguments for call in calls), began


@contextmanager
def instant_server() -> Iterator[str]:
    script = Path(__file__).with_name("instant_server.py")
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        try:
            yield f"http://127.0.0.1:{server.stdout.readline().strip()}"
        finally:
            server.terminate()
