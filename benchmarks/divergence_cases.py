"""Pairs of runs with a known answer: a real run, and the same amid noise, with one change or none."""

import json
import random
import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from public_runs import TAU_BENCH, Json, data_folder

import context_time_machine as tm

_TOOLS = ("get_user_details", "get_reservation_details", "search_direct_flight", "book_reservation")
_FORMATS = ("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f", "%a, %d %b %Y %H:%M:%S")
_TITLE_PROMPT = {"role": "system", "content": "Write a title of five words for this conversation."}

# Changes the requests from some step on, and gives that step's index.
Plant = Callable[[list[Json], random.Random], int | None]


class Case(NamedTuple):
    kind: str
    a: tm.Session
    b: tm.Session
    # The step that has the change, in A and in B, and its cause.
    expected: tuple[int, int, str] | None


def cases(seed: int, every: int = 1) -> Iterator[Case]:
    rng = random.Random(seed)
    for messages in list(_conversations())[::every]:
        plain = _requests(messages)
        for kind, (plant, cause) in {"noise alone": (None, ""), **_PLANTS}.items():
            changed = deepcopy(plain)
            at = plant(changed, rng) if plant else None
            if plant and at is None:
                continue
            style = rng.choice(_FORMATS)
            (a, numbers_a), (b, numbers_b) = (_noisy(each, rng, style) for each in (plain, changed))
            yield Case(kind, a, b, None if at is None else (numbers_a[at], numbers_b[at], cause))


def _conversations() -> Iterator[list[Json]]:
    yield from (run["traj"] for run in json.loads((data_folder() / TAU_BENCH).read_bytes()))
    for path in sorted((data_folder() / "mini_swe_agent").glob("*.json")):
        yield [
            {"role": each["role"], "content": each["content"]}
            for each in json.loads(path.read_bytes())["messages"]
        ]


def _requests(messages: list[Json]) -> list[Json]:
    tools = [
        {"type": "function", "function": {"name": name, "description": f"Run {name}."}} for name in _TOOLS
    ]
    return [
        {"messages": messages[:at], "reply": reply, "tools": tools, "parameters": {"temperature": 0}}
        for at, reply in enumerate(messages)
        if reply["role"] == "assistant"
    ]


def _noisy(requests: list[Json], rng: random.Random, style: str) -> tuple[tm.Session, list[int]]:
    """With its own call ids, times and key order, a retry and a side call. Also each request's step."""
    salt, began = f"{rng.getrandbits(48):x}", datetime(2026, 1, 1) + timedelta(seconds=rng.uniform(0, 3e7))
    copies: dict[int, Json] = {}

    def noisy(message: Json, position: int) -> Json:
        if id(message) not in copies:
            text = json.dumps(message)
            copy = copies[id(message)] = json.loads(
                re.sub(r'("(?:id|tool_call_id)": "call_)', rf"\g<1>{salt}", text)
            )
            now = (began + timedelta(seconds=7 * position)).strftime(style)
            for call in copy.get("tool_calls") or ():
                call["function"]["arguments"] = _shuffled(call["function"]["arguments"], rng)
            if copy["role"] == "system":
                copy["content"] += f"\nThis session started at {began.strftime(style)}."
            elif copy["role"] == "tool":
                copy["content"] = _shuffled(copy["content"], rng, fetched_at=now)
        return copies[id(message)]

    observations: list[Json] = []

    def add(messages: list[Json], reply: Json | None, **settings: Any) -> None:
        start = began + timedelta(seconds=10 * len(observations))
        observation = {
            "id": str(len(observations)),
            "type": "GENERATION",
            "startTime": f"{start.isoformat()}Z",
        }
        request = {"messages": messages, "tools": settings.get("tools")}
        observations.append(
            observation
            | {
                "model": "gpt-4o",
                "modelParameters": settings.get("parameters"),
                "input": request,
                "output": reply,
            }
        )

    numbers, retried, titled = [], rng.randrange(len(requests)), rng.randrange(len(requests))
    for at, request in enumerate(requests):
        messages = [noisy(message, position) for position, message in enumerate(request["messages"])]
        settings = {name: request[name] for name in ("tools", "parameters")}
        numbers.append(len(observations) + 1)
        if at == retried:
            add(messages, None, **settings)
        add(messages, noisy(request["reply"], len(messages)), **settings)
        if at == titled and rng.random() < 0.5:
            add(
                [_TITLE_PROMPT, {"role": "user", "content": "A customer's request."}],
                {"role": "assistant", "content": salt},
            )
    return tm.load({"trace": {"id": salt}, "observations": observations}, format="langfuse"), numbers


