"""Claude Code's lines form a tree, in which one reply is spread over several. Each path is a context."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.claude_code import attachments, lines
from context_time_machine.importers.formats.claude_code.index import Index, Line
from context_time_machine.importers.formats.claude_code.lines import camel_cased
from context_time_machine.importers.formats.claude_code.requests import PROMPT
from context_time_machine.importers.history import Histories, History, StoredMessage
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.run import Happening, ImportedStep
from context_time_machine.importers.spool import SpillDict, Spooled
from context_time_machine.importers.transcripts import agent_logs
from context_time_machine.importers.translation.tool_uses import ToolUses
from context_time_machine.importers.translation.usage import usage_in
from context_time_machine.providers.content import blocks_of, flatten
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts
from context_time_machine.records.format.events import MAIN
from context_time_machine.records.format.import_provenance import LogFacts


class LinesAfterCompaction(NamedTuple):
    """A compaction keeps some lines word for word. They stay where they were logged, and move in the tree."""

    lines: list[int]
    # Whether the file has them all.
    is_whole: bool


class KeptLines:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._by_anchor: SpillDict[str, LinesAfterCompaction] = SpillDict()
        # For a later compaction that keeps some again: each one's new parent, and each anchor's last line.
        self._parents: SpillDict[int, int] = SpillDict()
        self._tails: SpillDict[int, int] = SpillDict()

    def note(self, boundary: int, fields: Json) -> None:
        about = as_dict(camel_cased(fields.get("compactMetadata") or fields.get("compact_metadata")))
        listed, segment = as_dict(about.get("preservedMessages")), as_dict(about.get("preservedSegment"))
        if not (listed or segment):
            return
        if listed:
            numbers = [self._index.numbered(uuid) for uuid in as_list(listed.get("uuids"))]
        else:
            numbers = self._between(
                *(self._index.numbered(segment.get(end)) for end in ("headUuid", "tailUuid"))
            )
        # A copy of the session has them after the summary already.
        moved = [number for number in numbers if 0 < number < boundary]
        anchor = as_text((listed or segment).get("anchorUuid"))
        if not self._index.numbered(anchor):
            anchor = as_text(fields.get("uuid"))
        self._by_anchor[anchor] = LinesAfterCompaction(moved, all(numbers))
        for parent, number in zip([self._index.numbered(anchor), *moved], moved, strict=False):
            self._parents[number] = parent
        if moved:
            self._tails[self._index.numbered(anchor)] = moved[-1]

    def after(self, fields: Json) -> LinesAfterCompaction | None:
        """Those that follow this line, which is the summary or the boundary."""
        return self._by_anchor.pop(as_text(fields["uuid"])) if fields.get("uuid") else None

    def _between(self, head: int, tail: int) -> list[int]:
        """Older versions name only the ends. 0 stands for whatever is missing."""
        if not head:
            return [0]
        ends, path, number = (head, self._index.lines[head].exchange), dict[int, None](), tail
        while number and number not in path:
            path[number] = None
            if number in ends:
                return list(reversed(path))
            parent = self._index.parent(self._index.lines[number])
            number = self._parents.get(number) or self._tails.get(parent) or parent
        return [0]


class ConversationState(NamedTuple):
    """An agent's conversation as it stands after a line."""

    history: History
    agent: str
    follows_compaction: bool = False
    lacks_history: bool = False
    time: float | None = None
    # The latest exchange that the history holds.
    exchange: int = 0
    # How many messages the line itself added.
    added: int = 0
    # How many of the index's later replacements the history has had.
    replacements: int = 0
    # Where the latest system prompt and tools that were logged are in the scratch spool.
    prompt: int | None = None

    def step(self, parameters: Json, *, is_logged: bool = False) -> ImportedStep:
        """A call that was given this."""
        self.history.mark_sent()
        return ImportedStep(
            api="anthropic",
            history=self.history,
            parameters=parameters if self.prompt is None else parameters | {PROMPT: self.prompt},
            agent=self.agent,
            facts=LogFacts(
                is_rebuilt=not is_logged,
                omits_prompt=not is_logged or self.prompt is None,
                follows_compaction=self.follows_compaction,
                lacks_history=self.lacks_history,
            ),
        )


