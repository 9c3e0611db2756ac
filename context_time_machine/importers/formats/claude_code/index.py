"""A first reading of a session's lines: which follows which, and which belong to one reply."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.claude_code import attachments, lines, requests
from context_time_machine.importers.formats.claude_code.copies import reply_key
from context_time_machine.importers.history import Histories
from context_time_machine.importers.input.source import LogEntry, Source
from context_time_machine.importers.run import Remark
from context_time_machine.importers.spool import SpillDict, Spooled
from context_time_machine.importers.transcripts import agent_logs
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts

_CLEARED = "[Old tool result content cleared]"
_READ_ELSEWHERE = (*lines.MESSAGES, "compact_boundary", "api_error", "custom-title", "ai-title")


class Line(NamedTuple):
    """Lines are numbered from 1 across a run's files, and an exchange has the number of its first."""

    kind: str
    time: float | None
    # The line before it in the same agent's part of the file.
    previous: int
    # The uuid that it follows. Empty for the line before it, and None for a root.
    parent: str | None
    exchange: int
    # Another session or agent made it, and this file only has a copy.
    is_copy: bool
    file: int
    position: int


class ReplyAndResults(NamedTuple):
    """A reply's lines and those of its results. They enter the history together, however they branch."""

    replies: list[int]
    results: list[int]


