"""The two ways to run a model. Neither loads anything until a text has to be embedded."""

import os
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from context_time_machine.analysis.local_models.downloads import is_offline
from context_time_machine.analysis.local_models.hub_models import HubModel, load_tokenizer
from context_time_machine.common.errors import BadInput

Vector = NDArray[np.float32]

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
        rows = [each.ids for each in tokenizer.encode_batch(texts)]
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
        changed = max((each.stat().st_mtime_ns for each in folder.iterdir() if each.is_file()), default=0)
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
