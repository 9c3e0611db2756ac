"""A tool loop over OpenAI Responses.

    timemachine record -- python examples/openai_responses_agent.py

Set OPENAI_API_KEY. For a compatible server, set OPENAI_BASE_URL and MODEL too.
"""

import json
import os
from typing import Any

from openai import OpenAI
from stockroom import DESCRIPTION, INSTRUCTIONS, MAX_STEPS_PER_QUESTION, QUESTIONS, SCHEMA, count_stock

client = OpenAI()
model = os.environ.get("MODEL", "gpt-4.1-mini")
tools: Any = [{"type": "function", "name": "count_stock", "description": DESCRIPTION, "parameters": SCHEMA}]
items: list[Any] = []

for question in QUESTIONS:
    items.append({"role": "user", "content": question})
    for _ in range(MAX_STEPS_PER_QUESTION):
        reply = client.responses.create(
            model=model, instructions=INSTRUCTIONS, input=items, tools=tools, max_output_tokens=200
        )
        items += reply.output
        calls = [item for item in reply.output if item.type == "function_call"]
        for call in calls:
            result = count_stock(**json.loads(call.arguments))
            items.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": json.dumps(result)}
            )
        if not calls:
            print(f"> {question}\n{reply.output_text}")
            break
