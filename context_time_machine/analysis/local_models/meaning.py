"""The two models, for one analysis. It goes on without either of them if it must, and says so."""

from collections.abc import Sequence

from context_time_machine.analysis.local_models.downloads import Unavailable
from context_time_machine.analysis.local_models.embeddings import NO_MODEL, EmbeddingService, NoEmbeddings
from context_time_machine.analysis.local_models.entailment import MODEL, Odds, odds_of
from context_time_machine.common.errors import BadInput

METHODS = ("hybrid", "cosine")


class Meaning:
    def __init__(self, embedder: EmbeddingService) -> None:
        self._embedder = embedder
        self._embedding_failure: str | None = None
        self._entailment_failure: str | None = None
        self._has_entailed = False

    @property
    def model_name(self) -> str | None:
        return None if self._embedding_failure else self._embedder.model_name

    @property
    def entailment_model_name(self) -> str | None:
        return MODEL.name if self._has_entailed and not self._entailment_failure else None

    @property
    def notes(self) -> list[str]:
        notes = []
        if reason := self._embedding_failure:
            notes.append(f"No embedding model ({reason}): only exact and word matching were used.")
        if reason := self._entailment_failure:
            notes.append(f"No entailment model ({reason}): text in other words was not judged.")
        return notes

    def closeness(self, text: str, others: Sequence[str]) -> list[float] | None:
        if others and not self._embedding_failure:
            try:
                return self._embedder.closeness(text, others)
            except NoEmbeddings as error:
                self._embedding_failure = error.reason
        return None

    def odds(self, premise: str, hypothesis: str) -> Odds | None:
        """None without the model, or if it cannot read them."""
        if self._embedder.model_name == NO_MODEL:
            self._entailment_failure = "turned off"
        if not self._entailment_failure:
            try:
                self._has_entailed = True
                return odds_of(premise, hypothesis)
            except Unavailable as reason:
                self._entailment_failure = str(reason)
        return None


def check_options(method: str, threshold: float) -> None:
    if method not in METHODS:
        raise BadInput(f"the method must be {' or '.join(METHODS)}, not {method!r}")
    if not isinstance(threshold, int | float) or not 0 <= threshold <= 1:
        raise BadInput(f"the threshold must be a number from 0 to 1, not {threshold!r}")
