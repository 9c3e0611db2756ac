"""Find what a judge quotes in the record."""

import re
from bisect import bisect_right
from operator import attrgetter

from context_time_machine.analysis.language.escapes import Unescaped
from context_time_machine.analysis.suspects.findings import Evidence
from context_time_machine.replay.experiments.judge.run_text import RunEntry

# In bytes. A shorter passage is in almost any record, and counts only if it is a whole message.
_SHORTEST = 8
_LONGEST_SHOWN = 400
# What we put before a line, which a judge may copy with it.
_MARGINS = re.compile(r"^(?:\| ?)?(?:(?:system|user|assistant|tool): )?", re.MULTILINE)
_AROUND = " \n\t\"'`\u201c\u201d\u2018\u2019\u2026."


class Quotations:
    """Spacing, case and JSON escapes may differ. What is given back is the record's own text."""

    def __init__(self, entries: list[RunEntry]) -> None:
        self._entries = [entry for entry in entries if entry.source]
        self._plain: dict[int, str] = {}

    def find(self, quotation: str, step: int) -> Evidence | None:
        """At that step, or else at the latest one before it."""
        for words in dict.fromkeys([quotation, _MARGINS.sub("", quotation).strip(_AROUND)]):
            if wanted := _plain(words):
                for at in reversed(range(bisect_right(self._entries, step, key=attrgetter("step")))):
                    if evidence := self._in_entry(at, wanted):
                        return evidence
        return None

    def _in_entry(self, at: int, wanted: str) -> Evidence | None:
        entry = self._entries[at]
        assert entry.text is not None and entry.source
        if at not in self._plain:
            self._plain[at] = _plain(entry.text)
        start = self._plain[at].find(wanted)
        if start < 0 or (len(wanted.encode(errors="replace")) < _SHORTEST and wanted != self._plain[at]):
            return None
        view = Unescaped(entry.text)
        offsets = [offset for offset, character in enumerate(view.text) for _ in _folded(character)]
        first, last = view.original_span(offsets[start], offsets[start + len(wanted) - 1] + 1)
        return Evidence(entry.step, entry.source, entry.text[first:last][:_LONGEST_SHOWN])


def _plain(text: str) -> str:
    return _folded(Unescaped(text).text)


def _folded(text: str) -> str:
    return "".join(text.split()).casefold()
