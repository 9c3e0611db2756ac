"""A DeBERTa-v3 classifier in numpy. It reads the published weights as they are, and starts in a moment."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

MAX_TOKENS = 512

_WORDS = "deberta.embeddings.word_embeddings.weight"
_HEAD_SIZE = 64
# Distances up to half of this have a vector each. Longer ones share the rest, on a log scale.
_BUCKETS = 256
# Attention adds three scores: word to word, word to distance, and distance to word.
_SCALE = (3 * _HEAD_SIZE) ** -0.5


class Deberta:
    def __init__(self, weights: Path) -> None:
        from safetensors import safe_open
        from threadpoolctl import ThreadpoolController

        self._thread_pools, self._running = ThreadpoolController(), threading.Lock()
        file: Any = safe_open(weights, "np")
        # Most of the file is this table, of which a text needs a few rows.
        self._words = file.get_slice(_WORDS)
        self._weights: dict[str, Matrix] = {name: file.get_tensor(name) for name in {*file.keys()} - {_WORDS}}
        count = sum(name.endswith("query_proj.bias") for name in self._weights)
        self._layers = [f"deberta.encoder.layer.{index}" for index in range(count)]
        distances = self._normalised(
            self._weights["deberta.encoder.rel_embeddings.weight"].copy(), "deberta.encoder"
        )
        with self._threads():
            self._distances = {layer: self._queries_and_keys(distances, layer) for layer in self._layers}

    def logits(self, tokens: Sequence[int]) -> Matrix:
        with self._threads():
            return self._logits(tokens)

    @contextmanager
    def _threads(self) -> Iterator[None]:
        """Two of our own. Those of the matrix library spin, and on a busy machine take ten times as long."""
        with (
            self._running,
            self._thread_pools.limit(limits=1, user_api="blas"),
            ThreadPoolExecutor(1) as self._helper,
        ):
            yield

    def _logits(self, tokens: Sequence[int]) -> Matrix:
        buckets = _distance_buckets(len(tokens))
        rows = np.concatenate([self._words[token : token + 1] for token in tokens])
        hidden = self._normalised(rows, "deberta.embeddings")
        for layer in self._layers:
            # Only the first token's last state is used.
            kept = slice(1 if layer == self._layers[-1] else None)
            attended = self._dense(
                self._attended(hidden, layer, buckets)[kept], f"{layer}.attention.output.dense"
            )
            hidden = self._normalised(attended + hidden[kept], f"{layer}.attention.output")
            wide = _gelu(self._dense(hidden, f"{layer}.intermediate.dense"))
            hidden = self._normalised(self._dense(wide, f"{layer}.output.dense") + hidden, f"{layer}.output")
        return self._dense(_gelu(self._dense(hidden[0], "pooler.dense")), "classifier")

    def _attended(self, hidden: Matrix, layer: str, buckets: NDArray[np.intp]) -> Matrix:
        queries, keys = self._queries_and_keys(hidden, layer)
        values = _by_head(self._dense(hidden, f"{layer}.attention.self.value_proj"))
        used = slice(buckets[0, -1], buckets[-1, 0] + 1)
        distance_queries, distance_keys = (table[:, used].swapaxes(1, 2) for table in self._distances[layer])
        rows, columns = np.arange(len(hidden)), buckets - used.start
        scores = queries @ keys.swapaxes(1, 2)
        scores += (queries @ distance_keys)[:, rows[:, None], columns]
        scores += (keys @ distance_queries)[:, rows, columns]
        return (softmax(scores * _SCALE) @ values).swapaxes(0, 1).reshape(hidden.shape)

    def _queries_and_keys(self, rows: Matrix, layer: str) -> tuple[Matrix, Matrix]:
        return (
            _by_head(self._dense(rows, f"{layer}.attention.self.query_proj")),
            _by_head(self._dense(rows, f"{layer}.attention.self.key_proj")),
        )

    def _dense(self, rows: Matrix, name: str) -> Matrix:
        weights = self._weights[f"{name}.weight"]
        half = len(weights) // 2
        second = self._helper.submit(np.matmul, rows, weights[half:].T)
        result: Matrix = np.concatenate([rows @ weights[:half].T, second.result()], axis=-1)
        result += self._weights[f"{name}.bias"]
        return result

    def _normalised(self, rows: Matrix, name: str) -> Matrix:
        """In place."""
        rows -= rows.mean(axis=1, keepdims=True)
        rows /= np.sqrt(np.square(rows).mean(axis=1, keepdims=True) + 1e-7)
        rows *= self._weights[f"{name}.LayerNorm.weight"]
        rows += self._weights[f"{name}.LayerNorm.bias"]
        return rows


def softmax(scores: Matrix) -> Matrix:
    powers: Matrix = np.exp(scores - scores.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers


def _by_head(rows: Matrix) -> Matrix:
    return rows.reshape(len(rows), -1, _HEAD_SIZE).swapaxes(0, 1)


def _distance_buckets(length: int) -> NDArray[np.intp]:
    distances, exact = np.subtract.outer(np.arange(length), np.arange(length)), _BUCKETS // 2
    share = np.log(np.maximum(abs(distances), exact) / exact) / np.log((MAX_TOKENS - 1) / exact)
    shared = np.sign(distances) * (np.ceil(share * (exact - 1)) + exact)
    return np.where(abs(distances) <= exact, distances, shared).astype(np.intp) + _BUCKETS


def _gelu(rows: Matrix) -> Matrix:
    """The usual approximation, since numpy has no erf. In place, which takes a third of the time."""
    gate = np.square(rows)
    gate *= 0.0356774
    gate += 0.7978846
    gate *= rows
    np.tanh(gate, out=gate)
    gate += 1
    gate *= 0.5
    rows *= gate
    return rows
