"""The job that the example agents share: three questions, and a tool to answer them with."""

import context_time_machine as tm

INSTRUCTIONS = "You answer questions about a shop's stock. Use the tool, and keep answers short."
QUESTIONS = [
    "We reorder anything that falls below 10. How many kettles do we have?",
    "And how many desk lamps?",
    "Which of the two should we reorder?",
]
DESCRIPTION = "How many of an item are in stock."
SCHEMA = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
MAX_STEPS_PER_QUESTION = 5

_STOCK = {"kettle": 4, "desk lamp": 31}


# Model calls are recorded with no change to the code. This line adds the tool's own runs.
@tm.tool
def count_stock(item: str) -> dict[str, str | int]:
    return {"item": item, "in_stock": _STOCK.get(item.lower().removesuffix("s"), 0)}
