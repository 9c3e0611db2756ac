"""Building blocks for views. Recorded text goes through `safe`, so it can do nothing to a terminal."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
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
    Abridged,
    Block,
    Phrase,
    Title,
    WordChanges,
)

if TYPE_CHECKING:
    from context_time_machine.analysis.changes.words import Words


DIM, BOLD, ADDED, REMOVED, CHANGED = "dim", "bold", "green", "red", "yellow"
# By the tones of the reports. Anything else is a style of rich's.
_STYLES = {
    STRONG: BOLD,
    ASIDE: DIM,
    GOOD: ADDED,
    BAD: REMOVED,
    CAUTION: CHANGED,
    FOUND: "reverse",
    CHART: "blue",
    "system": "magenta",
    "user": "cyan",
    "assistant": "green",
    "tool": "yellow",
    "tool_result": "yellow",
}
_CONTEXT_CHARACTERS, _CHANGE_CHARACTERS, _MAX_PIECES = 30, 160, 24


def lay_out(report: Iterable[Block], width: int) -> Iterator[Text]:
    for part in report:
        if isinstance(part, Title):
            yield heading(part.text)
        elif isinstance(part, Abridged):
            room = part.rows * (width - 10) + 10
            yield between(line(*part.head), part.text, line(*part.tail), room, quoted=part.is_quoted)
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


def between(head: Text, middle: str, tail: Text, width: int, *, quoted: bool = False) -> Text:
    """One line in which only the middle gives way."""
    quote = '"' if quoted else ""
    room = max(10, width - head.cell_len - tail.cell_len - 2 * len(quote))
    return head + quote + line(squeeze(middle), width=room) + quote + tail


def table(
    header: list[str], rows: Sequence[Sequence[Phrase]], *, right: range, width: int | None = None
) -> Iterator[Text]:
    """`right` are the columns of numbers. One with no heading is left out, and the last is cut to `width`."""
    columns = [at for at, name in enumerate(header) if name]
    cells = [[_cell(row[at]) for at in columns] for row in ([(name, BOLD) for name in header], *rows)]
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


def block(text: str, style: str = "") -> Iterator[Text]:
    for row in text.split("\n"):
        yield line((row.removesuffix("\r"), style))


def heading(title: str) -> Text:
    return line((f"═══ {title} ═══", BOLD))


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
            pieces.append((f"[-{text}-]", REMOVED) if change == "removed" else (f"{{+{text}+}}", ADDED))
    if hidden := sum(piece.change != "same" for piece in words[len(shown) :]):
        pieces.append((f" … and {plural(hidden, 'more change')}", DIM))
    return line(*pieces)


def _on_one_line(text: str, shows_spaces: bool) -> str:
    return (
        text.replace(" ", "·").replace("\t", "→").replace("\n", "⏎")
        if shows_spaces and text != " "
        else re.sub(r"\s*\n\s*", " ⏎ ", text)
    )


def _elide(text: str, head: int, tail: int) -> str:
    return text if len(text) <= head + tail + 5 else f"{text[:head]}…{text[len(text) - tail :]}"
