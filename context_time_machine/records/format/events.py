"""Index events.jsonl, and read its events when they are asked for."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from sys import intern
from typing import TypeVar, overload

from context_time_machine.common import jsonio
from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.errors import DamagedRecord
from context_time_machine.common.jsonio import Json
from context_time_machine.records.format.content_readers import PayloadReader
from context_time_machine.records.format.event_types import EVENT_TYPES, Event, is_event
from context_time_machine.records.format.lines import damaged, reading

# An agent, and the tool that encloses its call.
_Place = tuple[str | None, int | None]

# The agent that a run starts with, unless it is given a name.
MAIN = "main"

E = TypeVar("E", bound=Event)

_REPEATED = {"type", "api", "method", "url", "key_env", "signature", "agent", "name", "outcome"}
EVENTS_KEPT = 4096


class EventIndex:
    """Which events belong to which call and step. It holds their numbers, and never an event.

    A call is known by the number of the event that starts it.
    """

    def __init__(self) -> None:
        # By call number.
        self.calls: dict[int, int] = {}
        self.system_calls: dict[int, int] = {}
        self.tools: dict[int, int] = {}
        # By step: the SDK's attempts at it, and the later calls that fetched a background reply.
        self.attempts: dict[int, list[int]] = {}
        self.polls: dict[int, list[int]] = {}
        self.agents: dict[int, str | None] = {}
        # By start.
        self.ends: dict[int, int] = {}
        self.yields: dict[int, list[int]] = {}
        self.input_tokens: dict[int, int] = {}
        # Call numbers: a step's tools, its system calls outside them, and each tool's own.
        self.step_tools: dict[int | None, list[int]] = {}
        self.step_system_calls: dict[int | None, list[int]] = {}
        self.tool_system_calls: dict[int, list[int]] = {}
        # For each event, its step. A tool belongs to the latest reply in its own place.
        self.steps: list[int | None] = []
        self.notes: list[int] = []
        # The events that name a snapshot of the workspace.
        self.trees: list[int] = []
        self.output_tokens = 0
        self._call_steps: dict[int | None, int | None] = {}
        self._places: dict[int, _Place] = {}
        self._latest_replies: dict[_Place, int] = {}
        self._latest_step: int | None = None

    def add(self, fields: Json) -> None:
        """Raises TypeError, LookupError or AttributeError if the fields that it needs are malformed."""
        number, kind = len(self.steps) + 1, fields["type"]
        if "tree" in fields:
            self.trees.append(number)
        if kind in ("request", "tool_start", "system_call"):
            self.steps.append(self._start(number, kind, fields))
            return
        call = fields.get("call", 0)
        step = self._call_steps.get(call, self._latest_step)
        self.steps.append(step)
        if kind in ("response", "tool_end") and (start := self.calls.get(call)):
            self.ends[start] = number
            if (usage := fields.get("usage")) is not None:
                self.input_tokens[start] = _whole(usage.get("input_tokens", 0))
                self.output_tokens += _whole(usage.get("output_tokens", 0))
            if step is not None and (place := self._places.pop(call, None)):
                self._latest_replies[place] = step
        elif kind == "system_result" and (start := self.system_calls.get(call)):
            self.ends[start] = number
        elif kind == "tool_yield" and (start := self.calls.get(call)):
            self.yields.setdefault(start, []).append(number)
        elif kind == "note":
            self.notes.append(number)

    def _start(self, number: int, kind: str, fields: Json) -> int | None:
        """Returns the call's step."""
        call, agent, parent = _whole(fields["call"]), fields.get("agent"), fields.get("parent")
        step = fields.get("step", fields.get("polls")) if kind == "request" else None
        if step is not None:
            if not (agent is None or isinstance(agent, str)):
                raise TypeError
            self._latest_step, self._places[call] = _whole(step), (agent, parent)
            if "step" in fields:
                self.attempts.setdefault(step, []).append(number)
                self.agents.setdefault(step, agent)
            else:
                self.polls.setdefault(step, []).append(number)
        elif (step := self._latest_replies.get((agent, parent))) is None:
            step = self._call_steps.get(parent)
        step = self._call_steps[call] = self._latest_step if step is None else step

        if kind != "system_call":
            self.calls[call] = number
            if kind == "tool_start" and "protocol" not in fields:
                self.tools[call] = number
                self.step_tools.setdefault(step, []).append(call)
        else:
            self.system_calls[call] = number
            if parent in self.tools:
                self.tool_system_calls.setdefault(parent, []).append(call)
            else:
                self.step_system_calls.setdefault(step, []).append(call)
        return step


def _whole(value: object) -> int:
    if not isinstance(value, int):
        raise TypeError
    return value


class LazyEvents(Sequence[Event]):
    """Only recent events are kept as objects. A subclass fills `numbers`, and reads an event by its place."""

    def __init__(self) -> None:
        self.numbers = EventIndex()
        self._recent: BoundedDict[int, Event] = BoundedDict(EVENTS_KEPT)

    @abstractmethod
    def _fields(self, at: int) -> Json: ...

    def __len__(self) -> int:
        return len(self.numbers.steps)

    @overload
    def __getitem__(self, at: int) -> Event: ...
    @overload
    def __getitem__(self, at: slice) -> list[Event]: ...
    def __getitem__(self, at: int | slice) -> Event | list[Event]:
        if isinstance(at, slice):
            return [self[index] for index in range(len(self))[at]]
        if known := self._recent.get(at):
            return known
        place = range(len(self))[at]
        fields = self._fields(place)
        return self._recent.put(at, EVENT_TYPES.get(fields["type"], Event)(place + 1, fields))

    def numbered(self, number: int, kind: type[E]) -> E:
        """The index pairs events by their call numbers alone, which damage may have changed."""
        if not isinstance(event := self[number - 1], kind):
            raise self._damaged(f"line {number} has the number of another kind of call")
        return event

    def _damaged(self, cause: str) -> DamagedRecord:
        return DamagedRecord(cause)


class EventLog(LazyEvents):
    """The file as it was when opened, indexed in one pass."""

    def __init__(self, path: Path, payloads: PayloadReader, most: int | None = None) -> None:
        super().__init__()
        self._path = path
        self._payloads = payloads
        with reading(path) as file:
            self._lines = list(islice(file, most))
        add, loads = self.numbers.add, jsonio.loads_fast
        for number, line in enumerate(self._lines, 1):
            try:
                add(loads(line))
            except ValueError:
                # Without its newline, the writer died, or is still writing, in the middle of this line.
                if line.endswith(b"\n"):
                    raise damaged(path, f"line {number} is not JSON") from None
            except (TypeError, LookupError, AttributeError):
                raise damaged(path, f"line {number} is not an event") from None

    def _fields(self, at: int) -> Json:
        fields: Json = jsonio.loads_fast(self._lines[at])
        if not is_event(fields):
            raise self._damaged(f"line {at + 1} is not an event")
        # A tool's other values can be large, and stay as references until someone looks.
        if fields["type"] == "tool_end" and "error" in fields:
            # A lost traceback must not cost the call. It fails again when it is read as a value.
            with suppress(DamagedRecord):
                fields["error"] = self._payloads.resolve(fields["error"])
        # A rerun holds every event, and most repeat these.
        for name in _REPEATED & fields.keys():
            fields[name] = intern(fields[name])
        return fields

    def _damaged(self, cause: str) -> DamagedRecord:
        return damaged(self._path, cause)
