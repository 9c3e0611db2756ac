"""Store one file of the workspace, without its secrets."""

import os
import re
import stat

from context_time_machine.common.paths import replace_folder
from context_time_machine.recorder.workspace.selection import is_secret_file
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.workspace.objects import LARGEST_FILE, ObjectStore, object_id
from context_time_machine.records.workspace.trees import MASKED, UNSTORED, TreeEntry

# A file may have become a link or a pipe since it was listed.
_FLAGS = os.O_RDONLY | sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
_UNREADABLE = b"unreadable"
# The second is how UTF-16 spells it.
_TEXT_IN_BINARY = re.compile(rb"[ -~]{12,}|(?:[ -~]\x00){11,}[ -~]")


def read_file(path: str, size: int) -> bytes:
    descriptor = os.open(path, _FLAGS)
    try:
        data = os.read(descriptor, size + 1)
        # It has grown, or its file system reads in pieces.
        while len(data) != size and len(data) <= LARGEST_FILE and (more := os.read(descriptor, 1 << 20)):
            data += more
        return data
    finally:
        os.close(descriptor)


def as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class FileContents:
    def __init__(self, store: ObjectStore, redactor: Redactor, folder: str, shown_as: str) -> None:
        """The two paths differ in a private copy that has been moved."""
        self._folders = folder, shown_as
        self.store = store
        self.redactor = redactor
        # The files that were too large, for whoever tells the user.
        self.too_large: list[str] = []

    def entry(self, path: str, status: os.stat_result) -> TreeEntry | None:
        """None if the file has gone."""
        mode = stat.S_IFREG | status.st_mode & 0o777
        try:
            if stat.S_ISLNK(status.st_mode):
                mode, data = stat.S_IFLNK, os.fsencode(replace_folder(os.readlink(path), *self._folders))
            else:
                data = read_file(path, status.st_size) if status.st_size <= LARGEST_FILE else b""
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return self._unstored(mode, _UNREADABLE)
        if max(status.st_size, len(data)) > LARGEST_FILE:
            self.too_large.append(path)
            return self._unstored(mode, _large(status))
        if mode != stat.S_IFLNK and is_secret_file(os.path.basename(path)):
            return self._unstored(mode, _secret(data, self.redactor))
        return self._without_secrets(mode, data)

    def _without_secrets(self, mode: int, data: bytes) -> TreeEntry:
        name, redactor = object_id("blob", data), self.redactor
        # What is in the store has passed the built-in rules, which are the slow ones.
        is_in_store = self.store.has(name)
        if is_in_store and not redactor.may_know(data):
            return TreeEntry(mode, name)
        is_binary = b"\0" in data
        legible = b"\n".join(_TEXT_IN_BINARY.findall(data)).replace(b"\0", b"") if is_binary else data
        text = as_text(legible) if redactor.may_match(legible) else ""
        spans = redactor.spans(text, learns=False) if text else []
        if not spans:
            return TreeEntry(mode, name if is_in_store else self.store.write("blob", data))
        if is_binary:
            return self._unstored(mode, _secret(data, redactor))
        return TreeEntry(
            mode | MASKED, self.store.write("blob", as_bytes(redactor.replace_exactly(text, spans)))
        )

    def _unstored(self, mode: int, stamp: bytes) -> TreeEntry:
        return TreeEntry(mode | UNSTORED, self.store.write("blob", stamp))


def stamp_of(path: str, redactor: Redactor) -> bytes | None:
    """What stands for this file if it is one that is not stored."""
    try:
        status = os.lstat(path)
        is_large = status.st_size > LARGEST_FILE
        return _large(status) if is_large else _secret(read_file(path, status.st_size), redactor)
    except FileNotFoundError:
        return None
    except OSError:
        return _UNREADABLE


def _large(status: os.stat_result) -> bytes:
    return b"large %d %d" % (status.st_size, status.st_mtime_ns)


def _secret(data: bytes, redactor: Redactor) -> bytes:
    return f"secret {redactor.fingerprint(object_id('blob', data))}".encode()
