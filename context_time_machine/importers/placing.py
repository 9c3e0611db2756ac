"""Give each message of a run's histories its line, so that a history becomes a few ranges."""

from array import array
from collections.abc import Sequence

from context_time_machine.importers.history import History
from context_time_machine.importers.memory_record import Ranges, RecordContents
from context_time_machine.importers.spool import SpillDict
from context_time_machine.records.format.message_pool import LONG_RUN, MOST_RANGES, START


class Placer:
    """A message is known by its offset in the spool."""

    def __init__(self, contents: RecordContents) -> None:
        self._contents = contents
        self._by_link: SpillDict[int, Ranges] = SpillDict()
        # By message: the line that holds it, and the latest that places it.
        self._known: SpillDict[int, tuple[int, int]] = SpillDict()
        # The lines that place a message again, by the line before and the holder.
        self._repeats: SpillDict[tuple[int, int], int] = SpillDict()

    def ranges(self, history: History) -> Ranges:
        links, ends, messages = array("q"), array("q"), array("q")
        link, placed = history.link, None
        while link and (placed := self._by_link.get(link)) is None:
            links.append(link)
            ends.append(len(messages))
            link, offsets, _ = history.store.links[link]
            messages.extend(reversed(offsets))
        messages.reverse()
        ranges, start = placed or ((START, 0),), 0
        for link, from_end in zip(reversed(links), reversed(ends), strict=True):
            for at in range(start, start := len(messages) - from_end):
                ranges = self._extended(ranges, messages, at)
            self._by_link[link] = ranges
        return ranges

    def _extended(self, ranges: Ranges, messages: Sequence[int], at: int) -> Ranges:
        last, length = ranges[-1]
        line = self._line_after(last, messages[at])
        # A window that slides would otherwise place all of its messages again at every step.
        if not line and len(ranges) < MOST_RANGES and (run := self._long_run(messages[at : at + LONG_RUN])):
            return (*(ranges if length else ()), (run, 1))
        return (*ranges[:-1], (line or self._place(messages[at], last), length + 1))

    def _line_after(self, line: int, message: int) -> int | None:
        if (known := self._known.get(message)) is None:
            return None
        return known[0] if self._contents.afters[known[0]] == line else self._repeats.get((line, known[0]))

    def _long_run(self, messages: Sequence[int]) -> int | None:
        """The line at which these messages stand in a row already."""
        if len(messages) < LONG_RUN or (known := self._known.get(messages[0])) is None:
            return None
        line: int | None = known[1]
        for message in messages[1:]:
            line = line and self._line_after(line, message)
        return line and known[1]

    def _place(self, message: int, after: int) -> int:
        contents = self._contents
        line = len(contents.afters)
        holder, _ = self._known.get(message) or (line, line)
        self._known[message] = (holder, line)
        if holder != line:
            self._repeats[after, holder] = line
        contents.afters.append(after)
        contents.holders.append(holder)
        contents.messages.append(message)
        return line
