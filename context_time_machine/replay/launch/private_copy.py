"""The folder that one rerun or fork works in."""

import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from context_time_machine.common.folder_names import replace_folder
from context_time_machine.common.git_folders import repository_of
from context_time_machine.errors import BadInput
from context_time_machine.recorder.system_calls.origin import is_installed
from context_time_machine.recorder.workspace.selection import own_folders
from context_time_machine.records import layout
from context_time_machine.records.jsonio import Json
from context_time_machine.records.workspace.trees import Entry
from context_time_machine.replay.launch.bulk_writing import writing_in_bulk
from context_time_machine.replay.launch.copy_contents import CopyContents
from context_time_machine.replay.launch.doubts import doubts_about
from context_time_machine.replay.launch.mounts import Mounts, can_mount
from context_time_machine.replay.launch.origin import Origin
from context_time_machine.replay.playback.file_writer import FileWriter, remove
from context_time_machine.replay.playback.files import describe_outdated, explain_masked_files
from context_time_machine.replay.playback.player import Settings
from context_time_machine.replay.playback.vault import Vault
from context_time_machine.replay.wording import some_of
from context_time_machine.user_files import cache_dir, state_dir

_COPY = "timemachine-copy"
# Variables that name the machine's folders, even where those lie inside the workspace.
_OUTSIDE = re.compile(r"HOME|PATH|VIRTUAL_ENV|TMPDIR|(XDG|TIMEMACHINE)_\w+")
# How much of one ignored file or folder is copied. A mount is cheaper, but cannot be removed or renamed.
_MOST_BESIDE_MOUNTS = (200, 50 << 20)
_MOST_WITHOUT_MOUNTS = (2000, 500 << 20)


class RealFolder:
    """What `--in-place` uses. Its attributes hold for every kind of workspace."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        # The workspace, and the folder to start in, as the program sees them.
        self.folder, self.cwd = origin.folder, origin.cwd
        # Where this process must start it.
        self.start_in = origin.cwd
        self.writable = [origin.folder, origin.cwd]
        self.notes: list[str] = []
        # The terms of a fork's own snapshots.
        self.snapshots: Json = {"folder": origin.folder}

    def settings(self, settings: Settings) -> Settings:
        return settings

    def command(self, words: list[str]) -> list[str]:
        return words

    def environment(self, variables: dict[str, str]) -> dict[str, str]:
        return variables

    def relocated(self, text: str) -> str:
        """With the program's path to the workspace in place of the real one."""
        return text

    def way_to(self, store: str) -> str:
        """The path at which the program can write to the real store."""
        return store


