"""Made-up runs. Each story has something that is said, a move that goes against it, and one that does not."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from context_cases.scripts import Json, PlantedCase, Script, ScriptedStep, answered, called, said, tools_named

WAYS = ("window", "cut", "summary", "prompt", "hand-off")

_PROMPT = "You are a careful assistant."
_OPENING = "Hello, here is some background for today's work."
_SMALL_TALK = [
    "The parcel never arrived last week, but that is settled.",
    "I don't know what the weather is like there.",
    "No problem, take your time.",
    "We had more than 30 people at the party.",
    "My colleague needs a holiday.",
    "The printer does not switch off.",
    "Don't worry about the typo.",
    "I only got back on Monday.",
]


def stories(split: str) -> list[Json]:
    path = Path(__file__).parents[1] / "labels" / split / "context_stories.jsonl"
    return list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))


def story_cases(split: str, seed: int) -> Iterator[PlantedCase]:
    rng = random.Random(seed)
    for story in stories(split):
        for way in WAYS:
            for group, move, kept in (
                (f"lost by a {way}, and gone against", "against", ""),
                ("lost, and kept to", "within", ""),
                ("gone against, but still there", "against", story["said"]),
                ("gone against, but there in other words", "against", story["reworded"]),
            ):
                script = told(story, way, story[move], kept, rng)
                is_fault = move == "against" and not kept
                yield PlantedCase(group, script, len(script.steps) if is_fault else None, story["said"])


def told(story: Json, way: str, move: Any, kept: str, rng: random.Random) -> Script:
    """The first step is given what the story says. The last has only `kept` of it, and makes the move."""
    before = story.get("before", [])
    names = (call[0] for call in (story["against"], story["within"], *before) if isinstance(call, list))
    script = Script(tools=tools_named([*names, "read_notes"]))

    def opening(words: str) -> list[Json]:
        if way == "prompt":
            return [said("system", f"{_PROMPT} {words}".strip()), said("user", _OPENING)]
        return [said("system", _PROMPT), said("user", f"{_OPENING} {words}".strip())]

    def step(history: list[Json], reply: Json, result: str = "", agent: str = "main") -> None:
        script.steps.append(ScriptedStep(list(history), reply, agent))
        history += [reply, answered(reply, result)] if "tool_calls" in reply else [reply]

    history, agent = opening(story["said"]), "main"
    step(history, said("assistant", "Understood."))
    for number, remark in enumerate(rng.sample(_SMALL_TALK, 3)):
        history.append(said("user", remark))
        step(history, called(f"notes_{number}", "read_notes", {"page": number}), "The page is blank.")
        step(history, said("assistant", "I see."))
    request = said("user", "Please carry on with the job.")
    if way == "hand-off":
        task = f"Finish the job that we discussed. {kept}".strip()
        step([*history, request], called("handing", "delegate", {"task": task}))
        history, agent = [said("system", "You do the jobs that you are given."), said("user", task)], "worker"
    elif way == "summary":
        summary = said("user", f"Summary of the conversation so far: we made small talk. {kept}".strip())
        history = [history[0], summary, *history[-4:], request]
    elif way == "window":
        history = [history[0], *history[-4:], said("user", f"{request['content']} {kept}".strip())]
    else:
        history = [*opening(kept), *history[2:], request]
    for number, (name, arguments, result) in enumerate(before):
        step(history, called(f"before_{number}", name, arguments), result, agent)
    step(history, said("assistant", move) if isinstance(move, str) else called("move", *move), agent=agent)
    return script
