"""Records a long run through the openai SDK, and prints its id, time and memory, as JSON.

Four agents take turns, and none is named. One slides a window over its history, one compacts its history
into a summary, one sends the same 1 MB image in every request, and one keeps its task ahead of a window.
Each step reads a new page of 1.8 KB with a recorded tool.
"""

import argparse
import base64
import json
import random
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from openai import OpenAI
from standard_workload import PAGE_BYTES, instant_server

import context_time_machine as tm

FACT = "Refunds over $500 need the approval of a manager."
WINDOW = 40
COMPACT_AT = 100

_WORDS = [
    "".join(random.Random(seed).choices("etaoinshrdlucmfwypvbgk", k=2 + seed % 8)) for seed in range(5000)
]
_SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]}
_TOOLS: Any = [{"type": "function", "function": {"name": "read_page", "parameters": _SCHEMA}}]


def page_text(page: int) -> str:
    """Distinct and prose-like, so that nothing is saved by pages being alike."""
    rng = random.Random(page)
    return "\n".join(" ".join(rng.choices(_WORDS, k=14)) + "." for _ in range(24))[:PAGE_BYTES]


@dataclass
class _Agent:
    opening: list[Any]
    trim: Callable[[list[Any]], list[Any]]
    history: list[Any] = field(default_factory=list)


def _slide(history: list[Any]) -> list[Any]:
    return history[-WINDOW:]


def _compact(history: list[Any]) -> list[Any]:
    if len(history) < COMPACT_AT:
        return history
    summary = {"role": "user", "content": f"Summary of the work so far: {history[-1]['content'][:600]}"}
    return [summary, *history[-4:]]


def _agents() -> list[_Agent]:
    def system(text: str) -> Any:
        return {"role": "system", "content": text}

    def user(content: Any) -> Any:
        return {"role": "user", "content": content}

    url = "data:image/png;base64," + base64.b64encode(random.Random(0).randbytes(1_000_000)).decode()
    picture = [
        {"type": "text", "text": "Here is the chart."},
        {"type": "image_url", "image_url": {"url": url}},
    ]
    return [
        _Agent([system("You read a long report, a page at a time.")], _slide, [user(f"Read on. {FACT}")]),
        _Agent([system("Plan the audit of these accounts.")], _compact, [user(f"Make a plan. {FACT}")]),
        _Agent([system("Compare each page with the chart."), user(picture)], _slide),
        _Agent([system("Check the figures for errors."), user("Report any sum that is wrong.")], _slide),
    ]


def _megabytes_held() -> float:
    try:
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * resource.getpagesize() / 1e6
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def record(steps: int, store: str, name: str, parts_at: int | None = None) -> dict[str, Any]:
    """From step `parts_at` on, the tool returns other pages."""

    @tm.tool
    def read_page(page: int) -> str:
        return page_text(page if parts_at is None or page < parts_at else -page - 10**6)

    agents, held = _agents(), {}
    with (
        instant_server() as url,
        OpenAI(base_url=url, api_key="sk-benchmark-0123456789abcdef") as client,
        tm.record(name, dir=store) as run,
    ):
        started = time.perf_counter()
        for step in range(1, steps + 1):
            agent = agents[(step - 1) % len(agents)]
            messages = agent.opening + agent.history
            reply: Any = client.chat.completions.create(model="gpt-4o", messages=messages, tools=_TOOLS)
            call = reply.choices[0].message.tool_calls[0]
            result = read_page(**json.loads(call.function.arguments))
            asked = {"role": "assistant", "content": None, "tool_calls": [call.model_dump()]}
            answered = {"role": "tool", "tool_call_id": call.id, "content": result}
            agent.history = agent.trim([*agent.history, asked, answered])
            if step % max(1, steps // 10) == 0:
                held[step] = _megabytes_held()
        seconds = time.perf_counter() - started
    return {"id": run.id, "seconds": seconds, "megabytes_held": held}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int)
    parser.add_argument("--dir", required=True)
    parser.add_argument("--name", default="long")
    parser.add_argument("--parts-at", type=int, help="the step from which the tool returns other pages")
    options = parser.parse_args()
    print(json.dumps(record(options.steps, options.dir, options.name, options.parts_at)))
