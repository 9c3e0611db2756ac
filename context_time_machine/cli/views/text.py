"""Building blocks for views. Recorded text goes through `safe`, so it can do nothing to a terminal."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size
from rich.text import Span, Text

from context_time_machine.common.wording import plural, safe, squeeze
from context_time_machine.reports.blocks import (
    ASIDE,
    BAD,
    CAUTION,
    CHART,
    FOUND,
    GOOD,
    STRONG,
    STRUCK,
    Abridged,
    Block,
    Clipped,
    Phrase,
    Table,
    Title,
    WordChanges,
    Wrapped,
)

if TYPE_CHECKING:
    from context_time_machine.analysis.changes.words import Words


# By the tones of the reports. Anything else is a style of rich's.
_STYLES = {
    STRONG: "bold",
    ASIDE: "dim",
    GOOD: "green",
    BAD: "red",
    CAUTION: "yellow",
    FOUND: "reverse",
    CHART: "blue",
    STRUCK: "strike",
    "system": "magenta",
    "user": "cyan",
    "assistant": "green",
    "tool": "yellow",
    "tool_result": "yellow",
}
_CONTEXT_CHARACTERS, _CHANGE_CHARACTERS, _MAX_PIECES = 30, 160, 24
# A narrower terminal does without a table's spare column.
_WIDE = 110

# A block of a report, or a line that a view has laid out itself.
Shown = Block | Text


def lay_out(report: Iterable[Shown], width: int) -> Iterator[Text]:
    for part in report:
        if isinstance(part, Text):
            yield part
        elif isinstance(part, Title):
            subject = line(squeeze(part.subject), width=max(10, width - len(part.text) - 9))
            yield heading(part.text + subject.plain)
        elif isinstance(part, Clipped):
            yield line(*part.line, width=width)
        elif isinstance(part, Abridged):
            yield _abridged(part, part.rows * (width - 10) + 10)
        elif isinstance(part, Wrapped):
            yield from _wrapped(part, width)
        elif isinstance(part, Table):
            header = [name * (name != part.spare or width >= _WIDE) for name in part.header]
            yield from table(header, part.rows, right=part.right, width=width if part.is_clipped else None)
        elif isinstance(part, WordChanges):
            yield line("    ") + marked_words(part.words, part.is_whole)
        else:
            yield line(*part)


def style_of(tone: str) -> str:
    return _STYLES.get(tone, tone)


def line(*pieces: Phrase, width: int | None = None) -> Text:
    """Join styled pieces. With a width, the result is one line no wider than that."""
    joined, spans = "", []
    for piece in pieces:
        content, tone = (piece, "") if isinstance(piece, str) else piece
        start = len(joined)
        joined += safe(content if width is None else content.replace("\n", " ").replace("\t", " "))
        if tone and content:
            spans.append(Span(start, len(joined), style_of(tone)))
    text = Text(joined, spans=spans)
    if width is not None:
        text.truncate(width, overflow="ellipsis")
    return text


def _abridged(part: Abridged, width: int) -> Text:
    head, tail, quote = line(*part.head), line(*part.tail), '"' * part.is_quoted
    room = max(10, width - head.cell_len - tail.cell_len - 2 * len(quote))
    return head + quote + line((squeeze(part.text), part.tone), width=room) + quote + tail


def _wrapped(part: Wrapped, width: int) -> Iterator[Text]:
    pieces = ((piece, "") if isinstance(piece, str) else piece for piece in part.line)
    text = line(*((re.sub(r"\s+", " ", content), tone) for content, tone in pieces))
    # A command in backticks stays on one row if it can.
    breakable = re.sub("`[^`]+`", lambda command: command[0].replace(" ", "_"), text.plain)
    start, indent = 0, part.indent
    for row in count(1):
        room = width - indent
        end = start + max(1, len(set_cell_size(text.plain[start : start + room + 1], room).rstrip(" ")))
        if row == part.rows or not text.plain[end:].strip():
            last = Text(" " * indent) + text[start:]
            last.rstrip()
            last.truncate(width, overflow="ellipsis")
            yield last
            return
        space = breakable.rfind(" ", (start + end) // 2, end + 1)
        # A word that no row could hold is broken where it stands.
        is_endless = " " not in breakable[space + 1 : space + room] and space + room < len(breakable)
        end = end if space < 0 or is_endless else space
        yield Text(" " * indent) + text[start:end]
        start, indent = end + (text.plain[end] == " "), part.indent + part.hanging


def table(
    header: list[str], rows: Sequence[Sequence[Phrase]], *, right: range, width: int | None = None
) -> Iterator[Text]:
    """`right` are the columns of numbers. One with no heading is left out, and the last is cut to `width`."""
    columns = [at for at, name in enumerate(header) if name]
    cells = [[_cell(row[at]) for at in columns] for row in ([(name, STRONG) for name in header], *rows)]
    sizes = [max(size for _, _, size in column) for column in zip(*cells, strict=True)]
    # As plain strings, since rich.table takes seconds for a few thousand rows.
    for row in cells:
        plain, spans = "", []
        for at, room, (content, style, size) in zip(columns, sizes, row, strict=True):
            start = len(plain)
            plain += " " * (room - size) + content if at in right else content + " " * (room - size)
            if style and content:
                end = len(plain) if at in right else start + len(content)
                spans.append(Span(end - len(content), end, style_of(style)))
            plain += "  "
        text = Text(plain.rstrip(), spans=spans)
        if width is not None:
            text.truncate(width, overflow="ellipsis")
        yield text


def _cell(piece: Phrase) -> tuple[str, str, int]:
    """Its text, its style and its width."""
    content, style = (piece, "") if isinstance(piece, str) else piece
    if content.isascii() and content.isprintable():
        return content, style, len(content)
    return safe(content), style, cell_len(safe(content))


def heading(title: str) -> Text:
    return line((f"═══ {title} ═══", STRONG))


def marked_words(words: "Sequence[Words]", full: bool) -> Text:
    pieces: list[Phrase] = []
    shown = words if full else words[:_MAX_PIECES]
    for index, (change, text) in enumerate(shown):
        text = text if full else _on_one_line(text, change != "same" and text.isspace())
        if change == "same":
            head, tail = (
                _CONTEXT_CHARACTERS if wanted else 0 for wanted in (index > 0, index < len(words) - 1)
            )
            pieces.append(text if full else _elide(text, head, tail))
        else:
            text = text if full else _elide(text, _CHANGE_CHARACTERS, _CONTEXT_CHARACTERS)
            pieces.append((f"[-{text}-]", BAD) if change == "removed" else (f"{{+{text}+}}", GOOD))
    if hidden := sum(piece.change != "same" for piece in words[len(shown) :]):
        pieces.append((f" … and {plural(hidden, 'more change')}", ASIDE))
    return line(*pieces)


def _on_one_line(text: str, shows_spaces: bool) -> str:
    return (
        text.replace(" ", "·").replace("\t", "→").replace("\n", "⏎")
        if shows_spaces and text != " "
        else re.sub(r"\s*\n\s*", " ⏎ ", text)
    )


def _elide(text: str, head: int, tail: int) -> str:
    return text if len(text) <= head + tail + 5 else f"{text[:head]}…{text[len(text) - tail :]}"
