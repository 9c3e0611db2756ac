import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import context_time_machine as tm
from context_time_machine.analysis.local_models.embeddings import Onnx
from tests.support.hub import serve_as_hub
from tests.support.logs import chat, session_of
from tests.support.provider import Response
from tests.support.records import as_json, record_requests, said, timemachine

TEXTS = [
    "Ana moved to Porto.",
    "",
    "half an emoji \ud83d",
    "word " * 200 + "and then the end",
    "long " * 5000,
]
RULE, RESTATED = (
    "Refunds over $500 need approval from a manager.",
    "A manager must approve refunds above $500",
)
needs_extra = pytest.mark.skipif(
    not find_spec("sentence_transformers"), reason="needs the sentence-transformers extra"
)


def cache_file():
    return Path(os.environ["XDG_CACHE_HOME"], "timemachine", "embeddings.sqlite")


@pytest.fixture
def embedded(embeddings, monkeypatch):
    """The texts that reach the real model."""
    texts, encode = [], Onnx.encode
    monkeypatch.setattr(Onnx, "encode", lambda self, batch: texts.extend(batch) or encode(self, batch))
    return texts


def test_the_service_keeps_the_published_calls(embedded):
    service = tm.EmbeddingService("all-MiniLM-L6-v2")
    porto, lisbon, kettle = service.embed_batch(["Ana moved to Porto", "Ana lives in Lisbon", "A kettle"])
    assert porto.shape == (384,) and np.linalg.norm(porto) == pytest.approx(1)
    assert service.find_most_similar(porto, [kettle, lisbon]) == (1, service.similarity(porto, lisbon))
    assert (service.find_most_similar(porto, []), service.similarity(porto, 0 * porto)) == ((-1, 0.0), 0)
    service.clear_cache()
    assert service.embed("A kettle") == pytest.approx(kettle, abs=1e-5) and embedded.count("A kettle") == 2


def test_vectors_outlive_the_process_and_the_cache_holds_no_text(embeddings, monkeypatch):
    run = record_requests([[said("user", RULE)]])
    first = as_json("fact", "-s", run.id, "-f", RESTATED)
    monkeypatch.delenv("HF_HUB_CACHE")
    assert (
        as_json("fact", "-s", run.id, "-f", RESTATED) == first
        and first["embedding_model"] == "all-MiniLM-L6-v2"
    )
    assert as_json("fact", "-s", run.id, "-f", "Managers approve refunds")["embedding_model"] is None
    assert cache_file().stat().st_mode & 0o077 == 0 and b"Refunds" not in cache_file().read_bytes()


def test_a_passage_is_embedded_once_and_most_never(embedded):
    history = [said("user", RULE), *chat(300)[2:]]
    found = tm.FactTracker().track(session_of(*(history[:n] for n in range(1, 600, 10))), RESTATED)
    assert all(each.is_present for each in found.presence_entries)
    assert len(embedded) == len(set(embedded)) < 20


@pytest.mark.parametrize("fault", ["garbage", "a folder"])
def test_a_cache_that_cannot_be_used_costs_only_time(embedded, fault):
    cache_file().parent.mkdir(parents=True)
    cache_file().mkdir() if fault == "a folder" else cache_file().write_bytes(b"not a database" * 100)
    assert [len(tm.EmbeddingService().embed("hello")) for _ in range(2)] == [384, 384]
    assert len(embedded) == (2 if fault == "a folder" else 1)


def test_the_model_is_downloaded_once(embeddings, provider, monkeypatch):
    (snapshot,) = Path(os.environ["HF_HUB_CACHE"]).glob("models--Xenova--*/snapshots/*")
    serve_as_hub(provider, monkeypatch, lambda name: (snapshot / name).read_bytes())
    assert len(tm.EmbeddingService().embed("a")) == 384 and provider.requests
    provider.requests.clear()
    assert len(tm.EmbeddingService().embed("b")) == 384 and not provider.requests
    (cache_file().parent / "all-MiniLM-L6-v2" / "model.onnx").write_bytes(b"cut")
    with pytest.raises(tm.TimeMachineError, match="its files are damaged; delete"):
        tm.EmbeddingService().embed("c")


def test_a_failed_download_falls_back_to_words_and_is_not_retried(provider, monkeypatch):
    serve_as_hub(provider, monkeypatch, None)
    provider.model = lambda sent: Response([b"no"], 404)
    monkeypatch.setenv("TIMEMACHINE_OFFLINE", "1")
    session = session_of([said("user", RULE)])
    assert "offline" in tm.FactTracker().track(session, RESTATED).notes[0] and provider.requests == []
    monkeypatch.delenv("TIMEMACHINE_OFFLINE")
    for reason in ("404", "try again"):
        found = tm.FactTracker().track(session, RESTATED)
        assert found.presence_entries[0].status == "unsure"
        assert [reason in note for note in found.notes] == [True, True]
    assert len(provider.requests) == 2


def test_a_runtime_that_does_not_load_falls_back_to_words_and_says_why(embeddings, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    found = tm.FactTracker().track(session_of([said("user", RULE)]), RESTATED)
    assert found.first_appeared_turn == 1
    assert "its runtime does not load" in found.notes[0] and "onnxruntime" in found.notes[0]


def test_the_model_reads_256_tokens_whatever_else_is_in_the_batch(embeddings):
    read, unread = ("word " * count for count in (250, 254))
    vectors = tm.EmbeddingService().embed_batch(["Hi", read + "cat", read + "tax", unread + "cat", unread])
    assert np.abs(vectors[1] - vectors[2]).max() > 1e-3 and vectors[3] == pytest.approx(vectors[4], abs=1e-5)
    tm.EmbeddingService().clear_cache()
    assert tm.EmbeddingService().embed("Hi") == pytest.approx(vectors[0], abs=1e-5)


@needs_extra
def test_the_extra_agrees_with_the_default_runtime(embeddings):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    ours = np.array(tm.EmbeddingService().embed_batch(TEXTS))
    program = f"""if True:
        from context_time_machine import EmbeddingService
        print([each.tolist() for each in EmbeddingService({name!r}).embed_batch({TEXTS!r})])"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    assert np.abs(ours - np.array(json.loads(printed))).max() < 1e-4
    record_requests([[said("user", RULE)]])
    default, extra = (as_json("fact", "-f", RESTATED, *flags) for flags in ([], ["--embedding-model", name]))
    assert (extra["embedding_model"], extra["presence_entries"][0]["status"]) == (name, "paraphrase")
    assert extra["presence_entries"][0]["presence_score"] == pytest.approx(
        default["presence_entries"][0]["presence_score"], abs=1e-3
    )


@needs_extra
def test_the_extra_gives_another_model_its_own_vectors_and_the_same_threshold(embeddings):
    record_requests([[said("user", RULE)]])
    facts = ["-f", RESTATED, "-f", "The garden needs water"]
    default, other = (
        as_json("fact", *facts, *flags) for flags in ([], ["--embedding-model", "intfloat/e5-small-v2"])
    )
    assert [each["first_appeared_turn"] for each in other] == [1, None]
    assert (
        other[0]["presence_entries"][0]["presence_score"]
        != default[0]["presence_entries"][0]["presence_score"]
    )


def test_a_named_model_that_cannot_be_loaded_is_an_error():
    record_requests([[said("user", RULE)]])
    refused = timemachine("fact", "-f", RESTATED, "--embedding-model", "nobody/nothing")
    assert refused.returncode == 2 and "'nobody/nothing'" in refused.stderr.splitlines()[-1]
