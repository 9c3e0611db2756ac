"""Seeded transcripts of any length, in each JSON Lines format that can be imported.

Four agents take turns, wherever the format can show that. One slides a window over its history, one
compacts its history into a summary, one has the same 1 MB image in every context, and one keeps its task
ahead of a window. Each step reads a new page with a tool. Coding agents' logs cannot show a window, so
those agents compact too, and a plain conversation only grows.
"""

import base64
import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Any

FACT = "Refunds over $500 need the approval of a manager."
WINDOW = 40
COMPACT_AT = 100
MODEL = "gpt-4o"

_Json = dict[str, Any]
_WORDS = ["".join(random.Random(n).choices("etaoinshrdlucmfwypvbgk", k=2 + n % 8)) for n in range(5000)]
_SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}}
_TOOLS = [{"type": "function", "function": {"name": "read_page", "parameters": _SCHEMA}}]
_LONG_PAGE = 2000
_STARTED = 1_773_489_600


@dataclass
class _Story:
    page_bytes: int
    image_bytes: int
    rng: random.Random
    has_more: Callable[[int], bool]

    def __post_init__(self) -> None:
        self.image = base64.b64encode(self.rng.randbytes(self.image_bytes)).decode()

    def steps(self) -> Iterator[int]:
        return takewhile(self.has_more, count(1))

    def page(self) -> str:
        if self.page_bytes <= _LONG_PAGE:
            return self._words(self.page_bytes)
        # Choosing every word of 500 MB would take longer than importing it.
        sentences = self.rng.choices(self._sentences, k=self.page_bytes // 100 + 1)
        return "".join(sentences)[: self.page_bytes]

    @cached_property
    def _sentences(self) -> list[str]:
        return [f"{self._words(98)}.\n" for _ in range(5000)]

    def _words(self, size: int) -> str:
        return " ".join(self.rng.choices(_WORDS, k=size // 6 + 1))[:size]


@dataclass
class _Agent:
    name: str
    opening: list[_Json]
    compacts: bool = False
    history: list[_Json] = field(default_factory=list)


def write_transcript(
    path: Path,
    steps: int | None = None,
    format: str = "claude_code",
    *,
    megabytes: float | None = None,
    page_bytes: int = 1800,
    image_bytes: int = 1_000_000,
    seed: int = 0,
) -> int:
    """Write `steps` steps, or as many as fill `megabytes`, in one of `FORMATS`. Returns how many."""
    written = 0

    def has_more(step: int) -> bool:
        nonlocal written
        is_wanted = step <= steps if steps else file.tell() < (megabytes or 0) * 1e6
        written += is_wanted
        return is_wanted

    with path.open("wb") as file:
        for line in FORMATS[format](_Story(page_bytes, image_bytes, random.Random(seed), has_more)):
            file.write(json.dumps(line, separators=(",", ":")).encode() + b"\n")
    return written


def _time(step: float) -> str:
    return datetime.fromtimestamp(_STARTED + step, UTC).isoformat()


def _said(role: str, content: Any) -> _Json:
    return {"role": role, "content": content}


def _call(step: int) -> _Json:
    function = {"name": "read_page", "arguments": f'{{"page": {step}}}'}
    call = {"id": f"call_{step}", "type": "function", "function": function}
    return _said("assistant", None) | {"tool_calls": [call]}


def _result(step: int, page: str) -> _Json:
    return _said("tool", page) | {"tool_call_id": f"call_{step}"}


def _task(story: _Story) -> list[_Json]:
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{story.image}"}}
    return [{"type": "text", "text": f"Here is the chart. {FACT}"}, image]


def _requests(story: _Story) -> Iterator[tuple[int, str, list[_Json], str]]:
    """Each step's agent and context, and the page that it goes on to read."""
    agents = [
        _Agent("reader", [_said("system", "You read a long report.")], history=[_said("user", FACT)]),
        _Agent("planner", [_said("system", "Plan the audit.")], compacts=True, history=[_said("user", FACT)]),
        _Agent("viewer", [_said("system", "Compare each page with the chart."), _said("user", _task(story))]),
        _Agent("checker", [_said("system", "Check the figures."), _said("user", "Report any wrong sum.")]),
    ]
    for step in story.steps():
        agent, page = agents[(step - 1) % len(agents)], story.page()
        yield step, agent.name, agent.opening + agent.history, page
        agent.history += [_call(step), _result(step, page)]
        if not agent.compacts:
            del agent.history[:-WINDOW]
        elif len(agent.history) >= COMPACT_AT:
            agent.history[:-4] = [_said("user", f"Summary of the work so far: {page[:600]}")]


def _turns(story: _Story) -> Iterator[_Json]:
    for step, agent, messages, _ in _requests(story):
        turn = {"turn": step, "model": MODEL, "agent": agent, "timestamp": _time(step), "tools": _TOOLS}
        yield turn | {"messages": messages, "response": _call(step)}


def _deltas(story: _Story) -> Iterator[_Json]:
    for step in story.steps():
        messages = [_said("user", story.page()), _said("assistant", f"Page {step} is read.")]
        yield {"turn": step, "model": MODEL, "agent": f"agent-{step % 4}", "messages": messages}


def _messages(story: _Story) -> Iterator[_Json]:
    yield _said("user", _task(story))
    for step in story.steps():
        yield from [_result(step - 1, story.page())] if step > 1 else []
        yield _call(step)


def _conversations(story: _Story) -> Iterator[_Json]:
    """Of ten steps each."""
    messages: list[_Json] = []
    for step in story.steps():
        messages += [_said("user", story.page()), _said("assistant", f"Page {step} is read.")]
        if step % 10 == 0:
            yield {"model": MODEL, "messages": messages}
            messages = []
    yield from [{"model": MODEL, "messages": messages}] if messages else []


def _completion(step: int) -> _Json:
    choice = {"message": _call(step), "finish_reason": "tool_calls"}
    usage = {"prompt_tokens": 9000, "completion_tokens": 20}
    return {"id": f"chatcmpl-{step}", "object": "chat.completion", "choices": [choice], "usage": usage}


def _request_log(story: _Story) -> Iterator[_Json]:
    for step, _, messages, _ in _requests(story):
        yield {"model": MODEL, "tools": _TOOLS, "messages": messages, "response": _completion(step)}


def _langsmith(story: _Story) -> Iterator[_Json]:
    for step, agent, messages, page in _requests(story):
        run = {"trace_id": "t", "parent_run_id": "t", "extra": {"metadata": {"lc_agent_name": agent}}}
        inputs = {"model": MODEL, "tools": _TOOLS, "messages": messages}
        yield run | {"id": f"m{step}", "run_type": "llm", "start_time": _time(step), "inputs": inputs}
        yield {"id": f"m{step}", "end_time": _time(step + 0.5), "outputs": _completion(step)}
        tool = {"id": f"t{step}", "run_type": "tool", "name": "read_page", "start_time": _time(step + 0.5)}
        yield run | tool | {"inputs": {"page": step}, "outputs": {"output": page}}


def _langfuse(story: _Story) -> Iterator[_Json]:
    for step, _, messages, page in _requests(story):
        call = {"traceId": "t", "id": f"m{step}", "type": "GENERATION", "startTime": _time(step)}
        yield call | {
            "model": MODEL,
            "input": messages,
            "output": _call(step),
            "usageDetails": {"input": 9000},
        }
        tool = {"traceId": "t", "id": f"t{step}", "type": "TOOL", "startTime": _time(step + 0.5)}
        yield tool | {"name": "read_page", "input": {"page": step}, "output": page}


def _otel(story: _Story) -> Iterator[_Json]:
    def span(id: str, at: float, attributes: dict[str, str]) -> _Json:
        listed = [
            {"key": f"gen_ai.{name}", "value": {"stringValue": text}} for name, text in attributes.items()
        ]
        times = {"startTimeUnixNano": str(int((_STARTED + at) * 1e9))}
        return {"traceId": "t", "spanId": id, "parentSpanId": "root", "attributes": listed, **times}

    for step, agent, messages, page in _requests(story):
        call = {"operation.name": "chat", "agent.name": agent, "request.model": MODEL}
        call |= {"input.messages": json.dumps(messages), "output.messages": json.dumps([_call(step)])}
        tool = {"operation.name": "execute_tool", "tool.name": "read_page", "tool.call.result": page}
        spans = [span(f"m{step}", step, call), span(f"t{step}", step + 0.5, tool)]
        yield {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def _claude_code(story: _Story) -> Iterator[_Json]:
    """The main agent and three sidechains. The third agent is shown the image after each compaction."""
    latest: dict[int, str | None] = {}
    uuids = (f"00000000-0000-4000-8000-{number:012x}" for number in count())
    source = {"type": "base64", "media_type": "image/png", "data": story.image}

    def line(step: int, kind: str, content: Any = None, **more: Any) -> _Json:
        agent = (step - 1) % 4
        parent, latest[agent] = latest.get(agent), next(uuids)
        fields = {"type": kind, "uuid": latest[agent], "parentUuid": parent, "sessionId": "s"}
        fields |= {"message": _said(kind, content) | more.pop("reply", {})} if content else {}
        return {**fields, "isSidechain": agent > 0, "timestamp": _time(step), **more}

    for step in story.steps():
        turn, agent = divmod(step - 1, 4)
        if turn % (COMPACT_AT // 2 if agent == 1 else WINDOW) == 0:
            if turn:
                boundary = {"subtype": "compact_boundary", "logicalParentUuid": latest[agent]}
                yield line(step, "system", parentUuid=None, **boundary)
                yield line(step, "user", f"Summary of the work so far: {story.page()}", isCompactSummary=True)
            else:
                yield line(step, "user", f"Read the report as agent {agent}. {FACT}")
            yield from [line(step, "user", [{"type": "image", "source": source}])] if agent == 2 else []
        usage = {"input_tokens": 10, "cache_read_input_tokens": 9000, "output_tokens": 20}
        reply = {"id": f"msg_{step}", "model": "claude-sonnet-4-5", "usage": usage}
        call = {"type": "tool_use", "id": f"toolu_{step}", "name": "read_page", "input": {"page": step}}
        yield line(step, "assistant", [{"type": "text", "text": "Reading on."}], reply=reply)
        yield line(step, "assistant", [call], reply=reply)
        yield line(
            step, "user", [{"type": "tool_result", "tool_use_id": call["id"], "content": story.page()}]
        )


def _codex(story: _Story) -> Iterator[_Json]:
    def line(step: int, kind: str, **payload: Any) -> _Json:
        return {"timestamp": _time(step), "type": kind, "payload": payload}

    def user(text: str) -> _Json:
        return {"type": "message", **_said("user", [{"type": "input_text", "text": text}])}

    yield line(0, "session_meta", id="thread", base_instructions={"text": "You read a long report."})
    yield line(0, "turn_context", model=MODEL)
    yield line(0, "response_item", **user(FACT))
    for step in story.steps():
        if step % (COMPACT_AT // 2) == 0:
            yield line(step, "compacted", replacement_history=[user(f"Summary: {story.page()}")])
        id, arguments = f"call_{step}", f'{{"page": {step}}}'
        yield line(
            step, "response_item", type="function_call", name="read_page", arguments=arguments, call_id=id
        )
        info = {
            "last_token_usage": {"input_tokens": 9000},
            "total_token_usage": {"input_tokens": 9000 * step},
        }
        yield line(step, "event_msg", type="token_count", info=info)
        yield line(step, "response_item", type="function_call_output", call_id=id, output=story.page())


FORMATS: dict[str, Callable[[_Story], Iterator[_Json]]] = {
    "claude_code": _claude_code,
    "codex": _codex,
    "messages": _messages,
    "conversations": _conversations,
    "turns": _turns,
    "deltas": _deltas,
    "request_log": _request_log,
    "langsmith": _langsmith,
    "langfuse": _langfuse,
    "otel": _otel,
}
