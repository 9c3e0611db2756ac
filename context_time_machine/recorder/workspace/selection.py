"""Which of a workspace's files are stored, which only by name, and which are no part of it."""

import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from context_time_machine.common.paths import repository_of
from context_time_machine.common.user_files import cache_dir, state_dir
from context_time_machine.recorder.workspace.gitignore import IgnoreFile, tracked_paths
from context_time_machine.records.format import layout

# A folder that holds one of these was installed or is a cache, whatever its name.
MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")

_LEFT_OUT = frozenset({"__pycache__", layout.DEFAULT_STORE})
_INSTALLED = frozenset(
    {".venv", "node_modules", "site-packages", ".tox", ".nox", ".cache", ".hg", ".svn", ".terraform"}
    | {".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".secrets"}
)
_SECRET_FILE = re.compile(
    r"\.env(?!.*\.(example|sample|template|dist)$)([._-].*)?|\.envrc|\.dev\.vars"
    r"|.+\.(env|pem|key|p12|pfx|jks|keystore|kdbx|ppk|tfvars|tfstate(\.backup)?)|id_(rsa|dsa|ecdsa|ed25519)[\w-]*"
    r"|[._]netrc|\.(npmrc|pypirc|pgpass|htpasswd|git-credentials|secrets?)|kubeconfig|credentials"
    r"|\.?(credentials|secrets?|token|client_secret.*|service[-_]?account.*)\.(json|ya?ml|toml|ini|txt)",
    re.IGNORECASE,
)
# What says where a repository stands. Its objects only grow, so today's serve every earlier moment.
_GIT_STATE = re.compile(
    r"[A-Z_]*HEAD|MERGE_\w+|COMMIT_EDITMSG|index(\.lock)?|sharedindex\..*|packed-refs"
    r"|refs|reftable|logs|sequencer|rebase-(merge|apply)"
)
_EXCLUDES_SETTING = re.compile(r'^\s*excludesfile\s*=\s*"?([^"\r\n]*?)"?\s*$', re.IGNORECASE | re.MULTILINE)


class _Patterns(NamedTuple):
    file: IgnoreFile
    # A path from the workspace becomes one from the file's folder by losing a start, or by gaining one.
    cut: int = 0
    prefix: str = ""


class Rules(NamedTuple):
    """What holds inside one folder. The nearest patterns are first."""

    patterns: tuple[_Patterns, ...] = ()
    # Whether the folder is ignored, and is entered only for the files that git tracks in it.
    is_ignored: bool = False


def is_secret_file(name: str) -> bool:
    return bool(_SECRET_FILE.fullmatch(name))


def own_folders(store: Path) -> list[str]:
    """Those of this package. They are no part of a workspace that happens to hold them."""
    whole = [store] if layout.is_ours_alone(store) else layout.folders_of(store)
    return [os.path.realpath(folder) for folder in (*whole, state_dir(), cache_dir())]


class FileSelection:
    def __init__(self, folder: str, own: list[str]) -> None:
        self._folder = folder
        self._own = {path.removeprefix(os.path.join(folder, "")).replace(os.sep, "/") for path in own}
        self._repository = repository_of(folder)

    def is_left_out(self, path: str, name: str) -> bool:
        return name in _LEFT_OUT or path in self._own

    def outermost_rules(self) -> Rules:
        """The user's own patterns, and those of the repository that the workspace is in."""
        top = self._repository.top if self._repository else Path(self._folder)
        names = Path(self._folder).relative_to(top).parts
        general = [
            *([self._repository.shared / "info/exclude"] if self._repository else []),
            _users_patterns(),
        ]
        files = [(0, file) for file in map(IgnoreFile.at, general) if file]
        for depth in range(len(names)):
            if file := IgnoreFile.at(top.joinpath(*names[:depth], ".gitignore")):
                files.insert(0, (depth, file))
            verdicts = (file.ignores("/".join(names[at : depth + 1]), True) for at, file in files)
            # One that ignores the whole workspace, as a repository of dotfiles may, is no guide to it.
            if next((verdict for verdict in verdicts if verdict is not None), False):
                return Rules()
        return Rules(
            tuple(_Patterns(file, 0, "".join(f"{name}/" for name in names[at:])) for at, file in files)
        )

    def rules_inside(self, prefix: str, outer: Rules) -> Rules:
        """`prefix` is a folder's path with a slash, or nothing for the workspace itself."""
        is_ignored = bool(prefix) and self._matches(prefix[:-1], True, outer)
        file = IgnoreFile.at(os.path.join(self._folder, prefix, ".gitignore"))
        return Rules((_Patterns(file, len(prefix)), *outer.patterns) if file else outer.patterns, is_ignored)

    def is_ignored(self, path: str, name: str, is_folder: bool, rules: Rules) -> bool:
        if ".git" in path and ".git" in (names := path.split("/")):
            return names[-2:-1] == [".git"] and not _GIT_STATE.fullmatch(name)
        if is_folder and (name in _INSTALLED or self._is_marked(path)):
            return True
        if not (rules.patterns or rules.is_ignored):
            return False
        return (
            self._matches(path, is_folder, rules) and self._prefix_in_repository + path not in self._tracked
        )

    def _is_marked(self, path: str) -> bool:
        return any(os.access(f"{self._folder}/{path}/{marker}", os.F_OK) for marker in MARKERS)

    def _matches(self, path: str, is_folder: bool, rules: Rules) -> bool:
        if rules.is_ignored:
            return True
        for file, cut, prefix in rules.patterns:
            if (verdict := file.ignores(prefix + path[cut:], is_folder)) is not None:
                return verdict
        return False

    @cached_property
    def _tracked(self) -> set[str]:
        return tracked_paths(self._repository.own / "index") if self._repository else set()

    @cached_property
    def _prefix_in_repository(self) -> str:
        names = Path(self._folder).relative_to(self._repository.top).parts if self._repository else ()
        return "".join(f"{name}/" for name in names)


def _users_patterns() -> Path:
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git")
    for file in (Path(os.path.expanduser("~/.gitconfig")), settings / "config"):
        with suppress(OSError):
            if named := _EXCLUDES_SETTING.findall(os.fsdecode(file.read_bytes())):
                return Path(os.path.expanduser(named[-1]))
    return settings / "ignore"
