"""What experiments on a record have already paid for."""

import hmac
import os
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from context_time_machine.common import jsonio
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.user_files import user_key
from context_time_machine.records.format import layout
from context_time_machine.records.format.lines import LineWriter
from context_time_machine.records.store.ownership import is_sample_cache


class SampleCache:
    """Entries, in order, under keys. An entry is on the disk when `add` returns."""

    def __init__(self, root: Path, record_id: str) -> None:
        self._root, self._path = root, layout.sample_cache_path(root, record_id)
        self._secret, self._lock = user_key(), threading.Lock()
        self._entries: defaultdict[str, list[Json]] = defaultdict(list)
        self._has_failed = False
        self._notice: Callable[[str], object] | None = None
        # What is forgotten before `begin_writing` stays on the disk, in case nobody agrees to go on.
        self._unwritten: list[Json] = []
        with suppress(OSError), self._path.open("rb") as file:
            for line in file:
                # A damaged line only loses its own entry.
                with suppress(ValueError, LookupError, TypeError):
                    self._take(jsonio.loads(line))

    def key(self, *facts: object) -> str:
        """Signed, so that entries which came with somebody else's records are never used."""
        return hmac.digest(self._secret, b"\xfe" + jsonio.dumps(facts), "sha256").hex()[:32]

    def entries(self, key: str) -> list[Json]:
        return list(self._entries[key])

    def begin_writing(self, notice: Callable[[str], object]) -> None:
        try:
            layout.create_folder(self._root, self._path.parent)
            if os.path.lexists(self._path) and not is_sample_cache(self._path, has_our_name=True):
                raise BadInput(
                    f"cannot keep the replies in {self._path}, which holds something else",
                    hint="move it, or give another --dir DIR",
                )
            LineWriter(self._path).close()
            layout.hide_from_git(self._path)
        except OSError as error:
            raise BadInput(
                f"cannot keep the replies in {self._path.parent} ({error.strerror})",
                hint="give another --dir DIR",
            ) from None
        self.flush(notice)

    def flush(self, notice: Callable[[str], object]) -> None:
        self._notice = notice
        while self._unwritten:
            self._append(self._unwritten.pop(0))

    def add(self, key: str, entry: Json) -> None:
        self._append({"key": key, "entry": entry})

    def forget(self, key: str) -> None:
        if self._entries[key]:
            self._append({"key": key, "entry": None})

    def _take(self, line: Json) -> None:
        if line["entry"] is None:
            self._entries[line["key"]] = []
        elif isinstance(line["entry"], dict):
            self._entries[line["key"]].append(line["entry"])

    def _append(self, line: Json) -> None:
        with self._lock:
            self._take(line)
            if self._notice is None:
                self._unwritten.append(line)
                return
            try:
                with self._path.open("ab", buffering=0) as file:
                    # The first newline ends any line that a killed process left half written.
                    file.write(b"\n" + jsonio.dumps(line) + b"\n")
            except OSError as error:
                if not self._has_failed:
                    self._notice(
                        f"could not write to {self._path} ({error.strerror}), so this cannot be resumed"
                    )
                self._has_failed = True
