"""Write a snapshot's files into a folder, with what the store lacks taken from today's workspace."""

import glob
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from context_time_machine.common.paths import replace_folder
from context_time_machine.common.user_patterns import PatternTooSlow
from context_time_machine.recorder.workspace.contents import as_bytes, as_text, read_file, stamp_of
from context_time_machine.records.format.lines import CREATE_FLAGS, write_all
from context_time_machine.records.masking.redaction import MASK
from context_time_machine.records.workspace.objects import LARGEST_FILE, ObjectStore
from context_time_machine.records.workspace.trees import TreeDifference, TreeEntry
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets


class FileWriter:
    """`today` is the real workspace. With none, what is not stored is left out."""

    def __init__(
        self,
        store: ObjectStore,
        folder: str,
        today: str | None,
        new_known_secrets: Callable[[], KnownSecrets],
    ) -> None:
        self._store = store
        self._folder = os.path.realpath(folder)
        self._today = today
        self._new_known_secrets = new_known_secrets
        # Ignored folders that are too large to copy, and where a link to each should point.
        self.links: dict[str, str] = {}
        # Whether the folder stands in for the workspace at another path, so that links must lead into it.
        self.is_moved = False
        # The files that keep a mask, and those that are not stored and are no longer as they were.
        self.masked: list[str] = []
        self.outdated: list[str] = []

    def fill(self, entries: list[tuple[str, TreeEntry]]) -> None:
        """For a folder that has none of these files yet. `entries` are as `walk` gives them."""
        for path, entry in entries:
            self._create(path, entry)
        # Last, since a folder that cannot be written could not have been filled.
        for path, entry in reversed(entries):
            if entry.is_folder:
                os.chmod(f"{self._folder}/{path}", entry.permissions)

    def apply(self, difference: TreeDifference, *, was_absent: bool = False) -> None:
        """With `was_absent`, what is there now was just made by the agent's own code, and stays."""
        path, _, entry = difference
        target = f"{self._folder}/{path}"
        above = os.path.dirname(target)
        if not Path(os.path.realpath(above)).is_relative_to(self._folder):
            raise OSError(f"{path} is behind a link that leads out of the workspace")
        is_folder = os.path.isdir(target) and not os.path.islink(target)
        if entry and (entry.is_ignored or _is_rebuilt_by_sqlite(target)) and os.path.lexists(target):
            return
        if entry:
            os.makedirs(above, exist_ok=True)
        if entry and was_absent:
            with suppress(FileExistsError):
                self._create(path, entry)
        elif entry and entry.is_stored and not (entry.is_folder or entry.is_link) and _is_own_file(target):
            self._overwrite(path, entry)
        elif not (entry and entry.is_folder and is_folder):
            remove(target)
            if entry:
                self._create(path, entry)
        if entry and entry.is_folder:
            # Whoever fills it next must be able to.
            os.chmod(target, entry.permissions | stat.S_IRWXU)
        # Python tells stale bytecode by the second and the size, and a rerun is quicker than the run was.
        if path.endswith(".py"):
            for cached in glob.glob(f"{glob.escape(above)}/__pycache__/{glob.escape(Path(path).stem)}.*.pyc"):
                os.unlink(cached)

    def holds(self, path: str, entry: TreeEntry | None) -> bool:
        """Whether the folder's file is as the entry says, as far as that can be told."""
        target = f"{self._folder}/{path}"
        if entry is None or not os.path.lexists(target):
            return entry is None and not os.path.lexists(target)
        if entry.is_folder:
            return os.path.isdir(target) and not (os.path.islink(target) or _holds_files(target))
        if entry.is_link:
            return os.path.islink(target) and os.readlink(target) == self._link_target(path, entry)
        return not entry.is_stored or _bytes_of(target) == self._content(path, entry)

    def read(self, path: str) -> bytes | None:
        return _bytes_of(f"{self._folder}/{path}")

    def _create(self, path: str, entry: TreeEntry) -> None:
        target = f"{self._folder}/{path}"
        if entry.is_folder:
            if os.path.islink(target) or not os.path.isdir(target):
                os.mkdir(target)
        elif not entry.is_stored:
            self._borrow(path, entry)
        elif entry.is_link:
            os.symlink(self._link_target(path, entry), target)
        else:
            content = self._content(path, entry)
            descriptor = os.open(target, CREATE_FLAGS | os.O_EXCL, entry.permissions)
            try:
                write_all(descriptor, content)
            finally:
                os.close(descriptor)
            if entry.permissions & self._umask:
                os.chmod(target, entry.permissions)

    def _overwrite(self, path: str, entry: TreeEntry) -> None:
        """In place, since the agent may hold the file open."""
        target, content = f"{self._folder}/{path}", self._content(path, entry)
        if _bytes_of(target) != content:
            os.chmod(target, stat.S_IWUSR | entry.permissions)
            with _keeping_open_files_in_step(target):
                Path(target).write_bytes(content)
        os.chmod(target, entry.permissions)

    def _link_target(self, path: str, entry: TreeEntry) -> str:
        target = os.fsdecode(self._content(path, entry))
        return replace_folder(target, self._today, self._folder) if self.is_moved and self._today else target

    def _borrow(self, path: str, entry: TreeEntry) -> None:
        source, target = f"{self._today}/{path}", f"{self._folder}/{path}"
        if self._today is None:
            return
        if path in self.links:
            os.symlink(self.links[path], target)
            return
        # A record from somebody else must not reach, through a link, what lies outside the workspace.
        is_inside = Path(os.path.realpath(os.path.dirname(source))).is_relative_to(
            os.path.realpath(self._today)
        )
        with suppress(OSError):
            if is_inside:
                copy_from(source, target)
        if not entry.is_ignored and self._store.read("blob", entry.id) != stamp_of(
            source, self._known_secrets
        ):
            self.outdated.append(path)

    def _content(self, path: str, entry: TreeEntry) -> bytes:
        stored = self._store.read("blob", entry.id)
        if not entry.is_masked:
            return stored
        known: dict[str, str] = {}
        text = as_text(_bytes_of(f"{self._today}/{path}") or b"") if self._today else ""
        with suppress(PatternTooSlow):
            values = (text[start:end] for start, end in self._known_secrets.spans(text, learns=False))
            known = {self._known_secrets.mask_for_guess(value): value for value in values}

        def reveal(mask: str) -> str:
            value = known.get(mask) or self._known_secrets.reveal(mask)
            if value == mask and path not in self.masked:
                self.masked.append(path)
            return value

        return as_bytes(MASK.sub(lambda match: reveal(match[0]), as_text(stored)))

    @cached_property
    def _known_secrets(self) -> KnownSecrets:
        """Not the player's, which would go on to mask every example password in the files."""
        return self._new_known_secrets()

    @cached_property
    def _umask(self) -> int:
        """Setting it is the only other way to read it, and would race with other threads."""
        with suppress(OSError, IndexError):
            return int(Path("/proc/self/status").read_text().split("Umask:")[1].split()[0], 8)
        return 0o777


