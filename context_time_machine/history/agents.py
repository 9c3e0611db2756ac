"""Tell apart the conversations that interleave in a record, where `tm.agent` did not name them."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count
from typing import Any

from rapidfuzz.distance import Indel, Prefix

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.conversation import Conversation, Conversations
from context_time_machine.history.shared_list import SharedList
from context_time_machine.providers.neutral import Role
from context_time_machine.records.format.events import MAIN

_CANDIDATES = 64
_SHORTEST_TASK = 12


@dataclass(slots=True, eq=False)
class _Thread:
    steps: list[int]
    first_prompt: str
    prompt: str
    # At its first and latest steps.
    first: Conversation
    latest: Conversation
    longest: int
    # The sizes of all its contexts, in messages.
    weight: int
    # Another agent's tool call gave it its one message.
    is_delegated: bool = False
    # It put one more question to another agent's history, which went on without it.
    is_aside: bool = False
    is_compacted: bool = False
    opens_with_summary: bool = False

    def absorb(self, later: "_Thread") -> None:
        self.steps += later.steps
        self.prompt, self.latest = later.prompt, later.latest
        self.longest = max(self.longest, later.longest)
        self.weight += later.weight

    def shared_with(self, later: "_Thread") -> float:
        both = self.latest.count_shared(later.first)
        return both / max(1, len(self.latest) + len(later.first) - both)


def infer_agents(
    contexts: Iterable[tuple[int, Sequence[Message]]],
    reply_of: Callable[[int], list[Message]],
    taken: set[str],
    label: str | None = None,
) -> dict[int, str]:
    """A name for each step, given in order with its messages.

    `taken` are those of named agents. `label` is the one that a framework gave to all of these steps.
    """
    threads = _merge(_steps(contexts, reply_of), _extends)
    # Surest first, so that a side call cannot claim the thread that it interrupts.
    for continues in (_starts_afresh, _changes_prompt, _is_compacted):
        threads = _merge(threads, continues)
    main = max(threads, key=_claim_to_be_main, default=None)
    others = (thread for thread in threads if thread is not main or (not label and MAIN in taken))
    prefix = f"{label}/" if label else ""
    free = (name for number in count(1) if (name := f"{prefix}side-{number}") not in taken)
    names = dict(zip(others, free, strict=False))
    return {step: names.get(thread, label or MAIN) for thread in threads for step in thread.steps}


def _steps(
    contexts: Iterable[tuple[int, Sequence[Message]]], reply_of: Callable[[int], list[Message]]
) -> Iterator[_Thread]:
    recent: deque[int] = deque(maxlen=_CANDIDATES)
    tasks_given = cache(lambda step: _long_arguments(reply_of(step)))
    conversations = Conversations()
    held: list[tuple[_Thread, Sequence[Message]]] = []
    for step, messages in contexts:
        thread = _thread_of(step, messages, conversations.of(SharedList.of(messages)))
        if thread.longest == 1:
            said = messages[-1].content
            thread.is_delegated = any(
                task in said and 10 * len(task) > len(said) for each in recent for task in tasks_given(each)
            )
        recent.append(step)
        held = [*held[-2:], (thread, messages)]
        if len(held) == 3:
            middle, asked = held[1]
            middle.is_aside = (
                not middle.first <= thread.first
                and _is_aside(held[0][0], middle, asked, thread)
                and thread.first.isdisjoint(message.key for message in reply_of(middle.steps[0]))
            )
        if len(held) > 1:
            yield held[-2][0]
    yield from (thread for thread, _ in held[-1:])


def _is_aside(before: _Thread, middle: _Thread, messages: Sequence[Message], after: _Thread) -> bool:
    """As when a title is asked for under the agent's own prompt."""
    if not before.first or not before.first <= after.first or not before.first <= middle.first:
        return False
    new = [
        message
        for message in messages
        if message.key not in before.first and message.role not in (Role.SYSTEM, Role.ASSISTANT)
    ]
    return len(new) == 1 and new[0].role is Role.USER and new[0].key not in after.first


