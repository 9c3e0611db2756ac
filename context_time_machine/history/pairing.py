"""Which call a tool result answers, and the calls and results that a provider would refuse as orphans."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

from context_time_machine.history.carryover import carryover
from context_time_machine.history.messages import HistoryMessage
from context_time_machine.history.shared_list import SharedList
from context_time_machine.providers.body_format import BodyFormat
from context_time_machine.providers.editing import WireMessage
from context_time_machine.providers.neutral import NeutralMessage, Part, Role

T = TypeVar("T")


def calls_in(message: NeutralMessage) -> list[Part]:
    """Those that the agent must answer. A hosted tool's call comes with its result."""
    return [part for part in message.parts if part.kind == "tool_call" and not part.is_hosted]


def results_in(message: NeutralMessage) -> list[Part]:
    is_agents = message.role is not Role.ASSISTANT
    return [part for part in message.parts if part.kind == "tool_result"] if is_agents else []


class CallStore(Protocol[T]):
    def get(self, call_id: str, /) -> T | None: ...
    def __setitem__(self, call_id: str, value: T, /) -> None: ...


class Callers(Generic[T]):
    """Show it the messages in order, each with a value by which its results are to know it.

    An id may be used again, so a result answers the latest call with it. A result with no id answers the
    assistant's message that it follows.
    """

    def __init__(self, by_id: CallStore[T] | None = None) -> None:
        self._by_id: CallStore[T] = {} if by_id is None else by_id
        self._latest: T | None = None

    def read(self, message: NeutralMessage, value: T) -> Iterator[tuple[Part, T]]:
        """The message's results that have a call, each with the value of the message that made it."""
        results = results_in(message)
        callers = [self._by_id.get(part.call_id) if part.call_id else self._latest for part in results]
        for call in calls_in(message):
            if call.call_id:
                self._by_id[call.call_id] = value
        if not results and message.role is not Role.SYSTEM:
            self._latest = value if message.role is Role.ASSISTANT else None
        return ((part, caller) for part, caller in zip(results, callers, strict=True) if caller is not None)


def _call_positions(messages: Iterable[NeutralMessage], start: int = 0) -> dict[int, int]:
    callers = Callers[int]()
    return {
        position: call
        for position, message in enumerate(messages, start)
        for _, call in callers.read(message, position)
    }


def pair_up(entries: Sequence[WireMessage]) -> dict[int, int]:
    """Each result's position to its call's."""
    pairs = _call_positions(entry.said for entry in entries).items()
    return {at: call for at, call in pairs if entries[at].answers is not None and entries[call].calls}


def exchange_at(messages: Sequence[HistoryMessage], position: int) -> range:
    """A message by itself, or the tool calls and results that it is among."""
    start, stop = position, position + 1
    if messages[position].role is not Role.ASSISTANT and not messages[position].is_tool_result:
        return range(start, stop)
    while start and messages[start].role is not Role.ASSISTANT:
        start -= 1
    while stop < len(messages) and messages[stop].role is not Role.ASSISTANT:
        stop += 1
    results = _call_positions((message.utterance for message in messages[start:stop]), start)
    is_among = results and (position == start or position in results)
    return range(start, max(results) + 1) if is_among else range(position, position + 1)


class Unpaired(NamedTuple):
    kind: Literal["call", "result"]
    call_id: str
    name: str | None
    position: int

    def describe(self) -> str:
        if self.kind == "call":
            return f"the tool call {self.call_id} ({self.name}) has no result after it"
        return f"the tool result {self.call_id} has no call before it"


class ToolPairing:
    """One context's orphans. Given an earlier one's, it reads only around what has changed since.

    With `hides_history`, a result's call may be in what the messages do not show.
    """

    def __init__(
        self,
        messages: Sequence[HistoryMessage],
        family: BodyFormat,
        hides_history: bool,
        earlier: "ToolPairing | None" = None,
    ) -> None:
        self._messages = SharedList.of(messages)
        self._wants_results_next = family.wants_results_next
        self._hides_history = hides_history
        self._found: list[Unpaired] = []
        self._waiting: dict[str, list[Unpaired]] = {}
        # For each position reached, 1 if no call before it waits. What follows then stands alone.
        self._is_settled = bytearray([1])
        if earlier and earlier._rules == self._rules:
            for stretch in carryover(earlier._messages, self._messages).stretches:
                self._take_from(earlier, *stretch)
        self._read_to(len(self._messages))

    @property
    def unpaired(self) -> list[Unpaired]:
        waiting = (call for calls in self._waiting.values() for call in calls)
        return sorted([*self._found, *waiting], key=lambda orphan: orphan.position)

    @property
    def _rules(self) -> tuple[bool, bool]:
        return self._wants_results_next, self._hides_history

    def _take_from(self, earlier: "ToolPairing", before: int, after: int, size: int) -> None:
        for offset in range(size):
            self._read_to(after + offset)
            if not self._waiting and earlier._is_settled[start := before + offset]:
                end = earlier._is_settled.rindex(1, start, before + size + 1)
                self._is_settled += earlier._is_settled[start + 1 : end + 1]
                self._found += [
                    orphan._replace(position=orphan.position + after - before)
                    for orphan in earlier._found
                    if start <= orphan.position < end
                ]
                return

    def _read_to(self, end: int) -> None:
        for position in range(len(self._is_settled) - 1, end):
            self._read(self._messages[position].utterance, position)
            self._is_settled.append(not self._waiting)

    def _read(self, message: NeutralMessage, position: int) -> None:
        found, waiting = self._found, self._waiting
        if waiting and message.role is Role.USER and self._wants_results_next:
            found += [call for calls in waiting.values() for call in calls]
            waiting.clear()
        for part in message.parts:
            if part.kind == "tool_call" and part.call_id and not part.is_hosted:
                earlier = waiting.setdefault(part.call_id, [])
                if earlier and earlier[0].position < position:
                    found += earlier
                    earlier.clear()
                earlier.append(Unpaired("call", part.call_id, part.name, position))
            elif part.kind == "tool_result" and part.call_id and waiting.get(part.call_id):
                waiting[part.call_id].pop()
                if not waiting[part.call_id]:
                    del waiting[part.call_id]
            elif part.kind == "tool_result" and part.call_id and message.role is not Role.ASSISTANT:
                found += [] if self._hides_history else [Unpaired("result", part.call_id, None, position)]
