"""Lay an imported run out as a record, so that whatever reads records reads it too."""

import time
from hashlib import blake2b
from itertools import chain, count
from pathlib import Path
from typing import Any

from context_time_machine._version import __version__
from context_time_machine.analysis.importers.run import EMPTY, History, LoggedCall, Remark, Run, Step, ToolUse
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.family import TOOL_FIELDS
from context_time_machine.providers.shapes import as_list
from context_time_machine.records import jsonio
from context_time_machine.records.jsonio import Json
from context_time_machine.records.memory import NO_MESSAGES, MemoryRecord, Ranges
from context_time_machine.records.metadata import Metadata, format_time
from context_time_machine.records.redaction import Redactor
from context_time_machine.records.value_encoder import encode_value


class _NoMasks(Redactor):
    """Masks are made when the record is stored."""

    def mask_credential(self, value: str) -> str:
        return value


_NO_MASKS = _NoMasks(b"")


def as_record(run: Run, format: str, path: Path | None) -> MemoryRecord:
    """Its id comes from what the run holds, not from the file's name or encoding."""
    times = [
        moment
        for each in run.happenings
        for moment in (each.started, getattr(each, "ended", None))
        if moment is not None
    ]
    now = time.time()
    started = min(times, default=now)
    metadata = Metadata(
        id="",
        name=run.name or run.id or "import",
        made_by="import",
        started_at=format_time(started),
        ended_at=format_time(max(times)) if len(set(times)) > 1 else None,
        imported_at=format_time(now),
        status="failed" if run.error else "completed",
        error=_error(run.error) if run.error else None,
        recorder=__version__,
        source={
            "format": format,
            "path": path and str(path),
            "notes": run.notes,
            "metadata": run.metadata,
        },
    )
    layout = _Layout(MemoryRecord(metadata, path or Path()), started)
    for happening in run.happenings:
        if isinstance(happening, Step):
            layout.add_step(happening)
        elif isinstance(happening, ToolUse):
            layout.add_tool(happening)
        else:
            layout.add_remark(happening)
    layout.record.close()
    metadata.id = f"import-{_fingerprint(layout.record, [format, run.id, run.metadata, run.error, times])}"
    return layout.record


class _Layout:
    def __init__(self, record: MemoryRecord, started: float) -> None:
        self.record = record
        # What has no time of its own takes the latest one.
        self._clock = started
        self._calls, self._steps = count(1), count(1)
        self._placed: dict[History, Ranges] = {EMPTY: NO_MESSAGES}
        self._tools: dict[int, tuple[Any, Ranges]] = {}

    def add_step(self, step: Step) -> None:
        number = next(self._steps) if step.number is None else step.number
        lists = {FAMILIES[step.api].history_field: self._ranges(step.history)}
        for name in TOOL_FIELDS:
            if tools := as_list(step.parameters.get(name)):
                lists[name] = self._tool_ranges(tools)
        self.record.add_snapshot(number, step.parameters, lists)
        start = {"step": number, "api": step.api, "method": "POST", "url": "", "logged": step.facts.to_dict()}
        call = self._start("request", step, start)
        if step.reply is None and not (step.usage or step.error):
            return
        ending: Json = {} if step.error else {"status": 200}
        if step.reply is not None:
            ending["body"] = self.record.add_body(step.reply)
            if isinstance(step.reply.get("id"), str):
                ending["reply_id"] = step.reply["id"]
        if step.usage:
            ending["usage"] = step.usage._asdict()
        self._end("response", call, step, ending)

    def add_tool(self, tool: ToolUse) -> None:
        given = tool.arguments
        named = given if isinstance(given, dict) else {} if given in (None, "") else {"input": given}
        arguments = {name: encode_value(value, _NO_MASKS) for name, value in named.items()}
        call = self._start("tool_start", tool, {"name": tool.name, "arguments": arguments})
        self._end(
            "tool_end", call, tool, {} if tool.error else {"result": encode_value(tool.result, _NO_MASKS)}
        )

    def add_remark(self, remark: Remark) -> None:
        self._add("note", remark.started, {"kind": "logged", "text": remark.text})

    def _start(self, type: str, what: LoggedCall, fields: Json) -> int:
        call = next(self._calls)
        self._add(
            type, what.started, {"call": call, **fields} | ({"agent": what.agent} if what.agent else {})
        )
        return call

    def _end(self, type: str, call: int, what: LoggedCall, fields: Json) -> None:
        timing: Json = {"duration": 0, "untimed": True}
        if what.started is not None and what.ended is not None and what.ended >= what.started:
            timing = {"duration": round(what.ended - what.started, 6)}
        outcome = {"outcome": "error", "error": _error(what.error)} if what.error else {"outcome": "complete"}
        self._add(type, what.ended, {"call": call, **outcome, **timing, **fields})

    def _add(self, type: str, moment: float | None, fields: Json) -> None:
        self._clock = self._clock if moment is None else moment
        self.record.add_event({"type": type, "time": self._clock, **fields})

    def _ranges(self, history: History) -> Ranges:
        unplaced, known = [], history
        while known not in self._placed and known.earlier:
            unplaced.append(known)
            known = known.earlier
        unplaced.reverse()
        grown = self.record.extend(self._placed[known], [each.item for each in unplaced])
        self._placed.update(zip(unplaced, grown, strict=True))
        return self._placed[history]

    def _tool_ranges(self, tools: list[Any]) -> Ranges:
        if id(tools) not in self._tools:
            self._tools[id(tools)] = (tools, self._ranges(EMPTY.plus(tools)))
        return self._tools[id(tools)][1]


def _error(message: str) -> Json:
    return {"type": "Error", "message": message}


def _fingerprint(record: MemoryRecord, more: list[Any]) -> str:
    hashed = blake2b(jsonio.dumps([more, record.links]), digest_size=6)
    for piece in (*record.messages.values(), *record.bodies):
        hashed.update(piece)
    for request, lists in record.snapshots.values():
        # Flat, so that a run whose lists are one range each keeps the id that it is stored under.
        hashed.update(request + jsonio.dumps({name: [*chain(*each)] for name, each in lists.items()}))
    for event in record.events:
        hashed.update(jsonio.dumps(event.fields | {"time": None}))
    return hashed.hexdigest()
