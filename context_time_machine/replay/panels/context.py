"""One step's context as rows: its messages, with what left standing where it was, and then the reply."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from context_time_machine.analysis.alignment import diff_words
from context_time_machine.analysis.context import Provenance
from context_time_machine.analysis.messages import Message
from context_time_machine.analysis.profile.losses import PREVIEW, Change, change_between
from context_time_machine.analysis.system_calls import SystemCall, loose_calls
from context_time_machine.analysis.tool_runs import ToolRun
from context_time_machine.analysis.turn import Turn
from context_time_machine.providers.neutral import Role
from context_time_machine.providers.shapes import as_text
from context_time_machine.replay.panels.paging import Page
from context_time_machine.replay.panels.texts import (
    Item,
    Marked,
    marked,
    message_item,
    run_items,
    system_call_item,
    tool_item,
)
from context_time_machine.replay.panels.timeline import Parts, Survey, is_pending, parts_of
from context_time_machine.replay.step_facts import STATUS_NOTES, limit_place, reply_facts
from context_time_machine.replay.wording import plural, seconds, squeeze

LONGEST_TEXT = 2000
# Rows on each side of the one that is shown first.
_REACH = 60
# A loss lists no more messages than this. The step before it has them all.
_MOST_LISTED = 30

RowKind = Literal[
    "tools", "messages", "changed", "left", "evicted", "limit", "reply", "tool_run", "system_calls"
]


@dataclass(frozen=True, slots=True)
class ContextRow:
    """`messages` is one message, or tool calls and then their results.

    `position` is its first message's. For `left` and `changed` that is in the previous step.
    """

    kind: RowKind
    position: int | None
    label: str
    items: tuple[Item, ...]
    words: tuple[Marked, ...]
    # Of a reply or a tool run.
    is_error: bool


@dataclass(frozen=True, kw_only=True)
class Since:
    """What changed after the same agent's previous logged `step`. `came` and `changed` are positions."""

    step: int
    is_compaction: bool
    came: list[int]
    came_tokens: int
    changed: list[int]
    left: int
    left_tokens: int
    first_left: str | None
    # The tools and parameters that differ.
    settings: list[str]


@dataclass(frozen=True, kw_only=True)
class Landmarks:
    """The first row of each kind, if there is one."""

    came: int | None
    changed: int | None
    left: int | None
    limit: int | None
    reply: int


@dataclass(frozen=True, kw_only=True)
class ContextHead:
    step: int
    model: str | None
    provenance: Provenance
    message_count: int
    tokens: int
    token_source: str
    token_method: str
    cached_tokens: int
    parts: Parts
    limit: int
    limit_source: str
    warnings: list[str]
    since: Since | None
    landmarks: Landmarks
    row_count: int


@dataclass(frozen=True)
class ContextPanel:
    """`focus` is the row to show first, and `rows` start at `offset`."""

    head: ContextHead
    focus: int
    offset: int
    rows: list[ContextRow]


@dataclass(slots=True)
class _Line:
    """A row before its texts have been read."""

    kind: RowKind
    position: int | None = None
    messages: list[Message] = field(default_factory=list)
    run: ToolRun | None = None
    calls: list[SystemCall] = field(default_factory=list)
    label: str = ""


