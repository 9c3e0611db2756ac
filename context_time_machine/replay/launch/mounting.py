"""Give a command mounts that no other process sees: `python -IS mounting.py PLAN COMMAND...`.

It is a script, so that it starts at once and has the one thread that a new user namespace needs. PLAN is a
file with the folder to start in, and a list of mounts.
"""

import ctypes
import marshal
import os
import sys

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 1, 32, 0x1000, 0x4000, 0x80000
# A user namespace may not clear nosuid, nodev or noexec.
_LOCKED_FLAGS = 2 | 4 | 8
_CANNOT_START = 126
# SIGPIPE and SIGXFSZ, which the command would ignore too. `signal` takes as long to import as all the rest.
_IGNORED_BY_PYTHON = (13, 25)

_libc = ctypes.CDLL(None, use_errno=True)


def _mount(source: str, target: str, flags: int, kind: bytes | None = None, options: str = "") -> None:
    if _libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), options.encode()):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), target)


def _unshare() -> None:
    user, group = os.geteuid(), os.getegid()
    # Root would lose its rights over other users' files in a user namespace.
    if _libc.unshare(_NEW_MOUNTS):
        if _libc.unshare(_NEW_USERS | _NEW_MOUNTS):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    _mount("none", "/", _RECURSIVE | _SLAVE)


def _shadow(source: str, target: str, scratch: str) -> None:
    """Show a folder, and keep what is written to it in `scratch`. Failing that, show it read-only."""
    # A volatile overlay does not flush the whole disk as it ends, but needs a new work folder each time.
    for more in (",userxattr,volatile", ",volatile", ""):
        os.mkdir(once := f"{scratch}/work-{os.urandom(4).hex()}")
        # By descriptor, since a path may hold a comma or a colon.
        lower, upper, work = (os.open(place, os.O_RDONLY) for place in (source, f"{scratch}/upper", once))
        options = (
            f"lowerdir=/proc/self/fd/{lower},upperdir=/proc/self/fd/{upper},workdir=/proc/self/fd/{work}"
        )
        try:
            return _mount("overlay", target, 0, b"overlay", options + more)
        except OSError:
            continue
    _mount(source, target, _BIND | _RECURSIVE)
    return _mount("none", target, _REMOUNT | _BIND | _READ_ONLY | os.statvfs(target).f_flag & _LOCKED_FLAGS)


def _main(plan: str, *command: str) -> None:
    try:
        with open(plan, "rb") as file:
            folder, mounts = marshal.load(file)
        _unshare()
        for source, target, scratch in mounts:
            if scratch:
                _shadow(source, target, scratch)
            else:
                _mount(source, target, _BIND | _RECURSIVE)
        os.chdir(folder)
        for number in _IGNORED_BY_PYTHON:
            _libc.signal(number, None)
        if command:
            os.execvp(command[0], command)
    except OSError as error:
        print(f"timemachine: cannot start the command in its private copy: {error}", file=sys.stderr)
        sys.exit(_CANNOT_START)


if __name__ == "__main__":
    _main(*sys.argv[1:])
