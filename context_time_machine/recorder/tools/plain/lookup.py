"""Find the agent's own functions that go by a tool's name, without running any of its code."""

import inspect
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from types import FrameType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from context_time_machine.common.collector import current_frames, frames_outwards, locals_of
from context_time_machine.recorder.core.origin import is_agents_code
from context_time_machine.recorder.tools.decorator import is_tool
from context_time_machine.records.values.own_objects import attributes_of

_DEEPEST, _WIDEST, _MOST_OBJECTS, _MOST_LAYERS = 4, 200, 50_000, 32
_GENERATORS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_DATA = frozenset(map(id, (str, bytes, int, float, bool, type(None), ModuleType)))
# What an odd object, or one that another thread is changing, may raise when it is read.
UNREADABLE = (TypeError, AttributeError, ValueError, RuntimeError, ReferenceError)

# The names of the modules that are known not to be the agent's.
_others: set[str] = set()


def is_own_class(kind: type) -> bool:
    name = type.__getattribute__(kind, "__dict__").get("__module__")
    module = sys.modules.get(name) if type(name) is str else None
    return type(name) is str and (module is None or is_agents_code(_namespace_of(module)))


def _namespace_of(module: Any) -> dict[str, Any]:
    """Not `vars`, which would load a lazy module."""
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__") if is_module else {"__name__": "builtins"}


def in_modules() -> Iterator[dict[str, Any]]:
    modules = sys.modules.copy()
    for name in modules.keys() - _others:
        if is_agents_code(namespace := _namespace_of(modules[name])):
            yield namespace
        elif namespace.get("__file__") or name in sys.builtin_module_names:
            _others.add(name)


def on_this_stack() -> Iterator[dict[str, Any]]:
    return _in_frames(frames_outwards(sys._getframe()))


def on_other_stacks() -> Iterator[dict[str, Any]]:
    """The model may be called in another thread or task than the one that holds the tools."""
    frames = [frame for top in current_frames().values() for frame in frames_outwards(top)]
    asyncio = sys.modules.get("asyncio")
    for task in asyncio.all_tasks() if asyncio and asyncio._get_running_loop() else ():
        awaited = task.get_coro()
        while frame := getattr(awaited, "cr_frame", None):
            frames.append(frame)
            awaited = awaited.cr_await
    return _in_frames(frames)


def _in_frames(frames: Iterable[FrameType]) -> Iterator[dict[str, Any]]:
    for frame in frames:
        if is_agents_code(frame.f_globals):
            yield locals_of(frame)
            yield frame.f_globals


def functions_named(name: str, namespaces: Iterable[dict[str, Any]]) -> list[FunctionType]:
    """By their own name, or that of the variable, attribute or key that holds them."""
    found: dict[FunctionType | None, None] = {}
    queue: deque[tuple[Any, int]] = deque((namespace, 0) for namespace in namespaces)
    # Each is held, so that its id is not used again.
    seen: dict[int, Any] = {}
    while queue and len(seen) < _MOST_OBJECTS:
        value, depth = queue.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        try:
            if type(value) is FunctionType and value.__name__ == name:
                found[_function_behind(value)] = None
            elif issubclass(type(value), dict):
                found[_function_behind(dict.get(value, name))] = None
            queue.extend((namespace, depth) for namespace in _namespaces_in(value))
            if depth < _DEEPEST:
                parts = _parts_of(value, is_whole=not depth)
                queue.extend([(part, depth + 1) for part in parts if id(type(part)) not in _DATA])
        except UNREADABLE:
            continue
    return [function for function in found if function]


def _namespaces_in(value: Any) -> list[Any]:
    kind = type(value)
    if kind is FunctionType:
        return [cells_of(value)] if value.__closure__ and is_agents_code(value.__globals__) else []
    if issubclass(kind, type):
        bases = type.__getattribute__(value, "__mro__") if is_own_class(value) else ()
        return [dict(vars(base)) for base in bases if is_own_class(base)]
    return [kind, attributes_of(value)] if kind is SimpleNamespace or is_own_class(kind) else []


def _parts_of(value: Any, *, is_whole: bool) -> Iterable[Any]:
    kind = type(value)
    if kind is list or kind is tuple:
        return list(value[:_WIDEST])
    if kind is MethodType or kind is partial:
        return [value.func] if kind is partial else [value.__func__, value.__self__]
    is_small = issubclass(kind, dict) and (is_whole or dict.__len__(value) <= _WIDEST)
    return list(dict.values(value)) if is_small else ()


def cells_of(function: FunctionType) -> dict[str, Any]:
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            cells[name] = cell.cell_contents
        except ValueError:
            continue
    return cells


def _function_behind(value: Any) -> FunctionType | None:
    """The innermost of the agent's own, unless `@tm.tool` records it already."""
    found = None
    for _ in range(_MOST_LAYERS):
        kind = type(value)
        if id(kind) in _DATA or issubclass(kind, type):
            break
        if kind in (MethodType, staticmethod, classmethod, partial):
            value = value.func if kind is partial else value.__func__
            continue
        if kind is FunctionType and is_tool(value):
            return None
        if kind is FunctionType and is_agents_code(value.__globals__):
            found = None if value.__code__.co_flags & _GENERATORS else value
        inner = attributes_of(value).get("__wrapped__")
        is_callable_object = inner is None and kind is not FunctionType and is_own_class(kind)
        value = inspect.getattr_static(kind, "__call__", None) if is_callable_object else inner
    return found
