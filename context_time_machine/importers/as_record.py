"""Lay an imported run out as a record, so that whatever reads records reads it too."""

import time
from array import array
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import chain, count, islice
from typing import Any

from context_time_machine._version import __version__
from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.history import Histories, History
from context_time_machine.importers.memory_record import VALUE_FIELDS, Ranges, RecordContents, RunIdentity
from context_time_machine.importers.naming import is_unique
from context_time_machine.importers.run import ImportedRun, ImportedStep, LoggedCall, Remark, ToolUse
from context_time_machine.importers.spool import SpillDict
from context_time_machine.importers.translation.usage import usage_fields
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.first_prompt import first_prompt
from context_time_machine.providers.shapes import as_dict, as_list, as_text
from context_time_machine.records.format.message_pool import LONG_RUN, MOST_RANGES, START
from context_time_machine.records.format.metadata import Metadata, Totals, format_time
from context_time_machine.records.format.outcome import read_outcome
from context_time_machine.records.format.payloads import digest
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.values.encoder import encode_value


class _NoMasks(Redactor):
    """Masks are made when the record is stored."""

    def mask_credential(self, value: str) -> str:
        return value


_NO_MASKS = _NoMasks(b"")


def as_record(
    run: ImportedRun, format: str, histories: Histories, model: str | None
) -> tuple[Metadata, RecordContents, RunIdentity]:
    """Its id comes from what the run holds, not from the file's name or encoding."""
    layout = _Layout(histories, model)
    for happening in run.happenings:
        if isinstance(happening, ImportedStep):
            layout.add_step(happening)
        elif isinstance(happening, ToolUse):
            layout.add_tool(happening)
        else:
            layout.add_remark(happening)
    contents, times, now = layout.contents, layout.times, time.time()
    contents.started, ended = min(times, default=now), max(times, default=now)
    if run.prompt:
        contents.prompt_offset = contents.spool.put(run.prompt)
    layout.totals.steps, layout.totals.events = len(contents.steps), len(contents.events)
    # As it will be read back, since a log may give a score such as NaN.
    outcome = read_outcome(run.outcome.to_dict() if run.outcome else None)
    metadata = Metadata(
        id=f"import-{_fingerprint([format, run.id, run.metadata, run.error], times, contents)}",
        name=run.name or "",
        made_by="import",
        started_at=format_time(contents.started),
        ended_at=format_time(ended) if ended > contents.started else None,
        imported_at=format_time(now),
        status="failed" if run.error else "completed",
        error=_error(run.error) if run.error else None,
        outcome=outcome.to_dict() if outcome else None,
        totals=layout.totals,
        recorder=__version__,
        source={"format": format, "path": None, "notes": run.notes, "metadata": run.metadata, "model": model},
    )
    identity = RunIdentity(
        run.id,
        run.name,
        is_timed=bool(times),
        has_prompt=bool(run.prompt),
        is_trace=layout.has_call_ids,
        has_gaps=layout.has_gaps,
        kin=run.kin,
    )
    return metadata, contents, identity


