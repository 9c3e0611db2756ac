"""A chat that samples its replies and keeps only its latest messages, so one fork of it proves little.

    timemachine record -- python examples/deploy_agent.py
    timemachine why last --step 4 --fact "The deployment region is eu-west-1" --expect eu-west-1

Set OPENAI_API_KEY. For a compatible server, set OPENAI_BASE_URL and MODEL too.
"""

import os
from typing import Any

from openai import OpenAI

KEEP_MESSAGES = 3
REMARKS = [
    "The deployment region is eu-west-1.",
    "Name one colour.",
    "Name one fruit.",
    "Which deployment region do we use?",
]

client = OpenAI()
history: list[Any] = []

for remark in REMARKS:
    history = [*history, {"role": "user", "content": remark}][-KEEP_MESSAGES:]
    reply = client.chat.completions.create(
        model=os.environ.get("MODEL", "gpt-4.1-mini"),
        messages=[{"role": "system", "content": "Answer in one short sentence."}, *history],
        max_completion_tokens=40,
    )
    history.append({"role": "assistant", "content": reply.choices[0].message.content})
    print(f"> {remark}\n{history[-1]['content']}")
