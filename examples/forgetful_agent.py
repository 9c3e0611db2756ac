"""A chat that keeps only its latest messages, and so forgets what it was told first.

    timemachine record -- python examples/forgetful_agent.py
    timemachine fork last --step 4 --restore 1:1
    timemachine blame forgetful_agent --step 4 --expect 4172 --set temperature=0.8

Set OPENAI_API_KEY. For a compatible server, set OPENAI_BASE_URL and MODEL too.
"""

import os
from typing import Any

from openai import OpenAI

KEEP_MESSAGES = 3
REMARKS = [
    "The code for the stockroom door is 4172.",
    "Name one colour.",
    "Name one fruit.",
    "What is the code for the stockroom door?",
]

client = OpenAI()
history: list[Any] = []

for remark in REMARKS:
    history = [*history, {"role": "user", "content": remark}][-KEEP_MESSAGES:]
    reply = client.chat.completions.create(
        model=os.environ.get("MODEL", "gpt-4.1-mini"),
        messages=[{"role": "system", "content": "Answer in one short sentence."}, *history],
        temperature=0,
        max_completion_tokens=40,
    )
    history.append({"role": "assistant", "content": reply.choices[0].message.content})
    print(f"> {remark}\n{history[-1]['content']}")
