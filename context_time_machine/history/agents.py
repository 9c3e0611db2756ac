"""Tell apart the conversations that interleave in a run, where `tm.agent` did not name them.

`infer_agents` has the whole record, and so can see which history went on. A fork must decide as each request
is made, so its `AgentIdentity` starts from what `infer_agents` found in the parent.
"""

import json
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.history.alignment import follow, only_look_alike
from context_time_machine.history.conversation import Conversation, Conversations, RequestHistory
from context_time_machine.history.messages import HistoryMessage
from context_time_machine.history.shared_list import SharedList
from context_time_machine.history.similarity import shape_of, shared_prefix, word_similarity
from context_time_machine.providers.neutral import NeutralMessage, Role
from context_time_machine.records.format.events import MAIN

_CANDIDATES = 64
_SHORTEST_TASK = 12

_shape_of = lru_cache(2 * _CANDIDATES)(shape_of)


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


def infer_agents(
    contexts: Iterable[tuple[int, Sequence[HistoryMessage]]],
    reply_of: Callable[[int], Sequence[HistoryMessage]],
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
    contexts: Iterable[tuple[int, Sequence[HistoryMessage]]],
    reply_of: Callable[[int], Sequence[HistoryMessage]],
) -> Iterator[_Thread]:
    recent: deque[int] = deque(maxlen=_CANDIDATES)
    tasks_given = cache(lambda step: _long_arguments(reply_of(step)))
    conversations = Conversations()
    held: list[tuple[_Thread, Sequence[HistoryMessage]]] = []
    for step, messages in contexts:
        thread = _thread_of(step, messages, conversations.of(SharedList.of(messages)))
        if thread.longest == 1:
            said = messages[-1].content
            thread.is_delegated = any(
                task in said and 10 * len(task) > len(said)
                for earlier in recent
                for task in tasks_given(earlier)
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


def _is_aside(before: _Thread, middle: _Thread, messages: Sequence[HistoryMessage], after: _Thread) -> bool:
    """As when a title is asked for under the agent's own prompt."""
    if not before.first or not before.first <= after.first or not before.first <= middle.first:
        return False
    new = [
        message
        for message in messages
        if message.key not in before.first and message.role not in (Role.SYSTEM, Role.ASSISTANT)
    ]
    return len(new) == 1 and new[0].role is Role.USER and new[0].key not in after.first


def _long_arguments(reply: Sequence[HistoryMessage]) -> list[str]:
    values: list[Any] = []
    for part in (part for message in reply for part in message.parts if part.kind == "tool_call"):
        with suppress(ValueError, RecursionError):
            values.append(json.loads(part.text))
    for value in values:
        values += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for text in values if isinstance(text, str) and " " in text and len(text) >= _SHORTEST_TASK]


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
    return is_related(earlier.latest, later.first)


def _is_compacted(earlier: _Thread, later: _Thread) -> bool:
    """The server's summary is of some conversation, whatever became of its prompt."""
    return later.is_compacted


def is_related(one: Conversation, other: Conversation) -> bool:
    """Whether they share enough to be one conversation under two prompts."""
    return one.overlap(other) >= 1 / 3


def is_same_prompt(prompt: str, other: str) -> bool:
    """Apart from the state that an agent may keep in it."""
    return _alike(prompt, other) or _similar(prompt, other)


def _alike(prompt: str, other: str) -> bool:
    """A prompt may hold the time, or a counter."""
    return prompt == other or _shape_of(prompt) == _shape_of(other)


def _similar(prompt: str, other: str) -> bool:
    return word_similarity(prompt.split(), other.split()) >= 0.6


def _gained_a_summary(prompt: str, other: str) -> bool:
    shared = shared_prefix(prompt, other)
    # An agent's earlier summary is replaced, so the word may stand just before the first difference.
    return shared == len(prompt) or (
        shared > len(prompt) / 2 and "summary" in other[max(0, shared - 100) :][:200].lower()
    )


