"""A tool loop over OpenAI Chat Completions.

    timemachine record -- python examples/openai_chat_agent.py

Set OPENAI_API_KEY. For a compatible server, set OPENAI_BASE_URL and MODEL too.
"""

import json
import os
from typing import Any

from openai import OpenAI
from stockroom import DESCRIPTION, INSTRUCTIONS, MAX_STEPS_PER_QUESTION, QUESTIONS, SCHEMA, count_stock

client = OpenAI()
model = os.environ.get("MODEL", "gpt-4.1-mini")
tools: Any = [
    {
        "type": "function",
        "function": {"name": "count_stock", "description": DESCRIPTION, "parameters": SCHEMA},
    }
]
messages: list[Any] = [{"role": "system", "content": INSTRUCTIONS}]

for question in QUESTIONS:
    messages.append({"role": "user", "content": question})
    for _ in range(MAX_STEPS_PER_QUESTION):
        reply = client.chat.completions.create(
            model=model, messages=messages, tools=tools, max_completion_tokens=200
        )
        message = reply.choices[0].message
        messages.append(message)
        calls = [call for call in message.tool_calls or [] if call.type == "function"]
        for call in calls:
            result = count_stock(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
        if not calls:
            print(f"> {question}\n{message.content}")
            break
