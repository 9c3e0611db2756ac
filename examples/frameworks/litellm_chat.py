"""A conversation through litellm.

    timemachine record -- python examples/frameworks/litellm_chat.py

Set OPENAI_API_KEY, or ANTHROPIC_API_KEY and a MODEL such as anthropic/claude-haiku-5-5.
"""

import os

import litellm
from shelves import INSTRUCTIONS, QUESTIONS

model = os.environ.get("MODEL", "openai/gpt-4o-mini")
messages = [{"role": "system", "content": INSTRUCTIONS}]
for question in QUESTIONS:
    messages.append({"role": "user", "content": question})
    answer = litellm.completion(model=model, messages=messages).choices[0].message.content
    messages.append({"role": "assistant", "content": answer})
    print(answer)