class Tree:
    def __init__(self, histories: Histories, index: Index) -> None:
        self.said: Spooled[tuple[History, float | None]] = Spooled(histories.scratch)
        # After the latest message, for a run that has no step.
        self.latest: ConversationState | None = None
        # Whether a line names one that is missing, and whether any step lacks history.
        self.has_steps = self.has_gap = self.has_partial_step = False
        self._histories, self._scratch, self._index = histories, histories.scratch, index
        self._states: SpillDict[int, ConversationState] = SpillDict()
        # For the lines that a compaction kept, and its summary: what a line that follows them now has.
        self._moved: SpillDict[int, ConversationState] = SpillDict()
        self._kept = KeptLines(index)
        # By line: whether work on its state has begun.
        self._begun = bytearray([True])
        self._tools = ToolUses("anthropic", self._scratch)
        self._agents: Counter[str] = Counter()
        # Where the step or failure is that a line gave before its turn came.
        self._early: SpillDict[int, int] = SpillDict()

    def add_file(self, source: Source, entries: Sequence[LogEntry]) -> Sequence[Happening]:
        numbers = self._index.add_file(source, entries)
        self._begun += bytes(len(numbers))
        log: Spooled[Happening] = Spooled(self._scratch)
        for number in numbers:
            line, fields = self._index.lines[number], self._index.fields(number)
            happening = self._settle(number, fields)
            if line.is_copy:
                continue
            if happening:
                log.append(happening)
            if isinstance(happening, ImportedStep):
                self.has_steps = True
                self.has_partial_step |= happening.facts.lacks_history
            if line.kind in lines.MESSAGES:
                item = {"role": line.kind, "content": lines.message_of(fields).get("content")}
                log.extend(self._tools.finished_by(item, line.time, self._states[number].agent))
        return log

    def state_after(self, uuid: Any) -> ConversationState | None:
        return self._states.get(self._index.numbered(uuid))

    def _settle(self, number: int, fields: Json) -> Happening | None:
        """Work out its state, after those that it depends on, which may stand later in the file."""
        if self._begun[number]:
            early = self._early.pop(number)
            return None if early is None else self._scratch.get(early)
        todo = array("q", [number])
        while True:
            self._begun[todo[-1]] = True
            line = self._index.lines[todo[-1]]
            needed = (other for other in (self._index.parent(line), line.exchange) if not self._begun[other])
            if waiting := next(needed, 0):
                todo.append(waiting)
                continue
            done = todo.pop()
            happening = self._follow(done, line, self._index.fields(done) if todo else fields)
            if not todo:
                return happening
            if happening:
                self._early[done] = self._scratch.put(happening)

    def _before(self, line: Line, fields: Json) -> ConversationState:
        parent = self._index.parent(line)
        state = (
            self._moved.get(parent)
            or self._states.get(parent)
            or ConversationState(self._histories.empty, MAIN)
        )
        is_sub_agent = fields.get("isSidechain") or fields.get("parent_tool_use_id")
        if is_sub_agent and (state.agent == MAIN or self._index.lines[parent].file != line.file):
            prompt = hash(flatten(lines.message_of(fields).get("content")))
            kind = self._index.agent_types.get(prompt) or ("fork" if state.history.length else "sub-agent")
            self._agents[kind] += 1
            state = state._replace(agent=f"{kind}-{self._agents[kind]}")
        if line.parent and line.kind != "compact_boundary" and not self._index.numbered(line.parent):
            state, self.has_gap = state._replace(lacks_history=True), True
        for uuid in lines.withdrawn_by(fields):
            gone = set(self._added_by(self._index.numbered(uuid)))
            state = state._replace(history=state.history.edited(partial(_unless_among, gone)))
        return state._replace(added=0) if state.added else state

    def _follow(self, number: int, line: Line, fields: Json) -> Happening | None:
        state = self._before(line, fields)
        happening: Happening | None = None
        if line.kind == "compact_boundary" or (
            fields.get("isCompactSummary") and not state.follows_compaction
        ):
            state = ConversationState(
                self._histories.empty, state.agent, follows_compaction=True, prompt=state.prompt
            )
            self._kept.note(number, fields)
        if line.exchange == number:
            state, happening = self._after_exchange(number, state)
        elif line.exchange:
            state = state if state.exchange == line.exchange else self._states.get(line.exchange) or state
        elif (error := lines.failure_in(fields)) is not None:
            happening = agent_logs.failure(error, line.time)
        elif message := lines.given_by(fields):
            history = state.history.plus([self._as_given(message)])
            state = state._replace(history=history, time=line.time, added=1)
            is_from_the_user = "attachment" not in fields or line.kind == "queued_command"
            if is_from_the_user and not line.is_copy:
                self.said.append((history, line.time))
        elif state.prompt is None and (system := attachments.system_prompt_in(fields)):
            state = state._replace(prompt=self._scratch.put({"system": system}))
        if number in self._index.before_unknown:
            state = state._replace(lacks_history=True)
        self._states[number] = state
        if state.added:
            self.latest = state
        if kept := self._kept.after(fields):
            self._moved[number] = self._with_kept(state, kept)
        return happening

    def _after_exchange(
        self, number: int, before: ConversationState
    ) -> tuple[ConversationState, ImportedStep]:
        replies, results = self._index.exchanges[number]
        reply_lines = [self._index.fields(reply) for reply in replies]
        messages = [lines.message_of(fields) for fields in reply_lines]
        request = self._index.requests.answered_by(reply_lines[-1])
        parameters = request.parameters if request else {}
        if request and request.prompt is not None:
            before = before._replace(prompt=request.prompt)
        before.history.mark_sent()
        if request and request.history:
            before = before._replace(history=request.history, lacks_history=False)
        else:
            before = self._with_later_replacements(before, number)
        if model := messages[-1].get("model"):
            parameters = parameters | {"model": model}
        step = before.step(parameters, is_logged=bool(request and request.history))
        content = [block for message in messages for block in blocks_of(message)]
        reason = next(filter(None, (message.get("stop_reason") for message in messages[::-1])), None)
        step.reply = messages[-1] | {"content": content, "stop_reason": reason}
        # Each line has the counts as they stood when it was written.
        usages = filter(None, map(usage_in, messages[::-1]))
        step.usage = max(usages, key=lambda usage: usage.output_tokens, default=None)
        first, last = (self._index.lines[replies[end]].time for end in (0, -1))
        step.started, step.ended = before.time or first, last if before.time else None

        items = [self._as_given(message) for message in self._index.messages_from(number)]
        # The server gives the model nothing from before a summary of its own making.
        is_summarised = any(
            block.get("type") == "compaction" and block.get("content") for block in dicts(content)
        )
        after = before._replace(
            history=(self._histories.empty if is_summarised else before.history).plus(items),
            follows_compaction=is_summarised,
            lacks_history=before.lacks_history or any(map(self._index.before_unknown.get, results)),
            time=self._index.lines[(results or replies)[-1]].time,
            exchange=number,
            added=len(items),
        )
        return after, step

    def _added_by(self, number: int) -> Iterable[StoredMessage]:
        """With the rest of its exchange."""
        line = self._index.lines.get(number)
        state = line and self._states.get(line.exchange or number)
        return state.history.held(state.history.length - state.added) if state else ()

    def _with_kept(self, state: ConversationState, kept: LinesAfterCompaction) -> ConversationState:
        if not kept.is_whole:
            state, self.has_gap = state._replace(lacks_history=True), True
        exchanges = set[int]()
        for number in kept.lines:
            line = self._index.lines[number]
            if line.exchange not in exchanges:
                history = state.history.plus(self._added_by(number))
                state = state._replace(history=history, exchange=line.exchange or state.exchange)
            exchanges |= {line.exchange} - {0}
            self._moved[number] = state
        return state

    def _with_later_replacements(self, state: ConversationState, number: int) -> ConversationState:
        due: dict[str, Any] = {}
        applied = state.replacements
        for after_line, replacements in self._index.replaced_later[applied:]:
            if after_line >= number:
                break
            due, applied = due | replacements, applied + 1
        if not due:
            return state
        return state._replace(
            history=state.history.edited(partial(self._replacing, due)), replacements=applied
        )

    def _replacing(self, replacements: dict[str, Any], held: StoredMessage) -> list[StoredMessage | Json]:
        item = self._histories.value(held)
        replaced = _with_results(item, replacements)
        return [held if replaced == item else replaced]

    def _as_given(self, item: Json) -> Json:
        return _with_results(item, self._index.replaced)


def _unless_among(gone: set[StoredMessage], held: StoredMessage) -> list[StoredMessage]:
    return [] if held in gone else [held]


def _with_results(item: Json, replacements: dict[str, Any] | SpillDict[str, Any]) -> Json:
    def replaced(block: Any) -> Any:
        call_id = as_dict(block).get("tool_use_id")
        content = replacements.get(as_text(call_id)) if call_id else None
        return block if content is None else block | {"content": content}

    content = item.get("content")
    return item | {"content": list(map(replaced, content))} if isinstance(content, list) else item