class PrivateCopy(RealFolder):
    """It is mounted at the workspace's own path where that can be done, and is otherwise at another path."""

    def __init__(
        self,
        origin: Origin,
        private: str,
        *,
        command: list[str] | None = None,
        current: Iterable[str] = (),
        store: str | None = None,
        refuses_masks: bool = False,
    ) -> None:
        """With no `command` it is for this process, which cannot be given mounts. `store` is a fork's."""
        super().__init__(origin)
        self._private, self._store, self._refuses_masks = os.path.realpath(private), store, refuses_masks
        self._copy = os.path.join(self._private, _COPY, os.path.basename(origin.folder) or "root")
        os.makedirs(self._copy)
        # Mounted over, the temporary folder would hide the copy itself.
        is_coverable = origin.folder not in (os.path.realpath(tempfile.gettempdir()), os.sep)
        self._mounts = Mounts(self._private) if command and is_coverable and can_mount() else None
        # Where the program can read the real workspace.
        self._today = os.path.join(self._private, "today") if self._mounts else origin.folder
        self._is_restarted = bool(command)
        self._ours = self._our_folders()
        self._links: dict[str, str] = {}
        self._around = _repository_around(origin.folder) if self._mounts else []
        contents = CopyContents(origin, command or [], current, self._ours)
        try:
            with writing_in_bulk(origin.timeline.store, contents.recorded, self._copy) as written:
                self._is_copied = bool(origin.tree) or contents.today is not None
                self._current = contents.current
                doubts = list(doubts_about(origin, contents))
            borrowed = self._fill(contents, written) if self._is_copied else []
        except OSError as error:
            raise BadInput(
                f"cannot make a private copy of the workspace in {self._private} ({error.strerror}); "
                "name another temporary folder in TMPDIR"
            ) from None
        self.notes[:0] = doubts if self._is_copied or self._mounts else []
        self.writable = [origin.folder]
        if self._mounts:
            self._mount(self._mounts, borrowed)
        else:
            self._move()
        self.snapshots = {"folder": self.folder, "shown_as": origin.folder, "own_folders": self._ours}
        self.snapshots |= {"moved": self.is_moved, "is_exposed": not self._mounts}
        self.snapshots |= {"start": origin.tree, "current": self._current} if origin.tree else {}

    @property
    def is_moved(self) -> bool:
        return self.folder != self.origin.folder

    def settings(self, settings: Settings) -> Settings:
        terms: Json = {"today": self._today, "real": self.origin.folder, "is_mounted": bool(self._mounts)}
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

    def command(self, words: list[str]) -> list[str]:
        if self._mounts:
            return self._mounts.around(words, self.cwd)
        # An interpreter finds its packages by its own path.
        is_installed = os.path.exists(Path(words[0]).parent.parent / "pyvenv.cfg")
        return [*words[:is_installed], *map(self.relocated, words[is_installed:])]

    def environment(self, variables: dict[str, str]) -> dict[str, str]:
        moved = {
            name: self.relocated(value) for name, value in variables.items() if not _OUTSIDE.fullmatch(name)
        }
        # As an editable install's are. The program most likely runs in this same environment.
        sources = [
            self.relocated(each) for each in sys.path if self._holds(each) and not is_installed(f"{each}/")
        ]
        if self.is_moved and sources:
            moved["PYTHONPATH"] = os.pathsep.join(filter(None, [moved.get("PYTHONPATH"), *sources]))
        if self._around:
            # Git would stop looking for its repository at the copy's mount.
            moved["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
        return variables | moved | {"PWD": self.cwd}

    def relocated(self, text: str) -> str:
        return replace_folder(text, self.origin.folder, self.folder)

    def way_to(self, store: str) -> str:
        is_covered = (
            self._mounts
            and _is_in(os.path.realpath(store), [self.origin.folder, *self._around])
            and os.path.isdir(store)
        )
        return os.path.join(self._private, "store", os.path.basename(store)) if is_covered else store

    def _our_folders(self) -> list[str]:
        record = self.origin.record.folder.resolve()
        stores = [Path(self._store)] if self._store else []
        stores += (
            [record.parent.parent] if record.parent == layout.records_folder(record.parent.parent) else []
        )
        ours = {*(each for store in stores for each in own_folders(store)), str(record), *self._shared}
        inside = [each for each in ours if self._holds(each) and each != self.origin.folder]
        return sorted(
            each for each in inside if not any(Path(each).parent.is_relative_to(it) for it in inside)
        )

    @property
    def _shared(self) -> list[str]:
        """What the launcher and the program both write to."""
        return [os.path.realpath(each) for each in (state_dir(), cache_dir(), tempfile.gettempdir())]

    def _holds(self, path: str) -> bool:
        return Path(path).is_relative_to(self.origin.folder)

    def _fill(self, contents: CopyContents, written: set[str]) -> list[str]:
        """Gives the paths that are too large to copy, and must be mounted."""
        origin, entries = self.origin, contents.entries()
        most = _MOST_BESIDE_MOUNTS if self._mounts else _MOST_WITHOUT_MOUNTS
        unstored = (
            path for path, entry in (*entries, *contents.changed_by_the_run.items()) if _is_borrowed(entry)
        )
        large = [path for path in dict.fromkeys(unstored) if _exceeds(f"{origin.folder}/{path}", *most)]
        self._links = {path: f"{self._today}/{path}" for path in large}
        apart = [path for path, _ in entries if path in self._links and (self._mounts or _is_objects(path))]
        writer = FileWriter(
            origin.timeline.store, self._copy, origin.folder, partial(Vault.of, origin.record)
        )
        writer.links, writer.is_moved = self._links, not self._mounts
        for path in self._current:
            remove(f"{self._copy}/{path}")
        done = written.difference(self._current).union(apart)
        writer.fill([(path, entry) for path, entry in entries if path not in done])
        if writer.masked and self._refuses_masks:
            raise BadInput(explain_masked_files(writer.masked))
        self.notes += describe_outdated(writer.outdated)
        if not self._mounts:
            for path in apart:
                _lend_objects(f"{origin.folder}/{path}", f"{self._copy}/{path}")
            if self._store and (shared := [path for path in large if path not in apart]):
                self.notes.append(f"These are too large to copy, so the fork shares them: {some_of(shared)}.")
        return apart

    def _mount(self, mounts: Mounts, borrowed: list[str]) -> None:
        real = self.origin.folder
        if self._store:
            with suppress(OSError):
                layout.create_records_folder(Path(self._store))
            if (way := self.way_to(self._store)) != self._store:
                os.makedirs(way)
                mounts.bind(self._store, way)
        os.mkdir(self._today)
        mounts.shadow(real, self._today)
        self.writable.append(self._today)
        if not self._is_copied:
            mounts.bind(self._today, self._copy)
        ours = [os.path.relpath(each, real) for each in self._ours if os.path.exists(each)]
        for path in [*borrowed, *ours]:
            source, target = f"{real}/{path}", f"{self._copy}/{path}"
            if self._is_copied and not _make_mount_point(source, target, self._copy):
                continue
            if source in self._shared:
                mounts.bind(source, target)
            elif os.path.isdir(source) and os.stat(source).st_dev != os.stat(real).st_dev:
                mounts.shadow(source, target)
            else:
                mounts.bind(f"{self._today}/{path}", target)
        # `git stash` or `git commit` in the copy must not reach a repository that lies around it.
        for folder in self._around:
            mounts.shadow(folder, view := tempfile.mkdtemp(dir=self._private))
            for shared in self._shared:
                if _is_in(shared, [folder]) and os.path.isdir(shared):
                    mounts.bind(shared, view + shared.removeprefix(folder))
            mounts.bind(view, folder)
            self.writable.append(folder)
        if self._is_copied and self._holds(self.cwd):
            os.makedirs(self._copy + self.cwd.removeprefix(real), exist_ok=True)
        mounts.bind(self._copy, real)

    def _move(self) -> None:
        if not self._is_copied:
            self.writable = []
            self.notes.append(
                f"{self.origin.why_not}, and the folder is too large to copy, so it is used as it is now and "
                "may not be changed."
            )
            return
        self.folder, self.writable = self._copy, [self._copy]
        if self._is_restarted and self._store:
            self.notes.append(
                "This system allows no mounts, so the private copy is at another path. "
                "A script that holds the workspace's absolute path uses the real files."
            )
        if self._holds(self.cwd):
            self.start_in = self.cwd = self._copy + self.cwd.removeprefix(self.origin.folder)
            os.makedirs(self.cwd, exist_ok=True)
        # It names a worktree's place in the real repository, which a commit in the copy would move.
        if os.path.isfile(link := os.path.join(self._copy, ".git")):
            os.unlink(link)


def _repository_around(folder: str) -> list[str]:
    """The rest of its working tree and git's own folder, where those lie outside it."""
    repository = repository_of(folder)
    if repository is None:
        return []
    top, shared = os.path.realpath(repository.top), os.path.realpath(repository.shared)
    # A repository of dotfiles is no project, and a fork's tools must be able to write there.
    is_project = top not in (
        os.path.realpath(os.path.expanduser("~")),
        os.path.realpath(tempfile.gettempdir()),
        "/",
    )
    around = [top] if is_project and top != folder else []
    return around if _is_in(shared, [folder, *around]) else [*around, shared]


def _is_in(path: str, folders: list[str]) -> bool:
    return any(map(Path(path).is_relative_to, folders))


def _is_borrowed(entry: Entry | None) -> bool:
    return entry is not None and not entry.is_stored


def _is_objects(path: str) -> bool:
    return f"/{path}".endswith("/.git/objects")


def _lend_objects(source: str, target: str) -> None:
    """Git reads another folder's objects, and writes its own."""
    os.makedirs(f"{target}/info")
    Path(target, "info", "alternates").write_bytes(os.fsencode(source) + b"\n")


def _make_mount_point(source: str, target: str, copy: str) -> bool:
    with suppress(OSError):
        if Path(os.path.realpath(target)).is_relative_to(copy):
            os.makedirs(target if os.path.isdir(source) else os.path.dirname(target), exist_ok=True)
            if not os.path.isdir(source):
                Path(target).touch()
            return True
    return False


def _exceeds(path: str, most_files: int, most_bytes: int) -> bool:
    waiting, size = [path], 0
    for each in waiting:
        with suppress(OSError):
            status = os.lstat(each)
            size += status.st_size
            if stat.S_ISDIR(status.st_mode):
                waiting += (os.path.join(each, name) for name in os.listdir(each))
        if len(waiting) > most_files or size > most_bytes:
            return True
    return False
