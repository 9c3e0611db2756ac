"""A private copy at a path of its own, for a process that cannot be given mounts."""

import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from context_time_machine.common.errors import BadInput
from context_time_machine.common.paths import is_in_a_copy, moved_to, real_working_folder, replace_folder
from context_time_machine.common.wording import some_of
from context_time_machine.recorder.core.origin import is_installed
from context_time_machine.records.format.reader import Record
from context_time_machine.replay.launch.origin import Origin, RealFolder
from context_time_machine.replay.launch.private_copy import PrivateCopy
from context_time_machine.replay.settings import PlayerSettings

# Variables that name the machine's folders, even where those lie inside the workspace.
_OUTSIDE = re.compile(r"HOME|PATH|VIRTUAL_ENV|TMPDIR|(XDG|TIMEMACHINE)_\w+")
# A process has one working folder.
_working_folder = threading.RLock()


class MovedCopy(PrivateCopy):
    is_mounted = False
    most_borrowed = (2000, 500 << 20)

    def command(self, words: list[str]) -> list[str]:
        # An interpreter finds its packages by its own path.
        kept = int(os.path.exists(Path(words[0]).parent.parent / "pyvenv.cfg"))
        return [*words[:kept], *map(self._relocated, words[kept:])]

    def environment(self, variables: dict[str, str]) -> dict[str, str]:
        moved = {
            name: self._relocated(value) for name, value in variables.items() if not _OUTSIDE.fullmatch(name)
        }
        # As an editable install's are. The program most likely runs in this same environment.
        sources = [
            self._relocated(place)
            for place in sys.path
            if self._holds(place) and not is_installed(f"{place}/")
        ]
        if self.is_moved and sources:
            moved["PYTHONPATH"] = os.pathsep.join(filter(None, [moved.get("PYTHONPATH"), *sources]))
        return variables | moved | {"PWD": self.cwd}

    def _relocated(self, text: str) -> str:
        return replace_folder(text, self.origin.folder, self.folder)

    def _is_linked(self, path: str) -> bool:
        return not f"/{path}".endswith("/.git/objects")

    def _place(self, unfilled: list[str]) -> None:
        if not self._is_copied:
            self.writable = []
            self.notes = [
                f"{self.origin.why_not}, and the folder is too large to copy, so it is used as it is now and "
                "may not be changed."
            ]
            return
        self.folder, self.writable = self._copy, [self._copy]
        for path in unfilled:
            _lend_objects(f"{self.origin.folder}/{path}", f"{self._copy}/{path}")
        if self._store and (shared := list(filter(self._is_linked, self._links))):
            self.notes.append(f"These are too large to copy, so the fork shares them: {some_of(shared)}.")
        if self._holds(self.cwd):
            self.start_in = self.cwd = self._copy + self.cwd.removeprefix(self.origin.folder)
            os.makedirs(self.cwd, exist_ok=True)
        # It names a worktree's place in the real repository, which a commit in the copy would move.
        if os.path.isfile(link := os.path.join(self._copy, ".git")):
            os.unlink(link)


def _lend_objects(source: str, target: str) -> None:
    """Git reads another folder's objects, and writes its own."""
    os.makedirs(f"{target}/info")
    Path(target, "info", "alternates").write_bytes(os.fsencode(source) + b"\n")


@contextmanager
def working_in_a_copy(
    record: Record, step: int, settings: PlayerSettings, store: str, *, is_direct: bool = False
) -> Iterator[RealFolder]:
    """For a fork whose tools run in this process: a `tm.fork` block, or a direct fork.

    Direct forks take turns. A block may be waiting for the other, so it is refused instead.
    """
    if settings.in_place:
        yield RealFolder(Origin.of(record, real_working_folder()))
        return
    if not _working_folder.acquire(blocking=is_direct):
        raise _busy()
    try:
        if is_in_a_copy():
            raise _busy()
        with tempfile.TemporaryDirectory(prefix="timemachine-", ignore_cleanup_errors=True) as private:
            origin = Origin.of(record, os.getcwd(), step, is_direct=is_direct)
            copy = MovedCopy(origin, private, store=store, refuses_masks=not settings.allow_masks)
            with moved_to(copy.cwd):
                yield copy
    finally:
        _working_folder.release()


def _busy() -> BadInput:
    return BadInput(
        "another fork has this process's working folder for its private copy",
        hint="fork with `run()`, which starts a process, or pass --in-place",
    )
