"""A sentence can have a fact's very words and still not state it: it may ask, suppose or revoke them."""

import re
from itertools import pairwise

from context_time_machine.analysis.facts.claim import Claim
from context_time_machine.analysis.facts.corpus import FactSource
from context_time_machine.analysis.facts.match import FactMatch, Finding
from context_time_machine.analysis.facts.passages import FORBIDDING, SegmentedText, Span
from context_time_machine.analysis.facts.reading import as_prose
from context_time_machine.analysis.facts.verbatim import Wording
from context_time_machine.analysis.language.statement import Conflict
from context_time_machine.analysis.local_models.meaning import Meaning

_SUPPOSING = re.compile(
    r"\b(?:whether|if|unless|in case|suppos(?:e|ing)|assum(?:e|ing)|imagine|pretend"
    r"|let's say|make sure|ensure)(?: that)? +\Z",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d_]")
_ENDS_CLAUSE = re.compile(r"\W*\Z|[\"'*]* *[,;:.?!)]")
_INTERROGATIVE = re.compile(
    r"(?:wh\w+|how|is|are|do|does|did|can|could|would|will|should|may|ha[sv]e?)\b", re.IGNORECASE
)
_SUBJECT = re.compile(r"(?:i|we|you|he|she|they|my|our|the (?:user|customer))\b")
# What comes next is a whole clause.
_INTRODUCES = re.compile(
    r"(?:\b(?:think|thought|believe)|\A\W*(?:do|does|did|should|must|can)) \Z", re.IGNORECASE
)
_BEFORE_A_NOUN = re.compile(r"\b(?:an?|the|your|my|our|in|on|with|from) \Z")
_USUAL_IN_RULES = {"should", "will", "if"}
# A lead-in of so few words, as "Remember that", seldom takes anything away.
_SHORT_LEAD_IN = 4
# The model's odds, fitted on the development labels in benchmarks/.
_DOUBTFUL, _PROBABLE, _CERTAIN, _BEYOND_DOUBT = 0.5, 0.8, 0.95, 0.98


def find_quotation(source: FactSource, wording: Wording, claim: Claim, meaning: Meaning) -> FactMatch | None:
    """The first that states the fact, or else the first of all."""
    # A name or an id is only to be found, wherever it stands.
    is_name = not any(word[0].islower() for word in claim.text.split()[1:])
    is_phrase = is_name or claim.is_json or "?" in claim.text
    first = None
    for match, span in wording.occurrences(source.unescaped):
        if match.status != "verbatim":
            first = first or match
            continue
        if is_phrase or span is None:
            return match
        sentence = _Sentence(source.document, span, claim)
        status, conflict = sentence.finding(meaning)
        if status == "verbatim":
            return match
        first = first or FactMatch(status, 0.99, source.unescaped.original_span(*sentence.span), conflict)
    return first


class _Sentence:
    """The sentence around a quotation."""

    def __init__(self, document: SegmentedText, quotation: Span, claim: Claim) -> None:
        self.span = document.sentence_at(quotation)
        self._document, self._claim = document, claim
        cuts = (self.span[0], *quotation, self.span[1])
        self._before, self._quoted, self._after = (document.text[start:end] for start, end in pairwise(cuts))
        self._ends_clause = self._quoted[-1] in ".!" or bool(_ENDS_CLAUSE.match(self._after))
        self._has_lead_in = bool(_WORD.search(self._before)) and not self._before.rstrip("*_ ").endswith(":")
        # Whoever pastes part of a sentence keeps its case, and whoever writes a statement gives it a capital.
        is_capitalised = claim.text[0].isupper() and not claim.text.isupper()
        is_clause = self._ends_clause and (_SUBJECT.match(claim.text) or _INTRODUCES.search(self._before))
        self._is_statement = bool(is_capitalised or is_clause or self._before.endswith("that "))
        self._is_statement &= not _BEFORE_A_NOUN.search(self._before) and len(claim.text.split()) > 2
        self._hedges = {hedge.lower() for hedge in claim.hedges_in(self._before)}

    def finding(self, meaning: Meaning) -> Finding:
        heading = "" if _WORD.search(self._before) else self._document.heading_above(self.span)
        if FORBIDDING.match(heading) and not FORBIDDING.match(self._quoted):
            return "altered", Conflict("negation", None, heading.strip("#*: "))
        if self._is_supposed() or self._is_asked():
            return "unsure", Conflict("asked")
        rest = self._before + self._after
        is_in_doubt = self._is_statement and (self._has_lead_in or self._ends_clause or self._hedges)
        is_prose = _WORD.search(rest) and '":' not in rest
        return self._by_model(meaning) if is_in_doubt and is_prose else ("verbatim", None)

    def _is_supposed(self) -> bool:
        return bool(_SUPPOSING.search(self._before)) and (self._ends_clause or self._is_statement)

    def _is_asked(self) -> bool:
        is_question = self._after.rstrip("\"')* \r\n").endswith("?") and not _INTERROGATIVE.match(
            self._quoted
        )
        # As in "My order is 88231, can you check it?"
        is_question &= not re.search("[,;:] +\\w+ \\w", self._after)
        return is_question and self._ends_clause and (self._is_statement or not self._has_lead_in)

    def _by_model(self, meaning: Meaning) -> Finding:
        # The next sentence may say that what was reported was a mistake.
        end = self._document.neighbourhood_of(self.span)[1] if self._has_lead_in else self.span[1]
        premise, fact = as_prose(self._document.text[self.span[0] : end]), as_prose(self._claim.text)
        odds = meaning.odds(premise, fact)
        if odds is None:
            return "unsure" if self._hedges - _USUAL_IN_RULES else "verbatim", None
        if odds.contradicts >= (_PROBABLE if self._has_lead_in else _CERTAIN):
            return "altered", Conflict("negation", key="not")
        settled = meaning.odds(premise, self._claim.as_settled(fact)) if _WORD.search(self._before) else None
        is_short = len(self._before.split()) <= _SHORT_LEAD_IN
        limit = _DOUBTFUL if self._hedges else _BEYOND_DOUBT if is_short else _CERTAIN
        return "unsure" if settled and settled.contradicts >= limit else "verbatim", None
