"""A coding agent as a plain loop over the openai SDK. docs/guides/coding-agent.md shows how to debug it."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from coding_tools import INSTRUCTIONS, MODEL, TASK, bash, write_file
from openai import OpenAI

MAX_STEPS = 20
TOOLS: dict[str, Callable[..., str]] = {"bash": bash, "write_file": write_file}


def describe(name: str, function: Callable[..., str]) -> Any:
    arguments = {each: {"type": "string"} for each in inspect.signature(function).parameters}
    schema = {"type": "object", "properties": arguments, "required": list(arguments)}
    return {
        "type": "function",
        "function": {"name": name, "description": function.__doc__, "parameters": schema},
    }


client = OpenAI()
tools = [describe(name, function) for name, function in TOOLS.items()]
messages: list[Any] = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": TASK}]

for _ in range(MAX_STEPS):
    message = client.chat.completions.create(model=MODEL, messages=messages, tools=tools).choices[0].message
    messages.append(message)
    calls = [call for call in message.tool_calls or [] if call.type == "function"]
    for call in calls:
        result = TOOLS[call.function.name](**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    if not calls:
        print(message.content)
        break
