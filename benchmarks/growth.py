"""How `diverge` and `export` grow with the steps, in runs of several shapes."""

import json
import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx
from measuring import TIMEMACHINE, Figure, cost_of

import context_time_machine as tm

MOST_GROWTH = 5

Messages = list[dict[str, Any]]
# Given a number of steps and a source of sentences, it yields each step's messages.
Shape = Callable[[int, Callable[[], str]], Iterator[Messages]]

_WORDS = "parcel depot courier label weight route driver pallet customs refund ticket delay".split()  # noqa: SIM905
_PROMPT = {"role": "system", "content": "You work at a parcel depot."}


def _said(role: str, content: str | None, **more: object) -> dict[str, Any]:
    return {"role": role, "content": content, **more}


def _independent_calls(steps: int, sentence: Callable[[], str]) -> Iterator[Messages]:
    for _ in range(steps):
        yield [_said("system", sentence()), _said("user", sentence())]


def _growing_chat(steps: int, sentence: Callable[[], str]) -> Iterator[Messages]:
    history = [_PROMPT]
    for step in range(steps):
        history += [_said("assistant", f"Noted, {step}."), _said("user", sentence())]
        yield history[:]


def _short_chats(steps: int, sentence: Callable[[], str]) -> Iterator[Messages]:
    for _ in range(steps // 2):
        opening = [_said("system", sentence()), _said("user", sentence())]
        yield from (opening, [*opening, _said("assistant", "Noted."), _said("user", sentence())])


def _sliding_window(steps: int, sentence: Callable[[], str]) -> Iterator[Messages]:
    return ([_PROMPT, *history[1:][-20:]] for history in _growing_chat(steps, sentence))


def _passing_reminder(steps: int, sentence: Callable[[], str]) -> Iterator[Messages]:
    for history in _growing_chat(steps, sentence):
        yield [*history, _said("system", "Keep your answer short.")]


def _tool_loop(steps: int, sentence: Callable[[], str]) -> Iterator[Messages]:
    history = [_PROMPT, _said("user", sentence())]
    for step in range(steps):
        yield history[:]
        call = {"id": f"call_{step}", "type": "function", "function": {"name": "look", "arguments": "{}"}}
        history += [
            _said("assistant", None, tool_calls=[call]),
            _said("tool", sentence(), tool_call_id=call["id"]),
        ]


SHAPES: dict[str, Shape] = {
    "independent calls": _independent_calls,
    "many short chats": _short_chats,
    "a growing chat": _growing_chat,
    "a tool loop": _tool_loop,
    "a sliding window": _sliding_window,
    "a passing reminder": _passing_reminder,
}


def record(shape: str, steps: int, seed: int, store: str | None = None) -> Path:
    """The replies report no usage, so every message has to be counted."""
    chance = random.Random(seed)
    numbers = iter(range(10**9))

    def sentence() -> str:
        return f"Item {next(numbers)}: {' '.join(chance.choices(_WORDS, k=40))}"

    reply = {"choices": [{"message": _said("assistant", "Noted.")}]}
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=reply))
    with tm.record(dir=store) as run, httpx.Client(transport=transport) as client:
        for messages in SHAPES[shape](steps, sentence):
            body = json.dumps({"model": "gpt-4o", "messages": messages})
            client.post("http://localhost/v1/chat/completions", content=body)
    return run.path


def _costs(shape: str, steps: int, store: str) -> dict[str, float]:
    a, b = (record(shape, steps, seed, store) for seed in (0, 1))
    page = Path(store, "report.html")
    commands: dict[str, list[object]] = {
        "diverge, CPU s": ["diverge", "-a", a, "-b", b, "--embedding-model", "none"],
        "Markdown, CPU s": ["export", a, "-o", page.with_suffix(".md")],
        "HTML, CPU s": ["export", a, "-o", page],
    }
    costs = {name: cost_of([*TIMEMACHINE, *words]).cpu_seconds for name, words in commands.items()}
    return costs | {"HTML, MB": page.stat().st_size / 1e6}


def figures(quick: bool) -> Iterator[Figure]:
    sizes = (4, 16) if quick else (1000, 4000)
    # A history that is rewritten at each step is read whole each time, before any command sees it.
    timed = [shape for shape in SHAPES if shape != "a passing reminder"]
    for shape in timed[: 1 if quick else None]:
        with tempfile.TemporaryDirectory() as store:
            small, large = (_costs(shape, steps, store) for steps in sizes)
        for name, cost in small.items():
            value = f"{cost:.1f} → {large[name]:.1f} = {large[name] / cost:.1f}x"
            yield Figure(
                f"{shape}: {name}", value, f"at most {MOST_GROWTH}x", large[name] <= MOST_GROWTH * cost
            )
