"""A session as divergence sees it: each agent's steps, with their messages free of noise."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from context_time_machine.analysis.divergence.canonical import canonical
from context_time_machine.analysis.divergence.timestamps import STAMP, RunClock
from context_time_machine.analysis.messages import Message, ToolDefinition
from context_time_machine.analysis.tally import begins_with
from context_time_machine.analysis.turn import Turn
from context_time_machine.providers.neutral import Part
from context_time_machine.providers.shapes import as_dict

# They say how to deliver, bill or file a reply, or where the history is kept. The model never sees them.
_UNSEEN_PARAMETERS = {
    *("stream", "stream_options", "background", "service_tier", "metadata", "user", "store"),
    *("safety_identifier", "prompt_cache_key", "prompt_cache_retention", "cache_control"),
    *("previous_response_id", "conversation", "thread", "container"),
}


@dataclass(frozen=True, eq=False)
class Said:
    """A message, a tool definition or a parameter. Both runs share one object for the same text."""

    role: str
    # Its words, and then its calls. Thinking is kept apart: no two runs think alike.
    prose: str
    calls: tuple[tuple[str, str], ...] = ()
    thinking: str = ""

    @cached_property
    def text(self) -> str:
        return "\n".join(filter(None, [self.prose, self.actions]))

    @cached_property
    def actions(self) -> str:
        return "\n".join(f"{name}({arguments})" for name, arguments in self.calls)

    @cached_property
    def key(self) -> int:
        """Equal for texts that differ in timestamps at most."""
        return hash((self.role, STAMP.sub("", self.text)))

    @cached_property
    def words(self) -> Counter[str]:
        return Counter(re.findall(r"\w+", self.text.lower()))


class Reader:
    """Reads both runs. What `ignore` matches is left out."""

    def __init__(self, ignore: list[re.Pattern[str]]) -> None:
        self._ignore = ignore
        self._known: dict[tuple[object, ...], Said] = {}
        self._by_item: dict[Message | ToolDefinition, Said] = {}

    def messages(self, messages: list[Message]) -> list[Said]:
        known = self._by_item
        return [known.get(each) or known.setdefault(each, self._message(each)) for each in messages]

    def settings(self, turn: Turn) -> tuple[list[tuple[str, Said]], dict[str, Said]]:
        """The tool definitions, in order, and the parameters."""
        tools = [(tool.name, self._by_item.get(tool) or self._tool(tool)) for tool in turn.context.tools]
        given = turn.context.parameters | {"model": turn.context.model}
        parameters = {
            name: self._said("parameter", self._clean(json.dumps(value, ensure_ascii=False)))
            for name, value in sorted(given.items())
            if name not in _UNSEEN_PARAMETERS and value is not None
        }
        return tools, parameters

    def _tool(self, tool: ToolDefinition) -> Said:
        fields = {name: value for name, value in as_dict(tool.definition).items() if name != "cache_control"}
        return self._by_item.setdefault(
            tool, self._said("tool definition", self._clean(json.dumps(fields or tool.text)))
        )

    def _message(self, message: Message) -> Said:
        def text_of(part: Part) -> str:
            return ("[error] " if part.is_error else "") + self._clean(part.text)

        parts, name = message.parts, None if message.is_tool_result else message.utterance.name
        prose = "\n".join(text_of(each) for each in parts if each.kind not in ("tool_call", "thinking"))
        return self._said(
            "tool" if message.is_tool_result else message.role.value,
            f"{name}: {prose}" if name else prose,
            tuple(
                sorted((each.name or "", text_of(each) or "{}") for each in parts if each.kind == "tool_call")
            ),
            "\n".join(each.text for each in parts if each.kind == "thinking"),
        )

    def _clean(self, text: str) -> str:
        """A pattern may be written for the text as it is shown, or as it was sent."""
        shown = canonical(text)
        if as_sent := [each for each in self._ignore if not each.search(shown) and each.search(text)]:
            shown = canonical(_without(as_sent, text))
        return _without(self._ignore, shown)

    def _said(
        self, role: str, prose: str, calls: tuple[tuple[str, str], ...] = (), thinking: str = ""
    ) -> Said:
        fields = (role, prose, calls, thinking)
        return self._known.get(fields) or self._known.setdefault(fields, Said(*fields))


@dataclass(eq=False)
class Step:
    """One context. `turns` are all the steps in a row that sent it: the first, and its retries."""

    turns: list[Turn]
    previous: "Step | None" = field(repr=False)
    tools: list[tuple[str, Said]]
    parameters: dict[str, Said]
    # What came and went since the previous step.
    fresh: list[Said]
    lost: list[Said]
    # Steps share one list while the context only grows.
    _history: list[Said]
    length: int
    _reader: Reader

    @property
    def number(self) -> int:
        return self.turns[0].turn_number

    @property
    def messages(self) -> list[Said]:
        return self._history[: self.length]

    @cached_property
    def reply(self) -> list[Said]:
        return self._reader.messages(self.turns[-1].reply)

    def is_fresh(self, position: int) -> bool:
        said = self._history[position]
        return self._history[position : self.length].count(said) <= self.fresh.count(said)


class Run:
    def __init__(self, turns: list[Turn], reader: Reader) -> None:
        self._reader = reader
        self.agents: dict[str, list[Step]] = {}
        self.hides_history = False
        self._latest: dict[str, tuple[list[Message], list[Said]]] = {}
        for turn in turns:
            self._add(turn)
        times = [turn.timestamp.timestamp() for turn in turns] or [0]
        self.clock = RunClock(min(times), max(times))

    def _add(self, turn: Turn) -> None:
        agent, messages = turn.agent_name, turn.messages
        self.hides_history |= turn.context.hides_history
        steps = self.agents.setdefault(agent, [])
        previous = steps[-1] if steps else None
        earlier, history = self._latest.get(agent, ([], []))
        if begins_with(messages, earlier):
            fresh, lost = self._reader.messages(list(_in_call_order(messages[len(earlier) :]))), []
            history += fresh
        else:
            before, history = history, self._reader.messages(list(_in_call_order(messages)))
            fresh, lost = _beyond(history, before), _beyond(before[::-1], history)[::-1]
        self._latest[agent] = messages, history
        tools, parameters = self._reader.settings(turn)
        if previous and _is_retry(previous, history, tools, parameters):
            previous.turns.append(turn)
        else:
            steps.append(
                Step([turn], previous, tools, parameters, fresh, lost, history, len(history), self._reader)
            )


def _without(patterns: list[re.Pattern[str]], text: str) -> str:
    for pattern in patterns:
        text = pattern.sub(lambda match: "<ignored>" if match[0] else "", text)
    return text


def _is_retry(
    previous: Step, history: list[Said], tools: list[tuple[str, Said]], parameters: dict[str, Said]
) -> bool:
    is_alike = previous.length == len(history) and (previous.tools, previous.parameters) == (
        tools,
        parameters,
    )
    return is_alike and all(old.key == new.key for old, new in zip(previous.messages, history, strict=True))


def _beyond(these: list[Said], those: list[Said]) -> list[Said]:
    """Of a message that recurs, the last copies."""
    left, found = Counter(each.key for each in those), []
    for each in these:
        left[each.key] -= 1
        if left[each.key] < 0:
            found.append(each)
    return found


def _in_call_order(messages: list[Message]) -> Iterator[Message]:
    """Without ids, only their order ties results to parallel calls, which finish in any order."""
    order: dict[str | None, int] = {}
    results: list[Message] = []
    for message in (*messages, None):
        if message and message.is_tool_result and len(order) > 1:
            results.append(message)
            continue
        if results:
            yield from sorted(
                results, key=lambda each: order.get(min(each.call_ids, default=None), len(order))
            )
            results = []
        if message:
            calls = (
                [part for part in message.parts if part.kind == "tool_call"]
                if len(message.call_ids) > 1
                else []
            )
            calls.sort(key=lambda part: (part.name or "", canonical(part.text)))
            order = {part.call_id: at for at, part in enumerate(calls)}
            yield message
