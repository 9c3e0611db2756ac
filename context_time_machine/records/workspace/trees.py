"""A folder's listing as a git tree. Bits above git's own in a mode say how much of a file is stored."""

import os
import re
import stat
from collections.abc import Container, Iterator
from typing import NamedTuple

from context_time_machine.common.errors import DamagedRecord
from context_time_machine.records.workspace.objects import ObjectStore

# The blob has masks in place of the file's secrets.
MASKED = 0o1000000
# The blob is not the file, but a reason and a stamp: "secret 1f0c...", "large 4096 ..." or "unreadable".
UNSTORED = 0o2000000
# A file or a whole folder of which only the name is kept.
IGNORED = 0o4000000

MOST_FILES = 20_000
_MOST_WALKED = 10 * MOST_FILES
_DEEPEST = 200
_KIND = 0o170000
_LINE = re.compile(rb"([0-7]{5,7}) ([^\0]+)\0(.{20})", re.DOTALL)
_SEPARATOR = re.compile(r"[/\\:]" if os.name == "nt" else "/")


class TreeEntry(NamedTuple):
    mode: int
    id: str

    @property
    def is_folder(self) -> bool:
        return self.mode & _KIND == stat.S_IFDIR

    @property
    def is_link(self) -> bool:
        return self.mode & _KIND == stat.S_IFLNK

    @property
    def is_plain_file(self) -> bool:
        return self.mode & ~0o777 == stat.S_IFREG

    @property
    def is_masked(self) -> bool:
        return bool(self.mode & MASKED)

    @property
    def is_stored(self) -> bool:
        return not self.mode & (UNSTORED | IGNORED)

    @property
    def is_ignored(self) -> bool:
        return bool(self.mode & IGNORED)

    @property
    def permissions(self) -> int:
        return self.mode & 0o777


class TreeDifference(NamedTuple):
    """`path` has slashes on every system. A side is None where there is nothing."""

    path: str
    before: TreeEntry | None
    after: TreeEntry | None


def is_gits_own(path: str) -> bool:
    """A repository's state is rewound with the files, but is not shown as one of them."""
    return ".git" in path.split("/")


def is_within(path: str, paths: Container[str]) -> bool:
    """Whether it is one of them, or inside one."""
    while path and path not in paths:
        path = path.rpartition("/")[0]
    return bool(path)


def write_ignored(store: ObjectStore) -> TreeEntry:
    return TreeEntry(IGNORED | stat.S_IFREG, store.write("blob", b"ignored"))


def write_tree(store: ObjectStore, entries: dict[str, TreeEntry]) -> str:
    lines = sorted(
        (os.fsencode(f"{name}/" if entry.is_folder else name), entry) for name, entry in entries.items()
    )
    return store.write(
        "tree",
        b"".join(b"%o %b\0%b" % (mode, name.rstrip(b"/"), bytes.fromhex(id)) for name, (mode, id) in lines),
    )


def read_tree(store: ObjectStore, tree: str) -> dict[str, TreeEntry]:
    lines = _LINE.findall(store.read("tree", tree))
    names = os.fsdecode(b"\0".join([name for _, name, _ in lines]))
    entries = dict(
        zip(names.split("\0"), [TreeEntry(int(mode, 8), id.hex()) for mode, _, id in lines], strict=False)
    )
    if len(entries) < len(lines) or "." in entries or ".." in entries or _SEPARATOR.search(names):
        raise DamagedRecord(f"the workspace's snapshots are damaged: the listing {tree} has an unsafe name")
    return entries


def walk(store: ObjectStore, tree: str) -> Iterator[tuple[str, TreeEntry]]:
    """A folder comes before what it holds."""
    folders, count = [("", tree)], 0
    for prefix, folder in folders:
        entries = read_tree(store, folder)
        _check_size(count := count + len(entries), prefix)
        for name, entry in entries.items():
            if entry.mode & _KIND == stat.S_IFDIR:
                folders.append((f"{prefix}{name}/", entry.id))
            yield prefix + name, entry


def _check_size(count: int, prefix: str) -> None:
    if count > _MOST_WALKED or prefix.count("/") > _DEEPEST:
        raise DamagedRecord("the workspace's snapshots are damaged: one is larger or deeper than any can be")


def differences(store: ObjectStore, before: str | None, after: str | None) -> Iterator[TreeDifference]:
    """In an order in which they can be made: a folder comes before it is filled, and goes once it is empty.

    A path that changes between a folder and something else comes twice, as a removal and an addition.
    """
    for count, difference in enumerate(_differences(store, before, after, "")):
        _check_size(count, "")
        yield difference


def _differences(
    store: ObjectStore, before: str | None, after: str | None, prefix: str
) -> Iterator[TreeDifference]:
    if before == after:
        return
    _check_size(0, prefix)
    old, new = (read_tree(store, tree) if tree else {} for tree in (before, after))
    # Removals first, since a name may differ from a new one by its case alone.
    for name in [*(name for name in old if name not in new), *new]:
        was, now, path = old.get(name), new.get(name), prefix + name
        if was == now:
            continue
        if was and now and was.is_folder == now.is_folder:
            if not now.is_folder or was.mode != now.mode:
                yield TreeDifference(path, was, now)
            if now.is_folder:
                yield from _differences(store, was.id, now.id, f"{path}/")
            continue
        if was:
            if was.is_folder:
                yield from _differences(store, was.id, None, f"{path}/")
            yield TreeDifference(path, was, None)
        if now:
            yield TreeDifference(path, None, now)
            if now.is_folder:
                yield from _differences(store, None, now.id, f"{path}/")