class Index:
    def __init__(self, histories: Histories, made_elsewhere: SpillDict[int, str]) -> None:
        self.count = 0
        self.lines: SpillDict[int, Line] = SpillDict()
        self.exchanges: SpillDict[int, ReplyAndResults] = SpillDict()
        self.requests = requests.Requests(histories)
        self.left_out = agent_logs.LeftOut()
        self.remarks: Spooled[Remark] = Spooled(histories.scratch)
        # The lines after which something that we do not understand may have changed the context.
        self.before_unknown: SpillDict[int, bool] = SpillDict()
        # What was sent in place of a tool's result, by the call's id: from the first, or after a line.
        self.replaced: SpillDict[str, Any] = SpillDict()
        self.replaced_later: Spooled[tuple[int, dict[str, Any]]] = Spooled(histories.scratch)
        # By the hash of the prompt that the agent was given.
        self.agent_types: SpillDict[int, str] = SpillDict()
        # The sessions that lines were copied from, and the ids of sub-agents that were started and read.
        self.originals: Counter[str] = Counter()
        self.started_agents: set[str] = set()
        self.read_agents: set[str] = set()
        self._made_elsewhere = made_elsewhere
        self._files: list[Sequence[LogEntry]] = []
        self._by_uuid: SpillDict[str, int] = SpillDict()
        self._by_reply: SpillDict[tuple[tuple[str, ...], str], int] = SpillDict()
        self._file_of_reply: SpillDict[int, int] = SpillDict()
        self._callers: SpillDict[str, int] = SpillDict()
        # Of the file that is being read: each agent's latest line and exchange, and where a fork began.
        self._latest: SpillDict[tuple[str, ...], int] = SpillDict()
        self._latest_exchange: SpillDict[tuple[str, ...], int] = SpillDict()
        self._fork_point: str | None = None
        # When the session's first prompt was queued. A line from before that is a copy.
        self._opened: float | None = None

    def add_file(self, source: Source, entries: Sequence[LogEntry]) -> range:
        first = self.count + 1
        self._files.append(entries)
        self._latest, self._fork_point = SpillDict(), None
        renders_attachments = False
        for position, (fields, place) in enumerate(entries):
            kind, uuid = lines.kind_of(fields), as_text(fields.get("uuid"))
            if kind in lines.MESSAGES and not isinstance(fields.get("message"), dict):
                raise source.error(place, "has no `message`; mend or remove it")
            if kind in requests.KINDS:
                self.requests.add(kind, fields)
                continue
            if uuid in self._by_uuid:
                self.left_out.bookkeeping["repeated"] += 1
                continue
            time = source.time(fields.get("timestamp"), place)
            if kind == "queue-operation" and not self.count:
                self._opened = self._opened or time
            if uuid or kind in lines.MESSAGES:
                self._add_line(fields, kind, time, position)
            renders_attachments = renders_attachments or "rendered" in fields
            if kind == "fork-context-ref":
                self._fork_point = as_text(fields.get("parentLastUuid")) or "unknown"
            elif kind in ("content-replacement", "microcompact_boundary"):
                self._note_replacements(fields)
            elif lines.is_unknown_input(fields, renders_attachments):
                held = attachments.held_by(fields) or fields
                self.remarks.append(self.left_out.not_understood(kind or "untyped", held, time))
                self.before_unknown[self._latest.get(_lane(fields)) or self.count] = True
            elif kind not in _READ_ELSEWHERE and not lines.given_by(fields):
                self.left_out.bookkeeping[kind or "untyped"] += 1
        numbers = range(first, self.count + 1)
        self.requests.assemble(message for number in numbers for message in self.messages_from(number))
        return numbers

    def messages_from(self, number: int) -> list[Json]:
        """What the line adds to the history. The first line of an exchange adds all of it."""
        exchange = self.lines[number].exchange
        if not exchange:
            return list(filter(None, [lines.given_by(self.fields(number))]))
        if exchange != number:
            return []
        reply, results = (
            [block for member in members for block in lines.blocks_given_by(self.fields(member))]
            for members in self.exchanges[number]
        )
        results.sort(key=lambda block: as_dict(block).get("type") != "tool_result")
        messages = [{"role": "assistant", "content": reply}, {"role": "user", "content": results}]
        return [message for message in messages if message["content"]]

    def fields(self, number: int) -> Json:
        line = self.lines[number]
        fields: Json = self._files[line.file][line.position].value
        return fields

    def numbered(self, uuid: Any) -> int:
        return self._by_uuid.get(as_text(uuid)) or 0

    def parent(self, line: Line) -> int:
        return 0 if line.parent is None else self.numbered(line.parent) or line.previous

    def _add_line(self, fields: Json, kind: str, time: float | None, position: int) -> None:
        self.count += 1
        lane, parent = _lane(fields), _parent_uuid(fields, kind)
        previous = self._latest.get(lane) or 0
        opens_fork = bool(self._fork_point and not previous and not parent)
        exchange = self._join_exchange(fields, kind, lane)
        is_copy = self._is_copy(fields, time) or (opens_fork and kind == "assistant")
        if exchange not in (0, self.count) and self.lines[exchange].is_copy:
            is_copy = True
        self.lines[self.count] = Line(
            kind=kind,
            time=time,
            previous=previous,
            parent=self._fork_point if opens_fork else parent,
            exchange=exchange,
            is_copy=is_copy,
            file=len(self._files) - 1,
            position=position,
        )
        self._latest[lane] = self.count
        if uuid := as_text(fields.get("uuid")):
            self._by_uuid[uuid] = self.count
        if agent := as_text(fields.get("agentId")):
            self.read_agents.add(agent)
        if not is_copy and (agent := as_text(as_dict(fields.get("toolUseResult")).get("agentId"))):
            self.started_agents.add(agent)

    def _is_copy(self, fields: Json, time: float | None) -> bool:
        original = as_text(as_dict(fields.get("forkedFrom")).get("sessionId"))
        if not original and lines.is_reply(fields):
            key = reply_key(fields)
            if self._file_of_reply.setdefault(key, len(self._files)) != len(self._files):
                return True
            is_older = len(self._files) == 1 and time and self._opened and time < self._opened
            original = self._made_elsewhere.get(key) or ("an earlier session" if is_older else "")
        if original:
            self.originals[original] += 1
        return bool(original)

    def _join_exchange(self, fields: Json, kind: str, lane: tuple[str, ...]) -> int:
        message, joined, is_reply = lines.message_of(fields), 0, lines.is_reply(fields)
        blocks = dicts(message.get("content"))
        if is_reply:
            id = as_text(message.get("id"))
            joined = self._by_reply.setdefault((lane, id), self.count) if id else self.count
            self._latest_exchange[lane] = joined
            for call in (block for block in blocks if block.get("type") == "tool_use"):
                self._callers[as_text(call.get("id"))] = joined
                task = as_dict(call.get("input"))
                if "subagent_type" in task:
                    self.agent_types[hash(as_text(task.get("prompt")))] = as_text(task["subagent_type"])
        elif kind == "user":
            answered = (self._callers.get(as_text(block.get("tool_use_id"))) for block in blocks)
            # A tool may add a note of its own, such as a skill's text, under one of several results.
            parent = self.lines.get(self.numbered(fields.get("parentUuid"))) if fields.get("isMeta") else None
            joined = next(filter(None, answered), parent.exchange if parent and parent.kind == "user" else 0)
        elif call_id := attachments.held_by(fields).get("toolUseID"):
            # So may a hook.
            joined = self._callers.get(as_text(call_id)) or 0
        if joined:
            exchange = self.exchanges.get(joined) or ReplyAndResults([], [])
            (exchange.replies if is_reply else exchange.results).append(self.count)
            self.exchanges[joined] = exchange
        return joined

    def _note_replacements(self, fields: Json) -> None:
        cleared = as_list(as_dict(fields.get("microcompactMetadata")).get("compactedToolIds"))
        replacements: dict[str, Any] = dict.fromkeys(map(as_text, cleared), _CLEARED) | {
            as_text(entry.get("toolUseId")): entry["replacement"]
            for entry in dicts(fields.get("replacements"))
            if entry.get("replacement") is not None
        }
        # Most are for results that are yet to be sent, which spares going over the history again.
        for call_id in list(replacements):
            caller = self._callers.get(call_id)
            if not caller or (
                self.lines[caller].file == len(self._files) - 1
                and caller == self._latest_exchange.get(_lane(self.fields(caller)))
            ):
                self.replaced[call_id] = replacements.pop(call_id)
        if replacements:
            self.replaced_later.append((self.count, replacements))


def _lane(fields: Json) -> tuple[str, ...]:
    return tuple(as_text(fields.get(name) or "") for name in ("isSidechain", "agentId", "parent_tool_use_id"))


def _parent_uuid(fields: Json, kind: str) -> str | None:
    if "parentUuid" not in fields:
        return ""
    parent = as_text(fields["parentUuid"] or fields.get("logicalParentUuid"))
    return parent if parent or kind == "compact_boundary" else None
