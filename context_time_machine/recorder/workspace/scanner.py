"""Keep a listing of the workspace up to date, and write it as a tree. Only what changed is read."""

import os
import stat
import time
from dataclasses import dataclass, field

from context_time_machine.recorder.workspace.contents import FileContents
from context_time_machine.recorder.workspace.selection import MARKERS, FileSelection, Rules
from context_time_machine.recorder.workspace.watcher import Watcher
from context_time_machine.records.workspace.objects import LARGEST_FILE
from context_time_machine.records.workspace.trees import (
    IGNORED,
    MOST_FILES,
    TreeEntry,
    write_ignored,
    write_tree,
)

MOST_NEW_BYTES = 200 << 20
_DEEPEST = 100
# A file that changed this recently may change again with no new time on it.
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000

_Stamp = tuple[int, ...]


class PastALimit(Exception):
    """Its text completes "there are no snapshots, since"."""


@dataclass(slots=True)
class _Folder:
    outer_rules: Rules
    status: os.stat_result | None = None
    rules: Rules = field(default_factory=Rules)
    entries: dict[str, TreeEntry] = field(default_factory=dict)
    # None while it differs from the tree that was last written for it.
    tree: str | None = None


class Scanner:
    """After it has raised, it must not be used again."""

    def __init__(self, folder: str, selection: FileSelection, watcher: Watcher) -> None:
        if not os.path.isdir(folder):
            raise PastALimit("it is not a folder")
        self.folder = folder
        self.watcher = watcher
        self._selection = selection
        # By prefix: a folder's path with a slash, or nothing for the workspace itself.
        self._folders = {"": _Folder(selection.outermost_rules())}
        self._stamps: dict[str, _Stamp] = {}
        self._unread: dict[tuple[str, str], os.stat_result] = {}
        self._has_scanned = False

    @property
    def tree(self) -> str | None:
        """The latest snapshot, unless `look` has found it outdated."""
        return None if self._unread else self._folders[""].tree

    def look(self, *, at_everything: bool = False) -> None:
        """Find what changed. No file is read, so a folder that is past a limit costs little."""
        changes = self.watcher.changes()
        for prefix, name in sorted(changes) if changes else ():
            if prefix in self._folders:
                self._follow(prefix, name)
        # A file may have changed under another of its names.
        has_links = any(status.st_nlink > 1 for status in self._unread.values())
        if changes is None or at_everything or has_links or not self._has_scanned:
            self._has_scanned = True
            self._scan("")

    def write(self, contents: FileContents) -> str:
        """Store what `look` found."""
        unread, self._unread = self._unread, {}
        if (
            sum(status.st_size for status in unread.values() if status.st_size <= LARGEST_FILE)
            > MOST_NEW_BYTES
        ):
            raise PastALimit(f"it has more than {MOST_NEW_BYTES >> 20} MB of files to store at once")
        for (prefix, name), status in unread.items():
            if prefix + name in self._stamps:
                self._set(prefix, name, contents.entry(f"{self.folder}/{prefix}{name}", status))
        return self._tree_of("", contents)

    def unwritten(self) -> dict[str, os.stat_result | None]:
        """All that a first `look` found, each folder before what it holds. What is ignored has no status."""
        found: dict[str, os.stat_result | None] = {}
        for prefix, folder in self._folders.items():
            found |= {prefix[:-1]: folder.status} if prefix else {}
            found |= {prefix + name: None for name, entry in folder.entries.items() if entry is _IGNORED}
        return found | {prefix + name: status for (prefix, name), status in self._unread.items()}

    def _follow(self, prefix: str, name: str) -> None:
        if prefix + name in self._stamps:
            self._stamps[prefix + name] = ()
        if name == ".gitignore":
            self._scan(prefix)
        elif name in MARKERS and prefix:
            self._visit(*_split(prefix))
        else:
            self._visit(prefix, name)

    def _scan(self, prefix: str) -> None:
        folder, path = self._folders[prefix], f"{self.folder}/{prefix}"
        folder.rules = self._selection.rules_inside(prefix, folder.outer_rules)
        # Before the listing, so that nothing can happen between the two.
        self.watcher.watch(path, prefix)
        try:
            names = os.listdir(path)
        except OSError:
            names = []
        for name in folder.entries.keys() - names:
            self._forget(prefix, name)
        for name in names:
            self._visit(prefix, name)

    def _visit(self, prefix: str, name: str) -> None:
        path, folder = prefix + name, self._folders[prefix]
        if self._selection.is_left_out(path, name):
            return
        try:
            status = os.lstat(f"{self.folder}/{path}")
        except OSError:
            self._forget(prefix, name)
            return
        is_folder = stat.S_ISDIR(status.st_mode)
        if not (is_folder or stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            self._forget(prefix, name)
        elif self._selection.is_ignored(path, name, is_folder, folder.rules):
            if not (name in folder.entries and folder.entries[name].is_ignored):
                self._forget(prefix, name)
                self._set(prefix, name, _IGNORED)
        elif is_folder:
            self._enter(prefix, name, status)
        elif self._stamps.get(path) != (stamp := _stamp(status)):
            if f"{path}/" in self._folders:
                self._forget(prefix, name)
            self._stamps[path] = stamp if _has_settled(status) else ()
            self._unread[prefix, name] = status
            self._check_count()

    def _enter(self, prefix: str, name: str, status: os.stat_result) -> None:
        inner, folder = f"{prefix}{name}/", self._folders[prefix]
        if inner not in self._folders:
            if inner.count("/") > _DEEPEST:
                raise PastALimit(f"it has folders nested more than {_DEEPEST} deep")
            self._forget(prefix, name)
            self._folders[inner] = _Folder(folder.rules, status)
            self._check_count()
        self._folders[inner].outer_rules = folder.rules
        self._set(prefix, name, TreeEntry(stat.S_IFDIR | status.st_mode & 0o777, ""))
        self._scan(inner)

    def _check_count(self) -> None:
        if len(self._stamps) + len(self._folders) > MOST_FILES:
            raise PastALimit(f"it has more than {MOST_FILES:,} files and folders that are not ignored")

    def _forget(self, prefix: str, name: str) -> None:
        inner = f"{prefix}{name}/"
        if inner in self._folders:
            for inner_name in {
                *self._folders[inner].entries,
                *(name for at, name in self._unread if at == inner),
            }:
                self._forget(inner, inner_name)
            del self._folders[inner]
        self._stamps.pop(prefix + name, None)
        self._set(prefix, name, None)

    def _set(self, prefix: str, name: str, entry: TreeEntry | None) -> None:
        folder = self._folders[prefix]
        if folder.entries.get(name) == entry:
            return
        if entry is None:
            del folder.entries[name]
            self._stamps.pop(prefix + name, None)
        else:
            folder.entries[name] = entry
        folder.tree = None
        while prefix:
            prefix = _split(prefix)[0]
            self._folders[prefix].tree = None

    def _tree_of(self, prefix: str, contents: FileContents) -> str:
        folder = self._folders[prefix]
        if folder.tree is None:
            entries = folder.entries.copy()
            for name, entry in folder.entries.items():
                if entry is _IGNORED:
                    entries[name] = write_ignored(contents.store)
                elif not entry.id:
                    entries[name] = TreeEntry(entry.mode, self._tree_of(f"{prefix}{name}/", contents))
            folder.tree = write_tree(contents.store, entries)
        return folder.tree


def list_folder(folder: str, own_folders: list[str]) -> dict[str, os.stat_result | None]:
    scanner = Scanner(folder, FileSelection(folder, own_folders), Watcher(is_wanted=False))
    scanner.look()
    return scanner.unwritten()


# Like a folder's entry, it gets its object only when the tree is written.
_IGNORED = TreeEntry(IGNORED, "")


def _split(prefix: str) -> tuple[str, str]:
    outer, slash, name = prefix[:-1].rpartition("/")
    return outer + slash, name


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _has_settled(status: os.stat_result) -> bool:
    changed = max(status.st_ctime_ns, status.st_mtime_ns)
    return abs(time.time_ns() - changed) > (_TICK_NS if changed % 10_000_000 else _COARSE_TICK_NS)
