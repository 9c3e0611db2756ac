"""What one agent's context holds as its steps go by, and what leaves it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from context_time_machine.analysis.contexts.messages import Message, ToolDefinition
from context_time_machine.analysis.suspects.missing.words import Keys, keys_in
from context_time_machine.analysis.suspects.run_view import StepView
from context_time_machine.history.carryover import carryover
from context_time_machine.history.shared_list import SharedList
from context_time_machine.providers.neutral import Role

# Agents that call tools in prose give the output back as the user's words.
_OUTPUT = re.compile(
    r"\W*(?:returncode|observation|output|exit ?code|stdout|tool.res|result\b|traceback)", re.I
)


@dataclass(frozen=True, eq=False)
class Told:
    """A message, at the step and the position at which an agent was first given it."""

    message: Message
    step: int
    position: int

    @cached_property
    def source(self) -> Literal["prompt", "user", "result", "reply"]:
        role = self.message.role
        if role in (Role.SYSTEM, Role.ASSISTANT):
            return "prompt" if role is Role.SYSTEM else "reply"
        return "result" if self.message.is_tool_result or _OUTPUT.match(self.message.content) else "user"

    @property
    def description(self) -> str:
        names = {"prompt": "the system prompt", "user": "a user's message", "result": "a tool's result"}
        return names.get(self.source, "a reply")


class HeldContext:
    """Show it one agent's steps in order. Messages are read only when something is looked up."""

    def __init__(self) -> None:
        # False if the model may have been given more than the record shows.
        self.is_known = True
        self.tools: list[ToolDefinition] = []
        self._messages = SharedList[Message]()
        self._counts: Counter[int] = Counter()
        self._told: dict[int, Told] = {}
        self._unread: dict[int, Told] = {}
        self._keys: dict[Told, Keys] = {}
        self._holders: dict[str, dict[Told, None]] = {}
        self._calls: Counter[tuple[str | None, str | None]] = Counter()
        self._media, self._omits_prompt = 0, False
        self.user_messages = 0
        # A log may lack the definitions, and an agent may call its tools in prose.
        self.has_tools = False

    def move_to(self, step: StepView) -> list[tuple[int, Told]]:
        """The messages that have left, each with its last position."""
        context = step.turn.context
        self.is_known = not (context.hides_history or context.is_unlogged or context.has_unknown_deletion)
        if context.is_unlogged:
            return []
        before, after = self._messages, context.sent_shared_list
        self._messages, self.tools = after, context.tools
        self._omits_prompt = bool(context.log and context.log.omits_prompt)
        change = carryover(before, after)
        for position in change.came:
            self._count(after[position], 1)
            if (key := after[position].key) not in self._told:
                self._told[key] = self._unread[key] = Told(after[position], step.number, position)
                self.has_tools = self.has_tools or bool(self.tools) or self._told[key].source == "result"
        return [(at, self._forget(before[at])) for at in change.gone if not self._count(before[at], -1)]

    @property
    def is_all_readable(self) -> bool:
        """False if a value may stand in an image, or in a prompt that the log lacks."""
        return not (self._media or self._omits_prompt)

    def count(self, message: Message) -> int:
        return self._counts[message.key]

    def has_call(self, call_id: str | None, name: str) -> bool:
        return self._calls[call_id, name] > 0

    def has_all(self, keys: Set[str]) -> bool:
        """Whether one message has them all."""
        return next(self.with_all(keys), None) is not None

    def with_all(self, keys: Set[str]) -> Iterator[Told]:
        """The latest first."""
        self._read()
        fewest = min((self._holders.get(key, {}) for key in keys), key=len, default={})
        return (told for told in reversed(fewest) if keys <= self._keys[told])

    def with_any(self, keys: Iterable[str]) -> set[Told]:
        self._read()
        return {told for key in keys for told in self._holders.get(key, ())}

    def from_people(self) -> Iterator[Told]:
        return (told for told in self._told.values() if told.source in ("prompt", "user"))

    def _count(self, message: Message, change: int) -> int:
        self._counts[message.key] += change
        self.user_messages += change * (message.role is Role.USER)
        self._media += change * message.has_media
        for part in message.parts:
            if part.kind == "tool_call":
                self._calls[part.call_id, part.name] += change
        return self._counts[message.key]

    def _forget(self, message: Message) -> Told:
        told = self._told.pop(message.key)
        self._unread.pop(message.key, None)
        for key in self._keys.pop(told, ()):
            del self._holders[key][told]
        return told

    def _read(self) -> None:
        for told in self._unread.values():
            self._keys[told] = keys_in(told.message.content)
            for key in self._keys[told]:
                self._holders.setdefault(key, {})[told] = None
        self._unread.clear()
