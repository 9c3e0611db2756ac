"""What the agent and its tools did to the world."""

import os
import shlex
from collections.abc import Callable
from functools import cached_property

from context_time_machine.providers.shapes import as_text
from context_time_machine.records.events import SYSTEM_ARGUMENTS, Call
from context_time_machine.records.jsonio import Json
from context_time_machine.records.reader import Record
from context_time_machine.records.value_decoder import describe_exception

_WORDING = {
    "missing": "(no such file)",
    "to": "→ {}",
    "cwd": "(in {})",
    "length": "to {} bytes",
    "mode": "to {}",
    "signal": "with signal {}",
}


class SystemCall:
    """Only a subprocess or a request has a `status`, a `result` and a `duration`."""

    def __init__(self, record: Record, call: Call) -> None:
        fields, ending = call.start.fields, call.end.fields if call.end else {}
        tool = record.calls.get(fields.get("parent", 0))
        self._cwd = record.metadata.cwd
        self.operation: str = fields["operation"]
        self.arguments: Json = {name: fields[name] for name in SYSTEM_ARGUMENTS if name in fields}
        self.tool: str | None = tool.start.fields.get("name") if tool else None
        self.status: str | None = ending.get("outcome", "unfinished" if fields.get("has_result") else None)
        # An exit code or an HTTP status.
        self.result: int | None = ending.get("exit_code", ending.get("status"))
        self.error = describe_exception(ending["error"]) if "error" in ending else None
        self.duration: float | None = ending.get("duration")

    def to_dict(self) -> Json:
        names = ("operation", "arguments", "status", "result", "error", "duration")
        return {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        return f"{self.operation} {self.subject}" if self.arguments else self.operation

    def __repr__(self) -> str:
        return f"SystemCall({str(self)!r})"

    @property
    def subject(self) -> str:
        """The arguments in a line. This and what follows are for this package, not part of the public API."""
        shown = []
        for name, value in self.arguments.items():
            text = shlex.join(map(as_text, value)) if isinstance(value, list) else as_text(value)
            if name in ("path", "to", "cwd", "database") and self._cwd:
                text = "." if text == self._cwd else text.removeprefix(self._cwd + os.sep)
            shown.append(_WORDING.get(name, "{}").format(text))
        return " ".join(shown)

    @property
    def outcome(self) -> str:
        if self.result is not None:
            return f"{'HTTP' if self.operation == 'http' else 'exit'} {self.result}"
        return self.error or ("no result seen" if self.status == "unfinished" else "")

    @property
    def has_failed(self) -> bool:
        return self.status == "error" or (
            (self.result or 0) >= 400 if self.operation == "http" else bool(self.result)
        )


class LooseCalls:
    """The system calls that no recorded tool made, by the step that they follow."""

    def __init__(self, record: Record, event_steps: Callable[[], list[int | None]]) -> None:
        self._record = record
        self._event_steps = event_steps

    def after(self, step: int | None) -> list[SystemCall]:
        """With None, those before the first step."""
        return [SystemCall(self._record, call) for call in self._by_step.get(step, [])]

    @cached_property
    def _by_step(self) -> dict[int | None, list[Call]]:
        by_step: dict[int | None, list[Call]] = {}
        for call in self._record.system_calls_by_tool.get(None, []):
            by_step.setdefault(self._event_steps()[call.start.number - 1], []).append(call)
        return by_step
