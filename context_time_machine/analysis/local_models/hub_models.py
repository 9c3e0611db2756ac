"""The files of a model on Hugging Face: found on this machine, or else downloaded once."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from context_time_machine.analysis.local_models.downloads import Unavailable, download, is_whole
from context_time_machine.common.user_files import cache_dir

T = TypeVar("T")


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
