"""The openai package's Responses tool runner.

    timemachine record -- python examples/frameworks/openai_runner_agent.py

Set OPENAI_API_KEY. For a compatible server, set OPENAI_BASE_URL and MODEL too.
"""

import os
from typing import Any

from openai import OpenAI
from openai.lib.responses_tool_runner import RegisteredFunction, ResponsesToolRunner
from shelves import INSTRUCTIONS, TASK, count


def execute(arguments: dict[str, Any]) -> str:
    return count(**arguments)


schema: dict[str, object] = {"type": "object", "properties": {"shelf": {"type": "integer"}}}
tool = RegisteredFunction(
    {"type": "function", "name": "count", "parameters": schema, "strict": False}, execute
)
model = os.environ.get("MODEL", "gpt-4o-mini")
runner = ResponsesToolRunner(functions=[tool])
print(runner.run(OpenAI(), {"model": model, "instructions": INSTRUCTIONS, "input": TASK}).output_text)