class _Layout:
    def __init__(self, histories: Histories, model: str | None) -> None:
        self._given_model = {"model": model} if model else {}
        self.contents, self.totals, self.times = RecordContents(histories.spool), Totals(), array("d")
        self.has_call_ids = self.has_gaps = False
        self._histories = histories
        self._calls = count(1)
        self._placer = Placer(self.contents)
        # What has no time of its own takes the latest one.
        self._clock: float | None = None
        self._tools: dict[str, tuple[list[Any], Ranges]] = {}

    def add_step(self, step: ImportedStep) -> None:
        contents = self.contents
        number = len(contents.steps) + 1 if step.number is None else step.number
        lists = {FAMILIES[step.api].history_field: self._placer.ranges(step.history)}
        for name in FAMILIES[step.api].tool_fields:
            if tools := as_list(step.parameters.get(name)):
                lists[name] = self._tool_ranges(name, tools)
        start = {"step": number, "api": step.api, "method": "POST", "url": "", "logged": step.facts.to_dict()}
        call = self._start("request", step, start)
        contents.steps.append(number)
        parameters = step.parameters | self._given_model | dict.fromkeys(lists)
        contents.snapshots.append((self._histories.offset_of(parameters), lists))
        call_hash = digest(jsonio.dumps([step.started, step.parameters.get("model")]))
        contents.call_hashes.append(int.from_bytes(call_hash[:8]))
        contents.call_ids.append(_call_id(step))
        self.has_call_ids |= bool(step.id)
        self.has_gaps |= step.facts.lacks_history or step.facts.lacks_reply
        if len(contents.steps) == 1:
            prompt = first_prompt(step.api, map(self._histories.value, step.history.held()))
            contents.prompt_offset = contents.spool.put(prompt)
        if step.reply is None and not (step.usage or step.error):
            return
        ending: Json = {} if step.error else {"status": 200}
        if step.reply is not None:
            contents.bodies.append(contents.spool.write(jsonio.dumps(step.reply)))
            ending["body"] = len(contents.bodies)
            if isinstance(step.reply.get("id"), str):
                ending["reply_id"] = step.reply["id"]
        if step.usage:
            ending |= usage_fields(step.usage)
            self.totals.input_tokens += step.usage.input_tokens
            self.totals.output_tokens += step.usage.output_tokens
        self._end("response", call, step, ending)

    def add_tool(self, tool: ToolUse) -> None:
        given = tool.arguments
        named = given if isinstance(given, dict) else {} if given in (None, "") else {"input": given}
        arguments = {name: encode_value(value, _NO_MASKS) for name, value in named.items()}
        call = self._start("tool_start", tool, {"name": tool.name, "arguments": arguments})
        # A command that fails has both an error and its output.
        has_result = not tool.error or tool.result not in (None, tool.error)
        self._end(
            "tool_end", call, tool, {"result": encode_value(tool.result, _NO_MASKS)} if has_result else {}
        )

    def add_remark(self, remark: Remark) -> None:
        self._note_times(remark.started)
        self._add("note", remark.started, {"kind": "logged", "text": remark.text})

    def _start(self, type: str, what: LoggedCall, fields: Json) -> int:
        self._note_times(what.started, what.ended)
        call = next(self._calls)
        self._add(
            type, what.started, {"call": call, **fields} | ({"agent": what.agent} if what.agent else {})
        )
        return call

    def _end(self, type: str, call: int, what: LoggedCall, fields: Json) -> None:
        timing: Json = {"duration": 0, "untimed": True}
        if what.started is not None and what.ended is not None and what.ended >= what.started:
            timing = {"duration": round(what.ended - what.started, 6)}
        elif what.duration is not None:
            timing = {"duration": round(what.duration, 6)}
        outcome = {"outcome": "error", "error": _error(what.error)} if what.error else {"outcome": "complete"}
        self._add(type, what.ended, {"call": call, **outcome, **timing, **fields})

    def _add(self, type: str, moment: float | None, fields: Json) -> None:
        self._clock = self._clock if moment is None else moment
        values = {name: fields[name] for name in VALUE_FIELDS if name in fields}
        event = {"type": type, "time": self._clock, **fields, **dict.fromkeys(values)}
        self.contents.events.append((event, self.contents.spool.put(values) if values else None))

    def _note_times(self, *moments: float | None) -> None:
        self.times.extend(moment for moment in moments if moment is not None)

    def _tool_ranges(self, name: str, tools: list[Any]) -> Ranges:
        if name not in self._tools or self._tools[name][0] is not tools:
            self._tools[name] = (tools, self._placer.ranges(self._histories.empty.plus(tools)))
        return self._tools[name][1]


def _call_id(step: ImportedStep) -> int:
    """A step that only stands for messages not yet sent has none."""
    reply_id = as_text(as_dict(step.reply).get("id"))
    was_made = step.reply is not None or step.usage or step.error
    id = step.id or (reply_id if is_unique(reply_id) else step.started if was_made else None)
    return 0 if id is None else int.from_bytes(digest(jsonio.dumps(id))[:8])


