"""One step's context as rows: its messages, with what left standing where it was, and then the reply."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from typing import NamedTuple

from context_time_machine.analysis.changes.words import diff_words
from context_time_machine.analysis.contexts.context import Provenance
from context_time_machine.analysis.contexts.token_sums import tokens_in
from context_time_machine.analysis.profile.losses import PREVIEW, change_between
from context_time_machine.analysis.session.turn import Turn, pairing_of, warnings_for
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.history.pairing import ToolPairing
from context_time_machine.history.shared_list import SharedList
from context_time_machine.providers.shapes import as_text
from context_time_machine.reports.blocks import Page
from context_time_machine.reports.context_items import (
    LONGEST_TEXT,
    Item,
    Marked,
    MessageRows,
    marked,
    message_item,
    run_items,
    system_call_item,
    tool_item,
)
from context_time_machine.reports.step_lines import (
    OutlineLine,
    RowKind,
    limit_lines,
    opening_lines,
    reply_lines,
)
from context_time_machine.reports.steps import cached_tokens
from context_time_machine.reports.timeline import Parts, TimelineScan, parts_of

# Rows on each side of the one that is shown first.
_REACH = 60
# A loss lists no more messages than this. The step before it has them all.
_MOST_LISTED = 30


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


class OutlineBasis(NamedTuple):
    """What an outline hands to that of the agent's next step, which then reads only what changed."""

    message_rows: MessageRows
    pairing: ToolPairing


