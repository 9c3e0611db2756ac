"""What goes into a private copy: the snapshot's files, today's agent, and what is never stored."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from context_time_machine.common.errors import BadInput, DamagedRecord
from context_time_machine.recorder.workspace.scanner import PastALimit, list_folder
from context_time_machine.recorder.workspace.selection import is_secret_file
from context_time_machine.records.format.metadata import read_metadata
from context_time_machine.records.store.child_records import descendants
from context_time_machine.records.workspace.trees import (
    IGNORED,
    TreeEntry,
    differences,
    is_gits_own,
    is_within,
    walk,
)
from context_time_machine.replay.launch.agent_code import (
    entry_files,
    is_named_as_a_prompt,
    read_by_the_agent,
    read_by_tools_for_themselves,
    with_imports,
)
from context_time_machine.replay.launch.origin import Origin
from context_time_machine.replay.player.files.file_writer import FileWriter
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets

# Whatever has this entry is taken from the real workspace.
_TODAYS = TreeEntry(IGNORED | stat.S_IFREG, "")


class CopyContents:
    """`current` are the files and folders that the user wants as they are today."""

    def __init__(
        self, origin: Origin, command: list[str], current: Iterable[str], left_out: list[str]
    ) -> None:
        self._origin = origin
        self._store = origin.timeline.store
        self._left_out = left_out
        self._entry_files = entry_files(command, origin.cwd)
        self._named = [Path(origin.cwd, word.rpartition("=")[2]) for word in command[1:]]
        self._asked = [self._inside(path) for path in current]
        self.recorded = dict(walk(self._store, origin.tree)) if origin.tree else {}

    @cached_property
    def today(self) -> dict[str, os.stat_result | None] | None:
        """As `list_folder` gives it, or None if the folder is too large to list."""
        try:
            return list_folder(self._origin.folder, self._left_out)
        except PastALimit:
            return None

    @cached_property
    def changed_by_the_run(self) -> dict[str, TreeEntry | None]:
        """Each path, and what it last became."""
        changes = self._origin.timeline.changes if self._origin.tree else ()
        found = (
            difference
            for change in changes
            for difference in differences(self._store, change.before, change.after)
        )
        return {difference.path: difference.after for difference in found}

    @cached_property
    def current(self) -> list[str]:
        """The paths that are not rewound, whether or not they still exist."""
        if not self._origin.tree:
            return []
        code = self._code - self.changed_by_the_run.keys()
        # Somebody who edits the script while it runs, or after it edited itself, means the edit to be tested.
        scripts = self._code & {self.relative(file) for file in self._entry_files}
        code |= {path for path in scripts - code if not self._is_today(path, self.changed_by_the_run[path])}
        unstored = (
            path
            for path, status in (self.today or {}).items()
            if status is None
            or (is_secret_file(path.rpartition("/")[2]) and not stat.S_ISDIR(status.st_mode))
        )
        named = {self.relative(path) for path in self._named} & (self.today or {}).keys()
        named |= set(filter(is_named_as_a_prompt, (self.today or {}).keys() - self.recorded.keys()))
        # Such as a key that was added for the fork, today's packages, or the files of a new command.
        added = {
            path
            for path in (*unstored, *named)
            if path not in self.recorded and path not in self.changed_by_the_run and self._has_a_place(path)
        }
        return sorted({*code, *added, *self._asked})

    def entries(self) -> list[tuple[str, TreeEntry]]:
        """In the order of `walk`."""
        if not self._origin.tree:
            return [(path, _folder(status) or _TODAYS) for path, status in (self.today or {}).items()]
        entries = self.recorded.copy()
        for path in self.current:
            if entries.get(path, _TODAYS).is_folder:
                entries = {
                    place: entry for place, entry in entries.items() if not place.startswith(f"{path}/")
                }
            entries.pop(path, None)
            above = [place.as_posix() for place in reversed(Path(path).parents)][1:]
            is_free = all(entries[place].is_folder for place in above if place in entries)
            if is_free and os.path.lexists(os.path.join(self._origin.folder, path)):
                entries |= {
                    place: TreeEntry(stat.S_IFDIR | 0o755, "") for place in above if place not in entries
                }
                entries[path] = _TODAYS
        return list(entries.items())

    def edited_since(self) -> list[str]:
        """The files that the agent may have read for itself, and that are rewound though they were edited."""
        began = self._origin.record.metadata.started.timestamp()
        return [
            path
            for path, entry in self.recorded.items()
            if path in self._read or path in self._code or not self._origin.record.metadata.system_calls
            if entry.is_stored and not entry.is_folder and not is_gits_own(path)
            if (status := (self.today or {}).get(path)) and status.st_ctime >= began
            if not is_within(path, self.current) and not self._is_today(path, entry)
            if not self._is_today(path, self.changed_by_the_run.get(path))
        ]

    def edited_code(self) -> list[str]:
        code = (path for path in self.current if path in self._code and path in self.recorded)
        return [path for path in code if not self._is_today(path, self.recorded[path])]

    @cached_property
    def _code(self) -> set[str]:
        origin, loaded = self._origin, list(self._origin.timeline.code)
        for child in descendants(origin.record.folder, origin.record.metadata):
            with suppress(DamagedRecord, TypeError):
                loaded += map(str, (read_metadata(child).workspace or {}).get("code", ()))
        files = [*self._entry_files, *(Path(origin.folder, path) for path in loaded)]
        prompts = {path for path in self._read if path in self.recorded and is_named_as_a_prompt(path)}
        # A direct fork's tools are the user's own of today, and it takes no --current.
        own = read_by_tools_for_themselves(origin.record) if origin.is_direct else ()
        settings = {self.relative(Path(path)) for path in own} & self.recorded.keys()
        return with_imports(files, origin.folder, origin.cwd) | prompts | settings

    @cached_property
    def _read(self) -> set[str]:
        return {self.relative(Path(path)) for path in read_by_the_agent(self._origin.record)}

    def _has_a_place(self, path: str) -> bool:
        above = path.rpartition("/")[0]
        return not above or above in self.recorded

    def _is_today(self, path: str, entry: TreeEntry | None) -> bool:
        return self._real_folder.holds(path, entry)

    @cached_property
    def _real_folder(self) -> FileWriter:
        folder = self._origin.folder
        return FileWriter(self._store, folder, folder, lambda: KnownSecrets.of(self._origin.record))

    def relative(self, file: Path) -> str:
        return os.path.realpath(file).removeprefix(os.path.join(self._origin.folder, "")).replace(os.sep, "/")

    def _inside(self, given: str) -> str:
        path = self.relative(Path(given))
        if os.path.isabs(path):
            raise BadInput(f"--current takes a file or folder inside {self._origin.folder}, not {given}")
        if not os.path.lexists(given):
            raise BadInput(f"--current names {given}, which does not exist")
        return path


def _folder(status: os.stat_result | None) -> TreeEntry | None:
    return TreeEntry(status.st_mode & 0o40777, "") if status and stat.S_ISDIR(status.st_mode) else None
