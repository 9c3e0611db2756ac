"""Get tiktoken's vocabularies onto the disk. tiktoken's own download has no timeout and no off switch."""

import hashlib
import os
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from context_time_machine.user_files import cache_dir

_SILENCE_SECONDS = 4.0
_RETRY_AFTER_SECONDS = 24 * 3600


@dataclass(frozen=True, slots=True)
class Vocabulary:
    url: str
    sha256: str

    @property
    def file_name(self) -> str:
        """The name under which tiktoken looks for it."""
        return hashlib.sha1(self.url.encode(), usedforsecurity=False).hexdigest()


_SOURCE = "https://openaipublic.blob.core.windows.net/encodings"
VOCABULARIES = {
    "o200k_base": Vocabulary(
        f"{_SOURCE}/o200k_base.tiktoken", "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"
    ),
    "cl100k_base": Vocabulary(
        f"{_SOURCE}/cl100k_base.tiktoken", "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7"
    ),
}


class Unavailable(Exception):
    """Says why there is no vocabulary."""


def find_or_download(vocabulary: Vocabulary) -> Path:
    """A folder that holds the vocabulary, verified."""
    chosen = os.environ.get("TIKTOKEN_CACHE_DIR")
    ours = cache_dir() / "tiktoken"
    tiktokens_own = Path(chosen) if chosen else Path(tempfile.gettempdir(), "data-gym-cache")
    for folder in (tiktokens_own, ours):
        with suppress(OSError):
            if _is_intact(vocabulary, (folder / vocabulary.file_name).read_bytes()):
                return folder
    if os.environ.get("TIMEMACHINE_OFFLINE", "") not in ("", "0"):
        raise Unavailable("offline")
    failure = ours / f"{vocabulary.file_name}.failed"
    with suppress(OSError):
        if time.time() - failure.stat().st_mtime < _RETRY_AFTER_SECONDS:
            raise Unavailable(f"its download failed; delete {failure} to try again today")
    try:
        ours.mkdir(parents=True, exist_ok=True)
        # Marked first, so that a folder that cannot be written costs no download on every command.
        failure.touch()
        draft = ours / f"{vocabulary.file_name}.{os.getpid()}"
        draft.write_bytes(_download(vocabulary))
        draft.replace(ours / vocabulary.file_name)
        failure.unlink(missing_ok=True)
    except OSError as error:
        raise Unavailable(f"its download failed: {error}") from None
    return ours


def _is_intact(vocabulary: Vocabulary, data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == vocabulary.sha256


def _download(vocabulary: Vocabulary) -> bytes:
    from urllib.request import urlopen

    chunks: list[bytes] = []
    errors: list[Exception] = []

    def fetch() -> None:
        try:
            with urlopen(vocabulary.url, timeout=_SILENCE_SECONDS) as response:
                while chunk := response.read(1 << 16):
                    chunks.append(chunk)
        except Exception as error:
            errors.append(error)

    # In a thread, because a socket's timeout does not cover looking up the host.
    thread = threading.Thread(target=fetch, daemon=True)
    thread.start()
    while thread.is_alive():
        received = len(chunks)
        thread.join(_SILENCE_SECONDS)
        if thread.is_alive() and len(chunks) == received:
            raise OSError("timed out")
    if errors:
        raise OSError(str(errors[0]))
    if not _is_intact(vocabulary, data := b"".join(chunks)):
        raise OSError("the file has the wrong checksum")
    return data
