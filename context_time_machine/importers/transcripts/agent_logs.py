"""What the importers of coding agents' logs share: what a log holds beside its steps, and notes on that."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from context_time_machine.importers.history import History
from context_time_machine.importers.run import Happening, ImportedStep, Remark
from context_time_machine.providers.content import readable
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.format.import_provenance import LACKS_CALLS

_FAILED = "The call failed: "


class LeftOut:
    """Counts the lines that are in no step's context, by their kind."""

    def __init__(self) -> None:
        self.bookkeeping: Counter[str] = Counter()
        self.unknown: Counter[str] = Counter()

    def not_understood(self, kind: str, held: Any, time: float | None) -> Remark:
        """For a line that may have changed what the model was given. The remark keeps its text."""
        self.unknown[kind] += 1
        return Remark(text=f"A line of the unknown kind {kind}: {as_text(readable(held))}", started=time)

    def notes(self) -> Iterator[str]:
        if self.unknown:
            yield (
                f"Some lines are not understood, and may have been input: {_listed(self.unknown)}. "
                "They are among the events, and the steps after them are marked as lacking history."
            )
        if self.bookkeeping:
            yield f"Lines that are not messages are left out: {_listed(self.bookkeeping)}."


def has_prose(value: Any) -> bool:
    """Whether it holds more than ids, numbers and flags."""
    if isinstance(value, dict | list):
        return any(map(has_prose, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and (" " in value.strip() or not value.isascii())


def by_time(logs: Iterable[Iterable[Happening]]) -> Iterator[Happening]:
    """Each file keeps its own order, whatever its clock did."""
    return iter(heapq.merge(*logs, key=lambda happening: happening.started or 0))


def unsent(said: Iterable[tuple[History, float | None]]) -> Iterator[Remark]:
    """The last message of each history in `said` that no step was given."""
    for history, time in said:
        if item := history.unsent_ending():
            yield Remark.of_unsent(item, time)


def failure(message: Any, time: float | None) -> Remark:
    return Remark(text=f"{_FAILED}{message}", started=time)


def last_failure(log: Sequence[Happening]) -> str | None:
    """The error of a call that no reply came after."""
    for happening in reversed(log):
        if isinstance(happening, ImportedStep):
            break
        if isinstance(happening, Remark) and happening.text.startswith(_FAILED):
            return happening.text.removeprefix(_FAILED)
    return None


def about_sub_agents(files_read: int, missing: Collection[str]) -> Iterator[str]:
    if files_read:
        yield f"Sub-agents were read from {files_read:,} more of the session's files."
    if missing:
        yield (
            f"No file was found for the sub-agents {', '.join(sorted(missing))}. "
            f"Their steps are missing. {LACKS_CALLS}"
        )


def about_inheritance(original: str) -> str:
    return (
        f"It continues from {original}. The calls made there are history here, "
        "and are steps of that run alone, so that they count once."
    )


def _listed(kinds: Counter[str]) -> str:
    return ", ".join(f"{kind[:40]} ({count:,})" for kind, count in kinds.most_common())
