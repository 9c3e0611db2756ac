"""A streamed reply on its way to the disk. A secret may be split across events, so text is masked whole."""

from collections import deque
from collections.abc import Iterable
from itertools import takewhile

from context_time_machine.common import jsonio
from context_time_machine.providers.framing.sse import ServerEvent
from context_time_machine.providers.streams.assembly import Assembler, Fragment, Text
from context_time_machine.records.masking.redaction import Redactor, Span

# A text that none of this many latest events continued is taken to have ended.
_QUIET_EVENTS = 64
# How much of a text's written part is kept, since a secret's name may be there.
_CONTEXT = 2000

# The fragments of one text, each with the index of its event.
_Run = list[tuple[int, Fragment]]


class StreamLog:
    def __init__(self, assembler: Assembler, redactor: Redactor) -> None:
        self.assembler = assembler
        self.has_text = False
        self._redactor = redactor
        self._events: list[tuple[ServerEvent, list[Fragment]]] = []
        self._rewritten: set[int] = set()
        self._written: dict[Text, str] = {}

    def add(self, events: list[ServerEvent]) -> None:
        for event in events:
            fragments = self.assembler.add(event)
            self.has_text = self.has_text or bool(fragments)
            self._events.append((event, fragments))

    def take(self, *, everything: bool) -> bytes:
        """The masked bytes of the events so far. Unless `everything`, those that may begin a secret wait."""
        runs: dict[Text, _Run] = {}
        for index, (_, fragments) in enumerate(self._events):
            for fragment in fragments:
                runs.setdefault(fragment.text, []).append((index, fragment))
        needles = self._redactor.needles
        ready = self._mask_runs(runs.values(), everything)
        if needles is not self._redactor.needles:
            # One text gave away a secret, which may stand bare in another.
            ready = self._mask_runs(runs.values(), everything)
        for text, run in runs.items():
            written = "".join(fragment.holder[fragment.key] for index, fragment in run if index < ready)
            self._written[text] = (self._written.get(text, "") + written)[-_CONTEXT:]
        taken = [event for event, _ in self._events[:ready]]
        del self._events[:ready]
        raw = b"".join(event.raw for event in taken)
        if self._rewritten or self._redactor.may_match(raw):
            return b"".join(map(self._masked, taken))
        return raw

    def _mask_runs(self, runs: Iterable[_Run], everything: bool) -> int:
        quiet = len(self._events) - _QUIET_EVENTS
        waiting = (self._mask_run(run, not everything and run[-1][0] >= quiet) for run in runs)
        return min(waiting, default=len(self._events))

    def _mask_run(self, run: _Run, may_continue: bool) -> int:
        """Mask the run's settled text in its events. Returns the index of the first that must wait."""
        written = self._written.get(run[0][1].text, "")
        text = written + "".join(fragment.holder[fragment.key] for _, fragment in run)
        settled = self._redactor.settled_length(text) if may_continue else len(text)
        start, waiting = len(written), len(self._events)
        # What is unsettled may be half a secret, which is not to be learned.
        found = self._redactor.spans(text, learns=not may_continue)
        spans = deque((max(first, start), last) for first, last in found if start < last <= settled)
        if may_continue and spans:
            self._redactor.spans(text[:settled])
        for index, fragment in run if spans or settled < len(text) else ():
            end = start + len(fragment.holder[fragment.key])
            if end > settled:
                waiting = min(waiting, index)
            while spans and spans[0][1] <= start:
                spans.popleft()
            if touching := _starting_before(spans, end):
                fragment.holder[fragment.key] = self._masked_fragment(text, start, end, touching)
                self._rewritten.add(id(self._events[index][0]))
            start = end
        return waiting

    def _masked_fragment(self, text: str, start: int, end: int, spans: list[Span]) -> str:
        """The whole mask goes in the fragment where its secret began."""
        pieces: list[str] = []
        for span_start, span_end in spans:
            if span_start >= start:
                pieces += (text[start:span_start], self._redactor.mask_at(text, span_start, span_end))
            start = span_end
        return "".join([*pieces, text[start:end]])

    def _masked(self, event: ServerEvent) -> bytes:
        if not isinstance(event.data, dict):
            return self._redactor.mask_bytes(event.raw)
        sent = event.data_bytes()
        data = jsonio.dumps(event.data) if id(event) in self._rewritten else sent
        self._rewritten.discard(id(event))
        masked = self._redactor.mask_json(data)
        return event.raw if masked == sent else event.with_data(masked)


def _starting_before(spans: Iterable[Span], end: int) -> list[Span]:
    return list(takewhile(lambda span: span[0] < end, spans))
