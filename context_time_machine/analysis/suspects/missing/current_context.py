"""What one agent's context holds as its steps go by, and what leaves it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from context_time_machine.analysis.actions.failures import is_program_output
from context_time_machine.analysis.contexts.messages import Message, ToolDefinition
from context_time_machine.analysis.suspects.missing.word_keys import Keys, keys_in
from context_time_machine.analysis.suspects.run_view import StepView
from context_time_machine.history.carryover import carryover
from context_time_machine.history.shared_list import SharedList
from context_time_machine.providers.neutral import Role


@dataclass(frozen=True, eq=False)
class GivenMessage:
    """A message, at the step and the position at which an agent was first given it."""

    message: Message
    step: int
    position: int

    @cached_property
    def source(self) -> Literal["prompt", "user", "result", "reply"]:
        role = self.message.role
        if role in (Role.SYSTEM, Role.ASSISTANT):
            return "prompt" if role is Role.SYSTEM else "reply"
        return "result" if self.message.is_tool_result or is_program_output(self.message.content) else "user"

    @property
    def description(self) -> str:
        names = {"prompt": "the system prompt", "user": "a user's message", "result": "a tool's result"}
        return names.get(self.source, "a reply")


class CurrentContext:
    """Show it one agent's steps in order. Messages are read only when something is looked up."""

    def __init__(self) -> None:
        # False if the model may have been given more than the record shows.
        self.is_known = True
        self.tools: list[ToolDefinition] = []
        self._messages = SharedList[Message]()
        self._counts: Counter[int] = Counter()
        self._given: dict[int, GivenMessage] = {}
        self._unread: dict[int, GivenMessage] = {}
        self._keys: dict[GivenMessage, Keys] = {}
        self._holders: dict[str, dict[GivenMessage, None]] = {}
        self._calls: Counter[tuple[str | None, str | None]] = Counter()
        self._media, self._omits_prompt = 0, False
        self.user_messages = 0
        # A log may lack the definitions, and an agent may call its tools in prose.
        self.has_tools = False

    def advance_to(self, step: StepView) -> list[tuple[int, GivenMessage]]:
        """The messages that have left, each with its last position."""
        context = step.turn.context
        self.is_known = not (context.may_hold_more or context.has_unknown_deletion)
        if context.is_unlogged:
            return []
        before, after = self._messages, context.sent_shared_list
        self._messages, self.tools = after, context.tools
        self._omits_prompt = bool(context.log and context.log.omits_prompt)
        change = carryover(before, after)
        for position in change.came:
            self._count(after[position], 1)
            if (key := after[position].key) not in self._given:
                self._given[key] = self._unread[key] = GivenMessage(after[position], step.number, position)
                self.has_tools = self.has_tools or bool(self.tools) or self._given[key].source == "result"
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

    def with_all(self, keys: Set[str]) -> Iterator[GivenMessage]:
        """The latest first."""
        self._read()
        fewest = min((self._holders.get(key, {}) for key in keys), key=len, default={})
        return (given for given in reversed(fewest) if keys <= self._keys[given])

    def with_any(self, keys: Iterable[str]) -> set[GivenMessage]:
        self._read()
        return {given for key in keys for given in self._holders.get(key, ())}

    def from_prompt_or_user(self) -> Iterator[GivenMessage]:
        return (given for given in self._given.values() if given.source in ("prompt", "user"))

    def _count(self, message: Message, change: int) -> int:
        self._counts[message.key] += change
        self.user_messages += change * (message.role is Role.USER)
        self._media += change * message.has_media
        for part in message.parts:
            if part.kind == "tool_call":
                self._calls[part.call_id, part.name] += change
        return self._counts[message.key]

    def _forget(self, message: Message) -> GivenMessage:
        given = self._given.pop(message.key)
        self._unread.pop(message.key, None)
        for key in self._keys.pop(given, ()):
            del self._holders[key][given]
        return given

    def _read(self) -> None:
        for given in self._unread.values():
            self._keys[given] = keys_in(given.message.content)
            for key in self._keys[given]:
                self._holders.setdefault(key, {})[given] = None
        self._unread.clear()
