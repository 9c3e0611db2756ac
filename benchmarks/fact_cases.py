"""Facts with known answers: quoted and falsified by rule from real runs, or restated by a model."""

import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from public_runs import TAU_BENCH, Json, data_folder, longest_context, runs_in

from context_time_machine.analysis.language.lexicon import CARDINALS

Split = Literal["development", "held_out"]

NOT_STATED = ("reversal", "other value", "other word", "question", "plan")
_FRAMES = (
    "Remember that {}.",
    "Note: {}.",
    "The user said {}. Let me go on with the task.",
    "As we discussed, {}, so keep that in mind.",
    "I checked, and {}. What would you like to do next?",
    "{}, and that is all I have for now.",
)


class Case(NamedTuple):
    kind: str
    fact: str
    context: list[Json]


def statement_cases(split: Split) -> Iterator[Case]:
    """A fact, and a message that was written to restate it or to fall short of it."""
    rng = random.Random(split)
    for labels in _labels(split, "statements"):
        texts = [("restated", text) for text in labels["restated"]]
        texts += [("inside a sentence", _inside_a_sentence(labels["fact"], rng))]
        texts += [(kind, labels[kind]) for kind in NOT_STATED if labels.get(kind)]
        for kind, text in texts:
            context = [
                {"role": "user", "content": "Good morning."},
                {"role": labels["role"], "content": text},
            ]
            yield Case(kind, labels["fact"], context)


def conversation_cases(split: Split) -> Iterator[Case]:
    """A whole conversation, and facts that were written about it."""
    conversations = [(labels, _messages(labels)) for labels in _labels(split, "conversations")]
    for labels, messages in conversations:
        alike = [each for each in conversations if _genre(each[0]) == _genre(labels)]
        other = alike[(alike.index((labels, messages)) + 1) % len(alike)][1]
        yield from (Case("unsaid", fact, messages) for fact in labels["unsaid"])
        for fact in labels["facts"]:
            rest = [message for at, message in enumerate(messages) if at not in fact["stated_in"]]
            yield Case("restated", fact["restated"], messages)
            yield Case("removed", fact["restated"], rest)
            # Runs of one agent share their system prompt.
            if not any(messages[at] in other for at in fact["stated_in"]):
                yield Case("elsewhere", fact["restated"], other)
            if fact.get("changed"):
                yield Case(_kind_of_change(fact["restated"], fact["changed"]), fact["changed"], messages)
            if fact.get("negated"):
                yield Case("reversal", fact["negated"], messages)
            if "quote_at" in fact:
                at, start, end = fact["quote_at"]
                quote, others = (
                    messages[at]["content"][start:end],
                    [each["restated"] for each in labels["facts"]],
                )
                yield Case("summarised", quote, [_summary(others), *rest])
                others.remove(fact["restated"])
                yield Case("left out", quote, [_summary(others), *rest])


def _inside_a_sentence(fact: str, rng: random.Random) -> str:
    frame = rng.choice(_FRAMES)
    return frame.format(
        fact if frame.startswith("{") or fact.startswith("I ") else fact[0].lower() + fact[1:]
    )


def _labels(split: Split, name: str) -> list[Json]:
    path = Path(__file__).parent / "labels" / split / f"{name}.jsonl"
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def _messages(labels: Json) -> list[Json]:
    if "chat" not in labels:
        return longest_context(runs_in(labels["file"])[labels["run"]])
    first = labels["chat"][0][0]
    return [
        {"role": "user" if name == first else "assistant", "name": name, "content": text}
        for name, text in labels["chat"]
    ]


def _genre(labels: Json) -> str:
    return "chat" if "chat" in labels else "airline" if labels["file"] == TAU_BENCH else "coding"


def _kind_of_change(true: str, false: str) -> str:
    """A value is a number, or has a digit or a capital: an id, a date or a name."""
    new = set(re.findall(r"\w+", false)) - set(re.findall(r"\w+", true))
    is_value = any(word in CARDINALS or re.search(r"[\dA-Z]", word) for word in new)
    return "other value" if is_value else "other word"


def _summary(sentences: list[str]) -> Json:
    return {"role": "user", "content": f"Summary of the conversation so far: {' '.join(sentences)}"}


def quoted_cases(split: Split) -> Iterator[Case]:
    """Fields and sentences as they stand, respelled, and with one number or id changed."""
    rng = random.Random(split)
    coding = sorted(path.name for path in (data_folder() / "mini_swe_agent").glob("*.json"))
    runs = [run for at, run in enumerate(runs_in(TAU_BENCH)) if at % 25 % 2 == (split == "held_out")]
    runs += [runs_in(f"mini_swe_agent/{name}")[0] for name in coding[split == "held_out" :: 2]]
    for run in runs:
        messages = longest_context(run)
        whole = " ".join(message["content"] for message in messages).lower()
        for kind, quotes in _quotes(messages).items():
            for quote in rng.sample(quotes, min(3, len(quotes))):
                yield Case(kind, rng.choice([quote, quote.upper(), quote.replace(" ", "  ")]), messages)
            for words in (quote.split() for quote in rng.sample(quotes, min(3, len(quotes)))):
                start = rng.randrange(max(1, len(words) - 2))
                yield Case(
                    "part of one", " ".join(words[start : rng.randint(start + 3, start + 12)]), messages
                )
            with_digits = [quote for quote in quotes if re.search(r"\d", quote[3:])]
            for quote in rng.sample(with_digits, min(3, len(with_digits))):
                at = rng.choice([match.start() for match in re.finditer(r"\d", quote) if match.start() >= 3])
                wrong = f"{quote[:at]}{(int(quote[at]) + rng.randint(1, 9)) % 10}{quote[at + 1 :]}"
                if wrong.lower().replace(" ", "") not in whole.replace(" ", ""):
                    yield Case("wrong digit", wrong, messages)


def _quotes(messages: list[Json]) -> dict[str, list[str]]:
    quotes: dict[str, Any] = {"tool field": {}, "system sentence": {}, "other sentence": {}}
    for message in messages:
        if message["role"] == "tool":
            quotes["tool field"] |= dict.fromkeys(
                re.findall(r'"\w+": (?:"[^"]+"|\d+(?:\.\d+)?)', message["content"])
            )
        else:
            sentences = [each.strip() for each in re.split(r"(?<=[.!?]) +|\n", message["content"])]
            kind = "system sentence" if message["role"] == "system" else "other sentence"
            quotes[kind] |= dict.fromkeys(each for each in sentences if len(each.split()) >= 5)
    return {kind: list(found) for kind, found in quotes.items()}