def copy_from(source: str, target: str) -> None:
    """Times are kept, so that a build tool sees what it built as older than the rewound sources."""
    mode = os.lstat(source).st_mode
    if stat.S_ISDIR(mode):
        os.mkdir(target)
        for name in os.listdir(source):
            with suppress(OSError):
                if name != "__pycache__":
                    copy_from(os.path.join(source, name), os.path.join(target, name))
        shutil.copystat(source, target)
    elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
        shutil.copy2(source, target, follow_symlinks=False)


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        # A folder that is mounted there can only be emptied.
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)


def _is_own_file(path: str) -> bool:
    """A plain file with no other name."""
    with suppress(OSError):
        status = os.lstat(path)
        return stat.S_ISREG(status.st_mode) and status.st_nlink == 1
    return False


def _holds_files(folder: str) -> bool:
    return any(name != "__pycache__" for name in os.listdir(folder))


def _bytes_of(path: str) -> bytes | None:
    with suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_FILE:
            return read_file(path, status.st_size)
    return None


_LOG, _LOG_INDEX = "-wal", "-shm"
_LOG_INDEX_HEADER = 96


def _is_rebuilt_by_sqlite(path: str) -> bool:
    return path.endswith(_LOG_INDEX) and os.path.exists(path.removesuffix(_LOG_INDEX) + _LOG)


@contextmanager
def _keeping_open_files_in_step(path: str) -> Iterator[None]:
    """Whatever was writing at the file's end goes on at its new end."""
    writers = list(_writing_at_the_end(os.stat(path)))
    yield
    for descriptor in writers:
        os.lseek(descriptor, 0, os.SEEK_END)
    if path.endswith(_LOG):
        # SQLite reads its log again when the index has no valid header.
        with suppress(OSError), open(path.removesuffix(_LOG) + _LOG_INDEX, "r+b") as index:
            index.write(bytes(_LOG_INDEX_HEADER))


def _writing_at_the_end(file: os.stat_result) -> Iterator[int]:
    if not os.path.isdir("/dev/fd"):
        return
    import fcntl

    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            is_writer = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
            is_it = is_writer and os.path.samestat(os.fstat(descriptor), file)
            if is_it and os.lseek(descriptor, 0, os.SEEK_CUR) == file.st_size:
                yield descriptor
