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


@cache
def _fragment_finder(names: frozenset[str]) -> re.Pattern[bytes]:
    return re.compile(rb'"(%b)":\s*"((?:[^"\\]++|\\.)++)"' % "|".join(sorted(names)).encode())


class SkimmedStream:
    """Until it hands over to a `StreamLog`, its assembler is given the landmarks alone."""

    def __init__(self, new_assembler: Callable[[], Assembler], redactor: Redactor, *, in_full: bool) -> None:
        self.assembler = new_assembler()
        # The `perf_counter` at which the first generated text came.
        self.text_began: float | None = None
        self._new_assembler = new_assembler
        self._redactor = redactor
        self._fragments = _fragment_finder(self.assembler.CONTINUED)
        self._landmarks = self.assembler.LANDMARKS
        self._splitter = EventSplitter()
        self._taken: list[bytes] = []
        self._waiting: list[bytes] = []
        self._has_answered = False
        can_skim = self._landmarks and not in_full and not redactor.patterns
        self._log = None if can_skim else StreamLog(self.assembler, redactor)
        self._can_hold = self._log is None

    def holds(self, chunk: bytes) -> bool:
        """`feed`, if the chunk is whole events that change nothing but the text."""
        if not self._can_hold or chunk[-2:] != b"\n\n" or self._has_landmark(chunk):
            return False
        self._waiting.append(chunk)
        if self.text_began is None and self._fragments.search(chunk):
            self.text_began = time.perf_counter()
        return True

    def feed(self, chunk: bytes) -> None:
        self._add(self._splitter.whole_events(chunk))

    def end(self) -> None:
        if rest := self._splitter.rest():
            self._add(rest)
        if self._log is None and not self.assembler.answered:
            self._read_in_full()

    def take(self, *, everything: bool) -> bytes:
        """As `StreamLog.take`."""
        if self._log is None:
            raw = b"".join(self._waiting)
            if not raw or (everything and not events_may_match(raw, self.assembler, self._redactor)):
                self._taken.append(raw)
                self._waiting.clear()
                return raw
        return (self._log or self._read_in_full()).take(everything=everything)

    def _has_landmark(self, events: bytes) -> bool:
        # On bytes, `in` first tries its operand as a number, and that failure costs more than the search.
        find = events.replace(b" ", b"").find
        for landmark in self._landmarks:  # noqa: SIM110
            if find(landmark) >= 0:
                return True
        return False

    def _add(self, events: bytes) -> None:
        if self._log is None:
            self._skim(events)
        else:
            self._log.add(split_events(events))
        if self.text_began is None and (self._log.has_text if self._log else self._fragments.search(events)):
            self.text_began = time.perf_counter()
        self._can_hold = not self.assembler.answered and self._log is None and self._splitter.is_empty

    def _skim(self, events: bytes) -> None:
        self._waiting.append(events)
        if self._has_landmark(events):
            for event in split_events(events):
                self.assembler.add(event)
        # One choice has finished, and only the skipped events can tell whether another goes on.
        self._has_answered = self._has_answered or self.assembler.answered
        is_unsure = self.assembler.HAS_CHOICES and self._has_answered
        if is_unsure and _LATER_INDEX.search(b"".join(self._waiting)):
            self._read_in_full()

    def _read_in_full(self) -> StreamLog:
        self.assembler = self._new_assembler()
        self.assembler.add_all(split_events(b"".join(self._taken)))
        log = self._log = StreamLog(self.assembler, self._redactor)
        self._can_hold = False
        log.add(split_events(b"".join(self._waiting)))
        self._taken, self._waiting = [], []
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
