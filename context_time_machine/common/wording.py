"""Small pieces of English, and text made safe for a terminal. Loads no terminal library."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

# Control characters, direction overrides, line separators and halves of an emoji.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def squeeze(text: str, limit: int = 400) -> str:
    """The start of a text, on one line."""
    squeezed = " ".join(text[: 20 * limit].split())
    return squeezed if len(squeezed) <= limit else f"{squeezed[: limit - 1]}…"


def some_of(names: Sequence[str], limit: int = 3) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def seconds(duration: float) -> str:
    if duration < 1:
        return f"{duration * 1000:.0f}ms" if duration >= 0.001 else "<1ms"
    return f"{duration:.1f}s" if duration < 120 else f"{int(duration // 60)}m{int(duration % 60):02d}s"


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.2f}" if cost >= 10 else f"${cost:.4f}"


def step_ranges(steps: Iterable[int], limit: int = 4) -> str:
    """As in "steps 2–7, 9"."""
    numbers = sorted(set(steps))
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    spelled = [str(run[0]) if len(run) == 1 else f"{run[0]}–{run[-1]}" for run in runs]
    if len(spelled) > limit:
        spelled[limit - 1 : -1] = ["…"]
    return f"step{'' if len(numbers) == 1 else 's'} {', '.join(spelled)}"


def safe(text: str) -> str:
    """Recorded text, written so that it can do nothing to a terminal."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def first_lines(lines: list[str], most: int = 10) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most:,} more"]
