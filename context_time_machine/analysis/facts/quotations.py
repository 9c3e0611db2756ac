"""A sentence can have a fact's very words and still not state it: it may ask, suppose or revoke them."""

import re
from dataclasses import replace

from context_time_machine.analysis.embeddings.meaning import Meaning
from context_time_machine.analysis.facts.claim import Claim
from context_time_machine.analysis.facts.corpus import Source
from context_time_machine.analysis.facts.match import Match
from context_time_machine.analysis.facts.passages import Span
from context_time_machine.analysis.facts.reading import as_prose
from context_time_machine.analysis.facts.verbatim import Wording
from context_time_machine.analysis.language.conflicts import Conflict

# Fewer words than this are a name or a phrase, which the user only wants to find.
_SHORTEST_STATEMENT = 3
_SUPPOSING = re.compile(
    r"\b(?:whether|if|unless|in case|suppos(?:e|ing)|assum(?:e|ing)|imagine|pretend|let's say)(?: that)? +\Z",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d_]")
_ENDS_CLAUSE = re.compile(r"\W*\Z|[\"'*]* *[,;:.?!)]")
_INTERROGATIVE = re.compile(
    r"(?:wh\w+|how|is|are|do|does|did|can|could|would|will|should|may|ha[sv]e?)\b", re.IGNORECASE
)
# The model's odds, fitted on the development labels in benchmarks/.
_DOUBTFUL, _REVOKED, _CERTAIN = 0.5, 0.8, 0.95


def find_quotation(source: Source, wording: Wording, claim: Claim, meaning: Meaning) -> Match | None:
    """The first that states the fact, or else the first of all."""
    first = None
    for match, span in wording.occurrences(source.unescaped):
        if match.status == "verbatim" and span:
            match = _in_its_sentence(source, match, span, claim, meaning)
        if match.status == "verbatim":
            return match
        first = first or match
    return first


def _in_its_sentence(source: Source, match: Match, span: Span, claim: Claim, meaning: Meaning) -> Match:
    if claim.is_json or len(claim.text.split()) < _SHORTEST_STATEMENT or "?" in claim.text:
        return match
    document, (start, end) = source.document, source.document.sentence_at(span)
    before, quoted, after = (
        document.text[start : span[0]],
        document.text[slice(*span)],
        document.text[span[1] : end],
    )
    ends_clause = quoted[-1] in ".!" or _ENDS_CLAUSE.match(after)
    # Whoever pastes part of a sentence keeps its case, and whoever writes a statement gives it a capital.
    is_statement = claim.text[0].isupper() and not claim.text.isupper()
    is_embedded = _WORD.search(before) and not before.rstrip("*_ ").endswith(":")
    doubted = replace(match, status="unsure", score=0.99, span=source.unescaped.original_span(start, end))
    is_question = after.rstrip("\"')* \r\n").endswith("?") and not _INTERROGATIVE.match(quoted)
    if (_SUPPOSING.search(before) and (ends_clause or is_statement)) or (
        is_question and ends_clause and (is_statement or not is_embedded or before.endswith("that "))
    ):
        return replace(doubted, conflict=Conflict("asked"))
    if not _WORD.search(before + after) or '":' in before + after:
        return match
    if not (is_statement or before.endswith("that ")) or not (
        is_embedded or ends_clause or claim.hedges_in(before)
    ):
        return match
    # The next sentence may say that it was a mistake.
    text = document.neighbourhood((start, end)) if is_embedded else ""
    premise, fact = (
        as_prose(text[text.find(before + quoted) :] or before + quoted + after),
        as_prose(claim.text),
    )
    odds = meaning.odds(premise, fact)
    if odds and odds.contradicts >= (_REVOKED if is_embedded else _CERTAIN):
        return replace(doubted, status="altered", conflict=Conflict("negation", key="not"))
    if not odds or not _WORD.search(before):
        return match
    settled = meaning.odds(premise, claim.as_settled(fact))
    return (
        doubted
        if settled and settled.contradicts >= (_DOUBTFUL if claim.hedges_in(before) else _CERTAIN)
        else match
    )
