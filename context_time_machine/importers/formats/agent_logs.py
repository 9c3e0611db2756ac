"""What the importers of coding agents' logs share: sub-agents in files of their own, and leftovers."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from context_time_machine.importers.documents import embedded
from context_time_machine.importers.history import History
from context_time_machine.importers.run import Happening, Remark, Step
from context_time_machine.providers.content import flatten
from context_time_machine.providers.shapes import as_dict
from context_time_machine.records.jsonio import Json

_LONGEST_FIRST_LINE = 4 << 20
_FAILED = "The call failed: "


def first_line(path: Path) -> Json:
    """Enough to tell whether a file belongs to the run, without reading every log in its folder."""
    with suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                lines = (file.readline(_LONGEST_FIRST_LINE) for _ in range(10))
                return as_dict(embedded("".join(islice(filter(str.strip, lines), 1))))
    return {}


def by_time(logs: Iterable[Iterable[Happening]]) -> Iterator[Happening]:
    """Each file keeps its own order, whatever its clock did."""
    return iter(heapq.merge(*logs, key=lambda each: each.started or 0))


def unsent(said: Iterable[tuple[History, float | None]]) -> Iterator[Remark]:
    """The last message of each history in `said` that no step was given."""
    for history, time in said:
        if item := history.unsent_ending():
            yield Remark(text=f"No reply followed: {flatten(item.get('content'))}", started=time)


def failure(message: Any, time: float | None) -> Remark:
    return Remark(text=f"{_FAILED}{message}", started=time)


def last_failure(log: Sequence[Happening]) -> str | None:
    """The error of a call that no reply came after."""
    for each in reversed(log):
        if isinstance(each, Step):
            break
        if isinstance(each, Remark) and each.text.startswith(_FAILED):
            return each.text.removeprefix(_FAILED)
    return None


def about_bookkeeping(kinds: Counter[str]) -> list[str]:
    listed = ", ".join(f"{kind[:40]} ({count:,})" for kind, count in kinds.most_common())
    return [f"Lines that are not messages are left out: {listed}."] if kinds else []
