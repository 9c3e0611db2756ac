"""Per-user files, kept outside any project."""

import errno
import os
import stat
from pathlib import Path

_KEY_BYTES = 32


def cache_dir() -> Path:
    return _user_dir("XDG_CACHE_HOME", ".cache")


def state_dir() -> Path:
    return _user_dir("XDG_STATE_HOME", ".local/state")


def private_folder(path: Path) -> Path:
    """Made if need be. Raises if another user could read or replace what it holds."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = path.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise PermissionError(errno.EACCES, "it is not a folder of this user's alone; remove it", str(path))
    return path


def user_key() -> bytes:
    """This user's secret key, made on first use. Where it cannot be kept, a one-off key stands in."""
    fresh = os.urandom(_KEY_BYTES)
    try:
        path = state_dir() / "key"
        if not path.exists():
            _publish(path, fresh)
        key = path.read_bytes()
    except OSError:
        return fresh
    return key if len(key) == _KEY_BYTES else fresh


def _publish(path: Path, key: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"key.{os.urandom(4).hex()}")
    try:
        draft.touch(mode=0o600)
        draft.write_bytes(key)
        # Unlike a rename, a link never replaces the key of a process that got there first.
        os.link(draft, path)
    except FileExistsError:
        pass
    finally:
        draft.unlink(missing_ok=True)


def _user_dir(variable: str, fallback: str) -> Path:
    return Path(os.environ.get(variable) or os.path.expanduser(f"~/{fallback}")) / "timemachine"
