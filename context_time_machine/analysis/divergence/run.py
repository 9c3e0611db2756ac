"""A session as divergence sees it: each agent's steps, with their messages free of noise."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from context_time_machine.analysis.contexts.messages import Message, ToolDefinition
from context_time_machine.analysis.divergence.canonical import canonical
from context_time_machine.analysis.divergence.timestamps import RunClock, without_stamps
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.user_patterns import UserPattern, replace_spans
from context_time_machine.history.carryover import carryover
from context_time_machine.history.shared_list import SharedList, SharedListBuilder
from context_time_machine.providers.neutral import Part
from context_time_machine.providers.shapes import as_dict

# They say how to deliver, bill or file a reply, or where the history is kept. The model never sees them.
_UNSEEN_PARAMETERS = {
    *("stream", "stream_options", "background", "service_tier", "metadata", "user", "store"),
    *("safety_identifier", "prompt_cache_key", "prompt_cache_retention", "cache_control"),
    *("previous_response_id", "conversation", "thread", "container"),
}


@dataclass(eq=False, slots=True)
class ContextElement:
    """A message, a tool definition or a parameter. Both runs share one object for the same text."""

    role: str
    # Its words, and then its calls. Thinking is kept apart: no two runs think alike.
    prose: str
    calls: tuple[tuple[str, str], ...] = ()
    thinking: str = ""
    _key: int | None = None

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.prose, self.actions]))

    @property
    def actions(self) -> str:
        return "\n".join(f"{name}({arguments})" for name, arguments in self.calls)

    @property
    def key(self) -> int:
        """Equal for texts that differ in timestamps at most."""
        if self._key is None:
            self._key = hash((self.role, without_stamps(self.text)))
        return self._key

    @property
    def words(self) -> Counter[str]:
        return _words_in(self.text)


_Settings = tuple[list[tuple[str, ContextElement]], dict[str, ContextElement]]


@lru_cache(maxsize=256)
def _words_in(text: str) -> Counter[str]:
    """Few are kept, since they take many times the memory of the text."""
    return Counter(re.findall(r"\w+", text.lower()))


class ElementReader:
    """Reads both runs. What `ignore` matches is left out."""

    def __init__(self, ignore: list[UserPattern]) -> None:
        self._ignore = ignore
        self._known: dict[tuple[object, ...], ContextElement] = {}
        self._by_item: dict[Message | ToolDefinition, ContextElement] = {}
        self._arguments: dict[str, str] = {}
        self._settings: tuple[object, _Settings] = (None, ([], {}))

    def messages(self, messages: Iterable[Message]) -> list[ContextElement]:
        known = self._by_item
        return [
            known.get(message) or known.setdefault(message, self._message(message)) for message in messages
        ]

    def settings(self, turn: Turn) -> _Settings:
        """The tool definitions, in order, and the parameters. Steps in a row share them if they can."""
        context = turn.context
        spelled = [
            (name, json.dumps(value, ensure_ascii=False))
            for name, value in sorted((context.parameters | {"model": context.model}).items())
            if name not in _UNSEEN_PARAMETERS and value is not None
        ]
        if self._settings[0] != (context.tools, spelled):
            tools = [(tool.name, self._by_item.get(tool) or self._tool(tool)) for tool in context.tools]
            parameters = {name: self._said("parameter", self.clean(text)) for name, text in spelled}
            self._settings = (context.tools, spelled), (tools, parameters)
        return self._settings[1]

    def arguments(self, text: str) -> str:
        known = self._arguments
        return known.get(text) or known.setdefault(text, self.clean(text) or "{}")

    def _tool(self, tool: ToolDefinition) -> ContextElement:
        fields = {name: value for name, value in as_dict(tool.definition).items() if name != "cache_control"}
        return self._by_item.setdefault(
            tool, self._said("tool definition", self.clean(json.dumps(fields or tool.text)))
        )

    def _message(self, message: Message) -> ContextElement:
        def text_of(part: Part) -> str:
            return ("[error] " if part.is_error else "") + self.clean(part.text)

        parts, name = message.parts, None if message.is_tool_result else message.utterance.name
        prose = "\n".join(text_of(part) for part in parts if part.kind not in ("tool_call", "thinking"))
        return self._said(
            "tool" if message.is_tool_result else message.role.value,
            f"{name}: {prose}" if name else prose,
            tuple(
                sorted(
                    (part.name or "", self.arguments(part.text)) for part in parts if part.kind == "tool_call"
                )
            ),
            "\n".join(part.text for part in parts if part.kind == "thinking"),
        )

    def clean(self, text: str) -> str:
        """A pattern may be written for the text as it is shown, or as it was sent."""
        shown = canonical(text)
        if as_sent := [rule for rule in self._ignore if not rule.matches(shown) and rule.matches(text)]:
            shown = canonical(_without(as_sent, text))
        return _without(self._ignore, shown)

    def _said(
        self, role: str, prose: str, calls: tuple[tuple[str, str], ...] = (), thinking: str = ""
    ) -> ContextElement:
        fields = (role, prose, calls, thinking)
        return self._known.get(fields) or self._known.setdefault(fields, ContextElement(*fields))


@dataclass(eq=False, slots=True)
class ComparedStep:
    """One context. `turns` are all the steps in a row that sent it: the first, and its retries."""

    turns: list[Turn]
    previous: "ComparedStep | None" = field(repr=False)
    tools: list[tuple[str, ContextElement]]
    parameters: dict[str, ContextElement]
    # What came and went since the previous step.
    fresh: list[ContextElement]
    lost: list[ContextElement]
    messages: SharedList[ContextElement]
    _reader: ElementReader
    _reply: list[ContextElement] | None = None

    @property
    def number(self) -> int:
        return self.turns[0].turn_number

    @property
    def reply(self) -> list[ContextElement]:
        if self._reply is None:
            self._reply = self._reader.messages(self.turns[-1].reply)
        return self._reply

    def is_fresh(self, position: int) -> bool:
        said = self.messages[position]
        return said in self.fresh and self.messages[position:].to_list().count(said) <= self.fresh.count(said)


class ComparedRun:
    def __init__(self, turns: list[Turn], reader: ElementReader) -> None:
        self.reader = reader
        self.agents: dict[str, list[ComparedStep]] = {}
        self.hides_history = False
        self._latest: dict[str, tuple[SharedList[Message], SharedList[ContextElement]]] = {}
        self._list_builder = SharedListBuilder[ContextElement]()
        for turn in turns:
            self._add(turn)
        times = [turn.timestamp.timestamp() for turn in turns] or [0]
        self.clock = RunClock(min(times), max(times))

    def _add(self, turn: Turn) -> None:
        agent, messages = turn.agent_name, turn.context.shared_list
        self.hides_history |= turn.context.hides_history
        steps = self.agents.setdefault(agent, [])
        previous = steps[-1] if steps else None
        earlier, before = self._latest.get(agent, (SharedList(), SharedList()))
        if messages.begins_with(earlier):
            fresh, lost = self._read(messages[len(earlier) :]), list[ContextElement]()
            history = self._list_builder.shared_list(fresh, before)
        else:
            history = self._list_builder.shared_list(self._read(messages))
            fresh, lost = _fresh_and_lost(before, history)
        self._latest[agent] = messages, history
        tools, parameters = self.reader.settings(turn)
        if previous and _is_retry(previous, history, tools, parameters):
            previous.turns.append(turn)
        else:
            steps.append(ComparedStep([turn], previous, tools, parameters, fresh, lost, history, self.reader))

    def _read(self, messages: SharedList[Message]) -> list[ContextElement]:
        in_order = _in_call_order(messages) if messages.total(_has_parallel_calls) else messages.to_list()
        return self.reader.messages(in_order)


def _without(patterns: list[UserPattern], text: str) -> str:
    for pattern in patterns:
        text = replace_spans(text, pattern.spans(text), "<ignored>")
    return text


def _is_retry(
    previous: ComparedStep,
    history: SharedList[ContextElement],
    tools: list[tuple[str, ContextElement]],
    parameters: dict[str, ContextElement],
) -> bool:
    if (len(previous.messages), previous.tools, previous.parameters) != (len(history), tools, parameters):
        return False
    pairs = zip(reversed(previous.messages), reversed(history), strict=True)
    return all(old.key == new.key for old, new in pairs)


def _fresh_and_lost(
    before: SharedList[ContextElement], after: SharedList[ContextElement]
) -> tuple[list[ContextElement], list[ContextElement]]:
    """Of a message that recurs, the last copies are the fresh ones and the first are the lost."""
    carried = carryover(before, after)
    came, went = Counter(after[at].key for at in carried.came), Counter(before[at].key for at in carried.gone)
    return _first_of(came - went, reversed(after))[::-1], _first_of(went - came, before)


def _first_of(wanted: Counter[int], messages: Iterable[ContextElement]) -> list[ContextElement]:
    """So many messages with each key."""
    found: list[ContextElement] = []
    total = wanted.total()
    for message in messages:
        if len(found) == total:
            break
        if wanted.get(message.key):
            wanted[message.key] -= 1
            found.append(message)
    return found


def _has_parallel_calls(message: Message) -> bool:
    return len(message.parts) > 1 and len(message.call_ids) > 1


@lru_cache(maxsize=4096)
def _order_of_calls(message: Message) -> dict[str | None, int]:
    calls = [part for part in message.parts if part.kind == "tool_call"]
    calls.sort(key=lambda part: (part.name or "", canonical(part.text)))
    return {part.call_id: at for at, part in enumerate(calls)}


def _in_call_order(messages: Iterable[Message]) -> Iterator[Message]:
    """Without ids, only their order ties results to parallel calls, which finish in any order."""
    order: dict[str | None, int] = {}
    results: list[Message] = []
    for message in (*messages, None):
        if message and message.is_tool_result and len(order) > 1:
            results.append(message)
            continue
        if results:
            yield from sorted(
                results, key=lambda result: order.get(min(result.call_ids, default=None), len(order))
            )
            results = []
        if message:
            order = _order_of_calls(message) if _has_parallel_calls(message) else {}
            yield message
