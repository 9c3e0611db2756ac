"""Recorded calls, as things that the agent is expected to ask for."""

import math
import threading
from collections.abc import Iterable, MutableMapping
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import squeeze
from context_time_machine.providers.endpoints import path_and_query
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.recorder.core.scope import FrameworkName
from context_time_machine.records.format.events import Call
from context_time_machine.records.format.reader import Record

_LONGEST_LABEL = 80


@dataclass(eq=False)
class RecordedCall:
    call: Call
    # Its own step, or else the latest to have begun.
    near_step: int | None
    # Seconds that its thread or task spent on unrecorded work just before it.
    lead_time: float = 0
    children: list["RecordedCall"] = field(default_factory=list)
    is_claimed: bool = False

    def __post_init__(self) -> None:
        start, end = self.call.start, self.call.end
        self.start: Json = start.fields
        self.end: Json = end.fields if end else {}
        self.number: int = start.fields["call"]
        self.is_tool = start.type == "tool_start"
        self.is_protocol = "protocol" in start.fields
        # The result of a subprocess or a request. It is a protocol call too, and so no tool of the model's.
        self.is_effect = "effect" in start.fields
        self.is_plain = self.is_tool and "answers" in start.fields
        self.step: int | None = start.fields.get("step")
        self.place = (start.fields.get("agent"), start.fields.get("parent"), start.fields.get("branch", 0))
        self.lane: int = start.fields.get("lane", 0)
        self.outcome: str = self.end.get("outcome", "unfinished")
        # Positions in the order of events.
        self.start_at = start.number
        self.end_at: float = end.number if end else math.inf

    @property
    def agent(self) -> str | None:
        name: str | None = self.start.get("agent")
        return FrameworkName(name) if name and "agent_from" in self.start else name

    @property
    def was_abandoned(self) -> bool:
        """The agent walked away from it, and its end was written whenever that was noticed."""
        return self.outcome == "partial" or bool(self.end.get("closed_early"))

    @property
    def has_result(self) -> bool:
        """An effect that was interactive, in the background or too large has none."""
        return "result" in self.end or self.outcome == "cancelled"

    @property
    def label(self) -> str:
        if self.step:
            return f"step {self.step}"
        when = f"after step {self.near_step}" if self.near_step else "before step 1"
        if self.is_effect:
            return f"{describe_effect(self.start)} ({when})"
        what = self.start["name"] if self.is_tool else f"{self.start['method']} {self.path}"
        return f"{'the tool ' if self.is_tool else ''}{what} ({when})"

    @property
    def path(self) -> str:
        return path_and_query(self.start["url"])[0]

    def descendants(self) -> list["RecordedCall"]:
        found = self.children.copy()
        for recorded_call in found:
            found += recorded_call.children
        return found


def steps_of(calls: Iterable[RecordedCall]) -> list[int]:
    return sorted({call.step for call in calls if call.step})


def describe_effect(start: Json) -> str:
    arguments = as_dict(start.get("arguments"))
    if start["effect"] == "http":
        return squeeze(f"{as_text(arguments.get('method'))} {as_text(arguments.get('url'))}", _LONGEST_LABEL)
    command = arguments.get("command")
    words = command if isinstance(command, list) else [command]
    # A long one is stored elsewhere.
    text = " ".join(word if isinstance(word, str) else "…" for word in words)
    return f"the command `{squeeze(text, _LONGEST_LABEL)}`"


class RecordedCalls:
    """One step's call can be read alone, since reading all of a long run's holds all its events."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._by_number: MutableMapping[int, RecordedCall] = WeakValueDictionary()
        self._all: list[RecordedCall] | None = None
        self._lock = threading.Lock()

    def of_step(self, step: int) -> RecordedCall:
        """Its lead time is only known once `all` has been called."""
        call = self._record.attempts[step][0]
        with self._lock:
            return self._by_number.setdefault(call.start.fields["call"], RecordedCall(call, step))

    def all(self) -> list[RecordedCall]:
        """In the order in which the calls were made."""
        with self._lock:
            if self._all is None:
                self._by_number = self._read()
                self._all = sorted(self._by_number.values(), key=lambda call: call.number)
            return self._all

    def _read(self) -> dict[int, RecordedCall]:
        record, recorded_calls, step = self._record, dict[int, RecordedCall](), None
        last_seen = {0: record.metadata.started.timestamp()}
        for event in record.events:
            call = record.calls.get(event.fields.get("call", 0))
            if call is None:
                continue
            lane = call.start.fields.get("lane", 0)
            if event.number == call.start.number:
                step = event.fields.get("step") or step
                recorded_call = self._by_number.get(event.fields["call"]) or RecordedCall(call, step)
                recorded_call.lead_time = max(0, event.time - last_seen.get(lane, last_seen[0]))
                if parent := recorded_calls.get(event.fields.get("parent", 0)):
                    parent.children.append(recorded_call)
                recorded_calls[recorded_call.number] = recorded_call
            last_seen[lane] = event.time
        return recorded_calls
