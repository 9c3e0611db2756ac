"""What a close passage says of a fact: by its wording, and by the model where that leaves doubt."""

from context_time_machine.analysis.facts.claim import Claim
from context_time_machine.analysis.facts.match import FactMatch, Finding
from context_time_machine.analysis.facts.model_verdict import ModelVerdict
from context_time_machine.analysis.facts.passages import FORBIDDING
from context_time_machine.analysis.facts.reading import CLOSE_MARGIN, PassageReading
from context_time_machine.analysis.language.conflicts import Conflict
from context_time_machine.analysis.language.near_quotation import is_near_quotation, negation
from context_time_machine.analysis.language.statement import Statement
from context_time_machine.analysis.local_models.embeddings.meaning import Meaning

# A passage this far under the threshold is raised to it if the model takes it to state the fact.
_BELOW_THRESHOLD = 0.15
# In characters. The model could not read a longer one together with a passage.
_LONGEST_FACT = 1500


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
