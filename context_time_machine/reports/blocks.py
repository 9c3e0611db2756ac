"""What reports are made of. A front end decides how a tone looks, and where a long text is cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    from context_time_machine.analysis.changes.words import Words

T = TypeVar("T")

# The tones. A message's role is one too.
STRONG, ASIDE, GOOD, BAD, CAUTION = "strong", "aside", "good", "bad", "caution"
FOUND, CHART, STRUCK = "found", "chart", "struck"
VERDICT_TONES = {"passed": GOOD, "failed": BAD, "unknown": ""}
CHANGE_MARKS = {"added": ("+", GOOD), "removed": ("-", BAD), "changed": ("~", CAUTION), "same": (" ", "")}
_ROLES = ("system", "user", "assistant", "tool", "tool_result")

# A text, or a text and its tone.
Phrase = str | tuple[str, str]
Line = Sequence[Phrase]


@dataclass(frozen=True)
class Title:
    """`subject` is a recorded text, which gives way to fit one row."""

    text: str
    subject: str = ""


@dataclass(frozen=True)
class Clipped:
    """A line that is cut at the end of one row."""

    line: Line


@dataclass(frozen=True)
class Abridged:
    """A line in which only the recorded `text` gives way, to fit so many `rows` of a screen."""

    head: Line
    text: str
    tail: Line
    is_quoted: bool = False
    rows: int = 1
    tone: str = ""


@dataclass(frozen=True)
class Wrapped:
    """A paragraph, which is cut after so many `rows`. All but the first are indented `hanging` more."""

    line: Line
    rows: int | None = None
    indent: int = 0
    hanging: int = 0


@dataclass(frozen=True)
class Table:
    """`right` are the columns of numbers. A column with no heading is left out."""

    header: list[str]
    rows: Sequence[Line]
    right: range
    is_clipped: bool = False
    # The heading of a column that a narrow screen does without.
    spare: str = ""


@dataclass(frozen=True)
class WordChanges:
    words: "list[Words]"
    is_whole: bool


Block = Line | Title | Clipped | Abridged | Wrapped | Table | WordChanges


class Page(NamedTuple):
    offset: int = 0
    # None for all that follows.
    size: int | None = None

    def of(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.offset : None if self.size is None else self.offset + self.size]


EVERYTHING = Page()


def plain(line: Line) -> str:
    return "".join(phrase if isinstance(phrase, str) else phrase[0] for phrase in line)


def lines_in(text: str, tone: str = "") -> list[Line]:
    return [[(row.removesuffix("\r"), tone)] for row in text.split("\n")]


def role_tag(role: str) -> Phrase:
    return f"[{role}]", role if role in _ROLES else ASIDE


def quotation(sign: Phrase, role: str, text: str, place: str, rows: int = 1) -> Abridged:
    return Abridged([sign, role_tag(role), " "], text, [(f" ({place})", ASIDE)], is_quoted=True, rows=rows)
