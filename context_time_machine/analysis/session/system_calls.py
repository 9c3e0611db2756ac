"""What the agent and its tools did to the world."""

import os
import shlex

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.format.events import SYSTEM_ARGUMENTS, Call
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


def loose_calls(record: Record, step: int | None) -> list[SystemCall]:
    """Those that no recorded tool made, from a step until the next. With None, before the first step."""
    numbers = record.numbers.step_system_calls.get(step, [])
    return [SystemCall(record, record.system_calls[number]) for number in numbers]
