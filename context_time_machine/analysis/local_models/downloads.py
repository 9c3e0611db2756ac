"""Fetch a known file once. The libraries' own downloads have no off switch, and are slow to give up."""

import hashlib
import os
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from context_time_machine.records.format import liveness

_SILENCE_SECONDS = 4.0
_RETRY_AFTER_SECONDS = 24 * 3600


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
