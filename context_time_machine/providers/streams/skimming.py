"""A streamed reply that is written without being parsed, for as long as that is safe.

Most streams hold no secret, and the recorder needs only their few landmark events. Parsing every
event would cost several times as much as the rest of a step's recording.
"""

import re
import time
from collections.abc import Callable
from functools import cache

from context_time_machine.providers.framing.sse import EventSplitter, cut_events, split_events
from context_time_machine.providers.streams.assembly import Assembler
from context_time_machine.providers.streams.stream_log import StreamLog
from context_time_machine.records.masking.redaction import Redactor

_INDEX = re.compile(rb'index":\s*(\d+)')
_LATER_INDEX = re.compile(rb'index":\s*[1-9]')
_ANOTHER_CHOICE = b'index"'


@cache
def _fragment_finder(names: frozenset[str]) -> re.Pattern[bytes]:
    return re.compile(rb'"(%b)":\s*"((?:[^"\\]++|\\.)++)"' % "|".join(sorted(names)).encode())


class SkimmedStream:
    """Until it hands over to a `StreamLog`, its assembler is given the landmarks alone."""

    def __init__(self, new_assembler: Callable[[], Assembler], redactor: Redactor, *, in_full: bool) -> None:
        self.assembler = new_assembler()
        # The `perf_counter` at which the first generated text came.
        self.text_began: float | None = None
        # All that has come, unmasked, in pieces that are whole events.
        self.events: list[bytes] = []
        # How many of the pieces have been taken, and how many skimmed.
        self._taken = self._skimmed = 0
        self._new_assembler = new_assembler
        self._redactor = redactor
        self._fragments = _fragment_finder(self.assembler.CONTINUED)
        self._splitter = EventSplitter()
        self._has_answered = False
        can_skim = self.assembler.LANDMARKS and not in_full and not redactor.patterns
        self._log = None if can_skim else StreamLog(self.assembler, redactor)
        # A chunk with one of these must be read at once. While there are none, every chunk must.
        self._urgent = self.assembler.LANDMARKS if can_skim else ()

    def holds(self, chunk: bytes) -> bool:
        """`feed`, if the chunk is whole events that can change neither `answered` nor `done`."""
        urgent = self._urgent
        if not urgent or chunk[-2:] != b"\n\n" or any(map(chunk.replace(b" ", b"").count, urgent)):
            return False
        self.events.append(chunk)
        if self.text_began is None and self._fragments.search(chunk):
            self.text_began = time.perf_counter()
        return True

    def feed(self, chunk: bytes) -> None:
        self._add(self._splitter.whole_events(chunk))

    def end(self) -> None:
        if not (self._splitter.is_empty and self._skimmed == len(self.events)):
            self._add(self._splitter.rest())
        if self._log is None and not self.assembler.answered:
            self._read_in_full()

    def take(self, *, everything: bool) -> bytes:
        """As `StreamLog.take`."""
        if self._log is None:
            waiting = self.events[self._taken :]
            raw = b"".join(waiting)
            if not raw or (everything and not events_may_match(raw, self.assembler, self._redactor)):
                self._taken += len(waiting)
                return raw
        return (self._log or self._read_in_full()).take(everything=everything)

    def _add(self, events: bytes) -> None:
        self.events.append(events)
        if self._log is None:
            # Only what was held after the answer, such as the usage, can have a landmark.
            self._skim(b"".join(self.events[self._skimmed :]) if self._has_answered else events)
        else:
            self._log.add(split_events(events))
        self._skimmed, assembler = len(self.events), self.assembler
        if self.text_began is None and (self._log.has_text if self._log else self._fragments.search(events)):
            self.text_began = time.perf_counter()
        if self._log or assembler.done or not self._splitter.is_empty:
            self._urgent = ()
        elif assembler.answered:
            self._urgent = assembler.LAST_WORDS and (*assembler.LAST_WORDS, _ANOTHER_CHOICE)
        else:
            self._urgent = assembler.LANDMARKS

    def _skim(self, events: bytes) -> None:
        assembler = self.assembler
        if any(map(events.replace(b" ", b"").count, assembler.LANDMARKS)):
            for event in split_events(events):
                assembler.add(event)
        # One choice has finished, and only the skipped events can tell whether another goes on.
        self._has_answered = self._has_answered or assembler.answered
        is_unsure = assembler.HAS_CHOICES and self._has_answered
        if is_unsure and _LATER_INDEX.search(b"".join(self.events[self._taken :])):
            self._read_in_full()

    def _read_in_full(self) -> StreamLog:
        self._urgent = ()
        self.assembler = self._new_assembler()
        self.assembler.add_all(split_events(b"".join(self.events[: self._taken])))
        log = self._log = StreamLog(self.assembler, self._redactor)
        log.add(split_events(b"".join(self.events[self._taken :])))
        return log


def events_may_match(raw: bytes, assembler: Assembler, redactor: Redactor) -> bool:
    """Texts can interleave, so each is joined by itself as well as with the rest."""
    fragments = _fragment_finder(assembler.CONTINUED)
    pieces = fragments.split(raw)
    if len(pieces) == 1:
        return redactor.may_match(raw)
    envelopes, names, in_order = set(pieces[::3]), set(pieces[1::3]), b"".join(pieces[2::3])
    around = b"\n".join(envelopes)
    texts: dict[tuple[bytes, ...], bytearray] = {}
    if len(names) > 1 or _LATER_INDEX.search(around):
        for event in cut_events(raw):
            indexes = _INDEX.findall(event)
            for name, fragment in fragments.findall(event):
                texts.setdefault((name, *indexes), bytearray()).extend(fragment)
    return redactor.may_match(b"\n".join([around, in_order, *texts.values()]))
