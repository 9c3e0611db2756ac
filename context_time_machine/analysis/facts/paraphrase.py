"""Judge shortlisted passages: by shared rare words and embeddings, then by their values and negation."""

import math
import re
from dataclasses import replace

from context_time_machine.analysis.embeddings.meaning import Meaning
from context_time_machine.analysis.facts.claim import Claim
from context_time_machine.analysis.facts.corpus import Corpus, Source
from context_time_machine.analysis.facts.match import Match, Verdict
from context_time_machine.analysis.facts.passages import Span
from context_time_machine.analysis.facts.shortlist import Candidate, Shortlist, Weights
from context_time_machine.analysis.language.conflicts import Conflict, find_conflict
from context_time_machine.analysis.language.statement import Statement
from context_time_machine.analysis.language.terms import VALUES

THRESHOLD = 0.75

# Fitted on the development labels in benchmarks/. Evidence of `_ENOUGH` is a score of `THRESHOLD`.
_PASSAGE_WORDS, _NEARBY_WORDS, _COSINE, _VOICE, _LENGTH = 0.2, 0.2, 0.6, 0.04, 0.04
_ENOUGH, _ENOUGH_BY_WORDS = 0.49, 0.55
# To call a passage the same statement, altered, takes more.
ALTERED_MARGIN = 0.04
_USUAL_TERMS = 5
_SYNTAX = re.compile(r'[\s{}\[\]"*`#|_]+')


def find_paraphrases(corpus: Corpus, fact: str, meaning: Meaning, threshold: float) -> dict[Source, Match]:
    """The deciding match in each shortlisted text."""
    claim = Claim(fact, corpus)
    if not claim.content:
        return {}
    shortlist = Shortlist(corpus, claim)
    judged = judge_passages(claim, shortlist.weights, shortlist.chosen(), meaning, threshold)
    return {source: _deciding(source, matches) for source, matches in judged.items()}


def judge_passages(
    claim: Claim, weights: Weights, chosen: dict[Source, list[Candidate]], meaning: Meaning, threshold: float
) -> dict[Source, list[Match]]:
    """Their spans are in the unescaped text."""
    passages = [(source, each.span) for source, found in chosen.items() for each in found]
    cosines = meaning.closeness(_as_prose(claim.text), [_as_prose(_spoken(*each)) for each in passages])
    judged: dict[Source, list[Match]] = {}
    for at, (source, span) in enumerate(passages):
        match = _judged(claim, weights, source, span, cosines[at] if cosines else None, threshold)
        judged.setdefault(source, []).append(match)
    return judged


def _deciding(source: Source, matches: list[Match]) -> Match:
    """Two sentences can have all of a fact's words between them, while one of them contradicts it."""
    contradictions = [
        each.span
        for each in matches
        if each.status == "altered" and each.conflict and each.conflict.kind == "value"
    ]
    verdict = Verdict[None]()
    for match in matches:
        start, end = match.span
        if match.status != "paraphrase" or not any(start <= a and b <= end for a, b in contradictions):
            verdict.offer(match, None)
    decided = verdict.decide()
    assert decided
    return replace(decided[0], span=source.unescaped.original_span(*decided[0].span))


def _judged(
    claim: Claim, weights: Weights, source: Source, span: Span, cosine: float | None, threshold: float
) -> Match:
    document, speaker = source.document, source.document.speaker_at(span[0])
    passage = Statement(_spoken(source, span), claim.names, speaker)
    around = Statement(f"{speaker or ''}: {document.surroundings(span)}", claim.names, speaker)
    conflict = find_conflict(claim, passage, around, claim.excused_in(passage))
    if conflict is None and claim.is_only_named_in(passage, around):
        conflict = Conflict("unsaid", None, None)
    # A value in dispute is the one thing that the same statement, altered, does not share.
    disputed = conflict.key if conflict and conflict.contradicts else None
    near, wide = (
        sum(weight for key, weight in weights.items() if key in each.keys or key == disputed)
        for each in (passage, around)
    )
    # The more that a fact says, the more of it a restatement leaves out.
    evidence = _VOICE * claim.voice(source.place, speaker) + _LENGTH * math.log(
        min(len(weights), 10) / _USUAL_TERMS
    )
    if cosine is None:
        score = _on_scale(evidence + (near + wide) / 2, _ENOUGH_BY_WORDS)
    else:
        score = _on_scale(evidence + _PASSAGE_WORDS * near + _NEARBY_WORDS * wide + _COSINE * cosine, _ENOUGH)
    if conflict is None and score >= threshold:
        if cosine is None and [t.key for t in claim.wording] != [t.key for t in passage.wording]:
            return Match("unsure", score, span)
        keys = {
            term.key
            for term in claim.content
            if term.key in (around if term.kind in VALUES else passage).keys
        } | ({"not"} if any(each.may_deny(claim.keys) for each in passage.clauses) else set())
        return Match("paraphrase", score, span, None, frozenset(keys))
    if conflict and conflict.contradicts and score >= threshold + ALTERED_MARGIN:
        return Match("altered", score, span, conflict)
    return Match("absent", score, span, conflict if score >= threshold else None)


def _on_scale(evidence: float, enough: float) -> float:
    """From 0 to 0.99, so that one threshold serves with a model and without, and 1 means verbatim."""
    if evidence < enough:
        return max(0.0, THRESHOLD * evidence / enough)
    return min(0.99, THRESHOLD + (1 - THRESHOLD) * (evidence - enough) / (1 - enough))


def _spoken(source: Source, span: Span) -> str:
    text, speaker = source.document.text[span[0] : span[1]], source.document.speaker_at(span[0])
    return f"{speaker}: {text}" if speaker and speaker not in text[:80].partition(":")[0] else text


def _as_prose(text: str) -> str:
    return _SYNTAX.sub(" ", text).strip()
