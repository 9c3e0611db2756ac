"""The entailment model: how likely a premise is to state a hypothesis, or to contradict it."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from context_time_machine.analysis.language.lexicon import FOREIGN_WORDS
from context_time_machine.analysis.local_models import vector_cache
from context_time_machine.analysis.local_models.deberta import MAX_TOKENS, Deberta, softmax
from context_time_machine.analysis.local_models.downloads import HubModel, load_tokenizer

MODEL = HubModel(
    "cross-encoder/nli-deberta-v3-xsmall",
    {
        "tokenizer.json": "5124ef2ead1a10a717703bc436de7f353da76d6340e4587719b42b1693707964",
        "model.safetensors": "4e4fc4977f8d29d2a164255c8f69b9d6c158deeb309bb5e70445b94666ccd9e9",
    },
)

_WORD = re.compile(r"(?<![\w./@-])[^\W\d_]+(?![\w/@-])")


class Odds(NamedTuple):
    """In the order of the model's outputs. They add up to 1."""

    contradicts: float
    entails: float
    neither: float


def odds_of(premise: str, hypothesis: str) -> Odds | None:
    """None for texts that it cannot read. Raises `Unavailable` if the model is needed and missing."""
    if _is_foreign(premise) or _is_foreign(hypothesis):
        return None
    key = json.dumps([premise, hypothesis])
    odds = vector_cache.read(MODEL.repository, [key]).get(key)
    if odds is None:
        tokenizer, network = MODEL.loaded(_load)
        pair = tuple(text.encode(errors="replace").decode() for text in (premise, hypothesis))
        tokens = tokenizer.encode_batch([pair])[0].ids
        # Cut short, a hypothesis would claim less than it does.
        odds = softmax(network.logits(tokens)) if len(tokens) < MAX_TOKENS else np.zeros(0, np.float32)
        vector_cache.write(MODEL.repository, {key: odds})
    return Odds(*odds.tolist()) if len(odds) == len(Odds._fields) else None


def _is_foreign(text: str) -> bool:
    """The model has read only English, and takes any two texts that share their words to agree."""
    words = _WORD.findall(text)
    # A capital may be that of a name.
    foreign = [word for word in words if word in FOREIGN_WORDS or not (word.isascii() or word.istitle())]
    return 8 * len(foreign) > len(words)


@lru_cache(maxsize=1)
def _load(vocabulary: Path, weights: Path) -> tuple[Any, Deberta]:
    return load_tokenizer(vocabulary, MAX_TOKENS), Deberta(weights)