class Outline:
    def __init__(self, survey: Survey, step: int) -> None:
        self._session = survey.session
        self._turn = turn = survey.session.turn(step)
        self._messages = turn.messages
        self._earlier = earlier = None if turn.context.is_unlogged else (survey.previous or {}).get(step)
        self._before = earlier.messages if earlier else []
        self._change = change_between(earlier, turn) if earlier else Change({}, [], None, False)
        self._was_at = {now: then for then, now in self._change.pairs.items()}
        self._changed = [
            now
            for now, then in sorted(self._was_at.items())
            if self._before[then].key != self._messages[now].key
        ]
        at_start = loose_calls(self._session.index.record, None) if turn is self._session.turns[0] else []
        self._lines = [
            *_system_lines(at_start, "before the first step"),
            *([_Line("tools")] if turn.tools else []),
            *self._context_lines(),
            _Line("reply", None, [] if turn.context.counted_reply else turn.reply),
            *(
                line
                for run in turn.tool_runs
                for line in (_Line("tool_run", run=run), *_system_lines(run.system_calls, f"by {run.name}"))
            ),
            *_system_lines(turn.system_calls, "outside tools"),
        ]

    def panel(self, message: int | None = None) -> ContextPanel:
        """With the rows around a message, which is given whole, or else around the reply."""
        head = self.head()
        focus = None if message is None else self._row_of(message)
        centre = head.landmarks.reply if focus is None else focus
        page = Page(max(0, centre - _REACH), min(centre, _REACH) + _REACH)
        rows = self.rows(page, LONGEST_TEXT)
        if focus is not None:
            rows[focus - page.offset] = self._row(self._lines[focus], None)
        return ContextPanel(head, centre, page.offset, rows)

    def rows(self, page: Page, longest: int | None) -> list[ContextRow]:
        return [self._row(line, longest) for line in page.of(self._lines)]

    def head(self) -> ContextHead:
        turn, since = self._turn, self._since()
        firsts = {line.kind: at for at, line in reversed(list(enumerate(self._lines)))}
        return ContextHead(
            step=turn.turn_number,
            model=turn.context.model,
            provenance=turn.context.provenance,
            message_count=len(self._messages),
            tokens=turn.total_tokens,
            token_source=turn.token_source,
            token_method=turn.message_token_method,
            cached_tokens=turn.usage.cached_tokens if turn.usage and not turn.simulation else 0,
            parts=parts_of(turn),
            limit=turn.window.tokens,
            limit_source=turn.window.source,
            warnings=turn.warnings,
            since=since,
            landmarks=Landmarks(
                came=self._row_of(since.came[0]) if since and since.came else None,
                changed=firsts.get("changed"),
                left=firsts.get("left", firsts.get("evicted")),
                limit=firsts.get("limit"),
                reply=firsts["reply"],
            ),
            row_count=len(self._lines),
        )

    def _context_lines(self) -> list[_Line]:
        lines: list[_Line] = []
        for line in self._one_for_each_message():
            if lines and _continues(lines[-1], line):
                lines[-1].messages += line.messages
            else:
                lines.append(line)
        return lines

    def _one_for_each_message(self) -> Iterator[_Line]:
        turn, changed = self._turn, set(self._changed)
        evicted = turn.simulation.evicted if turn.simulation else {}
        # What a simulation removed is among the evicted already.
        gaps = self._gaps({message.key for message in evicted.values()})
        limit_at, kept = limit_place(turn), iter(enumerate(self._messages))
        for place in range(len(self._messages) + len(evicted)):
            if place == limit_at:
                yield _Line("limit")
            if place in evicted:
                yield _Line("evicted", None, [evicted[place]])
                continue
            position, message = next(kept)
            yield from gaps.pop(position, ())
            yield _Line("messages", position, [message])
            if position in changed:
                yield _Line("changed", self._was_at[position], [message])
        yield from gaps.pop(len(self._messages), ())

    def _gaps(self, without: set[int]) -> dict[int, list[_Line]]:
        """The messages that left, by the position that follows where they were."""
        gaps: dict[int, list[_Line]] = {}
        gone, follows = set(self._change.gone), 0
        for position, message in enumerate(self._before) if gone else ():
            follows = self._change.pairs.get(position, follows - 1) + 1
            if position in gone and message.key not in without:
                gaps.setdefault(follows, []).append(_Line("left", position, [message]))
        return gaps

    def _row_of(self, position: int) -> int | None:
        """A position of -1 stands for the tool definitions."""
        if position < 0:
            return next((at for at, line in enumerate(self._lines) if line.kind == "tools"), None)
        holders = (
            at
            for at, line in enumerate(self._lines)
            if line.kind == "messages" and 0 <= position - (line.position or 0) < len(line.messages)
        )
        return next(holders, None)

    def _row(self, line: _Line, longest: int | None) -> ContextRow:
        label, items, words = "", list[Item](), list[Marked]()
        if line.kind == "tools":
            label = _counted("tool definition", [tool.token_count for tool in self._turn.tools])
            items = [tool_item(tool, longest) for tool in self._turn.tools]
        elif line.kind in ("left", "evicted"):
            label = _counted("message", [message.token_count for message in line.messages])
            items = [message_item(message, PREVIEW) for message in line.messages[:_MOST_LISTED]]
        elif line.kind == "changed":
            before, after = self._before[line.position or 0], line.messages[0]
            label = f"{before.token_count:,} → {plural(after.token_count, 'token')}"
            words = marked(diff_words(before.content, after.content), longest)
        elif line.calls:
            label, items = line.label, [system_call_item(call, longest) for call in line.calls]
        elif line.run:
            label = line.run.status if line.run.duration is None else seconds(line.run.duration)
            items = run_items(line.run, longest)
        else:
            label = self._about_the_reply() if line.kind == "reply" else ""
            items = [message_item(message, longest) for message in line.messages]
        status = line.run.status if line.run else line.kind == "reply" and self._turn.status
        return ContextRow(line.kind, line.position, label, tuple(items), tuple(words), status == "error")

    def _about_the_reply(self) -> str:
        turn = self._turn
        if turn.context.counted_reply:
            return "the last message above, which the file counts in this turn"
        status = (
            "waiting for it" if is_pending(self._session, turn) else STATUS_NOTES.get(turn.status, turn.error)
        )
        return " · ".join([*filter(None, [status]), *reply_facts(turn)])

    def _since(self) -> Since | None:
        if self._earlier is None:
            return None
        came = [position for position in range(len(self._messages)) if position not in self._was_at]
        left = [self._before[position] for position in self._change.gone]
        return Since(
            step=self._earlier.turn_number,
            is_compaction=self._change.is_compaction,
            came=came,
            came_tokens=sum(self._messages[position].token_count for position in came),
            changed=self._changed,
            left=len(left),
            left_tokens=sum(message.token_count for message in left),
            first_left=squeeze(left[0].content, PREVIEW) if left else None,
            settings=_settings_between(self._earlier, self._turn),
        )


def _system_lines(calls: list[SystemCall], place: str) -> list[_Line]:
    return [_Line("system_calls", calls=calls, label=f"{len(calls):,} {place}")] if calls else []


def _continues(line: _Line, later: _Line) -> bool:
    if line.kind != later.kind:
        return False
    if line.kind == "messages":
        call, result = line.messages[0], later.messages[0]
        return call.role is Role.ASSISTANT and result.is_tool_result and bool(call.call_ids & result.call_ids)
    return line.kind in ("left", "evicted")


def _counted(noun: str, tokens: list[int]) -> str:
    return f"{plural(len(tokens), noun)} · {plural(sum(tokens), 'token')}"


def _settings_between(earlier: Turn, turn: Turn) -> list[str]:
    before, after = (
        {name: as_text(value) for name, value in each.parameters.items()}
        | {f"tool {tool.name}": tool.text for tool in each.tools}
        for each in (earlier, turn)
    )
    return [name for name in before | after if before.get(name) != after.get(name)]
