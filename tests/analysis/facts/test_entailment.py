"""The entailment model itself."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from context_time_machine.analysis.local_models.downloads import Unavailable
from context_time_machine.analysis.local_models.entailment import MODEL, odds_of
from tests.support.hub import serve_as_hub

PAIRS = [
    ("A man is eating a pizza.", "A man eats something."),
    ("The build failed.", "The build passed."),
    ("It rained in Oslo.", "The report is late."),
    # Long enough for distances that share a vector.
    ("The gate code is 4172. " + "Then they talked about the weather. " * 50, "The gate has a code."),
]


@pytest.fixture
def snapshot(embeddings):
    (found,) = Path(os.environ["HF_HUB_CACHE"]).glob(f"models--*--{MODEL.name}/snapshots/*")
    return found


def test_it_tells_entailment_from_contradiction_and_from_neither(embeddings):
    found = [odds_of(*pair) for pair in PAIRS[:3]]
    assert min(found[0].entails, found[1].contradicts, found[2].neither) > 0.9


@pytest.mark.skipif(not find_spec("sentence_transformers"), reason="needs the sentence-transformers extra")
def test_the_extra_gives_the_same_odds_with_torch(snapshot):
    program = f"""if True:
        import transformers
        model = transformers.AutoModelForSequenceClassification.from_pretrained({str(snapshot)!r})
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file={str(snapshot / "tokenizer.json")!r})
        texts = [tokenizer(*pair, return_tensors="pt").input_ids for pair in {PAIRS!r}]
        print([model(text).logits[0].softmax(0).tolist() for text in texts])"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    assert np.abs(np.log([odds_of(*pair) for pair in PAIRS]) - np.log(json.loads(printed))).max() < 0.05


def test_a_pair_that_it_cannot_read_to_the_end_has_no_odds(embeddings):
    assert [odds_of("word " * 600, "It is so."), odds_of("It is so.", "word " * 600)] == [None, None]


def test_its_answers_outlive_the_model(embeddings, monkeypatch):
    first = odds_of(*PAIRS[0])
    monkeypatch.delenv("HF_HUB_CACHE")
    assert odds_of(*PAIRS[0]) == first
    with pytest.raises(Unavailable, match="offline"):
        odds_of(*PAIRS[1])


def test_it_is_downloaded_once(snapshot, provider, monkeypatch):
    serve_as_hub(provider, monkeypatch, lambda name: (snapshot / name).read_bytes())
    assert odds_of(*PAIRS[0]).entails > 0.9
    assert {sent.path.rpartition("/")[2] for sent in provider.requests} == {
        "tokenizer.json",
        "model.safetensors",
    }
    provider.requests.clear()
    assert odds_of(*PAIRS[1]).entails < 0.9 and not provider.requests
    Path(os.environ["XDG_CACHE_HOME"], "timemachine", MODEL.name, "model.safetensors").unlink()
