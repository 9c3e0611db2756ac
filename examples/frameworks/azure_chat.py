"""A conversation through Azure OpenAI.

    timemachine record -- python examples/frameworks/azure_chat.py

Set AZURE_OPENAI_ENDPOINT, AZURE_OPENAI_API_KEY, and MODEL to the name of a deployment.
"""

import os
from typing import Any

from openai import AzureOpenAI
from shelves import INSTRUCTIONS, QUESTIONS

client = AzureOpenAI(api_version="2024-10-21")
deployment = os.environ.get("MODEL", "gpt-4o-mini")
messages: list[Any] = [{"role": "system", "content": INSTRUCTIONS}]
for question in QUESTIONS:
    messages.append({"role": "user", "content": question})
    messages.append(client.chat.completions.create(model=deployment, messages=messages).choices[0].message)
    print(messages[-1].content)
