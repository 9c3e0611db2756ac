"""Linux's inotify, which says what changed so that a snapshot need not look at every file."""

import os
import select
import struct
import sys
from contextlib import suppress

_MODIFIED, _ATTRIBUTES, _CLOSED_AFTER_WRITE, _MOVED, _CREATED, _DELETED = 0x2, 0x4, 0x8, 0xC0, 0x100, 0x200
_CHANGES = _MODIFIED | _ATTRIBUTES | _CLOSED_AFTER_WRITE | _MOVED | _CREATED | _DELETED
_ONLY_A_FOLDER, _NOT_AFTER_UNLINK = 0x1000000, 0x4000000
_OVERFLOWED, _WATCH_ENDED = 0x4000, 0x8000
_HEADER = struct.Struct("iIII")


class Watcher:
    """Once it fails, as when the user's watches run out, it only ever says that it does not know."""

    def __init__(self, *, is_wanted: bool = True) -> None:
        self._descriptor = -1
        self._prefixes: dict[int, str] = {}
        if is_wanted and sys.platform == "linux":
            with suppress(ImportError, OSError, AttributeError):
                import ctypes

                self._libc = ctypes.CDLL(None)
                self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self.is_working:
            self._waiting = select.poll()
            self._waiting.register(self._descriptor)

    @property
    def is_working(self) -> bool:
        return self._descriptor >= 0

    def watch(self, folder: str, prefix: str) -> None:
        if self.is_working:
            mask = _CHANGES | _ONLY_A_FOLDER | _NOT_AFTER_UNLINK
            number = self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), mask)
            if number >= 0:
                self._prefixes[number] = prefix
            elif os.access(folder, os.R_OK):
                self.close()

    def has_news(self) -> bool | None:
        """None if it does not know."""
        try:
            return bool(self._waiting.poll(0)) if self._descriptor >= 0 else None
        except RuntimeError:
            # Another thread is asking too.
            return True

    def changes(self) -> set[tuple[str, str]] | None:
        """The prefix and name of all that changed since the last call, or None if anything may have."""
        changed: set[tuple[str, str]] = set()
        is_known = self.is_working
        while data := self._read():
            at = 0
            while at < len(data):
                number, mask, _, size = _HEADER.unpack_from(data, at)
                at += _HEADER.size + size
                if mask & _OVERFLOWED or (mask & _WATCH_ENDED and self._prefixes.pop(number, None) == ""):
                    is_known = False
                elif size and number in self._prefixes:
                    changed.add((self._prefixes[number], os.fsdecode(data[at - size : at].rstrip(b"\0"))))
        return changed if is_known and self.is_working else None

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0 and _is_inotify(descriptor):
            os.close(descriptor)

    def _read(self) -> bytes:
        # A program that closes every descriptor may have opened a file of its own under this number.
        if self.is_working and not _is_inotify(self._descriptor):
            self._descriptor = -1
        try:
            return os.read(self._descriptor, 1 << 14) if self.is_working else b""
        except BlockingIOError:
            return b""


def _is_inotify(descriptor: int) -> bool:
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}") == "anon_inode:inotify"
    except OSError:
        return False