def _shuffled(text: str, rng: random.Random, **more: str) -> str:
    try:
        value = json.loads(text, object_pairs_hook=lambda pairs: dict(rng.sample(pairs, len(pairs))))
    except ValueError:
        return text
    value = value | more if isinstance(value, dict) else value
    return json.dumps(value, separators=rng.choice([(",", ":"), (", ", ": ")]))


def _in_message(role: str, change: Callable[[Json, random.Random], bool]) -> Plant:
    """`deepcopy` keeps a message shared between the requests that hold it, so one change reaches them all."""

    def plant(requests: list[Json], rng: random.Random) -> int | None:
        last = requests[-1]["messages"]
        positions = [at for at, message in enumerate(last) if message["role"] == role]
        for position in rng.sample(positions, len(positions)):
            if change(last[position], rng):
                return next(at for at, request in enumerate(requests) if len(request["messages"]) > position)
        return None

    return plant


def _digit(message: Json, rng: random.Random) -> bool:
    holder = message["tool_calls"][0]["function"] if message.get("tool_calls") else message
    field = "content" if holder is message else "arguments"
    text = holder[field] or ""
    if digits := [match.start() for match in re.finditer(r"\d", text)]:
        at = rng.choice(digits)
        holder[field] = (
            text[:at] + rng.choice([each for each in "123456789" if each != text[at]]) + text[at + 1 :]
        )
    return bool(digits)


def _error(message: Json, rng: random.Random) -> bool:
    message["content"] = "Error: the service is unavailable"
    return True


def _word(message: Json, rng: random.Random) -> bool:
    """One long word becomes another of the same message."""
    words = list(re.finditer(r"\b[a-z]{6,}\b", message["content"] or ""))
    old = rng.choice(words) if words else None
    if others := [each[0] for each in words if old and each[0][:4] != old[0][:4]]:
        assert old
        message["content"] = old.string[: old.start()] + rng.choice(others) + old.string[old.end() :]
    return bool(others)


def _from_a_step(change: Callable[[Json], Json], earliest: int = 0) -> Plant:
    def plant(requests: list[Json], rng: random.Random) -> int | None:
        if len(requests) <= earliest:
            return None
        at = rng.randrange(earliest, len(requests))
        requests[at:] = [request | change(request) for request in requests[at:]]
        return at

    return plant


def _other_prompt(request: Json) -> Json:
    prompt, *rest = request["messages"]
    return {"messages": [prompt | {"content": prompt["content"] + " Be brief."}, *rest]}


_PLANTS: dict[str, tuple[Plant, str]] = {
    "a digit in a tool result": (_in_message("tool", _digit), "tool_result"),
    "a tool result becomes an error": (_in_message("tool", _error), "tool_result"),
    "a digit in a user's message": (_in_message("user", _digit), "user_input"),
    "a word in a user's message": (_in_message("user", _word), "user_input"),
    "a digit in a reply or a call": (_in_message("assistant", _digit), "model_reply"),
    "the system prompt": (_from_a_step(_other_prompt), "system_prompt"),
    "a tool is withdrawn": (_from_a_step(lambda each: {"tools": each["tools"][1:]}), "tool_definitions"),
    "the temperature": (_from_a_step(lambda each: {"parameters": {"temperature": 1}}), "parameters"),
    "the first message is evicted": (
        _from_a_step(lambda each: {"messages": [each["messages"][0], *each["messages"][2:]]}, earliest=2),
        "eviction",
    ),
}
