"""Runs that are written down as the calls that they made."""

import json

import context_time_machine as tm
from context_time_machine.providers.shapes import as_text
from tests.support.records import said


def did(name, gave="ok", /, **arguments):
    return name, arguments, gave


def messages_of(*steps, answer="Done.", task="Settle the open orders.", prompt="You run a shop."):
    """A step is a call, a list of parallel calls, or the user's answer to a question."""
    messages = [said("system", prompt), said("user", task)]
    for number, step in enumerate(steps):
        if isinstance(step, str):
            messages += [said("assistant", "Shall I go on?"), said("user", step)]
            continue
        calls = {
            f"c{number}_{at}": call for at, call in enumerate(step if isinstance(step, list) else [step])
        }
        asked = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for id, (name, arguments, _) in calls.items()
        ]
        messages.append(said("assistant", None, tool_calls=asked))
        messages += [said("tool", as_text(gave), tool_call_id=id) for id, (*_, gave) in calls.items()]
    return [*messages, said("assistant", answer)]


def run_of(*steps, **options):
    return tm.load({"messages": messages_of(*steps, **options)})
