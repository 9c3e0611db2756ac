"""Building blocks for views. Recorded text goes through `safe`, so it can do nothing to a terminal."""

import re
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Span, Text

from context_time_machine.common.wording import safe, squeeze

Piece = str | tuple[str, str]

DIM, BOLD, ADDED, REMOVED, CHANGED = "dim", "bold", "green", "red", "yellow"
ROLE_STYLES = {
    "system": "magenta",
    "user": "cyan",
    "assistant": "green",
    "tool": "yellow",
    "tool_result": "yellow",
}


def line(*pieces: Piece, width: int | None = None) -> Text:
    """Join styled pieces. With a width, the result is one line no wider than that."""
    text = Text()
    for piece in pieces:
        content, style = (piece, "") if isinstance(piece, str) else piece
        text.append(safe(content if width is None else re.sub("[\n\t]", " ", content)), style)
    if width is not None:
        text.truncate(width, overflow="ellipsis")
    return text


def between(head: Text, middle: str, tail: Text, width: int, *, quoted: bool = False) -> Text:
    """One line in which only the middle gives way."""
    quote = '"' if quoted else ""
    room = max(10, width - head.cell_len - tail.cell_len - 2 * len(quote))
    return head + quote + line(squeeze(middle), width=room) + quote + tail


def table(
    header: list[str], rows: Sequence[Sequence[Piece]], *, right: range, width: int | None = None
) -> Iterator[Text]:
    """`right` are the columns of numbers. One with no heading is left out, and the last is cut to `width`."""
    columns = [at for at, name in enumerate(header) if name]
    cells = [[_cell(row[at]) for at in columns] for row in ([(name, BOLD) for name in header], *rows)]
    sizes = [max(size for _, _, size in column) for column in zip(*cells, strict=True)]
    # As plain strings, since a Text for each cell takes a second for a few thousand rows.
    for row in cells:
        plain, spans = "", []
        for at, room, (content, style, size) in zip(columns, sizes, row, strict=True):
            start = len(plain)
            plain += " " * (room - size) + content if at in right else content + " " * (room - size)
            if style and content:
                end = len(plain) if at in right else start + len(content)
                spans.append(Span(end - len(content), end, style))
            plain += "  "
        text = Text(plain.rstrip(), spans=spans)
        if width is not None:
            text.truncate(width, overflow="ellipsis")
        yield text


def _cell(piece: Piece) -> tuple[str, str, int]:
    """Its text, its style and its width."""
    content, style = (piece, "") if isinstance(piece, str) else piece
    if content.isascii() and content.isprintable():
        return content, style, len(content)
    return safe(content), style, cell_len(safe(content))


def block(text: str, style: str = "") -> Iterator[Text]:
    for each in text.split("\n"):
        yield line((each.removesuffix("\r"), style))


def heading(title: str) -> Text:
    return line((f"═══ {title} ═══", BOLD))


def role_tag(role: str) -> Piece:
    return f"[{role}]", ROLE_STYLES.get(role, DIM)


def limit_of(tokens: int, source: str) -> str:
    return f"an assumed limit of {tokens:,}" if source == "assumed" else f"the limit of {tokens:,}"
