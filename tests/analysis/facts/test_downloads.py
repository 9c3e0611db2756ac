import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

from context_time_machine.analysis.local_models import downloads


def test_workers_that_need_a_file_at_once_download_it_once(tmp_path, monkeypatch):
    fetched = []
    monkeypatch.delenv("TIMEMACHINE_OFFLINE")
    monkeypatch.setattr(downloads, "_fetch", lambda url: fetched.append(url) or time.sleep(0.2) or b"model")
    checksum, path = hashlib.sha256(b"model").hexdigest(), tmp_path / "cache" / "model"
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda _: downloads.download("unused", checksum, path), range(4)))
    assert (len(fetched), path.read_bytes()) == (1, b"model")
