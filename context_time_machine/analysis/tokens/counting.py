"""Count tokens, and say how good the count is."""

import hashlib
import math
import os
import re
import tempfile
import threading
from base64 import b64decode
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from string import ascii_letters
from typing import Literal

import tiktoken

from context_time_machine.analysis.local_models.downloads import Unavailable, download, fetch_url, is_whole
from context_time_machine.common.user_files import cache_dir

_STAND_IN_ENCODING = "o200k_base"
# tiktoken's time grows with the square of an unbroken run, such as base64, so long runs are cut.
_SHORTEST_RUN, _RUN_PIECE = 2000, 1000
_LONG_RUN = re.compile(rf"(?<!\S)\S{{{_SHORTEST_RUN},}}|(?<!\s)\s{{{_SHORTEST_RUN},}}")
_LETTERS_AND_SPACE = f"{ascii_letters} ".encode()

_loaded: dict[str, tiktoken.Encoding] = {}
_loading = threading.Lock()


@dataclass(frozen=True, slots=True)
class Vocabulary:
    url: str
    sha256: str
    pattern: str

    @property
    def file_name(self) -> str:
        """The name under which tiktoken looks for it."""
        return hashlib.sha1(self.url.encode(), usedforsecurity=False).hexdigest()


_SOURCE = "https://openaipublic.blob.core.windows.net/encodings"
# How each vocabulary splits a text into words, as tiktoken (MIT) publishes it. Its own loader takes its
# folder only from an environment variable, and downloads with no time limit.
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD, _ENDING = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
VOCABULARIES = {
    "o200k_base": Vocabulary(
        f"{_SOURCE}/o200k_base.tiktoken",
        "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
        f"{_LEAD}{_UPPER}*{_LOWER}+{_ENDING}|{_LEAD}{_UPPER}+{_LOWER}*{_ENDING}"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    ),
    "cl100k_base": Vocabulary(
        f"{_SOURCE}/cl100k_base.tiktoken",
        "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
        r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
    ),
}


def find_or_download(vocabulary: Vocabulary) -> Path:
    """Its file, verified."""
    chosen = os.environ.get("TIKTOKEN_CACHE_DIR")
    ours = cache_dir() / "tiktoken" / vocabulary.file_name
    tiktokens_own = Path(chosen) if chosen else Path(tempfile.gettempdir(), "data-gym-cache")
    for path in (tiktokens_own / vocabulary.file_name, ours):
        if is_whole(path, vocabulary.sha256):
            return path
    download(vocabulary.url, partial(fetch_url, vocabulary.url), vocabulary.sha256, ours)
    return ours


def token_ceiling(text: str) -> float:
    """More than text of this kind is likely to count, found without loading a vocabulary."""
    encoded = text.encode(errors="replace")
    dense = len(encoded.translate(None, _LETTERS_AND_SPACE))
    return (len(encoded) - dense) / 3.5 + dense * 0.7


def tokens_by_length(text: str) -> int:
    return math.ceil(len(text.encode(errors="replace")) / 4)


class TokenCounter:
    """The vocabulary loads at the first count. Without one, four bytes count as a token."""

    def __init__(self, models_encoding: str | None) -> None:
        self._name = models_encoding or _STAND_IN_ENCODING
        self._is_models_own = models_encoding is not None

    @property
    def has_vocabulary(self) -> bool:
        return not isinstance(self._encoding, str)

    @property
    def quality(self) -> Literal["counted", "estimated"]:
        return "counted" if self._is_models_own and self.has_vocabulary else "estimated"

    @property
    def method(self) -> str:
        if isinstance(self._encoding, str):
            return f"estimated from length (no tiktoken vocabulary: {self._encoding})"
        return f"{self.quality} with {self._name}"

    def count(self, text: str) -> int:
        encoding = self._encoding
        if isinstance(encoding, str):
            return tokens_by_length(text)
        if len(text) < _SHORTEST_RUN:
            return len(encoding.encode_ordinary(text))
        cuts = [cut for run in _LONG_RUN.finditer(text) for cut in range(*run.span(), _RUN_PIECE)[1:]]
        pieces = (text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True))
        return sum(len(encoding.encode_ordinary(piece)) for piece in pieces)

    @cached_property
    def _encoding(self) -> tiktoken.Encoding | str:
        """The encoding, or the reason that there is none."""
        try:
            path = find_or_download(VOCABULARIES[self._name])
        except Unavailable as reason:
            return str(reason)
        with _loading:
            if self._name not in _loaded:
                _loaded[self._name] = _load(self._name, path)
            return _loaded[self._name]


def _load(name: str, path: Path) -> tiktoken.Encoding:
    """Good only for encoding ordinary text."""
    with path.open("rb") as file:
        ranks = {b64decode(token): int(rank) for token, rank in map(bytes.split, file)}
    pattern = VOCABULARIES[name].pattern
    encoding = tiktoken.Encoding(name, pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    # It encodes with a copy of its own, and would keep these 25 MB too.
    ranks.clear()
    return encoding


class TokenCounters:
    """One counter for each encoding that a session's models need."""

    def __init__(self) -> None:
        self._counters = {own: TokenCounter(own) for own in (*VOCABULARIES, None)}

    def for_model(self, model: str | None) -> TokenCounter:
        return self._counters[_encoding_of(model or "")]


@cache
def _encoding_of(model: str) -> str | None:
    # Gateways put the vendor first, as in openai/gpt-4o; tiktoken does not know point releases.
    name = re.sub(r"^gpt-5\.\d+", "gpt-5", model.rpartition("/")[2].removeprefix("openai."))
    try:
        encoding = tiktoken.encoding_name_for_model(name)
    except KeyError:
        return None
    return encoding if encoding in VOCABULARIES else None
