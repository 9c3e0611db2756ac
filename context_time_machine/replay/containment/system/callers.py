"""Read the arguments of a system call that is being held, as the process that made it sees them."""

import errno
import os
import re
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from context_time_machine.replay.containment.network import Address, plain
from context_time_machine.replay.containment.processes import leader_of
from context_time_machine.replay.containment.system.seccomp import SystemCallNotice
from context_time_machine.replay.containment.writable_paths import PathChange

_HERE, _NO_FOLLOW, _FOLLOW, _EXCHANGE = -100, 0x100, 0x400, 2
_LONGEST_PATH, _MOST_LINKS, _MOST_MESSAGES, _MESSAGE_SIZE = 4096, 40, 1024, 64
_DESCRIPTOR = re.compile(r"(/proc/\d+(?:/task/\d+)?)/fd/(\d+)")

# The effect; which arguments are the folder's descriptor and the path; and whether a last link is followed,
# or the argument whose flags tell.
_ON_ONE_FILE: dict[str, tuple[str, int | None, int | None, bool | int]] = {
    "truncate": ("write", None, 0, True),
    **dict.fromkeys(("mkdir", "mknod"), ("create", None, 0, False)),
    **dict.fromkeys(("mkdirat", "mknodat"), ("create", 0, 1, False)),
    "symlink": ("create", None, 1, False),
    "symlinkat": ("create", 1, 2, False),
    **dict.fromkeys(("rmdir", "unlink"), ("remove", None, 0, False)),
    "unlinkat": ("remove", 0, 1, False),
    **dict.fromkeys(("chmod", "chown", "utime", "utimes"), ("change", None, 0, True)),
    **dict.fromkeys(("setxattr", "removexattr"), ("change", None, 0, True)),
    **dict.fromkeys(("lchown", "lsetxattr", "lremovexattr"), ("change", None, 0, False)),
    **dict.fromkeys(("fchmod", "fchown", "fsetxattr", "fremovexattr"), ("change", 0, None, True)),
    **dict.fromkeys(("fchmodat", "futimesat"), ("change", 0, 1, True)),
    **dict.fromkeys(("fchmodat2", "utimensat"), ("change", 0, 1, 3)),
    "fchownat": ("change", 0, 1, 4),
}
_OPENS = {"open": (None, 0, 1), "openat": (0, 1, 2), "creat": (None, 0, None)}
_ON_TWO_FILES = ("rename", "renameat", "renameat2", "link", "linkat")
ON_FILES = frozenset({*_ON_ONE_FILE, *_OPENS, *_ON_TWO_FILES})
ON_SOCKETS = frozenset({"bind", "connect", "sendto", "sendmsg", "sendmmsg"})
# Which argument is the signal.
SIGNALS = {"kill": 1, "tkill": 1, "tgkill": 2, "rt_sigqueueinfo": 1, "rt_tgsigqueueinfo": 2}
SIGNALS |= {"pidfd_send_signal": 1}


class WouldFail(OSError):
    """The system itself would refuse the call."""


