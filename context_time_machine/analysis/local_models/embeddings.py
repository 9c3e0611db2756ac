"""Sentence embeddings: the two ways to run a model, and `EmbeddingService`, which computes each once."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from context_time_machine.analysis.local_models import vector_cache
from context_time_machine.analysis.local_models.downloads import (
    HubModel,
    Unavailable,
    is_offline,
    load_tokenizer,
)
from context_time_machine.analysis.local_models.vector_cache import Vector
from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.errors import BadInput

DEFAULT_MODEL = "all-MiniLM-L6-v2"

_MODEL = HubModel(
    f"Xenova/{DEFAULT_MODEL}",
    {
        "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
        "onnx/model.onnx": "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    },
)
# Where sentence-transformers cuts a text for this model. The ONNX export's own setting is 128.
_MAX_TOKENS = 256
_BATCH_TOKENS = 512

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


class Runtime(Protocol):
    @property
    def cache_key(self) -> str: ...

    def encode(self, texts: list[str]) -> list[Vector]:
        """Vectors of length 1."""


class Onnx:
    """The default model. Raises `Unavailable` if it cannot be had."""

    cache_key = f"onnx:{_MODEL.repository}"

    def encode(self, texts: list[str]) -> list[Vector]:
        tokenizer, session = self._loaded
        rows = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
        # Texts of one length go together, since padding costs as much as words do.
        waiting = sorted(range(len(texts)), key=lambda index: -len(rows[index]))
        vectors: dict[int, Vector] = {}
        while len(vectors) < len(texts):
            longest = len(rows[waiting[len(vectors)]])
            batch = waiting[len(vectors) : len(vectors) + _BATCH_TOKENS // longest]
            ids = np.zeros((len(batch), longest), np.int64)
            mask = np.zeros_like(ids)
            for row, index in enumerate(batch):
                ids[row, : len(rows[index])], mask[row, : len(rows[index])] = rows[index], 1
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            summed = (session.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1).astype(np.float32)
            vectors.update(zip(batch, summed / np.linalg.norm(summed, axis=1, keepdims=True), strict=True))
        return [vectors[index] for index in range(len(texts))]

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        return _MODEL.loaded(
            lambda vocabulary, weights: (load_tokenizer(vocabulary, _MAX_TOKENS), _inference_session(weights))
        )


class SentenceTransformers:
    """A model that the user named, so a failure to load it is an error."""

    def __init__(self, name: str) -> None:
        if find_spec("sentence_transformers") is None:
            raise BadInput(
                f"the embedding model {name!r} needs the sentence-transformers extra; "
                "run `pip install sentence-transformers`"
            )
        self._name = os.path.expanduser(name)

    @cached_property
    def cache_key(self) -> str:
        if not os.path.isdir(self._name):
            return f"sentence-transformers:{self._name}"
        # A folder's model may be trained further under the same name.
        folder = Path(self._name).resolve()
        changed = max((file.stat().st_mtime_ns for file in folder.iterdir() if file.is_file()), default=0)
        return f"sentence-transformers:{folder}:{changed}"

    def encode(self, texts: list[str]) -> list[Vector]:
        vectors = self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
        return list(np.asarray(vectors, np.float32))

    @cached_property
    def _model(self) -> Any:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        from sentence_transformers import SentenceTransformer

        problem = ""
        # The disk first, or the hub would be asked about every file at every start.
        for is_local in (True,) if is_offline() else (True, False):
            try:
                return SentenceTransformer(self._name, local_files_only=is_local)
            except Exception as error:
                problem = str(error).partition("\n")[0]
        cause = "it is not on this machine, and TIMEMACHINE_OFFLINE is set" if is_offline() else problem
        raise BadInput(f"cannot load the embedding model {self._name!r}: {cause}")


def _inference_session(weights: Path) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Our workers and Dask's set this, since they already fill the cores. onnxruntime does not read it.
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        options.intra_op_num_threads = int(threads)
    return onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])


class NoEmbeddings(BadInput):
    def __init__(self, reason: str) -> None:
        super().__init__(f"there is no embedding model ({reason})")
        self.reason = reason


class EmbeddingService:
    """Embeds text on this machine.

    The default model runs on onnxruntime. Any other name or folder needs sentence-transformers.
    """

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
            found |= vector_cache.read(self._runtime.cache_key, unknown)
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
        return max(enumerate(scores), key=lambda scored: scored[1], default=(-1, 0.0))

    def clear_cache(self) -> None:
        """Forget this model's vectors, on the disk too."""
        self._known.clear()
        vector_cache.clear(self._runtime.cache_key)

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
            vector_cache.write(self._runtime.cache_key, vectors)
            found |= vectors
        return found


def embedder_for(model: "str | EmbeddingService | None") -> EmbeddingService:
    if isinstance(model, EmbeddingService):
        return model
    return EmbeddingService() if model is None else EmbeddingService(model)
