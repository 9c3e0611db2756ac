"""What stands in a context's rows. Texts are cut short, until a reader asks for the whole."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from context_time_machine.analysis.changes.words import Words
from context_time_machine.analysis.contexts.messages import Message, ToolDefinition
from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.analysis.session.tool_runs import ToolRun, show_arguments
from context_time_machine.history.carryover import Carryover, SharedStretch, carryover
from context_time_machine.history.shared_list import SharedList
from context_time_machine.providers.neutral import Role
from context_time_machine.reports.blocks import plain
from context_time_machine.reports.steps import ending_of, results_of

LONGEST_TEXT = 2000
# Characters of unchanged text that are kept on each side of a change.
_AROUND = 160

PieceKind = Literal["text", "thinking", "tool_call", "tool_result", "media", "other"]


@dataclass(frozen=True, slots=True)
class Piece:
    """One part of a message. `start` is where `text` begins in the message's content, in code points."""

    kind: PieceKind
    text: str
    length: int
    start: int
    name: str | None
    call_id: str | None
    is_error: bool


@dataclass(frozen=True, slots=True)
class Item:
    """A message, a tool definition, the arguments or the result of a tool's run, or a system call."""

    role: str
    name: str | None
    tokens: int | None
    pieces: tuple[Piece, ...]


@dataclass(frozen=True, slots=True)
class Marked:
    """Words of a changed text. `skipped` stands for some that are left out here."""

    change: Literal["same", "removed", "added", "skipped"]
    text: str


def message_item(message: Message, longest: int | None) -> Item:
    pieces, start = [], 0
    for part in message.parts:
        rendered = part.render()
        opening = len(rendered) - len(part.text) - (part.kind == "tool_call")
        shown = part.text[:longest]
        pieces.append(
            Piece(part.kind, shown, len(part.text), start + opening, part.name, part.call_id, part.is_error)
        )
        start += len(rendered) + 1
    return Item(message.role.value, message.utterance.name, message.token_count, tuple(pieces))


def tool_item(tool: ToolDefinition, longest: int | None) -> Item:
    return Item("tool definition", tool.name, tool.token_count, (_piece("other", tool.text, longest),))


def run_items(run: ToolRun, longest: int | None) -> list[Item]:
    call = _piece("tool_call", show_arguments(run.arguments), longest, run.name)
    results = [
        _piece("tool_result", text, longest, is_error=how == "raised") for how, text in results_of(run)
    ]
    return [Item("tool run", None, None, (call,)), Item("result", None, None, tuple(results))]


def system_call_item(call: SystemCall, longest: int | None) -> Item:
    """Its role is the operation, and its name is how it ended."""
    subject = _piece("text", call.subject, longest, is_error=call.has_failed)
    return Item(call.operation, plain(ending_of(call)) or None, None, (subject,))


def marked(words: Iterable[Words], longest: int | None) -> list[Marked]:
    """With a `longest`, the middle of an unchanged stretch is left out, and the end of a long change."""
    found, pieces = [], list(words)
    for at, (change, text) in enumerate(pieces):
        head, tail = longest or 0, 0
        if change == "same" and len(pieces) > 1:
            head, tail = _AROUND * (at > 0), _AROUND * (at < len(pieces) - 1)
        if longest is None or len(text) <= head + tail + _AROUND:
            found.append(Marked(change, text))
        else:
            skipped = Marked("skipped", f"{len(text) - head - tail:,} characters")
            found += [Marked(change, text[:head]), skipped, Marked(change, text[len(text) - tail :])]
    return [piece for piece in found if piece.text]


def _piece(
    kind: PieceKind, text: str, longest: int | None, name: str | None = None, *, is_error: bool = False
) -> Piece:
    return Piece(kind, text[:longest], len(text), 0, name, None, is_error)


class MessageRows:
    """Which messages share a row: a tool call's results stand beside it.

    Given an earlier context's rows, it reads only what has changed since.
    """

    def __init__(self, messages: SharedList[Message], earlier: "MessageRows | None" = None) -> None:
        self.messages = messages
        before = earlier.messages if earlier else SharedList()
        stretches = map(self._grouped_alike, carryover(before, messages).stretches)
        # The messages that stand in their rows as they did in the earlier context.
        self.carried = Carryover([kept for kept in stretches if kept.size], len(before), len(messages))
        # A 1 for each message that opens a row, and a 0 for one that joins the row before it.
        self.opens: bytearray = bytearray(earlier.opens if earlier else b"")
        for gone, came in self.carried.gaps():
            self.opens[came.start : came.start + len(gone)] = self._read(came)

    def _grouped_alike(self, stretch: SharedStretch) -> SharedStretch:
        """Without the results that it begins with, since their call may have come or gone."""
        before, after, size = stretch
        while size and (before or after) and self.messages[after].is_tool_result:
            before, after, size = before + 1, after + 1, size - 1
        return SharedStretch(before, after, size)

    def _read(self, positions: range) -> bytearray:
        opens = bytearray()
        opener = self.messages[self.opens.rindex(1, 0, positions.start)] if positions.start else None
        for message in self.messages[positions.start : positions.stop]:
            joins = opener is not None and _answers(message, opener)
            opener = opener if joins else message
            opens.append(not joins)
        return opens


def _answers(result: Message, call: Message) -> bool:
    return call.role is Role.ASSISTANT and result.is_tool_result and bool(call.call_ids & result.call_ids)
