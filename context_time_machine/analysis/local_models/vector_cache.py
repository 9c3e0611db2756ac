"""Vectors on disk, by model and by a hash of the text. It can always be rebuilt, so no fault is an error."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress

import numpy as np
from numpy.typing import NDArray

from context_time_machine.common.user_files import cache_dir

Vector = NDArray[np.float32]

_SCHEMA = "CREATE TABLE IF NOT EXISTS vectors (model TEXT, text BLOB, vector BLOB, PRIMARY KEY (model, text))"
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def read(model: str, texts: Iterable[str]) -> dict[str, Vector]:
    found = {}
    with suppress(sqlite3.Error, OSError, ValueError, TypeError), _opened() as database:
        for text in texts:
            query = "SELECT vector FROM vectors WHERE model = ? AND text = ?"
            if row := database.execute(query, (model, _digest(text))).fetchone():
                found[text] = np.frombuffer(row[0], np.float32)
    return found


def write(model: str, vectors: dict[str, Vector]) -> None:
    rows = [(model, _digest(text), vector.tobytes()) for text, vector in vectors.items()]
    with suppress(sqlite3.Error, OSError), _opened() as database:
        database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)


def clear(model: str) -> None:
    with suppress(sqlite3.Error, OSError), _opened() as database:
        database.execute("DELETE FROM vectors WHERE model = ?", (model,))


@contextmanager
def _opened() -> Iterator[sqlite3.Connection]:
    path = cache_dir() / "embeddings.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        # A vector gives away the gist of its text.
        path.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(path, timeout=2)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute(_SCHEMA)
            yield database
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) in _DAMAGED:
            path.unlink()
        raise


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
