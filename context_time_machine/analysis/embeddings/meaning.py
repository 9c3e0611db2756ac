"""Closeness of meaning for one analysis, which goes on by words alone if there is no model."""

from collections.abc import Sequence

from context_time_machine.analysis.embeddings.service import EmbeddingService, NoEmbeddings
from context_time_machine.errors import BadInput

METHODS = ("hybrid", "cosine")


class Meaning:
    def __init__(self, embedder: EmbeddingService) -> None:
        self._embedder = embedder
        self._failure: str | None = None

    @property
    def model_name(self) -> str | None:
        return None if self._failure else self._embedder.model_name

    @property
    def notes(self) -> list[str]:
        said = f"No embedding model ({self._failure}): only exact and word matching were used."
        return [said] if self._failure else []

    def closeness(self, text: str, others: Sequence[str]) -> list[float] | None:
        if others and not self._failure:
            try:
                return self._embedder.closeness(text, others)
            except NoEmbeddings as error:
                self._failure = error.reason
        return None


def check_options(method: str, threshold: float) -> None:
    if method not in METHODS:
        raise BadInput(f"the method must be {' or '.join(METHODS)}, not {method!r}")
    if not isinstance(threshold, int | float) or not 0 <= threshold <= 1:
        raise BadInput(f"the threshold must be a number from 0 to 1, not {threshold!r}")
