"""Fetch a known file once. The libraries' own downloads have no off switch, and are slow to give up."""

import hashlib
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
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
    try:
        return _has_checksum(path.read_bytes(), sha256)
    except OSError:
        return False


def download(url: str, sha256: str, path: Path) -> None:
    if is_offline():
        raise Unavailable("offline")
    with ExitStack() as held:
        # Workers that all need the file wait for the first one's download.
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            liveness.hold(held.enter_context(path.with_name(f"{path.name}.lock").open("ab")).fileno())
        if not is_whole(path, sha256):
            _download(url, sha256, path)


def _download(url: str, sha256: str, path: Path) -> None:
    failure = path.with_name(f"{path.name}.failed")
    with suppress(OSError):
        if time.time() - failure.stat().st_mtime < _RETRY_AFTER_SECONDS:
            raise Unavailable(f"its download failed; delete {failure} to try again today")
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Made first, so that a folder that cannot be written costs no download on every command.
        draft.touch()
        if sys.stderr and sys.stderr.isatty():
            # The wait can be minutes.
            print(f"Downloading {url} (only this once)", file=sys.stderr)
        data = _fetch(url)
        if not _has_checksum(data, sha256):
            raise OSError("the file has the wrong checksum")
        draft.write_bytes(data)
        draft.replace(path)
        failure.unlink(missing_ok=True)
    except OSError as error:
        with suppress(OSError):
            failure.touch()
        raise Unavailable(f"its download failed: {error}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _has_checksum(data: bytes, sha256: str) -> bool:
    return hashlib.sha256(data).hexdigest() == sha256


def _fetch(url: str) -> bytes:
    from urllib.request import urlopen

    # A slow mirror's users set this for Hugging Face's own client.
    patience = os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", "") if "/resolve/" in url else ""
    silence = float(patience) if patience.isdecimal() else _SILENCE_SECONDS
    chunks: list[bytes] = []
    errors: list[Exception] = []

    def fetch() -> None:
        try:
            with urlopen(url, timeout=silence) as response:
                while chunk := response.read(1 << 16):
                    chunks.append(chunk)
        except Exception as error:
            errors.append(error)

    # In a thread, because a socket's timeout does not cover looking up the host.
    thread = threading.Thread(target=fetch, daemon=True)
    thread.start()
    while thread.is_alive():
        received = len(chunks)
        thread.join(silence)
        if thread.is_alive() and len(chunks) == received:
            raise OSError("timed out")
    if errors:
        raise OSError(str(errors[0]))
    return b"".join(chunks)


@dataclass(frozen=True)
class HubModel:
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
        home = os.environ.get("HF_HOME") or cache_dir().parent / "huggingface"
        hub = Path(os.environ.get("HF_HUB_CACHE") or Path(home, "hub")).expanduser()
        snapshots = hub / f"models--{self.repository.replace('/', '--')}" / "snapshots"
        for path in (ours, *snapshots.glob(f"*/{name}")):
            if os.path.isfile(path):
                return path
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
            raise Unavailable("offline")
        endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        download(f"{endpoint}/{self.repository}/resolve/main/{name}", self.checksums[name], ours)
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
