"""What the agent and its tools did to the world."""

import os
import shlex

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.format.event_types import SYSTEM_ARGUMENTS, StoredSystemCall, StoredToolRun
from context_time_machine.records.format.reader import Record
from context_time_machine.records.values.decoder import describe_exception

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

    def __init__(self, record: Record, call: StoredSystemCall) -> None:
        start, end = call.start, call.end
        tool = record.calls.get(start.parent or 0)
        self._cwd = record.metadata.cwd
        self.operation: str = start.operation
        self.arguments: Json = {name: start.fields[name] for name in SYSTEM_ARGUMENTS if name in start.fields}
        self.tool: str | None = tool.start.name if isinstance(tool, StoredToolRun) else None
        self.status: str | None = end.outcome if end else "unfinished" if start.has_result else None
        # An exit code or an HTTP status.
        self.result: int | None = (end.status if end.exit_code is None else end.exit_code) if end else None
        self.error = describe_exception(end.error) if end and end.error is not None else None
        self.duration: float | None = end.duration if end else None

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


def loose_calls(record: Record, step: int | None) -> list[SystemCall]:
    """Those that no recorded tool made, from a step until the next. With None, before the first step."""
    numbers = record.numbers.step_system_calls.get(step, [])
    return [SystemCall(record, record.system_calls[number]) for number in numbers]
