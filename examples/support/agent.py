"""A shop's support agent, with a bug that docs/tutorial.md finds."""

import json
import os
from typing import Any

from openai import OpenAI

MODEL = os.environ.get("MODEL", "gpt-4.1-mini")
KEEP_EXCHANGES = int(os.environ.get("KEEP_EXCHANGES", "3"))
PROMPT = "You are a shop's support agent. Look up an order before you act on it."
CUSTOMER = [
    "I have moved. My address is now 12 Harbour Road.",
    "Has order 101 been sent?",
    "Has order 102 been sent?",
    "The kettle in order 103 is broken. Please send a replacement.",
]


def look_up_order(order: str) -> str:
    return f"Order {order} was sent to 7 Mill Lane."


def send_replacement(order: str, address: str) -> str:
    return f"A replacement for order {order} is on its way to {address}."


def definition(name: str, *arguments: str) -> Any:
    properties = {argument: {"type": "string"} for argument in arguments}
    schema = {"type": "object", "properties": properties, "required": list(arguments)}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


FUNCTIONS: dict[str, Any] = {"look_up_order": look_up_order, "send_replacement": send_replacement}
TOOLS = [definition("look_up_order", "order"), definition("send_replacement", "order", "address")]


def chat(remarks: list[str]) -> str:
    """Answer each of a customer's remarks in turn, and return the last answer."""
    client = OpenAI()
    exchanges: list[list[Any]] = []
    for remark in remarks:
        exchanges = [*exchanges, [{"role": "user", "content": remark}]][-KEEP_EXCHANGES:]
        while True:
            messages: list[Any] = [{"role": "system", "content": PROMPT}]
            messages += [message for exchange in exchanges for message in exchange]
            response = client.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS)
            reply: Any = response.choices[0].message
            exchanges[-1].append(reply.model_dump(exclude_none=True))
            if not reply.tool_calls:
                break
            for call in reply.tool_calls:
                result = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
                exchanges[-1].append({"role": "tool", "tool_call_id": call.id, "content": result})
    return str(reply.content)


if __name__ == "__main__":
    print(chat(CUSTOMER))
