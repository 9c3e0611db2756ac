"""Find the texts that restate or alter a fact, asking the entailment model no more than each step needs."""

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from context_time_machine.analysis.facts.claim import Claim
from context_time_machine.analysis.facts.corpus import Corpus, FactSource
from context_time_machine.analysis.facts.judge import FactJudge
from context_time_machine.analysis.facts.match import FactMatch, Verdict
from context_time_machine.analysis.facts.reading import PassageReading, read_passages
from context_time_machine.analysis.facts.shortlist import Shortlist
from context_time_machine.analysis.local_models.embeddings.meaning import Meaning

# Of a step's closest texts, the model reads so many before the step is taken to lack the fact.
_TEXTS_A_STEP = 3


def find_paraphrases(
    corpus: Corpus, claim: Claim, quoting: set[FactSource], meaning: Meaning, threshold: float
) -> dict[FactSource, FactMatch]:
    """The deciding match in each shortlisted text. The texts in `quoting` are known to have the fact."""
    if not claim.content:
        return {}
    shortlist, judge = Shortlist(corpus, claim), FactJudge(claim, meaning, threshold)
    readings = read_passages(claim, shortlist.weights, shortlist.chosen(), meaning)
    matches = {source: _deciding(source, map(judge.without_model, own)) for source, own in readings.items()}
    stating = quoting | {source for source, match in matches.items() if match.status == "paraphrase"}
    scores = {
        source: max(reading.score for reading in doubtful)
        for source, own in readings.items()
        if (doubtful := list(filter(judge.needs_model, own)))
    }
    unread = set(scores)
    for steps in corpus.by_agent() if scores else ():
        held = Counter[FactSource]()
        for given in steps:
            held.update(source for source in given.came.values() if source in scores or source in stating)
            held -= Counter(given.went)
            if stating.isdisjoint(held):
                closest = heapq.nlargest(_TEXTS_A_STEP, held, key=scores.__getitem__)
                # Of those under the threshold, only the step's very closest.
                for source in closest[:1] + [other for other in closest[1:] if scores[other] >= threshold]:
                    if source in unread:
                        unread.remove(source)
                        matches[source] = _deciding(source, _until_stated(judge, readings[source]))
                    if matches[source].status == "paraphrase":
                        stating.add(source)
                        break
    return matches


def _until_stated(judge: FactJudge, readings: list[PassageReading]) -> list[FactMatch]:
    matches: list[FactMatch] = []
    for reading in sorted(readings, key=lambda reading: -reading.score):
        # Only the best passage can show that the text alters the fact, though any can state it.
        is_moot = matches and (reading.conflict or any(match.status == "paraphrase" for match in matches))
        matches.append(_unread(judge.without_model(reading)) if is_moot else judge.with_model(reading))
    return matches


def _unread(match: FactMatch) -> FactMatch:
    """Beside a passage that the model has read, one that it has not needs certain wording to be `altered`."""
    is_guess = match.status == "altered" and match.conflict and not match.conflict.is_certain
    return replace(match, status="absent") if is_guess else match


def _deciding(source: FactSource, found: Iterable[FactMatch]) -> FactMatch:
    """Two sentences can have all of a fact's words between them, while one of them contradicts it."""
    matches, verdict = list(found), Verdict[None]()
    altered = [match for match in matches if match.status == "altered"]
    for match in matches:
        start, end = match.span
        is_undone = any(start <= other.span[0] and other.span[1] <= end for other in altered)
        if match.status == "altered" or not is_undone:
            verdict.offer(match, None)
    decided = verdict.decide()
    assert decided
    return replace(decided[0], span=source.unescaped.original_span(*decided[0].span))
