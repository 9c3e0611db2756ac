"""A run as a list of requests and replies, in the shapes of Chat Completions."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import context_time_machine as tm

Json = dict[str, Any]


@dataclass
class ScriptedStep:
    messages: list[Json]
    reply: Json
    agent: str = "main"


@dataclass
class Script:
    steps: list[ScriptedStep] = field(default_factory=list)
    tools: list[Json] = field(default_factory=list)

    def session(self) -> tm.Session:
        turns = [
            {
                "turn": number,
                "agent_name": step.agent,
                "messages": step.messages,
                "tools": self.tools,
                "response": step.reply,
            }
            for number, step in enumerate(self.steps, 1)
        ]
        return tm.load({"turns": turns}, turns="snapshots")


@dataclass
class PlantedCase:
    group: str
    script: Script
    # The step that a finding should name. None if nothing should stand out.
    step: int | None
    note: str = ""


def said(role: str, text: str) -> Json:
    return {"role": role, "content": text}


def called(call_id: str, name: str, arguments: Json) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    calls = [{"id": call_id, "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def answered(call: Json, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": text}


def tools_named(names: Iterable[str]) -> list[Json]:
    schema = {"type": "object", "properties": {}}
    return [
        {"type": "function", "function": {"name": name, "parameters": schema}} for name in sorted(set(names))
    ]
