"""Linux's seccomp: a filter that holds chosen system calls until a listener has answered them."""

import ctypes
import os
import re
import struct
import sys
from contextlib import suppress
from typing import NamedTuple

# For each machine: its column below, its number in a filter, and that of the call `seccomp`.
_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
_NUMBERS: dict[str, tuple[int | None, int | None]] = {
    "open": (2, None),
    "openat": (257, 56),
    "creat": (85, None),
    "truncate": (76, 45),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "rmdir": (84, None),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "link": (86, None),
    "linkat": (265, 37),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
    "bind": (49, 200),
    "connect": (42, 203),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "pidfd_send_signal": (424, 424),
    # Programs are told that these do not exist, and fall back on the others.
    "open_by_handle_at": (304, 265),
    "io_uring_setup": (425, 425),
    "openat2": (437, 437),
    "setxattrat": (463, 463),
    "removexattrat": (466, 466),
    "file_setattr": (469, 469),
}

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _NOTIFY = (_RETURN, 0, 0, 0x7FFF0000), (_RETURN, 0, 0, 0x7FC00000)
_X32, _SIGURG = 0x40000000, 23
CHANGING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_SET_FILTER, _NEW_LISTENER, _NOT_INTERRUPTED, _NO_NEW_PRIVILEGES = 1, 8, 32, 38
_RECEIVE, _SEND, _SET_FLAGS, _WAKE_ON_THIS_CORE, _CONTINUE = 0xC0502100, 0xC0182101, 0x40082104, 1, 1
_IS_VALID = 0x80082102
_REQUEST, _ANSWER = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")

_MACHINE = _MACHINES.get(os.uname().machine) if sys.platform == "linux" and sys.maxsize > 2**32 else None
_NAMES = {numbers[_MACHINE[0]]: name for name, numbers in _NUMBERS.items()} if _MACHINE else {}


class SystemCallNotice(NamedTuple):
    id: int
    thread: int
    # Empty for a call of a 32-bit program.
    name: str
    arguments: tuple[int, ...]


def is_supported() -> bool:
    """A listener can let a call go on since Linux 5.5, and learns that all have ended since 5.8."""
    if _MACHINE is None or tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 8):
        return False
    # The listener reads its callers' memory, which a hardened system forbids.
    with suppress(OSError, ValueError), open("/proc/sys/kernel/yama/ptrace_scope", "rb") as scope:
        return int(scope.read()) < (3 if os.geteuid() == 0 else 2)
    return os.path.exists("/proc/self/mem")


def _program(architecture: int) -> bytes:
    def load(argument: int, half: int = 0) -> tuple[int, int, int, int]:
        return _LOAD, 0, 0, 16 + 8 * argument + 4 * half

    conditions = {
        "open": [load(1), (_IF_ANY_BIT, 0, 1, CHANGING), _NOTIFY, _ALLOW],
        "openat": [load(2), (_IF_ANY_BIT, 0, 1, CHANGING), _NOTIFY, _ALLOW],
        # Only with an address.
        "sendto": [load(4), (_IF_EQUAL, 0, 2, 0), load(4, 1), (_IF_EQUAL, 1, 0, 0), _NOTIFY, _ALLOW],
        # Go's scheduler sends this harmless signal all the time.
        "tgkill": [load(2), (_IF_EQUAL, 1, 0, _SIGURG), _NOTIFY, _ALLOW],
    }
    lines = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), _NOTIFY]
    lines += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32), _NOTIFY]
    for number, name in _NAMES.items():
        if number is not None:
            body = conditions.get(name, [_NOTIFY])
            lines += [(_IF_EQUAL, 0, len(body), number), *body]
    return b"".join(struct.pack("=HBBI", *line) for line in [*lines, _ALLOW])


def _call(function: str, *arguments: object) -> int:
    """Other threads run meanwhile."""
    words = (ctypes.c_ulong(argument) if isinstance(argument, int) else argument for argument in arguments)
    result: int = getattr(_LIBC, function)(*words)
    if result < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return result


_LIBC = ctypes.CDLL(None, use_errno=True) if _MACHINE else None


def filter_this_thread() -> int:
    """And all that it starts, for good. Gives the listener."""
    assert _MACHINE is not None
    code = ctypes.create_string_buffer(program := _program(_MACHINE[1]))
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))

    def install() -> int:
        with suppress(OSError):  # Since Linux 5.19.
            return _call("syscall", _MACHINE[2], _SET_FILTER, _NEW_LISTENER | _NOT_INTERRUPTED, header)
        return _call("syscall", _MACHINE[2], _SET_FILTER, _NEW_LISTENER, header)

    try:
        listener = install()
    except PermissionError:
        _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        listener = install()
    with suppress(OSError):
        _call("ioctl", listener, _SET_FLAGS, _WAKE_ON_THIS_CORE)
    return listener


def receive(listener: int) -> SystemCallNotice:
    """Raises OSError if the caller has gone."""
    _call("ioctl", listener, _RECEIVE, buffer := ctypes.create_string_buffer(_REQUEST.size))
    id, thread, _, number, architecture, _, *arguments = _REQUEST.unpack(buffer.raw)
    is_native = _MACHINE is not None and architecture == _MACHINE[1]
    return SystemCallNotice(id, thread, _NAMES.get(number, "") if is_native else "", tuple(arguments))


def is_waiting(listener: int, request: SystemCallNotice) -> bool:
    """False if its caller has been killed, after which nothing that was read of it is to be trusted."""
    with suppress(OSError):
        return not _call("ioctl", listener, _IS_VALID, struct.pack("=Q", request.id))
    return False


def answer(listener: int, request: SystemCallNotice, error: int | None) -> None:
    """With None the call goes on. With 0 it succeeds, having done nothing."""
    reply = _ANSWER.pack(request.id, 0, -(error or 0), _CONTINUE if error is None else 0)
    _call("ioctl", listener, _SEND, reply)
