"""The folder that one rerun or fork works in, filled as the workspace was."""

import marshal
import os
import re
import stat
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.user_files import cache_dir, state_dir
from context_time_machine.recorder.workspace.selection import own_folders
from context_time_machine.records.format import layout
from context_time_machine.records.workspace.objects import ObjectStore
from context_time_machine.records.workspace.trees import TreeEntry
from context_time_machine.replay.launch.copy_cautions import cautions_about
from context_time_machine.replay.launch.copy_contents import CopyContents
from context_time_machine.replay.launch.origin import Origin, RealFolder
from context_time_machine.replay.player.files.file_writer import FileWriter, remove
from context_time_machine.replay.player.files.served_files import describe_outdated, masked_files_error
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets
from context_time_machine.replay.settings import PlayerSettings

_COPY = "timemachine-copy"
_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "unpacking.py")
_FILES_FOR_A_PROCESS = 500
_MOST_PROCESSES = 4


class PrivateCopy(RealFolder, ABC):
    """A subclass says where the program finds it. `store` is a fork's."""

    is_mounted: ClassVar[bool]
    # How many files and bytes of one ignored file or folder are copied.
    most_borrowed: ClassVar[tuple[int, int]]

    def __init__(
        self,
        origin: Origin,
        private: str,
        *,
        command: Sequence[str] = (),
        current: Iterable[str] = (),
        store: str | None = None,
        refuses_masks: bool = False,
    ) -> None:
        super().__init__(origin)
        self._private, self._store, self._refuses_masks = os.path.realpath(private), store, refuses_masks
        self._copy = os.path.join(self._private, _COPY, os.path.basename(origin.folder) or "root")
        os.makedirs(self._copy)
        # Where the program can read the real workspace.
        self._today = os.path.join(self._private, "today") if self.is_mounted else origin.folder
        self._ours = self._our_folders()
        self._links: dict[str, str] = {}
        contents = CopyContents(origin, list(command), current, self._ours)
        try:
            with _writing_in_bulk(origin.timeline.store, contents.recorded, self._copy) as written:
                self._is_copied = bool(origin.tree) or contents.today is not None
                self._current = contents.current
                self.notes += cautions_about(origin, contents)
            self._place(self._fill(contents, written) if self._is_copied else [])
        except OSError as error:
            raise BadInput(
                f"cannot make a private copy of the workspace in {self._private} ({error.strerror}); "
                "name another temporary folder in TMPDIR"
            ) from None
        self.snapshots = {"folder": self.folder, "shown_as": origin.folder, "own_folders": self._ours}
        self.snapshots |= {"moved": self.is_moved, "is_exposed": not self.is_mounted}
        self.snapshots |= {"start": origin.tree, "current": self._current} if origin.tree else {}

    @property
    def is_moved(self) -> bool:
        return self.folder != self.origin.folder

    def settings(self, settings: PlayerSettings) -> PlayerSettings:
        terms: Json = {"today": self._today, "real": self.origin.folder, "is_mounted": self.is_mounted}
        terms |= {"folder": self.folder} if self.writable else {}
        if self.origin.tree:
            terms |= {"recorded": self.origin.timeline.folder, "current": self._current, "links": self._links}
            terms |= {"refuses_masks": self._refuses_masks, "versions": f"{self._private}/versions"}
        # A fork's record may hold the path of its own copy, which is gone.
        name = re.escape(os.path.basename(self._copy))
        any_copy = rf"[^\s\"'=`(]*[/\\]{_COPY}[/\\]{name}"
        is_needed = self.is_moved or "moved" in (self.origin.record.metadata.workspace or {})
        rules = [f"{any_copy}|{re.escape(self.origin.folder)}"] if is_needed else []
        return replace(settings, workspace=terms, ignore=[*settings.ignore, *rules])

    @abstractmethod
    def _place(self, unfilled: list[str]) -> None:
        """Put it where the program will find it."""

    @abstractmethod
    def _is_linked(self, path: str) -> bool:
        """Whether a link stands for this path if it is too large to copy. Otherwise `_place` is given it."""

    def _our_folders(self) -> list[str]:
        record = self.origin.record.folder.resolve()
        stores = [Path(self._store)] if self._store else []
        stores += (
            [record.parent.parent] if record.parent == layout.records_folder(record.parent.parent) else []
        )
        ours = {*(folder for store in stores for folder in own_folders(store)), str(record), *self._shared}
        inside = [our for our in ours if self._holds(our) and our != self.origin.folder]
        return sorted(
            place for place in inside if not any(Path(place).parent.is_relative_to(it) for it in inside)
        )

    @property
    def _shared(self) -> list[str]:
        """What the launcher and the program both write to."""
        return [os.path.realpath(place) for place in (state_dir(), cache_dir(), tempfile.gettempdir())]

    def _holds(self, path: str) -> bool:
        return Path(path).is_relative_to(self.origin.folder)

    def _fill(self, contents: CopyContents, written: set[str]) -> list[str]:
        """Gives the paths that it left unfilled."""
        origin, entries = self.origin, contents.entries()
        unstored = (
            path for path, entry in (*entries, *contents.changed_by_the_run.items()) if _is_borrowed(entry)
        )
        large = [
            path
            for path in dict.fromkeys(unstored)
            if _exceeds(f"{origin.folder}/{path}", *self.most_borrowed)
        ]
        self._links = {path: f"{self._today}/{path}" for path in large}
        apart = [path for path, _ in entries if path in self._links and not self._is_linked(path)]
        writer = FileWriter(
            origin.timeline.store, self._copy, origin.folder, partial(KnownSecrets.of, origin.record)
        )
        writer.links, writer.is_moved = self._links, not self.is_mounted
        for path in self._current:
            remove(f"{self._copy}/{path}")
        done = written.difference(self._current).union(apart)
        writer.fill([(path, entry) for path, entry in entries if path not in done])
        if writer.masked and self._refuses_masks:
            raise masked_files_error(writer.masked)
        self.notes += describe_outdated(writer.outdated)
        return apart


