"""Claude Code's lines form a tree, in which one reply is spread over several. Each path is a context."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from context_time_machine.analysis.agents import MAIN
from context_time_machine.analysis.importers import agent_logs
from context_time_machine.analysis.importers.run import EMPTY, Happening, History, Step
from context_time_machine.analysis.importers.source import Entry, Source
from context_time_machine.analysis.importers.tool_uses import ToolUses
from context_time_machine.analysis.importers.usage import usage_in
from context_time_machine.analysis.importers.wire import blocks_of
from context_time_machine.analysis.log_facts import LogFacts
from context_time_machine.providers.content import flatten
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.jsonio import Json

FRESH = LogFacts(is_rebuilt=True, omits_prompt=True)
_CLEARED = "[Old tool result content cleared]"


@dataclass(frozen=True, slots=True)
class _State:
    """An agent's conversation as it stands after a line."""

    history: History
    agent: str
    facts: LogFacts = FRESH
    time: float | None = None
    # The latest exchange that the history holds.
    exchange: "_Exchange | None" = None


@dataclass(slots=True, eq=False)
class _Exchange:
    """A reply's lines and those of its results. They enter the history together, however they branch."""

    replies: list["_Line"] = field(default_factory=list)
    results: list["_Line"] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class _Line:
    fields: Json
    kind: str
    message: Json
    time: float | None
    # The line before it in the same agent's part of the file.
    previous: "_Line | None"
    exchange: _Exchange | None = None
    state: _State | None = None
    happenings: list[Happening] = field(default_factory=list)

    @property
    def is_sidechain(self) -> bool:
        return bool(self.fields.get("isSidechain") or self.fields.get("parent_tool_use_id"))


