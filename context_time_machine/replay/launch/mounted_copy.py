"""A private copy that is mounted at the workspace's own path, for the commands that are run in it."""

import marshal
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from context_time_machine.common.paths import repository_of
from context_time_machine.records.format import layout
from context_time_machine.replay.launch.origin import Origin
from context_time_machine.replay.launch.private_copy import PrivateCopy

VARIABLE = "TIMEMACHINE_MOUNTS"

_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "mounting.py")


class Mounts:
    """They are made in this order, anew for each command. `private` keeps what is written to a shadow."""

    def __init__(self, private: str) -> None:
        self._private = private
        self._mounts: list[tuple[str, str, str]] = []

    def bind(self, source: str, target: str) -> None:
        self._mounts.append((source, target, ""))

    def shadow(self, source: str, target: str) -> None:
        """`target` shows `source`, which no write reaches."""
        scratch = os.path.join(self._private, f"layer-{len(self._mounts)}")
        os.makedirs(os.path.join(scratch, "upper"))
        self._mounts.append((source, target, scratch))

    def around(self, command: list[str], folder: str) -> list[str]:
        plan = Path(self._private, "mounts")
        plan.write_bytes(marshal.dumps((folder, self._mounts)))
        return [sys.executable, "-IS", _SCRIPT, str(plan), *command]


def can_mount() -> bool:
    return sys.platform == "linux" and os.environ.get(VARIABLE) != "0" and _is_allowed()


@cache
def _is_allowed() -> bool:
    """Containers and some distributions forbid user namespaces, or mounts inside one."""
    with tempfile.TemporaryDirectory(prefix="timemachine-") as folder:
        mounts = Mounts(folder)
        mounts.bind(folder, folder)
        return subprocess.run(mounts.around([], folder), capture_output=True, check=False).returncode == 0


class MountedCopy(PrivateCopy):
    is_mounted = True
    # A mount is cheaper than a copy, but cannot be removed or renamed.
    most_borrowed = (200, 50 << 20)

    @staticmethod
    def is_possible(origin: Origin) -> bool:
        # Mounted over, the temporary folder would hide the copy itself.
        return origin.folder not in (os.path.realpath(tempfile.gettempdir()), os.sep) and can_mount()

    def command(self, words: list[str]) -> list[str]:
        return self._mounts.around(words, self.cwd)

    def environment(self, variables: dict[str, str]) -> dict[str, str]:
        # Git would stop looking for its repository at the copy's mount.
        for_git = {"GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"} if self._around else {}
        return variables | for_git | {"PWD": self.cwd}

    def way_to(self, store: str) -> str:
        is_covered = os.path.isdir(store) and _is_in(os.path.realpath(store), [self.folder, *self._around])
        return os.path.join(self._private, "store", os.path.basename(store)) if is_covered else store

    def _is_linked(self, path: str) -> bool:
        return False

    def _place(self, unfilled: list[str]) -> None:
        self._mounts = mounts = Mounts(self._private)
        self._around = _repository_around(real := self.origin.folder)
        self.writable = [real]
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
        ours = [os.path.relpath(our, real) for our in self._ours if os.path.exists(our)]
        for path in [*unfilled, *ours]:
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


def _make_mount_point(source: str, target: str, copy: str) -> bool:
    with suppress(OSError):
        if Path(os.path.realpath(target)).is_relative_to(copy):
            os.makedirs(target if os.path.isdir(source) else os.path.dirname(target), exist_ok=True)
            if not os.path.isdir(source):
                Path(target).touch()
            return True
    return False