class CallingProcess:
    def __init__(self, request: SystemCallNotice) -> None:
        self._name, self._arguments = request.name, request.arguments
        self._proc = f"/proc/{request.thread}"
        self._thread = request.thread
        self.root = f"{self._proc}/root"

    def number(self, argument: int) -> int:
        return (self._arguments[argument] + 2**31) % 2**32 - 2**31

    def text(self, argument: int) -> str:
        return os.fsdecode(self._read(self._arguments[argument], _LONGEST_PATH).partition(b"\0")[0])

    def changes(self) -> list[PathChange]:
        if self._name in _OPENS:
            found = [self._opening(*_OPENS[self._name])]
        elif self._name in _ON_TWO_FILES:
            found = self._on_two_files()
        else:
            effect, folder, path, follows = _ON_ONE_FILE[self._name]
            follows = follows if isinstance(follows, bool) else not self._arguments[follows] & _NO_FOLLOW
            found = [PathChange(effect, self._path(folder, path, follows), effect == "create")]
        return [change for change in found if change.path]

    def addresses(self) -> Iterator[tuple[Address, int] | str]:
        """A Unix socket's is its path, or `@` and its name."""
        if self._name in ("sendmsg", "sendmmsg"):
            count = min(self.number(2), _MOST_MESSAGES) if self._name == "sendmmsg" else 1
            starts = (self._arguments[1] + _MESSAGE_SIZE * index for index in range(count))
            given = [struct.unpack("=QI", self._read(start, 12)) for start in starts]
        else:
            at = 4 if self._name == "sendto" else 1
            given = [(self._arguments[at], self.number(at + 1))]
        for pointer, size in given:
            if pointer and size > 2 and (address := self._address(self._read(pointer, min(size, 128)))):
                yield address

    def is_datagram(self) -> bool:
        with suppress(OSError):
            return os.getxattr(f"{self._proc}/fd/{self.number(0)}", "system.sockprotoname").startswith(b"UDP")
        return False

    def signalled(self) -> int:
        if self._name != "pidfd_send_signal":
            return self.number(0)
        if found := re.fullmatch(r"/proc/(\d+)", self._described(self.number(0))):
            return int(found[1])
        pid = int(_field(f"{self._proc}/fdinfo/{self.number(0)}", "Pid"))
        if pid < 0:
            raise WouldFail(errno.ESRCH, "it has ended")
        return pid

    def _address(self, raw: bytes) -> tuple[Address, int] | str | None:
        family, port = struct.unpack_from("=H", raw)[0], int.from_bytes(raw[2:4])
        if family in (socket.AF_INET, socket.AF_INET6):
            return plain(ip_address(raw[4:8] if family == socket.AF_INET else raw[8:24])), port
        if family == socket.AF_UNIX and raw[2]:
            return self._resolve(_HERE, os.fsdecode(raw[2:].partition(b"\0")[0]), self._name != "bind")
        if family == socket.AF_UNIX:
            return "@" + os.fsdecode(raw[3:].rstrip(b"\0"))
        # The C library asks the kernel about the machine's own addresses.
        return None if family in (socket.AF_UNSPEC, socket.AF_NETLINK) else f"@a socket of family {family}"

    def _opening(self, folder: int | None, path: int, flags_at: int | None) -> PathChange:
        flags = os.O_CREAT if flags_at is None else self._arguments[flags_at]
        is_new = flags & (os.O_CREAT | os.O_EXCL) == os.O_CREAT | os.O_EXCL
        resolved = self._path(folder, path, not (is_new or flags & os.O_NOFOLLOW), is_opening=True)
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            return PathChange("write", f"{resolved}/(unnamed)", True)
        return PathChange("create" if is_new else "write", resolved, bool(flags & os.O_CREAT))

    def _on_two_files(self) -> list[PathChange]:
        is_plain = self._name in ("rename", "link")
        old: tuple[int | None, int] = (None, 0) if is_plain else (0, 1)
        new: tuple[int | None, int] = (None, 1) if is_plain else (2, 3)
        flags = self._arguments[4] if self._name in ("linkat", "renameat2") else 0
        if self._name.startswith("link"):
            source = PathChange("link", self._path(*old, bool(flags & _FOLLOW)))
            return [PathChange("create", self._path(*new, False), True), source]
        target = PathChange("rename" if flags & _EXCHANGE else "write", self._path(*new, False), True)
        return [PathChange("rename", self._path(*old, False)), target]

    def _path(self, folder: int | None, path: int | None, follows: bool, is_opening: bool = False) -> str:
        """Empty for what is no file in a folder, such as a pipe."""
        descriptor = _HERE if folder is None else self.number(folder)
        name = self.text(path) if path is not None and self._arguments[path] else ""
        if name:
            return self._resolve(descriptor, name, follows, is_opening)
        if folder is None or is_opening:
            raise WouldFail(errno.ENOENT, "it has no name")
        return _if_a_file(self._described(descriptor))

    def _described(self, descriptor: int) -> str:
        try:
            return os.readlink(
                f"{self._proc}/cwd" if descriptor == _HERE else f"{self._proc}/fd/{descriptor}"
            )
        except FileNotFoundError:
            raise WouldFail(errno.EBADF, "it is not open") from None

    def _resolve(self, descriptor: int, name: str, follows: bool, is_opening: bool = False) -> str:
        """Link by link, since an absolute one is relative to the caller's root and mounts."""
        done = "" if name.startswith("/") else self._described(descriptor).rstrip("/")
        left, links = [part for part in reversed(name.split("/")) if part], 0
        follows = follows or (name.endswith("/") and self._name not in ("mkdir", "mkdirat"))
        while left:
            part = left.pop()
            if part in (".", ".."):
                done = done if part == "." else done.rpartition("/")[0]
                continue
            if done == "/proc" and part in ("self", "thread-self"):
                part = str(self._thread if part == "thread-self" else leader_of(self._thread))
            here, target = f"{done}/{part}", None
            if left or follows:
                with suppress(OSError):
                    target = os.readlink(self.root + here)
            if target is None:
                done = here
                continue
            # Such as /dev/stdout.
            found = None if left else _DESCRIPTOR.fullmatch(here)
            if found and (not _if_a_file(target) or (is_opening and _is_for_writing(*found.groups()))):
                return ""
            if (links := links + 1) > _MOST_LINKS:
                raise WouldFail(errno.ELOOP, "it has too many links")
            done = "" if target.startswith("/") else done
            left += [part for part in reversed(target.split("/")) if part]
        return done or "/"

    def _read(self, address: int, size: int) -> bytes:
        memory = os.open(f"{self._proc}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address & (2**56 - 1))
        except OSError:
            raise WouldFail(errno.EFAULT, "it is no address") from None
        finally:
            os.close(memory)


def _if_a_file(described: str) -> str:
    is_gone = described.endswith(" (deleted)")
    return described if described.startswith("/") and not is_gone else ""


def _is_for_writing(proc: str, descriptor: str) -> bool:
    return bool(int(_field(f"{proc}/fdinfo/{descriptor}", "flags"), 8) & (os.O_WRONLY | os.O_RDWR))


def _field(path: str, name: str) -> str:
    return Path(path).read_text().partition(f"\n{name}:")[2].split()[0]
