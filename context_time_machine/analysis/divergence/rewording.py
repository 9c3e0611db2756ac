"""Whether two pieces of prose say the same in other words. In doubt they do not."""

import re
from itertools import pairwise

from rapidfuzz.distance import Indel

from context_time_machine.analysis.language import lexicon
from context_time_machine.analysis.language.statement import Statement
from context_time_machine.analysis.language.terms import CONTENT, VALUES, stem
from context_time_machine.analysis.local_models.meaning import Meaning

_WANTING = re.compile(r"\b(?:(?:would|'d) (?:like|love)|looking|hoping|need)(?= to\b)", re.IGNORECASE)
_CLOSING = re.compile(
    r"\b(?:can|could) you (?:please )?(?:help|assist)(?: me)?(?: with (?:that|this))?\?", re.IGNORECASE
)
# In these every mark, capital and space counts.
_CODE = re.compile(
    r"```.*?(?:```|\Z)|`[^`\n]+`|<(?:output|stdout|stderr|code)\w*>.*?(?:</\w+>|\Z)|^[ \t]+(?=[^\s*\d-])"
    r"|(?<!\S)(?:--?[^\W\d]\S*|\*?\.[\w./]*)|\(\)|\d[*-](?=\d)",
    re.DOTALL | re.MULTILINE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_SYMBOLS = re.compile(r"[^\w\s.,;:!?'\"()*#\u2018\u2019\u201c\u201d\u2013\u2014-]|!=")
_COURTESIES = frozenset(map(stem, ["help", "great", "much", "proceed"]))
# A model reads no further than this.
_LONGEST = 1000
_ENTAILED = 0.5


def is_rewording(a: str, b: str, meaning: Meaning, threshold: float) -> bool:
    """A change in one place is an edit, however small. Rewording changes several, and keeps every value."""
    if _CODE.findall(a) != _CODE.findall(b):
        return False
    if a.split() == b.split():
        return True
    ours, theirs = (
        Statement(_WANTING.sub(" want", _CLOSING.sub("", text))) for text in _differing_sentences(a, b)
    )
    if _SYMBOLS.findall(ours.text) != _SYMBOLS.findall(theirs.text):
        return False
    gists = [_gist(side) for side in (ours, theirs)]
    if gists[0] == gists[1]:
        return True
    if _places_changed(*gists) < 2 or max(len(ours.text), len(theirs.text)) > _LONGEST:
        return False
    values = [
        [term.key for term in side.terms if term.kind in VALUES or term.kind == "negator"]
        for side in (ours, theirs)
    ]
    if values[0] != values[1] or _reverses_direction(*gists) or not _says_as_much(ours, theirs):
        return False
    closeness = meaning.closeness(ours.text, [theirs.text])
    if closeness is None or closeness[0] < threshold:
        return False
    both_ways = (meaning.odds(one.text, other.text) for one, other in ((ours, theirs), (theirs, ours)))
    return all(odds is not None and odds.entails >= _ENTAILED for odds in both_ways)


def _differing_sentences(a: str, b: str) -> tuple[str, str]:
    """From the first sentence that differs to the last."""
    ours, theirs = _SENTENCE_END.split(a), _SENTENCE_END.split(b)
    for end in (0, -1):
        while ours and theirs and ours[end] == theirs[end]:
            del ours[end], theirs[end]
    return "\n".join(ours), "\n".join(theirs)


def _gist(statement: Statement) -> list[str]:
    terms = (term for term in statement.terms if term.kind != "pause")
    return [
        term.key if term.kind != "id" else term.text for term in terms if term.key not in lexicon.PLEASANTRIES
    ]


def _reverses_direction(ours: list[str], theirs: list[str]) -> bool:
    sources, targets = (
        [{key for before, key in pairwise(gist) if before == word} for gist in (ours, theirs)]
        for word in ("from", "to")
    )
    return bool((sources[0] - sources[1]) & targets[1] or (sources[1] - sources[0]) & targets[0])


def _places_changed(ours: list[str], theirs: list[str]) -> int:
    changes = "".join("=" if opcode.tag == "equal" else "x" for opcode in Indel.opcodes(ours, theirs))
    return len(re.findall("x+", changes))


def _says_as_much(ours: Statement, theirs: Statement) -> bool:
    """An added request leaves the cosine high, but it brings words that replace none."""
    keys = [
        {term.key for term in side.terms if term.kind in CONTENT} - _COURTESIES for side in (ours, theirs)
    ]
    return abs(len(keys[0]) - len(keys[1])) <= 1