class Outline:
    """A step's lines, with what changed and what left. Only `rows` and `panel` go through every message."""

    def __init__(self, scan: TimelineScan, step: int, earlier_basis: OutlineBasis | None = None) -> None:
        self._session = scan.session
        self._turn = turn = scan.session.turn(step)
        self._messages = turn.context.shared_list
        self._earlier = earlier = None if turn.context.is_unlogged else (scan.previous or {}).get(step)
        self._before = earlier.context.shared_list if earlier else SharedList()
        self._change = change_between(earlier, turn) if earlier else None
        edits = self._change.pairs.edits if self._change else {}
        # The earlier position of each message that changed, by its position now.
        self._changed = {
            now: then
            for then, now in sorted(edits.items())
            if self._before[then].key != self._messages[now].key
        }
        message_rows, pairing = earlier_basis or (None, None)
        self.basis = OutlineBasis(MessageRows(self._messages, message_rows), pairing_of(turn, pairing))
        # The lines that are not the context's own messages, in order.
        self._inserts = sorted(self._inserted_lines(), key=lambda line: line.place)
        self._opens = self.basis.message_rows.opens + b"\1"
        for line in self._inserts:
            # Results that a line parts from their call each have a row of their own.
            end = self._opens.index(1, line.place)
            self._opens[line.place : end] = b"\1" * (end - line.place)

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

    def inserted_rows(self) -> list[tuple[int, ContextRow]]:
        """All rows but the `messages`, whole, each after the position of the message that follows it."""
        return [(line.place, self._row(line, None)) for line in self._inserts]

    def head(self) -> ContextHead:
        turn, since = self._turn, self._since()
        firsts: dict[RowKind, int] = {}
        for at, line in enumerate(self._inserts):
            if line.kind not in firsts:
                firsts[line.kind] = at + self._opens.count(1, 0, line.place)
        return ContextHead(
            step=turn.turn_number,
            model=turn.context.model,
            provenance=turn.context.provenance,
            message_count=len(self._messages),
            tokens=turn.total_tokens,
            token_source=turn.token_source,
            token_method=turn.message_token_method,
            cached_tokens=cached_tokens(turn),
            parts=parts_of(turn),
            limit=turn.window.tokens,
            limit_source=turn.window.source,
            warnings=list(warnings_for(turn, self.basis.pairing)),
            since=since,
            landmarks=Landmarks(
                came=self._row_of(since.came[0]) if since and since.came else None,
                changed=firsts.get("changed"),
                left=firsts.get("left", firsts.get("evicted")),
                limit=firsts.get("limit"),
                reply=firsts["reply"],
            ),
            row_count=len(self._inserts) + self._opens.count(1) - 1,
        )

    @cached_property
    def _lines(self) -> list[OutlineLine]:
        own = [
            OutlineLine("messages", start, start, self._messages[start:stop])
            for start, stop in pairwise(compress(range(len(self._opens)), self._opens))
        ]
        return sorted([*self._inserts, *own], key=lambda line: line.place)

    def _inserted_lines(self) -> Iterator[OutlineLine]:
        """Those that have the same place come in the order in which they are shown."""
        yield from opening_lines(self._session, self._turn)
        for now, then in self._changed.items():
            yield OutlineLine("changed", now + 1, then, self._messages[now : now + 1])
        yield from limit_lines(self._turn)
        yield from self._left_lines()
        yield from reply_lines(self._session, self._turn)

    def _left_lines(self) -> Iterator[OutlineLine]:
        """The messages that left, where they were."""
        if not (self._earlier and self._change and self._change.gone):
            return
        # What a simulation evicted has rows of its own.
        left = set(self._change.gone) - self._change.pairs.removed_later
        for went, came in self._change.pairs.gaps():
            if positions := [position for position in went if position in left]:
                yield OutlineLine("left", came.start, positions[0], self._before.selected(positions))

    def _row_of(self, position: int) -> int | None:
        """A position of -1 stands for the tool definitions."""
        if position < 0:
            return next((at for at, line in enumerate(self._inserts) if line.kind == "tools"), None)
        if position >= len(self._messages):
            return None
        inserts = sum(line.place <= position for line in self._inserts)
        return inserts + self._opens.count(1, 0, position + 1) - 1

    def _row(self, line: OutlineLine, longest: int | None) -> ContextRow:
        label, items, words = line.label, list[Item](), list[Marked]()
        if line.kind == "tools":
            tools = self._turn.tools
            label = _counted("tool definition", len(tools), sum(tool.token_count for tool in tools))
            items = [tool_item(tool, longest) for tool in tools]
        elif line.kind in ("left", "evicted"):
            label = _counted("message", len(line.messages), tokens_in(line.messages))
            items = [message_item(message, PREVIEW) for message in line.messages[:_MOST_LISTED]]
        elif line.kind == "changed":
            before, after = self._before[line.position or 0], line.messages[0]
            label = f"{before.token_count:,} → {plural(after.token_count, 'token')}"
            words = marked(diff_words(before.content, after.content), longest)
        elif line.calls:
            label, items = (
                f"{len(line.calls):,} {label}",
                [system_call_item(call, longest) for call in line.calls],
            )
        elif line.run:
            items = run_items(line.run, longest)
        else:
            items = [message_item(message, longest) for message in line.messages]
        if line.problem:
            label = " · ".join(filter(None, [line.problem, label]))
        return ContextRow(line.kind, line.position, label, tuple(items), tuple(words), line.is_error)

    def _since(self) -> Since | None:
        if not (self._earlier and self._change):
            return None
        came = self._change.pairs.came
        left = [self._before[position] for position in self._change.gone]
        return Since(
            step=self._earlier.turn_number,
            is_compaction=self._change.is_compaction,
            came=came,
            came_tokens=sum(self._messages[position].token_count for position in came),
            changed=list(self._changed),
            left=len(left),
            left_tokens=sum(message.token_count for message in left),
            first_left=squeeze(left[0].content, PREVIEW) if left else None,
            settings=_settings_between(self._earlier, self._turn),
        )


def _counted(noun: str, count: int, tokens: int) -> str:
    return f"{plural(count, noun)} · {plural(tokens, 'token')}"


def _settings_between(earlier: Turn, turn: Turn) -> list[str]:
    before, after = (
        {name: as_text(value) for name, value in step.parameters.items()}
        | {f"tool {tool.name}": tool.text for tool in step.tools}
        for step in (earlier, turn)
    )
    return [name for name in before | after if before.get(name) != after.get(name)]
