"""Recorded tool calls."""

from typing import Any

from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_dict
from context_time_machine.records.format.event_types import StoredToolRun
from context_time_machine.records.format.reader import Record
from context_time_machine.records.values.decoder import decode_value, describe_exception


class ToolRun:
    """Values come back as plain Python data, with stand-ins for the agent's own classes."""

    def __init__(self, record: Record, call: StoredToolRun) -> None:
        self._record = record
        self._call = call
        end = call.end
        self.step = record.numbers.steps[call.start.number - 1]
        self.name: str = call.start.name
        self.status: str = end.outcome if end else "unfinished"
        self.duration: float | None = end.duration if end and not end.untimed else None
        self.error = describe_exception(end.error) if end and end.error is not None else None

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
        record = self._record
        numbers = record.numbers.tool_system_calls.get(self._call.start.call, [])
        return [SystemCall(record, record.system_calls[number]) for number in numbers]

    @property
    def traceback(self) -> str:
        return str(as_dict(self._call.end and self._call.end.error).get("traceback", ""))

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


def show_value(value: Any) -> str:
    try:
        return repr(value)
    except ValueError:
        return "<a value with an integer too long to print>"


def show_arguments(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name}={show_value(value)}" for name, value in arguments.items())