def _is_borrowed(entry: TreeEntry | None) -> bool:
    return entry is not None and not entry.is_stored


def _exceeds(path: str, most_files: int, most_bytes: int) -> bool:
    waiting, size = [path], 0
    for place in waiting:
        with suppress(OSError):
            status = os.lstat(place)
            size += status.st_size
            if stat.S_ISDIR(status.st_mode):
                waiting += (os.path.join(place, name) for name in os.listdir(place))
        if len(waiting) > most_files or size > most_bytes:
            return True
    return False


@contextmanager
def _writing_in_bulk(store: ObjectStore, entries: dict[str, TreeEntry], folder: str) -> Iterator[set[str]]:
    """Writes the plain files of a large snapshot in other processes, while this one works out the rest.

    At its end the set has the files that were written. Any that failed are left for a second try.
    """
    files = [(path, entry) for path, entry in entries.items() if entry.is_plain_file]
    count = min(len(files) // _FILES_FOR_A_PROCESS, os.cpu_count() or 1, _MOST_PROCESSES) * (
        os.name == "posix"
    )
    shares = [
        files[len(files) * index // count : len(files) * (index + 1) // count] for index in range(count)
    ]
    written: set[str] = set()
    for path in (path for path, entry in entries.items() if entry.is_folder and shares):
        os.mkdir(f"{folder}/{path}")
    with ExitStack() as running:
        processes = [running.enter_context(_start_unpacking(store, share, folder)) for share in shares]
        yield written
    for process, share in zip(processes, shares, strict=True):
        for path, _ in share:
            remove(f"{folder}/{path}") if process.returncode else written.add(path)


def _start_unpacking(
    store: ObjectStore, files: list[tuple[str, TreeEntry]], folder: str
) -> "subprocess.Popen[bytes]":
    work = [(store.path_of(entry.id), f"{folder}/{path}", entry.permissions) for path, entry in files]
    with tempfile.TemporaryFile() as listing:
        listing.write(marshal.dumps(work))
        listing.seek(0)
        return subprocess.Popen([sys.executable, "-IS", _SCRIPT], stdin=listing, stderr=subprocess.DEVNULL)
