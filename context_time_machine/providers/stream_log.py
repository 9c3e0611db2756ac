"""A streamed reply on its way to the disk. A secret may be split across events, so text is masked whole."""

from context_time_machine.providers.assembly import Assembler, Fragment, Text
from context_time_machine.providers.sse import ServerEvent
from context_time_machine.records import jsonio
from context_time_machine.records.redaction import Redactor, Span

# A text that none of this many latest events continued is taken to have ended.
_QUIET_EVENTS = 64

# The fragments of one text, each with the index of its event.
_Run = list[tuple[int, Fragment]]


class StreamLog:
    def __init__(self, assembler: Assembler, redactor: Redactor) -> None:
        self.assembler = assembler
        self.has_text = False
        self._redactor = redactor
        self._events: list[tuple[ServerEvent, list[Fragment]]] = []
        self._rewritten: set[int] = set()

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
        ready = len(self._events)
        for run in runs.values():
            may_continue = not everything and run[-1][0] >= len(self._events) - _QUIET_EVENTS
            ready = min(ready, self._mask_run(run, may_continue))
        taken = [event for event, _ in self._events[:ready]]
        del self._events[:ready]
        raw = b"".join(event.raw for event in taken)
        if self._rewritten or self._redactor.may_match(raw):
            return b"".join(map(self._masked, taken))
        return raw

    def _mask_run(self, run: _Run, may_continue: bool) -> int:
        """Mask the run's settled text in its events. Returns the index of the first that must wait."""
        text = "".join(fragment.holder[fragment.key] for _, fragment in run)
        settled = self._redactor.settled_length(text) if may_continue else len(text)
        spans = [span for span in self._redactor.spans(text) if span[1] <= settled]
        waiting = len(self._events)
        start = 0
        for index, fragment in run if spans or settled < len(text) else ():
            end = start + len(fragment.holder[fragment.key])
            if end > settled:
                waiting = min(waiting, index)
            if touching := [span for span in spans if span[0] < end and start < span[1]]:
                fragment.holder[fragment.key] = self._masked_fragment(text, start, end, touching)
                self._rewritten.add(id(self._events[index][0]))
            start = end
        return waiting

    def _masked_fragment(self, text: str, start: int, end: int, spans: list[Span]) -> str:
        """The whole mask goes in the fragment where its secret began."""
        pieces: list[str] = []
        for span_start, span_end in spans:
            if span_start >= start:
                pieces += (text[start:span_start], self._redactor.mask_for(text[span_start:span_end]))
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
