"""Claude Code's lines form a tree, in which one reply is spread over several. Each path is a context."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from context_time_machine.importers.formats import agent_logs
from context_time_machine.importers.history import Held, Histories, History
from context_time_machine.importers.run import Happening, Step
from context_time_machine.importers.source import Entry, Source
from context_time_machine.importers.tool_uses import ToolUses
from context_time_machine.importers.usage import usage_in
from context_time_machine.importers.wire import blocks_of
from context_time_machine.providers.content import flatten
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.events import MAIN
from context_time_machine.records.jsonio import Json
from context_time_machine.records.log_facts import LogFacts
from context_time_machine.records.spool import Shelf, Spooled

FRESH = LogFacts(is_rebuilt=True, omits_prompt=True)
_CLEARED = "[Old tool result content cleared]"
_MESSAGES = ("user", "assistant")


class _State(NamedTuple):
    """An agent's conversation as it stands after a line."""

    history: History
    agent: str
    follows_compaction: bool = False
    lacks_history: bool = False
    time: float | None = None
    # The latest exchange that the history holds.
    exchange: int = 0


class _Exchange(NamedTuple):
    """A reply's lines and those of its results. They enter the history together, however they branch."""

    replies: list[int]
    results: list[int]


class _Line(NamedTuple):
    """Lines are numbered from 1 across a run's files, and an exchange has the number of its first."""

    kind: str
    time: float | None
    # The line before it in the same agent's part of the file.
    previous: int
    # The uuid that it follows. Empty for the line before it, and None for a root.
    parent: str | None
    exchange: int
    file: int
    position: int


