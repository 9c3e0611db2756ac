"""The demo agent: an ordinary tool loop over the openai SDK, which can trim its history."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from openai import OpenAI

from context_time_machine.demo.desk import ORDERS, RefundDesk

SYSTEM_PROMPT = "You work the refund desk of a shop. Look up each order, then settle its ticket."
APPROVAL_LIMIT = 500
DECISION = f"Refunds over ${APPROVAL_LIMIT} need approval from a manager. That starts today."


def work_tickets(client: OpenAI, model: str, *, keep_messages: int | None) -> RefundDesk:
    """Settle every ticket, sending at most the latest `keep_messages` of the history."""
    desk = RefundDesk()
    functions: list[Callable[..., Any]] = [desk.lookup_order, desk.issue_refund, desk.request_approval]
    tools = {function.__name__: function for function in functions}
    definitions: list[Any] = [_definition(function) for function in functions]
    history: list[Any] = []
    for request in [DECISION, *(f"Ticket: my {o.item}, order {o.id}, {o.complaint}." for o in ORDERS)]:
        history.append({"role": "user", "content": request})
        while True:
            history = _trimmed(history, keep_messages)
            messages: list[Any] = [{"role": "system", "content": SYSTEM_PROMPT}, *history]
            reply = client.chat.completions.create(model=model, messages=messages, tools=definitions)
            message: Any = reply.choices[0].message
            history.append(message.model_dump(exclude_none=True))
            if not message.tool_calls:
                break
            for call in message.tool_calls:
                result = tools[call.function.name](**json.loads(call.function.arguments))
                history.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
    return desk


def _trimmed(history: list[Any], keep_messages: int | None) -> list[Any]:
    """Drop the oldest exchanges whole, so that no tool result loses its call."""
    while keep_messages is not None and len(history) > keep_messages:
        history = history[next(i for i, message in enumerate(history) if i and message["role"] == "user") :]
    return history


def _definition(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    properties = {
        name: {"type": "integer" if each.annotation is int else "string"} for name, each in parameters.items()
    }
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {
        "type": "function",
        "function": {"name": function.__name__, "description": function.__doc__, "parameters": schema},
    }