def _thread_of(step: int, messages: Sequence[HistoryMessage], keys: Conversation) -> _Thread:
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
        options = [old for old in recent if old.steps[-1] < thread.steps[0] and continues(old, thread)]
        if options:
            earlier = (
                options[0]
                if len(options) == 1
                else max(
                    options,
                    key=lambda old: (
                        old.latest <= thread.first,
                        old.latest.overlap(thread.first),
                        old.longest,
                    ),
                )
            )
            earlier.absorb(thread)
            recent.remove(earlier)
        else:
            merged.append(earlier := thread)
        recent = [earlier, *recent[:_CANDIDATES]]
    return merged


class SetupChecksums(NamedTuple):
    """Of a request's prompt and tools, 0 for nothing. Being numbers, they are never masked in a record."""

    prompt: int
    # The prompt's first sentence, which stays when a summary or retrieved text is put after it.
    opening: int
    tools: int

    @classmethod
    def of(cls, system: NeutralMessage | None, tool_names: list[str]) -> "SetupChecksums":
        prompt = _shape_of("".join(part.text for part in system.parts) if system else "")
        texts = (prompt, re.split(r"[.:!?\n]", prompt.strip(), maxsplit=1)[0], " ".join(sorted(tool_names)))
        return cls(*(zlib.crc32(text.encode(errors="replace")) for text in texts))


@dataclass
class AgentIdentity:
    """The agent's name, and the set-ups that it and the others of that name, or of none, had in the parent.

    A name from `tm.agent` is enough alone, and comes with no set-ups.
    """

    name: str | None
    own: list[SetupChecksums]
    others: list[SetupChecksums]

    def recognises(
        self, name: str | None, setup: SetupChecksums, history: RequestHistory, earlier: list[RequestHistory]
    ) -> bool:
        """`earlier` are the histories that the agent is known to have sent."""
        if name != self.name or self._is_named_by_user:
            return name == self.name
        if setup in self.own and setup not in self.others:
            return True
        goes_on = any(_goes_on(known, history) for known in earlier)
        is_alike = any(own[1:] == setup[1:] for own in self.own)
        if setup in self.others:
            return is_alike and goes_on
        # New to the parent: the agent has changed a part of its set-up, or this is a side call.
        shares_setup = is_alike or any(
            own.prompt == setup.prompt or own.tools == setup.tools != 0 for own in self.own
        )
        if shares_setup and (goes_on or self.owns(name, history, earlier)):
            return True
        return is_alike and not any(other[1:] == setup[1:] for other in self.others)

    def owns(self, name: str | None, history: RequestHistory, earlier: list[RequestHistory]) -> bool:
        """For a request that has no set-up of its own to go by."""
        if name not in (None, self.name) or self._is_named_by_user:
            return name == self.name
        return any(is_related(known.conversation, history.conversation) for known in earlier)

    def to_dict(self) -> Json:
        return {"name": self.name, "own": list(map(list, self.own)), "others": list(map(list, self.others))}

    @classmethod
    def from_dict(cls, data: Json) -> "AgentIdentity":
        own, others = ([SetupChecksums(*setup) for setup in data[name]] for name in ("own", "others"))
        return cls(data["name"], own, others)

    @property
    def _is_named_by_user(self) -> bool:
        return self.name is not None and not self.own


def _goes_on(earlier: RequestHistory, later: RequestHistory) -> bool:
    """Whether `later` is `earlier`, perhaps trimmed, and then more. A last "ok" in common is not enough."""
    old, new = earlier.messages[earlier.first :], later.messages[later.first :]
    pairs = follow(old, new)
    alike = {b for a, b in pairs.edits.items() if only_look_alike(old[a], new[b])}
    last = pairs.get(len(old) - 1)
    unknown = alike.union(pairs.came).difference(pairs.moves.values())
    return last is not None and all(position > last for position in unknown)