class Tree:
    def __init__(self, histories: Histories) -> None:
        self.said: Spooled[tuple[History, float | None]] = Spooled(histories.scratch)
        self.bookkeeping: Counter[str] = Counter()
        self.has_steps = False
        self._histories, self._scratch = histories, histories.scratch
        self._files: list[Sequence[Entry]] = []
        self._lines: Shelf[int, _Line] = Shelf()
        self._states: Shelf[int, _State] = Shelf()
        # By line: whether work on its state has begun.
        self._begun = bytearray([True])
        self._by_uuid: Shelf[str, int] = Shelf()
        self._exchanges: Shelf[int, _Exchange] = Shelf()
        self._by_reply: Shelf[tuple[tuple[str, ...], str], int] = Shelf()
        self._callers: Shelf[str, int] = Shelf()
        self._tools = ToolUses("anthropic", self._scratch)
        # By the hash of the prompt that the agent was given.
        self._agent_types: Shelf[int, str] = Shelf()
        self._agents: Counter[str] = Counter()
        # What a compaction kept word for word, by the line that it follows: a history, from a position on.
        self._preserved: Shelf[str, tuple[History, int]] = Shelf()
        # Where the step or failure is that a line gave before its turn came.
        self._early: Shelf[int, int] = Shelf()

    def add_file(self, source: Source, entries: Sequence[Entry]) -> Sequence[Happening]:
        first = len(self._begun)
        self._add_lines(source, entries)
        log: Spooled[Happening] = Spooled(self._scratch)
        for number in range(first, len(self._begun)):
            line = self._lines[number]
            fields = self._fields(line)
            if happening := self._settle(number, fields):
                log.append(happening)
            if message := _message(fields):
                item = {"role": line.kind, "content": message.get("content")}
                log.extend(self._tools.finished_by(item, line.time, self._states[number].agent))
        return log

    def _add_lines(self, source: Source, entries: Sequence[Entry]) -> None:
        self._files.append(entries)
        latest: Shelf[tuple[str, ...], int] = Shelf()
        for position, (fields, place) in enumerate(entries):
            fields = _as_message(fields)
            kind, uuid = kind_of(fields), as_text(fields.get("uuid"))
            if kind in _MESSAGES and not isinstance(fields.get("message"), dict):
                raise source.error(place, "has no `message`; mend or remove it")
            if kind not in (*_MESSAGES, "compact_boundary", "microcompact_boundary"):
                self.bookkeeping[kind or "untyped"] += 1
            if uuid in self._by_uuid:
                self.bookkeeping["repeated"] += 1
            elif uuid or kind in _MESSAGES:
                lane = tuple(
                    as_text(fields.get(name) or "")
                    for name in ("isSidechain", "agentId", "parent_tool_use_id")
                )
                number = len(self._begun)
                self._begun.append(False)
                self._lines[number] = _Line(
                    kind=kind,
                    time=source.time(fields.get("timestamp"), place),
                    previous=latest.get(lane) or 0,
                    parent=_parent_uuid(fields, kind),
                    exchange=self._join_exchange(number, fields, kind, lane),
                    file=len(self._files) - 1,
                    position=position,
                )
                latest[lane] = number
                if uuid:
                    self._by_uuid[uuid] = number

    def _fields(self, line: _Line) -> Json:
        return _as_message(self._files[line.file][line.position].value)

    def _join_exchange(self, number: int, fields: Json, kind: str, lane: tuple[str, ...]) -> int:
        message, joined = _message(fields), 0
        blocks = dicts(message.get("content"))
        if kind == "assistant" and message.get("model") != "<synthetic>":
            id = as_text(message.get("id"))
            joined = self._by_reply.setdefault((lane, id), number) if id else number
            for call in (block for block in blocks if block.get("type") == "tool_use"):
                self._callers[as_text(call.get("id"))] = joined
                task = as_dict(call.get("input"))
                if "subagent_type" in task:
                    self._agent_types[hash(as_text(task.get("prompt")))] = as_text(task["subagent_type"])
        elif kind == "user":
            answered = (self._callers.get(as_text(block.get("tool_use_id"))) for block in blocks)
            # A tool may add a note of its own, such as a skill's text, under one of several results.
            parent = self._named(fields.get("parentUuid")) if fields.get("isMeta") else None
            joined = next(filter(None, answered), parent.exchange if parent and parent.kind == "user" else 0)
        if joined:
            exchange = self._exchanges.get(joined) or _Exchange([], [])
            (exchange.results if kind == "user" else exchange.replies).append(number)
            self._exchanges[joined] = exchange
        return joined

    def _named(self, uuid: Any) -> _Line | None:
        return self._lines.get(self._by_uuid.get(as_text(uuid)) or 0)

    def _parent(self, line: _Line) -> int:
        return 0 if line.parent is None else self._by_uuid.get(line.parent) or line.previous

    def _settle(self, number: int, fields: Json) -> Happening | None:
        """Work out its state, after those that it depends on, which may stand later in the file."""
        if self._begun[number]:
            early = self._early.pop(number)
            return None if early is None else self._scratch.get(early)
        todo = array("q", [number])
        while True:
            self._begun[todo[-1]] = True
            line = self._lines[todo[-1]]
            needed = (each for each in (self._parent(line), line.exchange) if not self._begun[each])
            if waiting := next(needed, 0):
                todo.append(waiting)
                continue
            done = todo.pop()
            self._states[done], happening = self._after(done, line, self._fields(line) if todo else fields)
            if not todo:
                return happening
            if happening:
                self._early[done] = self._scratch.put(happening)

    def _before(self, line: _Line, fields: Json) -> _State:
        state = self._states.get(self._parent(line)) or _State(self._histories.empty, MAIN)
        if (fields.get("isSidechain") or fields.get("parent_tool_use_id")) and state.agent == MAIN:
            kind = self._agent_types.get(hash(flatten(_message(fields).get("content")))) or "sub-agent"
            self._agents[kind] += 1
            state = state._replace(agent=f"{kind}-{self._agents[kind]}")
        if (named := as_text(fields.get("parentUuid"))) and named not in self._by_uuid:
            return state._replace(lacks_history=True)
        return state

    def _after(self, number: int, line: _Line, fields: Json) -> tuple[_State, Happening | None]:
        state, content = self._before(line, fields), _message(fields).get("content")
        happening: Happening | None = None
        if line.kind == "compact_boundary" or (
            fields.get("isCompactSummary") and not state.follows_compaction
        ):
            state = _State(self._histories.empty, state.agent, follows_compaction=True)
            self._note_preserved(fields)
        if line.exchange == number:
            state, happening = self._after_exchange(number, state)
        elif line.exchange:
            state = state if state.exchange == line.exchange else self._states.get(line.exchange) or state
        elif line.kind == "microcompact_boundary":
            cleared = as_list(as_dict(fields.get("microcompactMetadata")).get("compactedToolIds"))
            items = (self._without_results(each, cleared) for each in state.history.held())
            state = state._replace(history=self._histories.empty.plus(items))
        elif fields.get("isApiErrorMessage"):
            happening = agent_logs.failure(flatten(content), line.time)
        elif line.kind in _MESSAGES and content:
            history = state.history.plus([{"role": line.kind, "content": content}])
            state = state._replace(history=history, time=line.time)
            self.said.append((history, line.time))
        if kept := self._preserved.pop(as_text(fields.get("uuid"))):
            state = state._replace(history=state.history.plus(kept[0].held(kept[1])))
        return state, happening

    def _after_exchange(self, number: int, before: _State) -> tuple[_State, Step]:
        replies, results = ([self._lines[each] for each in lines] for lines in self._exchanges[number])
        messages = [_message(self._fields(each)) for each in replies]
        content = [block for each in messages for block in blocks_of(each)]
        # Each line has the counts as they stood when it was written.
        usages = filter(None, map(usage_in, messages))
        reason = next(filter(None, (each.get("stop_reason") for each in messages[::-1])), None)
        step = Step(
            api="anthropic",
            history=before.history,
            parameters={"model": messages[0]["model"]} if messages[0].get("model") else {},
            reply=messages[-1] | {"content": content, "stop_reason": reason},
            usage=max(usages, key=lambda usage: usage.output_tokens, default=None),
            agent=before.agent,
            started=before.time or replies[0].time,
            ended=replies[-1].time if before.time else None,
            facts=replace(
                FRESH, follows_compaction=before.follows_compaction, lacks_history=before.lacks_history
            ),
        )
        before.history.mark_sent()
        self.has_steps = True
        answers = [block for each in results for block in blocks_of(_message(self._fields(each)))]
        answers.sort(key=lambda block: as_dict(block).get("type") != "tool_result")
        items = [{"role": "assistant", "content": content}, {"role": "user", "content": answers}]
        history = before.history.plus(item for item in items if item["content"])
        time = (results or replies)[-1].time
        return before._replace(history=history, follows_compaction=False, time=time, exchange=number), step

    def _note_preserved(self, boundary: Json) -> None:
        segment = as_dict(as_dict(boundary.get("compactMetadata")).get("preservedSegment"))
        head = self._named(segment.get("headUuid"))
        tail = self._states.get(self._by_uuid.get(as_text(segment.get("tailUuid"))) or 0)
        if head and tail:
            earlier = self._states.get(self._parent(self._lines.get(head.exchange) or head))
            start = earlier.history.length if earlier else 0
            self._preserved[as_text(segment.get("anchorUuid"))] = (tail.history, start)

    def _without_results(self, held: Held, ids: list[Any]) -> Held | Json:
        item: Json = self._histories.value(held)
        blocks = dicts(item["content"])
        if not any(block.get("tool_use_id") in ids for block in blocks):
            return held
        cleared = [
            block | {"content": _CLEARED} if block.get("tool_use_id") in ids else block for block in blocks
        ]
        return item | {"content": cleared}


def kind_of(fields: Json) -> str:
    kind = as_text(fields.get("type")).lower()
    return as_text(fields.get("subtype")) or kind if kind == "system" else kind


def _as_message(fields: Json) -> Json:
    """What the user types while the model works is logged as an attachment."""
    attachment = as_dict(fields.get("attachment"))
    if attachment.get("type") != "queued_command":
        return fields
    return fields | {"type": "user", "message": {"content": attachment.get("prompt")}}


def _message(fields: Json) -> Json:
    return as_dict(fields.get("message"))


def _parent_uuid(fields: Json, kind: str) -> str | None:
    if "parentUuid" not in fields:
        return ""
    parent = as_text(fields["parentUuid"] or fields.get("logicalParentUuid"))
    return parent if parent or kind == "compact_boundary" else None