class Tree:
    def __init__(self) -> None:
        self.said: list[tuple[History, float | None]] = []
        self.bookkeeping: Counter[str] = Counter()
        self._lines: dict[str, _Line] = {}
        self._exchanges: defaultdict[object, _Exchange] = defaultdict(_Exchange)
        self._callers: dict[str, _Exchange] = {}
        self._tools = ToolUses("anthropic")
        self._agent_types: dict[str, str] = {}
        self._agents: Counter[str] = Counter()
        # What a compaction kept word for word, by the line that it follows.
        self._preserved: dict[str, list[Json]] = {}

    def add_file(self, source: Source, entries: list[Entry]) -> list[Happening]:
        lines: list[_Line] = []
        latest: dict[tuple[str, ...], _Line] = {}
        for fields, place in entries:
            fields = _as_message(fields)
            kind, uuid = kind_of(fields), as_text(fields.get("uuid"))
            if kind in ("user", "assistant") and not isinstance(fields.get("message"), dict):
                raise source.error(place, "has no `message`; mend or remove it")
            if kind not in ("user", "assistant", "compact_boundary", "microcompact_boundary"):
                self.bookkeeping[kind or "untyped"] += 1
            if uuid in self._lines:
                self.bookkeeping["repeated"] += 1
            elif uuid or kind in ("user", "assistant"):
                lane = tuple(
                    as_text(fields.get(name) or "")
                    for name in ("isSidechain", "agentId", "parent_tool_use_id")
                )
                time = source.time(fields.get("timestamp"), place)
                latest[lane] = line = _Line(
                    fields, kind, as_dict(fields.get("message")), time, latest.get(lane)
                )
                self._lines |= {uuid: line} if uuid else {}
                self._join_exchange(line, lane)
                lines.append(line)
        for line in lines:
            self._settle(line)
            if line.message and line.state:
                item = {"role": line.kind, "content": line.message.get("content")}
                line.happenings += self._tools.finished_by(item, line.time, line.state.agent)
        return [each for line in lines for each in line.happenings]

    def _join_exchange(self, line: _Line, lane: tuple[str, ...]) -> None:
        blocks = dicts(line.message.get("content"))
        if line.kind == "assistant" and line.message.get("model") != "<synthetic>":
            line.exchange = self._exchanges[lane, as_text(line.message.get("id")) or line]
            line.exchange.replies.append(line)
            for call in (block for block in blocks if block.get("type") == "tool_use"):
                self._callers[as_text(call.get("id"))] = line.exchange
                task = as_dict(call.get("input"))
                if "subagent_type" in task:
                    self._agent_types[as_text(task.get("prompt"))] = as_text(task["subagent_type"])
        elif line.kind == "user":
            answered = (self._callers.get(as_text(block.get("tool_use_id"))) for block in blocks)
            # A tool may add a note of its own, such as a skill's text, under one of several results.
            parent = (
                self._lines.get(as_text(line.fields.get("parentUuid"))) if line.fields.get("isMeta") else None
            )
            noted = parent.exchange if parent and parent.kind == "user" else None
            if exchange := next(filter(None, answered), noted):
                line.exchange = exchange
                exchange.results.append(line)

    def _settle(self, line: _Line) -> None:
        """Work out its state, after those that it depends on, which may stand later in the file."""
        todo, begun = [line], {line}
        while todo:
            first = todo[-1].exchange and todo[-1].exchange.replies[0]
            needed = (each for each in (self._parent(todo[-1]), first) if each and not each.state)
            if waiting := next((each for each in needed if each not in begun), None):
                todo.append(waiting)
                begun.add(waiting)
            else:
                done = todo.pop()
                done.state = done.state or self._after(done, self._before(done))

    def _parent(self, line: _Line) -> _Line | None:
        if "parentUuid" not in line.fields:
            return line.previous
        parent = as_text(line.fields["parentUuid"] or line.fields.get("logicalParentUuid"))
        if parent or line.kind == "compact_boundary":
            return self._lines.get(parent) or line.previous
        return None

    def _before(self, line: _Line) -> _State:
        parent = self._parent(line)
        state = (parent and parent.state) or _State(EMPTY, MAIN)
        if line.is_sidechain and state.agent == MAIN:
            kind = self._agent_types.get(flatten(line.message.get("content"))) or "sub-agent"
            self._agents[kind] += 1
            state = replace(state, agent=f"{kind}-{self._agents[kind]}")
        if (named := as_text(line.fields.get("parentUuid"))) and named not in self._lines:
            return replace(state, facts=replace(state.facts, lacks_history=True))
        return state

    def _after(self, line: _Line, before: _State) -> _State:
        state = before
        if line.kind == "compact_boundary" or (
            line.fields.get("isCompactSummary") and not before.facts.follows_compaction
        ):
            state = _State(EMPTY, before.agent, replace(FRESH, follows_compaction=True))
            self._note_preserved(line)
        if line.exchange:
            state = self._after_exchange(line, line.exchange, state)
        elif line.kind == "microcompact_boundary":
            cleared = as_list(as_dict(line.fields.get("microcompactMetadata")).get("compactedToolIds"))
            state = replace(
                state, history=EMPTY.plus(_without_results(item, cleared) for item in state.history.items())
            )
        elif line.fields.get("isApiErrorMessage"):
            line.happenings.append(agent_logs.failure(flatten(line.message.get("content")), line.time))
        elif line.kind in ("user", "assistant") and line.message.get("content"):
            item = {"role": line.kind, "content": line.message["content"]}
            state = replace(state, history=state.history.plus([item]), time=line.time)
            self.said.append((state.history, line.time))
        kept = self._preserved.pop(as_text(line.fields.get("uuid")), None)
        return replace(state, history=state.history.plus(kept)) if kept else state

    def _after_exchange(self, line: _Line, exchange: _Exchange, before: _State) -> _State:
        first, last = exchange.replies[0], exchange.replies[-1]
        if line is not first:
            return before if before.exchange is exchange else first.state or before
        content = [block for each in exchange.replies for block in blocks_of(each.message)]
        # Each line has the counts as they stood when it was written.
        usages = filter(None, (usage_in(each.message) for each in exchange.replies))
        reason = next(
            filter(None, (each.message.get("stop_reason") for each in exchange.replies[::-1])), None
        )
        line.happenings.append(
            Step(
                api="anthropic",
                history=before.history,
                parameters={"model": first.message["model"]} if first.message.get("model") else {},
                reply=last.message | {"content": content, "stop_reason": reason},
                usage=max(usages, key=lambda usage: usage.output_tokens, default=None),
                agent=before.agent,
                started=before.time or first.time,
                ended=last.time if before.time else None,
                facts=before.facts,
            )
        )
        results = [block for each in exchange.results for block in blocks_of(each.message)]
        results.sort(key=lambda block: as_dict(block).get("type") != "tool_result")
        items = [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
        history = before.history.plus(item for item in items if item["content"])
        facts = replace(before.facts, follows_compaction=False)
        return _State(history, before.agent, facts, (exchange.results or [last])[-1].time, exchange)

    def _note_preserved(self, boundary: _Line) -> None:
        segment = as_dict(as_dict(boundary.fields.get("compactMetadata")).get("preservedSegment"))
        head, tail = (self._lines.get(as_text(segment.get(name))) for name in ("headUuid", "tailUuid"))
        if head and tail and tail.state:
            earlier = self._parent(head.exchange.replies[0] if head.exchange else head)
            start = earlier.state.history.length if earlier and earlier.state else 0
            self._preserved[as_text(segment.get("anchorUuid"))] = tail.state.history.items(start)


def kind_of(fields: Json) -> str:
    kind = as_text(fields.get("type")).lower()
    return as_text(fields.get("subtype")) or kind if kind == "system" else kind


def _as_message(fields: Json) -> Json:
    """What the user types while the model works is logged as an attachment."""
    attachment = as_dict(fields.get("attachment"))
    if attachment.get("type") != "queued_command":
        return fields
    return fields | {"type": "user", "message": {"content": attachment.get("prompt")}}


def _without_results(item: Json, ids: list[Any]) -> Json:
    blocks = dicts(item["content"])
    if not any(block.get("tool_use_id") in ids for block in blocks):
        return item
    return item | {
        "content": [
            block | {"content": _CLEARED} if block.get("tool_use_id") in ids else block for block in blocks
        ]
    }
