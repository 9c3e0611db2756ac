"""Messages and changed texts as a panel holds them: cut short, until a reader asks for the whole."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from context_time_machine.analysis.changes.words import Words
from context_time_machine.analysis.contexts.messages import Message, ToolDefinition
from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.analysis.session.tool_runs import ToolRun, show_arguments, show_value
from context_time_machine.common.wording import seconds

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
    results = [_piece("tool_result", f"yielded {show_value(each)}", longest) for each in run.yielded]
    if run.error:
        results.append(_piece("tool_result", run.traceback.strip() or run.error, longest, is_error=True))
    elif run.status == "complete":
        result = run.result
        results.append(
            _piece("tool_result", result if isinstance(result, str) else show_value(result), longest)
        )
    return [Item("tool run", None, None, (call,)), Item("result", None, None, tuple(results))]


def system_call_item(call: SystemCall, longest: int | None) -> Item:
    """Its role is the operation, and its name is how it ended."""
    ending = call.outcome + ("" if call.duration is None else f" · {seconds(call.duration)}")
    subject = _piece("text", call.subject, longest, is_error=call.has_failed)
    return Item(call.operation, ending or None, None, (subject,))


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
    return [each for each in found if each.text]


def _piece(
    kind: PieceKind, text: str, longest: int | None, name: str | None = None, *, is_error: bool = False
) -> Piece:
    return Piece(kind, text[:longest], len(text), 0, name, None, is_error)
