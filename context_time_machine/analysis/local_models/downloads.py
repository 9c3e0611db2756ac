"""Fetch a known file once: a model's through huggingface_hub, and any other from its URL."""

import hashlib
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from context_time_machine.common.user_files import cache_dir
from context_time_machine.records.format import liveness

_SILENCE_SECONDS = 4.0
_RETRY_AFTER_SECONDS = 24 * 3600

T = TypeVar("T")


class Unavailable(Exception):
    """Says why there is no file."""


def is_offline() -> bool:
    return os.environ.get("TIMEMACHINE_OFFLINE", "") not in ("", "0")


def is_whole(path: Path, sha256: str) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256
    return False


def download(source: str, fetch: Callable[[str], Path], sha256: str, path: Path) -> None:
    """`fetch` puts the file somewhere in an empty folder. It reaches `path` only if its checksum is right."""
    if is_offline():
        raise Unavailable("offline")
    failure = path.with_name(f"{path.name}.failed")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_name(f"{path.name}.lock").open("ab") as lock:
            # Workers that all need the file wait for the first one's download.
            liveness.hold(lock.fileno())
            if is_whole(path, sha256):
                return
            if failure.exists() and time.time() - failure.stat().st_mtime < _RETRY_AFTER_SECONDS:
                raise Unavailable(f"its download failed; delete {failure} to try again today")
            if sys.stderr and sys.stderr.isatty():
                # The wait can be minutes.
                print(f"Downloading {source} (only this once)", file=sys.stderr)
            try:
                _fetch_checked(fetch, sha256, path)
            except Exception:
                failure.touch()
                raise
            failure.unlink(missing_ok=True)
    except Unavailable:
        raise
    except Exception as error:
        # The hub's client raises the errors of whichever HTTP library its version uses.
        cause = str(error).strip().partition("\n")[0] or repr(error)
        raise Unavailable(f"its download failed: {cause}") from None


def _fetch_checked(fetch: Callable[[str], Path], sha256: str, path: Path) -> None:
    with tempfile.TemporaryDirectory(prefix=f"{path.name}.", dir=path.parent) as folder:
        draft = fetch(folder)
        if not is_whole(draft, sha256):
            raise OSError("the file has the wrong checksum")
        draft.replace(path)


def fetch_url(url: str, folder: str) -> Path:
    from urllib.request import urlopen

    draft = Path(folder, "draft")
    response = _within(_SILENCE_SECONDS, partial(urlopen, url, timeout=_SILENCE_SECONDS))
    with response, draft.open("wb") as file:
        shutil.copyfileobj(response, file)
    return draft


def _fetch_from_hub(repository: str, name: str, folder: str) -> Path:
    # The client reads these as it is imported. A program that has imported it already keeps its own.
    for variable in ("HF_HUB_DISABLE_PROGRESS_BARS", "HF_HUB_DISABLE_TELEMETRY"):
        os.environ.setdefault(variable, "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
    patience = os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", "")
    seconds = float(patience) if patience.isdecimal() else _SILENCE_SECONDS
    # Asked first, since a download from a hub that is out of reach is tried again and again.
    url = hf_hub_url(repository, name, endpoint=endpoint)
    _within(seconds, partial(get_hf_file_metadata, url, token=False, timeout=seconds))
    return Path(hf_hub_download(repository, name, local_dir=folder, endpoint=endpoint, token=False))


def _within(seconds: float, connect: Callable[[], T]) -> T:
    """In a thread, because a socket's timeout does not cover looking up the host."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(connect())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        raise OSError("timed out") from None


@dataclass(frozen=True)
class HubModel:
    """The files of a model on Hugging Face: found on this machine, or else downloaded once."""

    repository: str
    # By the file's name in the repository.
    checksums: dict[str, str]

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]

    def loaded(self, load: Callable[..., T]) -> T:
        """`load` is given each file's path. Raises `Unavailable` if the model cannot be had."""
        files = {self._file(name): checksum for name, checksum in self.checksums.items()}
        try:
            return load(*files)
        except Exception as error:
            damaged = [path for path, checksum in files.items() if not is_whole(path, checksum)]
            if folders := " and ".join(dict.fromkeys(str(path.parent) for path in damaged)):
                raise Unavailable(f"its files are damaged; delete {folders} to download it again") from None
            raise Unavailable(f"its runtime does not load: {error}") from None

    def _file(self, name: str) -> Path:
        ours = cache_dir() / self.name / Path(name).name
        # Looked up here, since the hub's client is slow to import, and knows only the revision it last saw.
        home = os.environ.get("HF_HOME") or cache_dir().parent / "huggingface"
        hub = Path(os.environ.get("HF_HUB_CACHE") or Path(home, "hub")).expanduser()
        snapshots = hub / f"models--{self.repository.replace('/', '--')}" / "snapshots"
        for path in (ours, *snapshots.glob(f"*/{name}")):
            if os.path.isfile(path):
                return path
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
            raise Unavailable("offline")
        fetch = partial(_fetch_from_hub, self.repository, name)
        download(f"{name} of {self.repository}", fetch, self.checksums[name], ours)
        return ours


def load_tokenizer(vocabulary: Path, max_tokens: int) -> Any:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    # Untyped, because its interface changed at 1.0, and transformers may hold it to an earlier version.
    tokenizers: Any = import_module("tokenizers")
    tokenizer = tokenizers.Tokenizer.from_file(str(vocabulary))
    if hasattr(tokenizer, "compile"):
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(max_length=max_tokens)
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    return tokenizer
