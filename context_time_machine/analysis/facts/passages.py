"""Cut a text into segments: sentences, lines and JSON objects. A passage is a few of them in a row."""

import json
import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from context_time_machine.analysis.language.terms import TOKEN

Span = tuple[int, int]

_LONGEST_SEGMENT = 320
_SURROUNDINGS = 700
_LEAD_IN, _LEAD_OUT = 160, 120
# The heading of a list of things not to do.
FORBIDDING = re.compile(
    r"\W*(?:(?:you )?(?:must )?(?:never|not|do not|don't)|forbidden|prohibited|avoid)\b", re.IGNORECASE
)
_MARKER = r"\s+(?:[-*•]|\d\d?[.)])"
_LIST_HEADING = re.compile(
    rf"(^#+ [^\n]{{1,60}}|\b[^\n.:]{{1,80}}:)\**{_MARKER}(?:[^\n]|\n(?=[ \t]*\n?[ \t]*[-*•\d]))*\Z",
    re.MULTILINE,
)
# "Can you...?" is a request, and "How was Rome?" takes Rome for granted, so neither is among these.
_QUESTION = re.compile(
    r"^(?:is|are|was|were|does|did|has) [^.!]*\Z|"
    r"(?:^|(?<=[:,] ))\W{0,4}(?:are|is|do|does|did|have|has|was|were|would|will|should|shall|must) "
    r"(?!you (?:know|please|be able|mind|believe))[^?]*\?",
    re.IGNORECASE,
)
# It opens with one set of characters, which `re` scans for about twice as fast as for alternatives.
_BOUNDARY = re.compile(
    r"[\n.!?}\u3002\uff01\uff1f](?:(?<=\n)\s*|(?<=[.!?])(?<!\b(?:Mr|Ms|Dr|St|vs|No)\.)(?<!\bMrs\.)"
    r"(?<!\b[a-z]\.[a-z]\.)(?<!\n\d\.)(?<!^\d\.)[\"')*]* +"
    r"|(?<=[\u3002\uff01\uff1f])|(?<=\})[\]}]{0,9},\s*)"
)
_LABELS = "User|Human|Customer|Assistant|Agent|Summary|Note|Error|Warning|Plan|Thought|Task|Ticket|Result"
_SPEAKER = re.compile(rf"(?:\[[^\]\n]{{0,40}}\] *)?(?!(?:{_LABELS})\b)([A-Z][a-z]+(?: [A-Z][a-z]+)?): ")
_ADDRESSED = re.compile(r"(?:Hi|Hey|Hello|Dear|Thanks|Thank you|[Mm]y name is|I'm|I am),? ([A-Z][a-z]+)")

_RULE = re.compile(r"\n[ \t]*\|?[ :]*-{2,}[ :]*\|[-|: ]*\r?$", re.MULTILINE)
_LABEL = re.compile(r"[^\W\d][\w ()/%$#.-]{0,40}")
# Prose has a space after its commas.
_SEPARATORS = (re.compile(r"\t"), re.compile(r",(?! )"))


