"""SQLite writes its files out of Python's sight, so each statement is judged as it is compiled.

Reading a database stays allowed, and a connection that is older than the block is covered too.
"""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

# SQLite's numbers for answers and for actions.
_OK, _DENY, _IGNORE = 0, 1, 2
_INSERT, _UPDATE, _PRAGMA, _TRANSACTION, _ATTACH = 18, 23, 19, 22, 24
_CREATIONS = (2, 8, 29)
_WRITES = (1, 7, 9, _INSERT, _UPDATE, 26, 27, 28)
_STORED_SETTINGS = ("user_version", "application_id", "schema_version", "auto_vacuum")

# Given a file, and whether to report it. It is true if the running code must not write there.
IsShut = Callable[[str, bool], bool]


def file_of(database: Any) -> str:
    """Empty for one that cannot change a file."""
    name = os.fsdecode(database)
    if name.startswith("file:"):
        parts = urlsplit(name)
        is_harmless = parse_qs(parts.query).get("mode", [""])[-1] in ("ro", "memory")
        name = "" if is_harmless else unquote(parts.path)
    return "" if name in ("", ":memory:") else os.path.realpath(name)


class _Authorizer:
    def __init__(self, files: list[str], is_shut: IsShut) -> None:
        self.inner: Callable[..., int] | None = None
        self._main, self._attached = files[:1], files[1:]
        self._is_shut = is_shut
        self._is_creating = False

    def __call__(
        self, action: int, first: str | None, second: str | None, schema: str | None, *rest: Any
    ) -> int:
        files = [] if schema == "temp" else self._main if schema in ("main", None) else self._attached
        if action == _ATTACH and first and (file := file_of(first)):
            self._attached.append(file)
            if not os.path.exists(file) and self._is_shut(file, True):
                return _DENY
        elif action == _PRAGMA and second and str(first).lower() == "journal_mode":
            if any(self._is_shut(file, False) for file in files if file):
                return _IGNORE
        elif self._writes(action, str(first), second) and any(self._is_shut(f, True) for f in files if f):
            return _DENY
        return self.inner(action, first, second, schema, *rest) if self.inner else _OK

    def _writes(self, action: int, first: str, second: str | None) -> bool:
        """`CREATE TABLE IF NOT EXISTS` updates the schema only if it has something to do."""
        if action in (*_CREATIONS, _TRANSACTION):
            self._is_creating = action != _TRANSACTION
        if first == "sqlite_master" and action in (_INSERT, _UPDATE):
            return action == _UPDATE and self._is_creating
        return action in _WRITES or (action == _PRAGMA and bool(second) and first.lower() in _STORED_SETTINGS)


def watch(connection: Any, files: list[str], is_shut: IsShut) -> None:
    """`files` has the main one first."""
    before = gc.get_referents(connection)
    connection.set_authorizer(ours := _Authorizer(files, is_shut))
    # The program's own authorizer cannot be asked for, but it is what the connection has let go of.
    held = set(map(id, gc.get_referents(connection)))
    replaced = next((referent for referent in before if id(referent) not in held), None)
    ours.inner = replaced.inner if isinstance(replaced, _Authorizer) else replaced


def watch_open_ones(is_shut: IsShut) -> None:
    if (sqlite := sys.modules.get("_sqlite3")) is None:
        return
    kinds = [sqlite.Connection, *sqlite.Connection.__subclasses__()]
    for referrer in gc.get_referrers(*kinds):
        if type(referrer) in kinds:
            # It may be closed, or another thread's alone.
            with suppress(sqlite.Error):
                cursor = sqlite.Cursor(referrer)
                files = [os.fsdecode(row[2]) for row in cursor.execute("PRAGMA database_list").fetchall()]
                if any(files):
                    watch(referrer, [file and os.path.realpath(file) for file in files], is_shut)
