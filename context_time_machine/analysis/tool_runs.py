"""Recorded tool calls, and the step that each event belongs to."""

from typing import Any

from context_time_machine.analysis.system_calls import SystemCall
from context_time_machine.providers.shapes import as_dict
from context_time_machine.records.events import Call, Event
from context_time_machine.records.jsonio import Json
from context_time_machine.records.reader import Record
from context_time_machine.records.value_decoder import decode_value, describe_exception


class ToolRun:
    """Values come back as plain Python data, with stand-ins for the agent's own classes."""

    def __init__(self, record: Record, call: Call, step: int | None) -> None:
        self._record = record
        self._call = call
        self._ending = call.end.fields if call.end else {}
        self.step = step
        self.name: str = call.start.fields["name"]
        self.status: str = self._ending.get("outcome", "unfinished")
        self.duration: float | None = None if "untimed" in self._ending else self._ending.get("duration")
        self.error = describe_exception(self._ending["error"]) if "error" in self._ending else None

    @property
    def arguments(self) -> dict[str, Any]:
        return {name: decode_value(value) for name, value in self._encoded_arguments().items()}

    @property
    def result(self) -> Any:
        return decode_value(self._encoded_result())

    @property
    def yielded(self) -> list[Any]:
        return [decode_value(value) for value in self._encoded_yields()]

    @property
    def system_calls(self) -> list[SystemCall]:
        """Its own. Those of a tool that it called are that tool's."""
        calls = self._record.system_calls_by_tool.get(self._call.start.fields["call"], [])
        return [SystemCall(self._record, call) for call in calls]

    @property
    def traceback(self) -> str:
        return str(self._ending.get("error", {}).get("traceback", ""))

    def to_dict(self) -> Json:
        """Values stay in the record's encoding, which is plain JSON wherever the value was."""
        return {
            "name": self.name,
            "status": self.status,
            "duration": self.duration,
            "arguments": {name: _unwrapped(value) for name, value in self._encoded_arguments().items()},
            "result": _unwrapped(self._encoded_result()),
            "yielded": [_unwrapped(value) for value in self._encoded_yields()],
            "error": self.error,
            "system_calls": [call.to_dict() for call in self.system_calls],
        }

    def _encoded_arguments(self) -> Json:
        return as_dict(self._record.value(self._call.start, "arguments"))

    def _encoded_result(self) -> Any:
        return self._call.end and self._record.value(self._call.end, "result")

    def _encoded_yields(self) -> list[Any]:
        return [self._record.value(event, "value") for event in self._call.yields]


def _unwrapped(encoded: Any) -> Any:
    decoded = decode_value(encoded) if as_dict(encoded).get("$") == "json" else None
    return decoded if isinstance(decoded, dict | list) else encoded


def steps_of_events(events: list[Event]) -> list[int | None]:
    """For each event, its step. A tool belongs to the latest reply in its own agent and enclosing tool."""
    steps: list[int | None] = []
    by_call: dict[int, int | None] = {}
    places: dict[int, tuple[Any, Any]] = {}
    latest_reply: dict[tuple[Any, Any], int] = {}
    latest: int | None = None
    for event in events:
        fields = event.fields
        call = fields.get("call", 0)
        if event.type in ("request", "tool_start", "system_call"):
            place = (fields.get("agent"), fields.get("parent"))
            step = fields.get("step", fields.get("polls"))
            if step is not None:
                latest, places[call] = step, place
            options = (step, latest_reply.get(place), by_call.get(fields.get("parent", 0)), latest)
            by_call[call] = next((each for each in options if each is not None), None)
        step = by_call.get(call, latest)
        if event.type == "response" and call in places and step is not None:
            latest_reply[places[call]] = step
        steps.append(step)
    return steps


def show_value(value: Any) -> str:
    try:
        return repr(value)
    except ValueError:
        return "<a value with an integer too long to print>"


def show_arguments(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name}={show_value(value)}" for name, value in arguments.items())
