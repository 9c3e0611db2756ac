"""A passage beside a fact: how close they are by rare words and embeddings, and what the passage lacks."""

import math
import re
from functools import cached_property
from itertools import pairwise

from context_time_machine.analysis.facts.claim import Claim
from context_time_machine.analysis.facts.corpus import FactSource
from context_time_machine.analysis.facts.passages import Span, with_labelled_rows
from context_time_machine.analysis.facts.shortlist import ShortlistedSpan, Weights
from context_time_machine.analysis.language.near_quotation import swapped_word
from context_time_machine.analysis.language.statement import Conflict, Statement
from context_time_machine.analysis.language.value_conflicts import value_conflict
from context_time_machine.analysis.local_models.meaning import Meaning

THRESHOLD = 0.75
# A passage this far over the threshold is more than related: it may be the same statement, altered.
CLOSE_MARGIN = 0.05

# Fitted on the development labels in benchmarks/. Evidence of `_ENOUGH` is a score of `THRESHOLD`.
_PASSAGE_WORDS, _NEARBY_WORDS, _COSINE, _VOICE, _LENGTH = 0.2, 0.2, 0.6, 0.04, 0.04
_ENOUGH, _ENOUGH_BY_WORDS = 0.45, 0.5
_USUAL_TERMS = 5
_SYNTAX = re.compile(r'[\s{}\[\]"*`#|_]+')
_OPEN_QUESTION = re.compile(r"\W*(?:which|what|where|when|who|how)\b[^.!]*\?\W*", re.IGNORECASE)
_DETERMINERS = ("the", "my", "our", "your", "his", "her", "their")
_SPACED_MARK = re.compile(r" ([:,])")


class PassageReading:
    """One shortlisted passage, beside the fact. `span` is in the unescaped text."""

    def __init__(self, claim: Claim, weights: Weights, source: FactSource, span: Span) -> None:
        self.source, self.span = source, span
        self.speaker = source.document.speaker_at(span[0])
        self.cosine: float | None = None
        self._claim, self._weights = claim, weights

    @cached_property
    def text(self) -> str:
        return with_labelled_rows(self.source.document.text, self.span)

    @property
    def wider_text(self) -> str:
        return with_labelled_rows(self.source.document.text, self.source.document.neighbourhood_of(self.span))

    @property
    def spoken(self) -> str:
        """With its speaker's name."""
        is_named = not self.speaker or self.speaker in self.text[:80].partition(":")[0]
        return self.text if is_named else f"{self.speaker}: {self.text}"

    @cached_property
    def heading(self) -> str:
        return self.source.document.heading_above(self.span)

    @cached_property
    def passage(self) -> Statement:
        return Statement(self.spoken, self._claim.names, self.speaker)

    @cached_property
    def around(self) -> Statement:
        text = with_labelled_rows(self.source.document.text, self.source.document.surroundings(self.span))
        return Statement(f"{self.speaker or ''}: {text}", self._claim.names, self.speaker)

    @cached_property
    def conflict(self) -> Conflict | None:
        """Neither embeddings nor the entailment model can be trusted with values."""
        found = value_conflict(self._claim, self.passage, self.around, self._claim.excused_in(self.passage))
        return (
            self.swap if self.swap and self.swap.is_certain and not (found and found.contradicts) else found
        )

    @cached_property
    def swap(self) -> Conflict | None:
        return swapped_word(self._claim, self.passage)

    @cached_property
    def has_other_subject(self) -> bool:
        """As "the production database" where the fact has "the staging database", with a value of its own."""
        if len(self._claim.content) < 2 or (first := self._claim.content[0]).key in self.passage.keys:
            return False
        if self.conflict and self.conflict.key == first.key and self.conflict.is_alone:
            return False
        # An order such as "Enable caching" opens with its verb.
        is_subject = self.conflict or first.kind == "name" or self._claim.terms[0].key in _DETERMINERS
        return bool(is_subject) and any(
            following.key == self._claim.content[1].key and term.key not in self._claim.keys
            for term, following in pairwise(self.passage.content)
        )

    @cached_property
    def gap(self) -> Conflict | None:
        """A sign that it has the fact's subject and not its point. The model may see that it has both."""
        claim = self._claim
        if _OPEN_QUESTION.fullmatch(self.text) and not claim.is_about_a_wish and "?" not in claim.text:
            return Conflict("asked")
        known = self.around.keys | claim.excused_in(self.passage)
        if name := next(
            (term for term in claim.terms[1:] if term.kind == "name" and term.key not in known), None
        ):
            return Conflict("unsaid", name.text)
        return Conflict("unsaid") if claim.is_only_named_in(self.passage, self.around) else None

    @cached_property
    def is_only_asked(self) -> bool:
        """An agent that has forgotten something asks for it again, in the very same words."""
        if "?" in self._claim.text or self._claim.is_about_a_wish:
            return False
        claimed = {term.key for term in self._claim.content}
        told = Statement(self.source.document.without_questions(self.span)).keys
        return 2 * len(claimed & told) < len(claimed & Statement(self.text).keys)

    @cached_property
    def score(self) -> float:
        """From 0 to 0.99, so that one threshold serves with embeddings and without, and 1 means verbatim."""
        # A value in dispute is the one thing that the same statement, altered, does not share.
        conflict = self.conflict or self.swap
        disputed = conflict.key if conflict and conflict.contradicts else None
        near, wide = (
            sum(weight for key, weight in self._weights.items() if key in statement.keys or key == disputed)
            for statement in (self.passage, self.around)
        )
        evidence = _VOICE * self._claim.voice(self.source.place, self.speaker)
        # The more that a fact says, the more of it a restatement leaves out.
        evidence += _LENGTH * math.log(min(len(self._weights), 10) / _USUAL_TERMS)
        if self.cosine is None:
            evidence, enough = evidence + (near + wide) / 2, _ENOUGH_BY_WORDS
        else:
            evidence, enough = evidence + _PASSAGE_WORDS * near + _NEARBY_WORDS * wide, _ENOUGH
            evidence += _COSINE * self.cosine
        if evidence < enough:
            return max(0.0, THRESHOLD * evidence / enough)
        return min(0.99, THRESHOLD + (1 - THRESHOLD) * (evidence - enough) / (1 - enough))


def read_passages(
    claim: Claim, weights: Weights, chosen: dict[FactSource, list[ShortlistedSpan]], meaning: Meaning
) -> dict[FactSource, list[PassageReading]]:
    readings = {
        source: [PassageReading(claim, weights, source, candidate.span) for candidate in candidates]
        for source, candidates in chosen.items()
    }
    flat = [reading for own in readings.values() for reading in own]
    cosines = meaning.closeness(as_prose(claim.text), [as_prose(reading.spoken) for reading in flat])
    for reading, cosine in zip(flat, cosines or (), strict=False):
        reading.cosine = cosine
    return readings


def as_prose(text: str) -> str:
    """Without the marks of JSON and Markdown, which the models were not trained on."""
    return _SPACED_MARK.sub(r"\1", _SYNTAX.sub(" ", text)).strip(" ,").removeprefix("- ")
