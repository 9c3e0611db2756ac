"""Notice that a plain tool has changed the agent's memory, which a frozen one would not do.

What its code can reach is read before and after the run: its arguments, closure and globals, and those of the
agent's functions that it names. Of an object, only the attributes that this code names are followed.
"""

import io
import operator
import os
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from context_time_machine.recorder.core.origin import is_agents_code
from context_time_machine.recorder.tools.plain.lookup import UNREADABLE, cells_of, is_own_class
from context_time_machine.recorder.tools.plain.trampolines import own_code
from context_time_machine.recorder.tools.scratch import Scratch
from context_time_machine.records.values.own_objects import attributes_of

_MOST_OBJECTS = 50_000
_LARGEST_ARRAY = 1 << 22
# By id, since a class may have no hash.
_ATOMS = frozenset(map(id, (str, bytes, int, float, bool, type(None))))
_SEQUENCES = (list, tuple, set, frozenset, deque)
# Code that has one of these may reach any attribute.
_REFLECTION = frozenset({"getattr", "setattr", "vars", "__dict__", "globals", "eval", "exec"})
# Their objects hold the agent's data. Other libraries' are clients, whose caches change by themselves.
_HOLDERS = frozenset({"types", "argparse", "collections", "queue", "asyncio.queues", "asyncio.locks"})
_ABSENT = object()

Read = Callable[[], list[Any]]


class Memory:
    def __init__(self, function: FunctionType, arguments: Iterable[Any], scratch: Scratch) -> None:
        self._scratch = scratch
        # How to read each part, and what it held. Holding that keeps any id from being used again.
        self._parts: list[tuple[Read, list[Any]]] = []
        self._seen: dict[int, Any] = {}
        self._names: set[str] = set()
        # Attributes that no code has named yet.
        self._unnamed: dict[str, list[Any]] = {}
        self._queue = deque([function, *arguments])
        self._databases: list[tuple[Any, int]] = []
        self._watch(_surroundings)
        while self._queue and len(self._seen) < _MOST_OBJECTS:
            value = self._queue.popleft()
            if id(type(value)) not in _ATOMS and id(value) not in self._seen:
                self._seen[id(value)] = value
                with suppress(*UNREADABLE):
                    self._visit(value)

    def has_changed(self) -> bool:
        """Also if there was too much to read."""
        return (
            bool(self._queue)
            or self._scratch.has_changed()
            or any(_differ(read(), before) for read, before in self._parts)
            or any(_has_changed_in_memory(*database) for database in self._databases)
        )

    def holds(self, result: Any) -> bool:
        """Whether it is an object that the agent had already, for which a copy would not do."""
        return id(result) in self._seen and type(result) not in (tuple, frozenset)

    def _watch(self, read: Read) -> list[Any]:
        before = read()
        self._parts.append((read, before))
        return before

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if kind is FunctionType:
            self._visit_function(value)
        elif kind in (MethodType, staticmethod, classmethod):
            self._queue += [value.__func__, getattr(value, "__self__", None)]
        elif kind is partial:
            self._queue += [value.func, *value.args, *value.keywords.values()]
        elif kind is property:
            self._queue += [value.fget, value.fset]
        elif issubclass(kind, ModuleType):
            self._visit_module(object.__getattribute__(value, "__dict__"))
        elif issubclass(kind, type):
            if is_own_class(value):
                self._attributes(lambda: dict(vars(value)))
                self._queue += value.__bases__
        else:
            self._visit_object(value, kind)

    def _visit_function(self, function: FunctionType) -> None:
        namespace = function.__globals__
        self._queue.append(vars(function).get("__wrapped__"))
        if not is_agents_code(namespace):
            return
        names = _names_in(own_code(function))
        self._name(names)
        self._queue += self._watch(lambda: [namespace.get(name, _ABSENT) for name in names])
        self._queue += self._watch(lambda: [*cells_of(function).values(), *vars(function).values()])
        self._queue += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]

    def _visit_module(self, namespace: dict[str, Any]) -> None:
        if is_agents_code(namespace):
            self._attributes(namespace.copy)
        elif namespace.get("__name__") == "random":
            self._queue.append(namespace.get("_inst"))

    def _visit_object(self, value: Any, kind: Any) -> None:
        if issubclass(kind, dict):
            self._queue += self._watch(lambda: [*dict.keys(value), *dict.values(value)])
        elif base := next((base for base in _SEQUENCES if issubclass(kind, base)), None):
            self._queue += self._watch(lambda: list(base.__iter__(value)))
        elif read := _reader_of(value, kind):
            self._watch(read)
        elif kind.__name__ == "builtin_function_or_method":
            self._queue.append(value.__self__)
        elif kind.__module__ == "sqlite3" and kind.__name__ in ("Connection", "Cursor"):
            with suppress(Exception):  # It is closed.
                connection = getattr(value, "connection", value)
                self._databases.append((connection, connection.total_changes))
        if is_own_class(kind):
            self._attributes(partial(attributes_of, value))
            self._queue.append(kind)
        elif kind.__module__ in _HOLDERS or (kind.__module__, kind.__name__) == ("threading", "Event"):
            self._queue += self._watch(lambda: list(attributes_of(value).values()))
        elif callable(value):
            self._queue.append(attributes_of(value).get("__wrapped__"))

    def _attributes(self, read: Callable[[], dict[str, Any]]) -> None:
        self._watch(lambda: [value for name, value in read().items() if not _is_special(name)])
        follows_all = not self._names.isdisjoint(_REFLECTION)
        for name, value in read().items():
            if _is_special(name):
                # Such as `__setitem__`, which code calls without naming it.
                self._queue.append(value if type(value) is FunctionType and name != "__init__" else None)
            elif follows_all or name in self._names:
                self._queue.append(value)
            else:
                self._unnamed.setdefault(name, []).append(value)

    def _name(self, names: tuple[str, ...]) -> None:
        self._names.update(names)
        for name in names if _REFLECTION.isdisjoint(names) else list(self._unnamed):
            self._queue += self._unnamed.pop(name, ())


