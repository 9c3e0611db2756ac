"""OpenCode's exported sessions: messages made of parts, with each tool's result inside its call."""

import heapq
from collections.abc import Iterator
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.place import Place, first_objects
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.run import Happening, ImportedRun, Remark, ToolUse
from context_time_machine.importers.transcripts import chat_messages as chat
from context_time_machine.importers.transcripts.transcript import Transcript, without_input
from context_time_machine.importers.translation.usage import billed_as, read_counts
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.format.import_provenance import LACKS_CALLS

# What OpenCode sends in place of a part or a result.
_STAND_INS = {
    "compaction": "What did we do so far?",
    "subtask": "The following tool was executed by the user",
}
_CLEARED, _INTERRUPTED = "[Old tool result content cleared]", "[Tool execution was interrupted]"
# The contents of these are in text parts of their own.
_INLINED_FILES = ("text/plain", "application/x-directory")
_NEVER_SENT = ("snapshot", "patch", "agent", "retry", "step-start", "step-finish")
_ABORTED = "MessageAbortedError"
_UNTITLED = ("New session - ", "Child session - ")
_SYSTEM = "system prompt"

_Parts = list[tuple[Json, Place]]


def recognises(source: Source) -> bool:
    return any(
        _is_message(one)
        for fields in first_objects(source)
        for one in [fields, *dicts(fields.get("messages"))[:1]]
    )


def read(source: Source) -> Iterator[ImportedRun]:
    place = Place(source, "OpenCode")
    if any(map(_is_message, first_objects(source))):
        # OpenCode's server gives the messages alone.
        yield _run({}, list(place.documents()), source)
        return
    for fields, within in place.documents():
        yield _run(
            as_dict(fields.get("info")), list(within.objects(fields.get("messages"), "message")), source
        )


def _is_message(fields: Json) -> bool:
    return "role" in as_dict(fields.get("info")) and "parts" in fields


def _run(about: Json, messages: _Parts, source: Source) -> ImportedRun:
    infos = [place.object(message.get("info"), "info") for message, place in messages]
    last = next((info for info in reversed(infos) if info.get("role") == "assistant"), {})
    title = as_text(about.get("title"))
    return ImportedRun(
        happenings=_Session(source).happenings(messages),
        id=as_text(about.get("id") or last.get("sessionID")) or None,
        name=None if title.startswith(_UNTITLED) else title or None,
        metadata={
            name: about[name] for name in ("directory", "version", "parentID", "title") if name in about
        },
        error=None if as_dict(last.get("error")).get("name") == _ABORTED else _error(last.get("error")),
    )


