"""A streaming tool loop over Anthropic Messages.

    timemachine record -- python examples/anthropic_agent.py

Set ANTHROPIC_API_KEY. For a compatible server, set ANTHROPIC_BASE_URL and MODEL too.
"""

import json
import os
from typing import Any

from anthropic import Anthropic
from stockroom import DESCRIPTION, INSTRUCTIONS, MAX_STEPS_PER_QUESTION, QUESTIONS, SCHEMA, count_stock

client = Anthropic()
model = os.environ.get("MODEL", "claude-haiku-5-5")
tools: Any = [{"name": "count_stock", "description": DESCRIPTION, "input_schema": SCHEMA}]
messages: list[Any] = []

for question in QUESTIONS:
    print(f"> {question}")
    messages.append({"role": "user", "content": question})
    for _ in range(MAX_STEPS_PER_QUESTION):
        with client.messages.stream(
            model=model, system=INSTRUCTIONS, messages=messages, tools=tools, max_tokens=200
        ) as stream:
            for text in stream.text_stream:
                print(text, end="", flush=True)
            reply = stream.get_final_message()
        print()
        messages.append({"role": "assistant", "content": reply.content})
        calls: list[Any] = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            break
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": json.dumps(count_stock(**call.input))}
            for call in calls
        ]
        messages.append({"role": "user", "content": results})
