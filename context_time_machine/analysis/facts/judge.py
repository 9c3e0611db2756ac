"""Find the texts that restate or alter a fact: by their wording, and by the model where that leaves doubt."""

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from context_time_machine.analysis.facts.claim import Claim
from context_time_machine.analysis.facts.corpus import Corpus, FactSource
from context_time_machine.analysis.facts.match import FactMatch, Finding, Verdict
from context_time_machine.analysis.facts.model_verdict import ModelVerdict
from context_time_machine.analysis.facts.passages import FORBIDDING
from context_time_machine.analysis.facts.reading import CLOSE_MARGIN, PassageReading, read_passages
from context_time_machine.analysis.facts.shortlist import Shortlist
from context_time_machine.analysis.language.near_quotation import is_near_quotation, negation
from context_time_machine.analysis.language.statement import Conflict, Statement
from context_time_machine.analysis.local_models.meaning import Meaning

# A passage this far under the threshold is raised to it if the model takes it to state the fact.
_BELOW_THRESHOLD = 0.15
# In characters. The model could not read a longer one together with a passage.
_LONGEST_FACT = 1500

# Of a step's closest texts, the model reads so many before the step is taken to lack the fact.
_TEXTS_A_STEP = 3


class FactJudge:
    def __init__(self, claim: Claim, meaning: Meaning, threshold: float) -> None:
        self._claim, self._meaning, self._threshold = claim, meaning, threshold

    def without_model(self, reading: PassageReading) -> FactMatch:
        finding = self._by_wording(reading) if reading.score >= self._threshold else ("absent", None)
        return self._match(reading, finding, reading.score)

    def needs_model(self, reading: PassageReading) -> bool:
        if len(self._claim.text) > _LONGEST_FACT or reading.score < self._threshold - _BELOW_THRESHOLD:
            return False
        # A fact in JSON has no synonyms.
        if self._claim.is_json and (reading.conflict or reading.gap):
            return False
        if reading.score < self._threshold:
            return reading.conflict is None and not reading.is_only_asked
        status, conflict = self._by_wording(reading)
        if conflict is None:
            return status != "paraphrase"
        # With several values missing, it is about something else.
        return not conflict.is_certain and (conflict.is_alone or status == "altered")

    def with_model(self, reading: PassageReading) -> FactMatch:
        match = self.without_model(reading)
        if not self.needs_model(reading):
            return match
        status, conflict = ModelVerdict(self._claim, reading, self._meaning, self._is_close(reading)).on(
            match
        )
        score = match.score if status == "absent" else max(match.score, self._threshold)
        return self._match(reading, (status, conflict), score)

    @staticmethod
    def _match(reading: PassageReading, finding: Finding, score: float) -> FactMatch:
        status, conflict = finding
        return FactMatch(
            "absent" if status == "altered" and reading.has_other_subject else status,
            score,
            reading.span,
            conflict,
        )

    def _is_close(self, reading: PassageReading) -> bool:
        return reading.score >= self._threshold + CLOSE_MARGIN

    def _by_wording(self, reading: PassageReading) -> Finding:
        claim, conflict = self._claim, reading.conflict
        said = Statement(reading.text.removeprefix(f"{reading.speaker}: "), claim.names, reading.speaker)
        conflict = conflict or (None if FORBIDDING.match(reading.heading) else negation(claim, said))
        if conflict and conflict.contradicts:
            return "altered" if conflict.is_certain or self._is_close(reading) else "absent", conflict
        if reading.is_only_asked:
            return "absent", Conflict("asked", is_certain=True)
        if is_near_quotation(claim, said) and not (
            claim.hedges_in(reading.heading) or FORBIDDING.match(reading.heading)
        ):
            return "paraphrase", None
        conflict = conflict or reading.gap
        return ("absent", conflict) if conflict else ("unsure", reading.swap)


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
