"""The job that these examples share. Nothing here, or in them, mentions the recorder."""

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anthropic import AnthropicBedrock, AnthropicVertex

INSTRUCTIONS = "You count boxes. Use the tool, one shelf at a time, and keep answers short."
TASK = "How many boxes are there on shelves 1 and 2?"
# For the examples that have no tool.
QUESTIONS = ["Shelf 1 holds 11 boxes and shelf 2 holds 22. How many is that?", "And without shelf 1?"]


def count(shelf: int) -> str:
    """Count the boxes on a shelf."""
    print(f"Counting shelf {shelf}", file=sys.stderr)
    return f"Shelf {shelf} holds {shelf * 11} boxes."


def converse(client: "AnthropicBedrock | AnthropicVertex", model: str) -> None:
    messages: list[Any] = []
    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        reply = client.messages.create(model=model, system=INSTRUCTIONS, messages=messages, max_tokens=200)
        messages.append({"role": "assistant", "content": reply.content})
        print(*(block.text for block in reply.content if block.type == "text"))
