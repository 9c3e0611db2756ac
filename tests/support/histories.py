"""Seeded runs whose histories grow, slide, are edited and are compacted, with messages that recur."""

import random

import context_time_machine as tm
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.tokens.counting import TokenCounter
from context_time_machine.providers.neutral import NeutralMessage, Part, Role
from tests.support.records import record_requests, said

WORDS = ["refund", "manager", "parcel", "ticket", "approve", "late", "Lisbon", "invoice", "needs", "over"]


def changing_lists(rng, new_items, steps=40):
    """Each list is a change of the one before. `new_items()` gives a few more."""
    items = []
    for _ in range(steps):
        start, kind = rng.randrange(len(items) + 1), rng.random()
        if kind < 0.25:
            items = items[: rng.randrange(2)] + items[rng.randrange(2, 5) :]
        elif kind < 0.35:
            items = items[:start] + new_items() + items[start + 1 :]
        elif kind < 0.4:
            items = items[:start] + items[start + rng.randrange(9) :]
        elif kind < 0.43:
            items = items[start:] + items[:start]
        items = items + new_items()
        yield items


def random_messages(rng):
    """A few messages as the Chat API has them."""

    def text():
        return " ".join(rng.choices(WORDS, k=rng.randrange(2, 30)))

    kind = rng.random()
    if kind < 0.4:
        ids = [f"call_{rng.randrange(50)}" for _ in range(rng.randrange(1, 3))]
        calls = [{"id": each, "function": {"name": "look", "arguments": f'"{text()}"'}} for each in ids]
        results = [said("tool", text(), tool_call_id=each) for each in ids if rng.random() < 0.9]
        between = [said("assistant", text())] * (rng.random() < 0.15)
        return [said("assistant", None, tool_calls=calls), *between, *results]
    if kind < 0.45:
        return [said("system", text())]
    return [said("assistant", text()), said("user", "ok" if kind < 0.55 else text())]


def random_session(seed, *, only_grows=False):
    rng = random.Random(seed)
    if only_grows:
        gained = [random_messages(rng) for _ in range(40)]
        histories = [[each for some in gained[:step] for each in some] for step in range(1, 41)]
    else:
        histories = changing_lists(rng, lambda: random_messages(rng))
    with tm.agent("main"):
        run = record_requests([[said("system", "Be brief."), *history] for history in histories])
    return tm.load(run.path)


def message(text):
    return Message(NeutralMessage(Role.USER, (Part("text", text),)), TokenCounter(None))