class SegmentedText:
    def __init__(self, text: str, name: str | None, *, is_talk: bool) -> None:
        self._is_talk = is_talk
        self.text = text
        self._name = name

    @property
    def segments(self) -> list[Span]:
        return list(pairwise(self.cuts))

    @cached_property
    def cuts(self) -> Sequence[int]:
        """Where each segment starts, and where the last one ends."""
        cuts = array("q", [0])
        for end in (*map(re.Match.end, _BOUNDARY.finditer(self.text)), len(self.text)):
            while end - cuts[-1] > _LONGEST_SEGMENT:
                cuts.append(self._cut_after(cuts[-1]))
            if end > cuts[-1]:
                cuts.append(end)
        return cuts

    @property
    def tokens(self) -> Iterator[str]:
        """Not kept, since they take many times the memory of the text."""
        return (token for start, end in self.segments for token in TOKEN.findall(self.text, start, end))

    @property
    def people(self) -> list[str]:
        speakers = filter(None, [(self._name or "").title() or self.speaker_at(0)])
        return [*speakers, *_ADDRESSED.findall(self.text)] if self._is_talk else []

    def passages_from(self, first: int, longest: int) -> Iterator[tuple[int, Span]]:
        """Each passage that starts with a segment, after the index of its last. Two always make one."""
        start = self.cuts[first]
        for last in range(first, len(self.cuts) - 1):
            end = self.cuts[last + 1]
            if last > first + 1 and end - start > longest:
                return
            yield last, (start, end)

    def speaker_at(self, offset: int) -> str | None:
        """The message's own name, or else the one that opens the line, as in a pasted dialogue."""
        if self._name or not self._is_talk:
            return self._name
        opening = _SPEAKER.match(self.text, self.text.rfind("\n", max(0, offset - 5000), offset) + 1)
        return opening[1] if opening else None

    def surroundings(self, span: Span) -> Span:
        start, end = max(0, span[0] - _SURROUNDINGS), span[1] + _SURROUNDINGS
        # Half a number would pass for another.
        start = start and (self.text.find(" ", start, span[0]) + 1 or span[0])
        end = end if end >= len(self.text) else max(span[1], self.text.rfind(" ", span[1], end))
        return start, end

    def sentence_at(self, span: Span) -> Span:
        """The segments that `span` touches."""
        return self.cuts[bisect_right(self.cuts, span[0]) - 1], self.cuts[bisect_left(self.cuts, span[1])]

    def neighbourhood_of(self, span: Span) -> Span:
        """A passage with the short sentences on each side of it."""
        start = self.cuts[bisect_left(self.cuts, span[0] - _LEAD_IN)]
        return start, self.cuts[bisect_right(self.cuts, span[1] + _LEAD_OUT) - 1]

    def heading_above(self, span: Span) -> str:
        """As "Next steps:" above the list that a passage is in."""
        found = _LIST_HEADING.findall(self.text[max(0, span[0] - _SURROUNDINGS) : span[0] + 3].rstrip(" "))
        return found[0].strip() if found else ""

    def without_questions(self, span: Span) -> str:
        cuts = self.cuts[bisect_left(self.cuts, span[0]) : bisect_right(self.cuts, span[1])]
        return " ".join(_QUESTION.sub("", self.text[start:end]) for start, end in pairwise(cuts))

    def _cut_after(self, start: int) -> int:
        least, most = start + _LONGEST_SEGMENT // 2, start + _LONGEST_SEGMENT
        marks = (self.text.rfind(mark, least, most) + 1 for mark in (', "', ',"', ", ", " "))
        return next(filter(None, marks), most)


def with_labelled_rows(text: str, span: Span) -> str:
    """A row of a table means nothing without its header.

    That part of `text`, with each row of a Markdown, CSV or tab-separated table written as JSON fields.
    """
    lines, start = [], span[0]
    for line in text[span[0] : span[1]].splitlines(keepends=True):
        fields = _fields(text, start, line)
        lines.append(f"{json.dumps(fields, ensure_ascii=False)}\n" if fields else line)
        start += len(line)
    return "".join(lines)


def _fields(text: str, start: int, line: str) -> dict[str, str] | None:
    separator = next((mark for mark in _SEPARATORS if mark.search(line)), None)
    if "|" not in line and separator is None:
        return None
    block = text.rfind("\n\n", 0, start) + 1
    if "|" in line:
        rule = _RULE.search(text, block, start)
        header = text[text.rfind("\n", 0, rule.start()) + 1 : rule.start()] if rule else ""
        labels, cells = (row.strip().strip("|").split("|") for row in (header, line))
    else:
        assert separator
        header = text[block : min(start, block + 2000)].lstrip("\n").partition("\n")[0]
        labels, cells = separator.split(header), separator.split(line)
    labels = [label.strip(' *"\r') for label in labels]
    if len(labels) != len(cells) or len(labels) < 2 or not all(map(_LABEL.fullmatch, labels)):
        return None
    return {label: cell.strip(' *"\r\n') for label, cell in zip(labels, cells, strict=True)}
