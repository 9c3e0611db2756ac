"""Get tiktoken's vocabularies onto the disk."""

import hashlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from context_time_machine.analysis.local_models.downloads import download, is_whole
from context_time_machine.common.user_files import cache_dir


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


def find_or_download(vocabulary: Vocabulary) -> Path:
    """A folder that holds the vocabulary, verified."""
    chosen = os.environ.get("TIKTOKEN_CACHE_DIR")
    ours = cache_dir() / "tiktoken"
    tiktokens_own = Path(chosen) if chosen else Path(tempfile.gettempdir(), "data-gym-cache")
    for folder in (tiktokens_own, ours):
        if is_whole(folder / vocabulary.file_name, vocabulary.sha256):
            return folder
    download(vocabulary.url, vocabulary.sha256, ours / vocabulary.file_name)
    return ours
