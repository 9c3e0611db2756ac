"""One path's change in one step."""

import os
import re
from dataclasses import dataclass, field
from typing import Literal

from context_time_machine.analysis.files.line_diff import hunks
from context_time_machine.common.errors import DamagedRecord
from context_time_machine.common.jsonio import Json
from context_time_machine.records.workspace.objects import LARGEST_FILE, ObjectStore
from context_time_machine.records.workspace.trees import TreeEntry

ChangeKind = Literal["added", "modified", "deleted"]

_WHY_UNSTORED = {
    "secret": "it may hold secrets",
    "large": f"it is over {LARGEST_FILE >> 20} MB",
    "unreadable": "it could not be read",
}
_NEEDS_QUOTES = re.compile('[\x00-\x1f\x7f"\\\\\udc80-\udcff]')


@dataclass(frozen=True, slots=True)
class FileChange:
    """`path` is relative to the workspace. Contents are read only when something needs them."""

    step: int
    path: str
    # The last tool that changed it, if it was found changed as a tool ended.
    tool: str | None
    _before: TreeEntry | None = field(repr=False)
    _after: TreeEntry | None = field(repr=False)
    _store: ObjectStore = field(repr=False)

    @property
    def change(self) -> ChangeKind:
        return "added" if self._before is None else "deleted" if self._after is None else "modified"

    @property
    def kind(self) -> Literal["file", "link", "folder"]:
        """A folder is listed only if it is empty, or if its mode changed."""
        return _kind(self._latest)

    @property
    def mode(self) -> str | None:
        """In octal, as `chmod` takes it."""
        return _mode(self._after)

    @property
    def old_mode(self) -> str | None:
        return _mode(self._before)

    @property
    def target(self) -> str | None:
        """Where a link points."""
        return os.fsdecode(self._read(self._latest) or b"") or None if self.kind == "link" else None

    @property
    def is_masked(self) -> bool:
        return any(side.is_masked for side in self._sides)

    @property
    def not_stored(self) -> str | None:
        """`secret`, `large` or `unreadable`, if the content is not known on both sides."""
        unstored = [side for side in self._sides if not side.is_stored]
        return reason_for(self._store, unstored[-1]) if unstored else None

    @property
    def remarks(self) -> list[str]:
        """What there is to say besides the change and the path."""
        before, remarks = self._before, []
        if before and self._after and _kind(before) != self.kind:
            remarks.append(f"was a {_kind(before)}")
        elif self.old_mode and self.mode and self.old_mode != self.mode:
            remarks.append(f"mode {self.old_mode} → {self.mode}")
        if target := self.target:
            remarks.append(f"link to {target}")
        if reason := self.not_stored:
            remarks.append(f"content not stored, since {explain(reason)}")
        return remarks + [f"by {self.tool}"] * bool(self.tool)

    @property
    def diff(self) -> str | None:
        """A unified diff. It is empty if no content changed, and None if the content is not stored."""
        lines = self.diff_lines()
        return None if lines is None else "".join(f"{line}\n" for line in lines)

    def diff_lines(self) -> list[str] | None:
        if self.not_stored:
            return None
        sides = [side if side and not side.is_folder else None for side in (self._before, self._after)]
        old, new = (self._read(side) if side else b"" for side in sides)
        if old is None or new is None:
            return [f"The content of {_quoted(self.path)} is missing from the store, or is damaged"]
        if old == new:
            return []
        a, b = (
            _quoted(f"{letter}/{self.path}") if side else "/dev/null"
            for letter, side in zip("ab", sides, strict=True)
        )
        if b"\0" in old or b"\0" in new:
            return [f"Binary files {a} and {b} differ"]
        # The tab tells `patch` where a name with spaces ends.
        head = [f"{mark} {name}" + "\t" * (" " in name) for mark, name in (("---", a), ("+++", b))]
        return [*head, *hunks(old.decode(errors="surrogateescape"), new.decode(errors="surrogateescape"))]

    def to_dict(self, *, diff: bool = False) -> Json:
        names = ("step", "path", "change", "kind", "tool", "mode", "old_mode", "target", "is_masked")
        return {name: getattr(self, name) for name in (*names, "not_stored", *["diff"] * diff)}

    @property
    def _sides(self) -> list[TreeEntry]:
        return [side for side in (self._before, self._after) if side]

    @property
    def _latest(self) -> TreeEntry:
        return self._sides[-1]

    def _read(self, entry: TreeEntry) -> bytes | None:
        """One lost file must not hide the others' changes."""
        try:
            return self._store.read("blob", entry.id)
        except DamagedRecord:
            return None


def reason_for(store: ObjectStore, unstored: TreeEntry) -> str:
    try:
        word = store.read("blob", unstored.id).partition(b" ")[0].decode(errors="replace")
    except DamagedRecord:
        return "unreadable"
    return word if word in _WHY_UNSTORED else "unreadable"


def explain(reason: str) -> str:
    return _WHY_UNSTORED[reason]


def _kind(entry: TreeEntry) -> Literal["file", "link", "folder"]:
    return "folder" if entry.is_folder else "link" if entry.is_link else "file"


def _mode(entry: TreeEntry | None) -> str | None:
    return f"{entry.permissions:03o}" if entry and not entry.is_link else None


def _quoted(path: str) -> str:
    """As git does, so that no name can pass for another line of the diff."""
    escaped = _NEEDS_QUOTES.sub(lambda match: f"\\{ord(match[0]) & 0xFF:03o}", path)
    return path if escaped == path else f'"{escaped}"'