class _Session:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._transcript = Transcript(source)
        self._transcript.put(_SYSTEM, [])
        # The key of every entry so far, and where each message's entries begin among them.
        self._keys: list[int] = []
        self._starts: dict[str, int] = {}
        # By the id of the message that asks for one.
        self._compactions: dict[str, Json] = {}
        # Results that were pruned later, the earliest first: the time, the entry and the call.
        self._prunings: list[tuple[float, int, str]] = []
        self._is_users_tool = False

    def happenings(self, messages: _Parts) -> Iterator[Happening]:
        for message, place in messages:
            info, parts = message["info"], list(place.objects(message.get("parts"), "part"))
            self._starts[as_text(info.get("id"))] = len(self._keys)
            if info.get("role") == "user":
                self._user(info, parts, place)
            elif info.get("role") == "assistant":
                yield from self._assistant(info, parts, place)
            else:
                raise place.unknown("role", info.get("role"))
        yield from self._transcript.unanswered()

    def _user(self, info: Json, parts: _Parts, place: Place) -> None:
        blocks: list[chat.Block] = []
        for part, within in parts:
            kind = as_text(part.get("type"))
            if kind == "text":
                blocks += [] if part.get("ignored") else [within.text(part, "text")]
            elif kind == "file":
                blocks += [] if part.get("mime") in _INLINED_FILES else [_file(part)]
            elif kind in _STAND_INS:
                blocks.append(_STAND_INS[kind])
            elif kind not in _NEVER_SENT:
                raise within.unknown("part type", kind)
            if kind == "compaction":
                self._compactions[as_text(info.get("id"))] = part
        self._is_users_tool = _STAND_INS["subtask"] in blocks
        self._set_system(info.get("system"))
        if any(blocks):
            self._add(chat.message("user", blocks), _time(info, "created", place))

    def _assistant(self, info: Json, parts: _Parts, place: Place) -> Iterator[Happening]:
        kinds = {as_text(part.get("type")) for part, _ in parts}
        # A command that the user ran is logged as a reply that calls a tool.
        is_call = not (self._is_users_tool and kinds == {"tool"})
        is_aborted = as_dict(info.get("error")).get("name") == _ABORTED
        is_kept = not info.get("error") or (is_aborted and bool(kinds - {"step-start", "reasoning"}))
        self._is_users_tool = False
        if not info.get("summary") and info.get("system"):
            self._set_system(info["system"])
        started, steps = _time(info, "created", place), _by_step(parts)
        for step in steps:
            yield from _retries(step)
            reply, tools = (
                _reply(step),
                [(part, within) for part, within in step if part.get("type") == "tool"],
            )
            if is_call:
                self._prune(started)
                yield self._call(info, step, reply, started, place, is_last=step is steps[-1])
            if is_kept and (reply["content"] or tools or "reasoning_content" in reply):
                self._add(reply, None)
            for part, within in tools:
                yield from self._tool(part, within, is_kept=is_kept)
            started = max(
                filter(None, (_time(part["state"], "end", place) for part, _ in tools)), default=started
            )
        if (
            info.get("summary")
            and not info.get("error")
            and (info.get("finish") or _time(info, "completed", place))
        ):
            self._compact(info)

    def _call(
        self, info: Json, step: _Parts, reply: Json, started: float | None, place: Place, *, is_last: bool
    ) -> Happening:
        finish = next(
            (part for part, _ in step if part.get("type") == "step-finish"), info if is_last else {}
        )
        usage = read_counts(as_dict(finish.get("tokens")), cache_is_apart=True)
        # A message is completed only once its tools have run.
        times = (
            _time(as_dict(part.get("state")), "start", place) or _time(part, "end", place) for part, _ in step
        )
        ended = max(filter(None, times), default=None)
        if is_last and "tool_calls" not in reply:
            ended = _time(info, "completed", place) or ended
        # The summariser's prompt is not logged, and differs from one version to the next.
        transcript = without_input(self._source, "compaction") if info.get("summary") else self._transcript
        is_empty = not (reply["content"] or reply.keys() - {"role", "content"} or usage)
        return transcript.step(
            None if is_empty else reply,
            model=info.get("modelID"),
            usage=billed_as(usage, provider=info.get("providerID")),
            started=started,
            ended=ended,
            error=_error(info.get("error")) if is_last else None,
            finish_reason=finish.get("reason") or finish.get("finish"),
        )

    def _tool(self, part: Json, place: Place, *, is_kept: bool) -> Iterator[ToolUse]:
        state, call_id = part["state"], as_text(part.get("callID"))
        status, about = state.get("status"), as_dict(state.get("metadata"))
        if status == "completed":
            text = place.text(state, "output")
        elif status == "error":
            has_output = about.get("interrupted") is True and isinstance(about.get("output"), str)
            text = about["output"] if has_output else place.text(state, "error")
        elif status in ("pending", "running"):
            text = _INTERRUPTED
        else:
            raise place.unknown("tool status", status)
        if is_kept:
            files = [_file(file) for file, _ in place.objects(state.get("attachments"), "attachment")]
            key = self._add(chat.tool_result(call_id, [text, *files]), None)
            if pruned := _time(state, "compacted", place):
                heapq.heappush(self._prunings, (pruned, key, call_id))
        if about.get("sessionId"):
            self._source.note(
                f"The sub-agent {as_text(about['sessionId'])!r:.60} is a session of its own; export it too. "
                f"{LACKS_CALLS}",
                "task",
            )
        if status in ("completed", "error"):
            yield ToolUse(
                name=as_text(part.get("tool")),
                arguments=state.get("input"),
                result=text,
                error=(as_text(state.get("error")) or status) if status == "error" else None,
                agent=self._transcript.agent,
                started=_time(state, "start", place),
                ended=_time(state, "end", place),
            )

    def _prune(self, now: float | None) -> None:
        while self._prunings and now and self._prunings[0][0] <= now:
            _, key, call_id = heapq.heappop(self._prunings)
            self._transcript.revise(key, [chat.tool_result(call_id, [_CLEARED])])

    def _compact(self, summary: Json) -> None:
        """The request for a summary and the summary come first, and then the turns that were kept."""
        parent = as_text(summary.get("parentID"))
        start = self._starts[parent if parent in self._compactions else as_text(summary.get("id"))]
        tail = self._starts.get(as_text(self._compactions.get(parent, {}).get("tail_start_id")), start)
        self._transcript.arrange([_SYSTEM, *self._keys[start:], *self._keys[tail:start]])
        self._transcript.mark_compacted()

    def _set_system(self, prompt: Any) -> None:
        blocks = list(map(as_text, as_list(prompt) or [prompt or ""]))
        self._transcript.revise(_SYSTEM, [chat.message("system", blocks)] if any(blocks) else [])

    def _add(self, message: Json, time: float | None) -> int:
        self._keys.append(key := len(self._keys))
        self._transcript.put(key, [message], time=time)
        return key


def _by_step(parts: _Parts) -> list[_Parts]:
    """Older versions put every call of a turn into one message."""
    has_marks = any(part.get("type") == "step-start" for part, _ in parts)
    steps: list[_Parts] = [[]]
    before: set[str] = set()
    for part, place in parts:
        kind = as_text(part.get("type"))
        is_next = kind == "step-start" and bool(before - set(_NEVER_SENT) or "step-finish" in before)
        if is_next or (not has_marks and kind in ("text", "reasoning") and "tool" in before):
            steps.append([])
            before = set()
        steps[-1].append((part, place))
        before.add(kind)
    return steps


def _reply(step: _Parts) -> Json:
    blocks, thoughts, calls = [], [], []
    for part, place in step:
        kind = part.get("type")
        if kind == "text":
            blocks.append(place.text(part, "text"))
        elif kind == "reasoning":
            thoughts.append(place.text(part, "text"))
        elif kind == "tool":
            arguments = place.object(part.get("state"), "state").get("input")
            calls.append(chat.tool_call(part.get("callID"), place.text(part, "tool"), arguments))
        elif kind not in (*_NEVER_SENT, "file"):
            raise place.unknown("part type", kind)
    return chat.assistant(blocks, calls, "\n".join(filter(None, thoughts)))


def _retries(step: _Parts) -> Iterator[Remark]:
    for part, place in step:
        if part.get("type") == "retry":
            yield Remark(
                text=f"A call was tried again: {_error(part.get('error'))}",
                started=_time(part, "created", place),
            )


def _file(part: Json) -> Json:
    return chat.media(part.get("mime"), part.get("url"), part.get("filename"))


def _time(holder: Json, name: str, place: Place) -> float | None:
    return place.time(as_dict(holder.get("time")).get(name))


def _error(error: Any) -> str | None:
    fields = as_dict(error)
    return as_text(as_dict(fields.get("data")).get("message") or fields.get("name") or error) or None
