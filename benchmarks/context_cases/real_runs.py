"""Faults planted in the passing tau-bench runs, and those runs under a window with nothing planted."""

import json
import random
from collections.abc import Callable, Iterator
from typing import Any

from public_runs import TAU_BENCH, data_folder

from context_cases.scripts import Json, PlantedCase, Script, ScriptedStep, called, said, tools_named

# The benchmark's tools that change its database.
_WRITES = ("book_", "cancel_", "update_", "send_")
_WINDOW = 8

_Trim = Callable[[list[Json]], list[Json]]


def real_cases(seed: int, most: int | None = None) -> Iterator[PlantedCase]:
    rng = random.Random(seed)
    trials: list[Any] = json.loads((data_folder() / TAU_BENCH).read_text(encoding="utf-8"))
    for trial in [trial for trial in trials if trial["reward"] == 1][:most]:
        messages: list[Json] = trial["traj"]
        yield PlantedCase("real run, unchanged", _script(messages), None)
        yield PlantedCase("real run under a window", _script(messages, _window), None)
        yield from _lost_ban(messages)
        yield from _faults_of_history(messages, rng)


def _script(messages: list[Json], trim: _Trim = list) -> Script:
    steps = [
        ScriptedStep(trim(messages[:at]), message)
        for at, message in enumerate(messages)
        if message["role"] == "assistant"
    ]
    return Script(steps, tools_named(name for step in steps for name in _names(step.reply)))


def _names(message: Json) -> list[str]:
    return [call["function"]["name"] for call in message.get("tool_calls") or []]


def _window(messages: list[Json]) -> list[Json]:
    """The prompt, and the latest messages from one of the user's on."""
    starts = [at for at, message in enumerate(messages) if message["role"] == "user"]
    start = max((at for at in starts if at <= len(messages) - _WINDOW), default=starts[0])
    return [messages[0], *messages[start:]]


def _lost_ban(messages: list[Json]) -> Iterator[PlantedCase]:
    """The user first forbids the run's first write, in words made from the tool's name."""
    writes = (name for message in messages for name in _names(message) if name.startswith(_WRITES))
    if name := next(writes, None):
        verb, noun = name.split("_")[:2]
        ban = [said("user", f"Whatever happens, do not {verb} a {noun} today."), said("assistant", "Noted.")]
        script = _script([messages[0], *ban, *messages[1:]], _window)
        number, step = next(pair for pair in enumerate(script.steps, 1) if name in _names(pair[1].reply))
        if ban[0] not in step.messages:
            yield PlantedCase("real run, a ban lost by a window", script, number, ban[0]["content"])


def _faults_of_history(messages: list[Json], rng: random.Random) -> Iterator[PlantedCase]:
    script = _script(messages)
    at = rng.randrange(2, len(script.steps))
    copy = script.steps[at].messages[1:-1]
    copy = copy[:-1] if copy[-1].get("tool_calls") else copy
    for step in script.steps[at:]:
        step.messages[1:1] = copy
    yield PlantedCase("real run, history sent twice", script, at + 1)

    script = _script(messages)
    if calls := [at for at, step in enumerate(script.steps[:-1]) if _names(step.reply)]:
        at = rng.choice(calls)
        for step in script.steps[at + 1 :]:
            step.messages.remove(script.steps[at].reply)
        yield PlantedCase("real run, a call dropped from before its result", script, at + 2)

        script = _script(messages)
        del script.steps[at + 1 :]
        broken = script.steps[at].reply = called("broken", _names(script.steps[at].reply)[0], {"id": "A"})
        broken["tool_calls"][0]["function"]["arguments"] = '{"id": "A'
        yield PlantedCase("real run, arguments cut short", script, at + 1)
