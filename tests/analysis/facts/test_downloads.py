import hashlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from context_time_machine.analysis.local_models import downloads
from context_time_machine.analysis.local_models.downloads import HubModel, Unavailable
from context_time_machine.common.user_files import cache_dir
from tests.support.hub import serve_as_hub
from tests.support.provider import PATIENCE, Response

CHECKSUM = hashlib.sha256(b"weights").hexdigest()
MODEL = HubModel("maker/tiny", {"onnx/model.onnx": CHECKSUM})


def test_workers_that_need_a_file_at_once_download_it_once(tmp_path, monkeypatch):
    fetched, path, hold = [], tmp_path / "cache" / "model", downloads.liveness.hold
    all_at_the_lock = threading.Barrier(4, timeout=PATIENCE)

    def fetch(folder):
        fetched.append(draft := Path(folder, "draft"))
        draft.write_bytes(b"weights")
        return draft

    monkeypatch.delenv("TIMEMACHINE_OFFLINE")
    monkeypatch.setattr(downloads.liveness, "hold", lambda lock: (all_at_the_lock.wait(), hold(lock)))
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda _: downloads.download("a model", fetch, CHECKSUM, path), range(4)))
    assert (len(fetched), path.read_bytes()) == (1, b"weights")


def test_a_model_comes_from_the_hub_in_silence_and_with_no_token(provider, monkeypatch):
    serve_as_hub(provider, monkeypatch, {"onnx/model.onnx": b"weights"}.get)
    monkeypatch.setenv("HF_TOKEN", "hf_mine")
    program = f"from {downloads.__name__} import HubModel; print({MODEL!r}.loaded(open).read())"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("weights\n", "")
    assert {path.name for path in (cache_dir() / "tiny").iterdir()} == {"model.onnx", "model.onnx.lock"}
    assert not any("authorization" in sent.headers for sent in provider.requests)
    assert all("/resolve/" in sent.path for sent in provider.requests)


def test_a_file_that_the_hub_has_changed_is_never_used(provider, monkeypatch):
    serve_as_hub(provider, monkeypatch, lambda name: b"other weights")
    for reason in ("wrong checksum", "try again"):
        with pytest.raises(Unavailable, match=reason):
            MODEL.loaded(Path.read_bytes)


def test_a_silent_hub_is_asked_once(provider, monkeypatch):
    serve_as_hub(provider, monkeypatch, None)
    provider.queue(Response([], hold=provider.gate()))
    monkeypatch.setattr(downloads, "_SILENCE_SECONDS", 0.3)
    with pytest.raises(Unavailable, match="timed out"):
        MODEL.loaded(Path.read_bytes)
    assert len(provider.requests) <= 1


def test_the_hubs_own_switch_forbids_a_download(provider, monkeypatch):
    serve_as_hub(provider, monkeypatch, lambda name: b"weights")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(Unavailable, match="offline"):
        MODEL.loaded(Path.read_bytes)
    assert provider.requests == []