def _error(message: str) -> Json:
    return {"type": "Error", "message": message}


def _fingerprint(about: list[Any], times: Iterable[float], contents: RecordContents) -> str:
    hashed = blake2b(digest_size=6)
    for piece in _hashed_pieces(about, times, contents):
        hashed.update(piece)
    return hashed.hexdigest()


def _hashed_pieces(about: list[Any], times: Iterable[float], contents: RecordContents) -> Iterator[bytes]:
    """Stored records are known by these very bytes. They open with `[[*about, times], links]` as JSON."""
    yield jsonio.dumps([about]).removesuffix(b"]]") + b",["
    yield from _spelled_items(times)
    yield b"]],["
    yield from _spelled_items(zip(contents.afters, contents.holders, strict=True))
    yield b"]]"
    yield from (contents.message(line) for line, holder in enumerate(contents.holders) if 0 < line == holder)
    yield from map(contents.spool.read, contents.bodies)
    for request, lists in contents.snapshots:
        yield contents.spool.read(request)
        yield jsonio.dumps({name: [*chain(*ranges)] for name, ranges in lists.items()})
    for index in range(len(contents.events)):
        yield jsonio.dumps(contents.fields(index) | {"time": None})


def _spelled_items(items: Iterable[Any]) -> Iterator[bytes]:
    rest, separator = iter(items), b""
    while some := list(islice(rest, 4096)):
        yield separator + jsonio.dumps(some)[1:-1]
        separator = b","


class Placer:
    """Gives each message of a run's histories its line, so that a history becomes a few ranges.

    A message is known by its offset in the spool.
    """

    def __init__(self, contents: RecordContents) -> None:
        self._contents = contents
        self._by_link: SpillDict[int, Ranges] = SpillDict()
        # By message: the line that holds it, and the latest that places it.
        self._known: SpillDict[int, tuple[int, int]] = SpillDict()
        # The lines that place a message again, by the line before and the holder.
        self._repeats: SpillDict[tuple[int, int], int] = SpillDict()

    def ranges(self, history: History) -> Ranges:
        links, ends, messages = array("q"), array("q"), array("q")
        link, placed = history.link, None
        while link and (placed := self._by_link.get(link)) is None:
            links.append(link)
            ends.append(len(messages))
            link, offsets, _ = history.store.links[link]
            messages.extend(reversed(offsets))
        messages.reverse()
        ranges, start = placed or ((START, 0),), 0
        for link, from_end in zip(reversed(links), reversed(ends), strict=True):
            for at in range(start, start := len(messages) - from_end):
                ranges = self._extended(ranges, messages, at)
            self._by_link[link] = ranges
        return ranges

    def _extended(self, ranges: Ranges, messages: Sequence[int], at: int) -> Ranges:
        last, length = ranges[-1]
        line = self._line_after(last, messages[at])
        # A window that slides would otherwise place all of its messages again at every step.
        if not line and len(ranges) < MOST_RANGES and (run := self._long_run(messages[at : at + LONG_RUN])):
            return (*(ranges if length else ()), (run, 1))
        return (*ranges[:-1], (line or self._place(messages[at], last), length + 1))

    def _line_after(self, line: int, message: int) -> int | None:
        if (known := self._known.get(message)) is None:
            return None
        return known[0] if self._contents.afters[known[0]] == line else self._repeats.get((line, known[0]))

    def _long_run(self, messages: Sequence[int]) -> int | None:
        """The line at which these messages stand in a row already."""
        if len(messages) < LONG_RUN or (known := self._known.get(messages[0])) is None:
            return None
        line: int | None = known[1]
        for message in messages[1:]:
            line = line and self._line_after(line, message)
        return line and known[1]

    def _place(self, message: int, after: int) -> int:
        contents = self._contents
        line = len(contents.afters)
        holder, _ = self._known.get(message) or (line, line)
        self._known[message] = (holder, line)
        if holder != line:
            self._repeats[after, holder] = line
        contents.afters.append(after)
        contents.holders.append(holder)
        contents.messages.append(message)
        return line
