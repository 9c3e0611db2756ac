"""Recorded calls, as things that the agent is expected to ask for."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, MutableMapping
from typing import TypeVar
from weakref import WeakValueDictionary

from context_time_machine.common.wording import squeeze
from context_time_machine.providers.endpoints import path_and_query
from context_time_machine.providers.shapes import as_text
from context_time_machine.recorder.core.scope import FrameworkName
from context_time_machine.records.format.event_types import StoredHttpCall, StoredToolRun
from context_time_machine.records.format.reader import Record

_LONGEST_LABEL = 80


class RecordedCall(ABC):
    call: StoredHttpCall | StoredToolRun
    step: int | None = None
    is_tool = is_protocol = is_plain = is_live = False
    # The result of a subprocess or a request. It is a protocol call too, and so no tool of the model's.
    is_effect = False
    # Why a tool must be entered.
    enter: str | None = None

    def __init__(self, near_step: int | None) -> None:
        start, end = self.call.start, self.call.end
        # Its own step, or else the latest to have begun.
        self.near_step = near_step
        # Seconds that its thread or task spent on unrecorded work just before it.
        self.lead_time = 0.0
        self.children: list[RecordedCall] = []
        self.is_claimed = False
        self.number, self.place, self.lane = start.call, start.place, start.lane
        self.outcome = end.outcome if end else "unfinished"
        # Positions in the order of events.
        self.start_at = start.number
        self.end_at = end.number if end else math.inf

    @property
    def agent(self) -> str | None:
        start = self.call.start
        return FrameworkName(start.agent) if start.agent and start.agent_from else start.agent

    @property
    def was_abandoned(self) -> bool:
        """The agent walked away from it, and its end was written whenever that was noticed."""
        return self.outcome == "partial"

    @property
    def label(self) -> str:
        if self.step:
            return f"step {self.step}"
        return f"{self._what()} ({f'after step {self.near_step}' if self.near_step else 'before step 1'})"

    @abstractmethod
    def _what(self) -> str: ...

    def descendants(self) -> list["RecordedCall"]:
        found = self.children.copy()
        for recorded_call in found:
            found += recorded_call.children
        return found


C = TypeVar("C", bound=RecordedCall)


class RecordedRequest(RecordedCall):
    call: StoredHttpCall

    def __init__(self, call: StoredHttpCall, near_step: int | None) -> None:
        self.call, self.start, self.end, self.step = call, call.start, call.end, call.start.step
        super().__init__(near_step)

    @property
    def was_abandoned(self) -> bool:
        return super().was_abandoned or bool(self.end and self.end.closed_early)

    def _what(self) -> str:
        return f"{self.start.method} {path_and_query(self.start.url)[0]}"


class RecordedTool(RecordedCall):
    call: StoredToolRun
    is_tool = True

    def __init__(self, call: StoredToolRun, near_step: int | None) -> None:
        self.call, self.start, self.end = call, call.start, call.end
        super().__init__(near_step)
        self.is_protocol, self.is_live = self.start.protocol, self.start.live
        self.is_effect, self.is_plain = self.start.effect is not None, self.start.answers is not None
        self.enter, self.returns = (self.end.enter, self.end.returns) if self.end else (None, None)

    @property
    def has_result(self) -> bool:
        """An effect that was interactive, in the background or too large has none."""
        return bool(self.end and self.end.has_result) or self.outcome == "cancelled"

    def _what(self) -> str:
        if not self.is_effect:
            return f"the tool {self.start.name}"
        arguments = self.start.arguments or {}
        if self.start.effect == "http":
            request = f"{as_text(arguments.get('method'))} {as_text(arguments.get('url'))}"
            return squeeze(request, _LONGEST_LABEL)
        command = arguments.get("command")
        words = command if isinstance(command, list) else [command]
        # A long one is stored elsewhere.
        text = " ".join(word if isinstance(word, str) else "…" for word in words)
        return f"the command `{squeeze(text, _LONGEST_LABEL)}`"


def tools_among(recorded_calls: Iterable[RecordedCall]) -> list[RecordedTool]:
    return [call for call in recorded_calls if isinstance(call, RecordedTool)]


def requests_among(recorded_calls: Iterable[RecordedCall]) -> list[RecordedRequest]:
    return [call for call in recorded_calls if isinstance(call, RecordedRequest)]


def steps_of(calls: Iterable[RecordedCall]) -> list[int]:
    return sorted({call.step for call in calls if call.step})


class RecordedCalls:
    """One step's call can be read alone, since reading all of a long run's holds all its events."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._requests: MutableMapping[int, RecordedRequest] = WeakValueDictionary()
        self._all: list[RecordedCall] | None = None
        self._lock = threading.Lock()

    def of_step(self, step: int) -> RecordedRequest:
        """Its lead time is only known once `all` has been called."""
        call = self._record.attempts[step][0]
        with self._lock:
            return self._requests.setdefault(call.start.number, RecordedRequest(call, step))

    def all(self) -> list[RecordedCall]:
        """In the order in which the calls were made."""
        with self._lock:
            if self._all is None:
                self._all = sorted(self._read().values(), key=lambda recorded_call: recorded_call.number)
            return self._all

    def _read(self) -> dict[int, RecordedCall]:
        record, recorded_calls, step = self._record, dict[int, RecordedCall](), None
        last_seen = {0: record.metadata.started.timestamp()}
        for event in record.events:
            call = record.calls.get(event.call)
            if call is None:
                continue
            lane = call.start.lane
            if event.number == call.start.number:
                recorded_call: RecordedCall
                if isinstance(call, StoredHttpCall):
                    step = call.start.step or step
                    recorded_call = self._requests.setdefault(event.number, RecordedRequest(call, step))
                else:
                    recorded_call = RecordedTool(call, step)
                recorded_call.lead_time = max(0, event.time - last_seen.get(lane, last_seen[0]))
                if parent := recorded_calls.get(call.start.parent or 0):
                    parent.children.append(recorded_call)
                recorded_calls[recorded_call.number] = recorded_call
            last_seen[lane] = event.time
        return recorded_calls
