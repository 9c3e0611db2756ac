"""Which files a run may change."""

import errno
import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from context_time_machine.common.paths import is_in_folder
from context_time_machine.common.user_files import cache_dir, state_dir
from context_time_machine.replay.containment.denials import Denial
from context_time_machine.replay.settings import Terms

_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
_CACHES = ("~/.cache", "~/Library/Caches", "~/.npm")
_CACHE_VARIABLES = ("TIKTOKEN_CACHE_DIR", "HF_HOME", "HF_HUB_CACHE", "UV_CACHE_DIR", "PIP_CACHE_DIR")
# Terminals, graphics cards, and a process's own settings.
_NOT_FILES = re.compile(
    r"/dev/(null|zero|full|u?random|tty|ptmx|pts/\w+|ttys\d+|nvidia.*|dri/.*|kfd|dtracehelper)"
    r"|/proc/\d+/(task/\d+/)?(uid_map|gid_map|setgroups|comm|oom_score_adj|coredump_filter)"
    r"|\\\\\.\\(nul|con.*)",
    re.IGNORECASE,
)
_BYTECODE = re.compile(r"[/\\]__pycache__([/\\]|$)|\.pyc(\.\d+)?$")


class PathChange(NamedTuple):
    """`effect` is as in a report, or "link" for the file that is to get another name."""

    effect: str
    # Absolute, with its links followed.
    path: str
    # Whether the call makes the file if there is none.
    may_create: bool = False


class _Rule(Enum):
    OPEN = auto()
    TEMPORARY = auto()
    # A temporary folder that also holds the user's project, and so perhaps more of the user's.
    SHARED = auto()
    SHUT = auto()


def _real(folders: Iterable[str | os.PathLike[str] | None]) -> list[str]:
    return [os.path.normcase(os.path.realpath(os.path.expanduser(folder))) for folder in folders if folder]


def _top_entry(path: str, folder: str) -> str:
    return os.path.join(folder, path[len(folder) :].lstrip(os.sep).partition(os.sep)[0]).rstrip(os.sep)


class WritablePaths:
    def __init__(self, terms: Terms) -> None:
        self._started = terms.started
        self._made: set[str] = set()
        protected = _real(terms.protected)
        # Not `gettempdir`, which may be what is asking, and holds a lock meanwhile.
        own = _real([tempfile.tempdir, *map(os.environ.get, ("TMPDIR", "TEMP", "TMP"))]) or _real(["/tmp"])
        temporary = [*_real(_TEMPORARY if os.name == "posix" else ()), *own]
        shut = [
            _top_entry(project, folder)
            for project in protected
            for folder in temporary
            if is_in_folder(project, folder)
        ]
        rules = dict.fromkeys(temporary, _Rule.TEMPORARY) | dict.fromkeys([*protected, *shut], _Rule.SHUT)
        rules |= {folder: _Rule.SHARED for folder in own if rules[folder] is _Rule.SHUT}
        rules |= dict.fromkeys(_real(terms.writable), _Rule.OPEN)
        self._rules = sorted(rules.items(), key=lambda rule: -len(rule[0]))
        caches = _real([cache_dir().parent, state_dir(), *_CACHES, *map(os.environ.get, _CACHE_VARIABLES)])
        precious = [*protected, *_real(["~"])]
        self._caches = [
            cache for cache in caches if not any(is_in_folder(folder, cache) for folder in precious)
        ]
        self._needed = [*self._caches, *_real(terms.writable)]

    def check(self, change: PathChange, root: str = "") -> Denial | None:
        """`root` is where this process finds the files of the one that asks."""
        effect, path = change.effect, os.path.normcase(change.path)
        if self._is_open(path) or (effect == "write" and _NOT_FILES.fullmatch(path)):
            return None
        exists = os.path.lexists(root + path)
        if exists and effect == "create":
            return Denial(code=errno.EEXIST)
        if not exists and not change.may_create:
            return Denial(code=errno.ENOENT)
        if any(is_in_folder(path, cache) for cache in self._caches):
            # A cache may be filled, but not emptied.
            if effect not in ("remove", "rename") or path.endswith(".lock") or self._is_new(path):
                self._is_new(path)
                return None
        elif effect == "create" and any(is_in_folder(folder, path) for folder in self._needed):
            return None
        if effect == "link":
            # Writing to the new name would change the file. Programs answer this error by copying.
            return Denial(code=errno.EXDEV)
        return Denial() if _BYTECODE.search(path) else Denial(effect, change.path)

    def _is_open(self, path: str) -> bool:
        for folder, rule in self._rules:
            if is_in_folder(path, folder):
                if rule is _Rule.SHARED and path != folder:
                    entry = _top_entry(path, folder)
                    return os.path.basename(entry).startswith("timemachine-") or self._is_new(entry)
                return rule is _Rule.OPEN or (rule is _Rule.TEMPORARY and path != folder)
        return False

    def _is_new(self, path: str) -> bool:
        """A file's clock lags a little, so the names that this run may have made are kept too."""
        with suppress(OSError):
            return path in self._made or os.lstat(path).st_ctime >= self._started
        self._made.add(path)
        return True