def _is_special(name: Any) -> bool:
    return type(name) is str and name.startswith("__") and name.endswith("__")


def _differ(now: list[Any], before: list[Any]) -> bool:
    if len(now) != len(before):
        return True
    return not all(map(operator.is_, now, before)) and any(
        a is not b and not (type(a) is type(b) and id(type(a)) in _ATOMS and a == b)
        for a, b in zip(now, before, strict=True)
    )


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = (name for const in code.co_consts if type(const) is CodeType for name in _names_in(const))
    return tuple({*code.co_names, *inner})


def _surroundings() -> list[Any]:
    try:
        folder = os.getcwd()
    except OSError:
        folder = ""
    return [folder, *getattr(os.environ, "_data", os.environ).values(), *sys.path]


def _reader_of(value: Any, kind: Any) -> Read | None:
    """For the objects whose state is not in attributes."""
    name = f"{kind.__module__}.{kind.__name__}"
    if kind in (io.StringIO, io.BytesIO):
        return lambda: [value.closed or value.tell()]
    if kind in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom) and _is_a_file_being_written(value):
        # Its buffer cannot be looked at without flushing it.
        return lambda: [object()]
    if kind is bytearray or name == "array.array":
        return lambda: [zlib.crc32(value)]
    if name == "itertools.count":
        return lambda: [repr(value)]
    if name == "random.Random":
        return lambda: [hash(value.getstate())]
    if name == "_queue.SimpleQueue":
        return lambda: [value.qsize()]
    if name == "_contextvars.ContextVar":
        return lambda: [value.get(None)]
    if name == "numpy.ndarray" and value.nbytes <= _LARGEST_ARRAY:
        return lambda: [zlib.crc32(value.tobytes())]
    if kind.__module__ == "builtins" and name.endswith("iterator"):
        return lambda: [operator.length_hint(value)]
    if name in ("builtins.generator", "itertools.cycle"):
        # There is no telling whether it has moved on.
        return lambda: [object()]
    if kind.__module__.startswith("pandas") and kind.__name__ in ("DataFrame", "Series"):
        return lambda: [_table_state(value)]
    return None


def _is_a_file_being_written(file: Any) -> bool:
    return not file.closed and file.writable() and isinstance(file.name, str) and os.path.isfile(file.name)


def _table_state(table: Any) -> object:
    with suppress(Exception):
        if table.size <= _LARGEST_ARRAY // 8:
            rows = sys.modules["pandas"].util.hash_pandas_object(table)
            return f"{zlib.crc32(rows.to_numpy().tobytes())} {list(getattr(table, 'columns', ()))}"
    return object()


def _has_changed_in_memory(connection: Any, changes: int) -> bool:
    """What is committed to a file is part of the world, and must not be written again."""
    with suppress(Exception):  # It is closed, or another thread's.
        if connection.total_changes != changes:
            cursor = connection.cursor()
            cursor.row_factory = None
            file = cursor.execute("PRAGMA database_list").fetchone()[2]
            return not file or (connection.in_transaction and file.startswith(os.path.join(os.getcwd(), "")))
    return False
