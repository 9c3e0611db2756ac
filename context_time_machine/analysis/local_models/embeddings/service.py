"""`EmbeddingService`: texts to vectors, each computed once."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from context_time_machine.analysis.local_models.downloads import Unavailable
from context_time_machine.analysis.local_models.embeddings import cache
from context_time_machine.analysis.local_models.embeddings.runtimes import (
    DEFAULT_MODEL,
    Onnx,
    Runtime,
    SentenceTransformers,
    Vector,
)
from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.errors import BadInput

NO_MODEL = "none"

# No model reads further than this, and a tokenizer would take seconds over a megabyte.
_MAX_CHARACTERS = 20_000
# So that an interrupted run keeps most of its work.
_SAVED_TOGETHER = 256
_UNRELATED = (
    "The kettle boiled over.",
    "Quarterly revenue rose in Asia.",
    "She tuned the violin before the concert.",
    "The parser rejects empty input.",
    "Glaciers carve deep valleys.",
    "He missed the penalty.",
)
# The default model's mean cosine between those.
_USUAL_FLOOR = 0.047


class NoEmbeddings(BadInput):
    def __init__(self, reason: str) -> None:
        super().__init__(f"there is no embedding model ({reason})")
        self.reason = reason


class EmbeddingService:
    """The default model runs on onnxruntime, and any other name or folder on sentence-transformers."""

    def __init__(self, model_name: str = DEFAULT_MODEL) -> None:
        if not isinstance(model_name, str) or not model_name.strip():
            raise BadInput(
                f"the embedding model must be a name, a folder or {NO_MODEL!r}, not {model_name!r}"
            )
        self.model_name = model_name
        is_ours = model_name in (DEFAULT_MODEL, NO_MODEL)
        self._runtime: Runtime = Onnx() if is_ours else SentenceTransformers(model_name)
        self._known: BoundedDict[str, Vector] = BoundedDict(20_000)

    def embed(self, text: str) -> Vector:
        return self.embed_batch([text])[0]

    def embed_batch(self, texts: Iterable[str]) -> list[Vector]:
        """Vectors of length 1. A model reads only the start of a long text."""
        if self.model_name == NO_MODEL:
            raise NoEmbeddings("turned off")
        cleaned = [text[:_MAX_CHARACTERS].encode(errors="replace").decode() for text in texts]
        found = {text: vector for text in cleaned if (vector := self._known.get(text)) is not None}
        if unknown := [text for text in dict.fromkeys(cleaned) if text not in found]:
            found |= cache.read(self._runtime.cache_key, unknown)
            found |= self._computed([text for text in unknown if text not in found])
            for text in unknown:
                self._known.put(text, found[text])
        return [found[text].copy() for text in cleaned]

    def similarity(self, embedding1: ArrayLike, embedding2: ArrayLike) -> float:
        """The cosine, from 0 to 1."""
        a, b = np.asarray(embedding1), np.asarray(embedding2)
        lengths = float(np.linalg.norm(a) * np.linalg.norm(b))
        return min(1.0, max(0.0, float(a @ b) / lengths)) if lengths else 0.0

    def find_most_similar(
        self, query_embedding: ArrayLike, candidate_embeddings: Sequence[ArrayLike]
    ) -> tuple[int, float]:
        """The index of the nearest candidate and its similarity, or -1 and 0 if there is none."""
        scores = [self.similarity(query_embedding, embedding) for embedding in candidate_embeddings]
        return max(enumerate(scores), key=lambda each: each[1], default=(-1, 0.0))

    def clear_cache(self) -> None:
        """Forget this model's vectors, on the disk too."""
        self._known.clear()
        cache.clear(self._runtime.cache_key)

    def closeness(self, text: str, others: Sequence[str]) -> list[float]:
        """Cosines on the default model's scale. For this package, not part of the public API."""
        query, *vectors = self.embed_batch([text, *others])
        return [max(0.0, 1 - (1 - float(query @ vector)) * self._stretch) for vector in vectors]

    @cached_property
    def _stretch(self) -> float:
        """Some models put unrelated sentences at 0.7, where the default puts them near 0."""
        if self.model_name == DEFAULT_MODEL:
            return 1
        floor = np.mean([a @ b for a, b in combinations(self.embed_batch(_UNRELATED), 2)])
        return (1 - _USUAL_FLOOR) / max(0.01, 1 - float(floor))

    def _computed(self, texts: list[str]) -> dict[str, Vector]:
        found: dict[str, Vector] = {}
        for start in range(0, len(texts), _SAVED_TOGETHER):
            batch = texts[start : start + _SAVED_TOGETHER]
            try:
                vectors = dict(zip(batch, self._runtime.encode(batch), strict=True))
            except Unavailable as reason:
                raise NoEmbeddings(str(reason)) from None
            cache.write(self._runtime.cache_key, vectors)
            found |= vectors
        return found


def embedder_for(model: "str | EmbeddingService | None") -> EmbeddingService:
    if isinstance(model, EmbeddingService):
        return model
    return EmbeddingService() if model is None else EmbeddingService(model)