def _long_arguments(reply: list[Message]) -> list[str]:
    values: list[Any] = []
    for part in (part for message in reply for part in message.parts if part.kind == "tool_call"):
        with suppress(ValueError, RecursionError):
            values.append(json.loads(part.text))
    for value in values:
        values += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [each for each in values if isinstance(each, str) and " " in each and len(each) >= _SHORTEST_TASK]


def _claim_to_be_main(thread: _Thread) -> tuple[bool, bool, int]:
    """A summariser reads more than the agent ever did, and a worker may take more steps."""
    return not (thread.is_delegated or thread.is_aside), thread.longest > 1, thread.weight


def _extends(earlier: _Thread, later: _Thread) -> bool:
    """A prompt that holds the agent's state, such as a plan, changes a little at every step."""
    if earlier.latest.tail not in later.first or later.is_delegated:
        return False
    return _alike(earlier.prompt, later.first_prompt) or (
        later.latest.tail != earlier.latest.tail and _similar(earlier.prompt, later.first_prompt)
    )


def _starts_afresh(earlier: _Thread, later: _Thread) -> bool:
    """As after a compaction. Having no prompt in common is weak evidence, so a lone call fails it."""
    if later.is_delegated:
        return False
    if earlier.prompt and _gained_a_summary(earlier.prompt, later.first_prompt):
        return True
    is_summarised = later.is_compacted or later.opens_with_summary
    is_substantial = is_summarised or len(later.steps) > 1 or len(later.first) == len(earlier.latest)
    return _alike(earlier.prompt, later.first_prompt) and (
        bool(earlier.prompt) or is_substantial or _changes_prompt(earlier, later)
    )


def _changes_prompt(earlier: _Thread, later: _Thread) -> bool:
    return earlier.shared_with(later) >= 1 / 3


def _is_compacted(earlier: _Thread, later: _Thread) -> bool:
    """The server's summary is of some conversation, whatever became of its prompt."""
    return later.is_compacted


def is_same_prompt(prompt: str, other: str) -> bool:
    """Apart from the state that an agent may keep in it."""
    return _alike(prompt, other) or _similar(prompt, other)


def _alike(prompt: str, other: str) -> bool:
    """A prompt may hold the time, or a counter."""
    return prompt == other or _without_digits(prompt) == _without_digits(other)


def _similar(prompt: str, other: str) -> bool:
    return Indel.normalized_similarity(prompt.split(), other.split()) >= 0.6


def _gained_a_summary(prompt: str, other: str) -> bool:
    shared = Prefix.similarity(prompt, other)
    # An agent's earlier summary is replaced, so the word may stand just before the first difference.
    return shared == len(prompt) or (
        shared > len(prompt) / 2 and "summary" in other[max(0, shared - 100) :][:200].lower()
    )


@lru_cache(maxsize=2 * _CANDIDATES)
def _without_digits(prompt: str) -> str:
    return re.sub(r"\d+", "0", prompt)


def _thread_of(step: int, messages: Sequence[Message], keys: Conversation) -> _Thread:
    prompt = messages[0].content if messages and messages[0].role is Role.SYSTEM else ""
    thread = _Thread([step], prompt, prompt, keys, keys, len(keys), len(keys), is_compacted=keys.is_compacted)
    opening = next((message for message in messages if message.role is not Role.SYSTEM), None)
    thread.opens_with_summary = len(keys) > 1 and "summary" in (
        opening.content[:100].lower() if opening else ""
    )
    return thread


def _merge(threads: Iterable[_Thread], continues: Callable[[_Thread, _Thread], bool]) -> list[_Thread]:
    """Join each thread to the one, already over, that it continues and shares most with."""
    merged: list[_Thread] = []
    recent: list[_Thread] = []
    for thread in threads:
        if thread.is_aside:
            merged.append(thread)
            continue
        options = [each for each in recent if each.steps[-1] < thread.steps[0] and continues(each, thread)]
        if options:
            earlier = (
                options[0]
                if len(options) == 1
                else max(
                    options,
                    key=lambda each: (each.latest <= thread.first, each.shared_with(thread), each.longest),
                )
            )
            earlier.absorb(thread)
            recent.remove(earlier)
        else:
            merged.append(earlier := thread)
        recent = [earlier, *recent[:_CANDIDATES]]
    return merged
