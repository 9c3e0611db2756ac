"""Put the hooks in place while anything records or reruns, and take them out afterwards.

A library is patched when the agent imports it, never imported in order to be patched.
"""

import os
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, cast

import wrapt

from context_time_machine.recorder import frameworks
from context_time_machine.recorder.core import guards, threads
from context_time_machine.recorder.core.active import active
from context_time_machine.recorder.core.faults import guarded_hook, report_fault
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint, report_lack
from context_time_machine.recorder.effects import (
    async_processes,
    popen,
    with_aiohttp,
    with_httpx,
    with_urllib,
)
from context_time_machine.recorder.frameworks import own_fetches
from context_time_machine.recorder.processes import children, pools
from context_time_machine.recorder.system_calls import audit
from context_time_machine.recorder.tools import scratch
from context_time_machine.recorder.tools.plain.runs import stop_watching
from context_time_machine.recorder.transports import httpx_adapter, other_clients

_PATCH_POINTS = (
    *httpx_adapter.PATCH_POINTS,
    *threads.PATCH_POINTS,
    *other_clients.PATCH_POINTS,
    *children.PATCH_POINTS,
    *scratch.PATCH_POINTS,
    # Last, and so outermost: what is served must not pass the hooks that would refuse it.
    *popen.PATCH_POINTS,
    *async_processes.PATCH_POINTS,
    *with_httpx.PATCH_POINTS,
    *with_urllib.PATCH_POINTS,
    *with_aiohttp.PATCH_POINTS,
)
_PLAYBACK_PATCH_POINTS = (
    *own_fetches.PATCH_POINTS,
    *httpx_adapter.PLAYBACK_PATCH_POINTS,
    *guards.PATCH_POINTS,
    *popen.PLAYBACK_PATCH_POINTS,
)

_lock = threading.RLock()
_watched: set[tuple[str, object]] = set()
# Those of the frameworks that have been imported, by the module that brought them.
_framework_patch_points: dict[str, tuple[PatchPoint, ...]] = {}
# It holds the class itself, since `httpx2.alias_httpx()` gives one class two names.
_Key = tuple[Any, str, object]


class _Hooked(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """It knows its patch point, since another library may set it aside and put it back at any time."""

    def __init__(self, original: Any, hook: Hook, key: _Key) -> None:
        super().__init__(original, hook)
        self._self_key = key


_patched: dict[_Key, _Hooked] = {}


class _ModuleFunction(_Hooked):
    """Pickles and copies by name, as the original does: `pool.map(os.system, commands)`."""

    def __init__(self, original: Any, hook: Hook, key: _Key, patch_point: PatchPoint) -> None:
        super().__init__(original, hook, key)
        self._self_name = f"{patch_point.module}:{patch_point.method}"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return pkgutil.resolve_name, (self._self_name,)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self


def install() -> None:
    """Call after a recording or a player has started."""
    audit.listen()
    _when_imported((patch_point.module for patch_point in _needed_patch_points()), _patch_module)
    _when_imported(frameworks.INTEGRATIONS, _add_framework)
    _when_imported(("greenlet", "gevent.greenlet"), _watch_greenlets)


def uninstall() -> None:
    """Call after one has ended. Does nothing while another goes on."""
    stop_watching()
    with _lock:
        if _needed_patch_points():
            return
        threads.stop_watching_greenlets()
        lasting = (
            [patch_point.make_hook for patch_point in pools.PATCH_POINTS] if pools.used_in_a_block else []
        )
        for key, ours in reversed(list(_patched.items())):
            # If another library has wrapped ours since, ours stays, and passes calls through.
            if vars(key[0]).get(key[1]) is ours and key[2] not in lasting:
                setattr(key[0], key[1], ours.__wrapped__)
                del _patched[key]


def _needed_patch_points() -> tuple[PatchPoint, ...]:
    patch_points = sum(_framework_patch_points.copy().values(), _PATCH_POINTS)
    if any(True for _ in active.remembered_players):
        return patch_points + _PLAYBACK_PATCH_POINTS
    return patch_points if active.recordings else ()


def _when_imported(names: Iterable[str], act: Callable[[str, ModuleType], None]) -> None:
    for name in dict.fromkeys(names):
        if sys.modules.get(name):
            # Importing waits for another thread that is still running the module's code.
            _on_import(act, name, import_module(name))
        elif (name, act) not in _watched:
            _watched.add((name, act))
            wrapt.register_post_import_hook(partial(_on_import, act, name), name)


def _on_import(act: Callable[[str, ModuleType], None], name: str, module: ModuleType) -> None:
    """It may run inside the agent's own `import`."""
    try:
        act(name, module)
    except Exception as error:
        if active.players:
            raise
        for recording in active.recordings.copy():
            report_fault(error, recording)


def _add_framework(name: str, module: ModuleType) -> None:
    if not _needed_patch_points():
        return
    patch_points = _framework_patch_points[name] = frameworks.patch_points_of(name)
    _when_imported((patch_point.module for patch_point in patch_points), _patch_module)
    for patch_point in patch_points:
        if patch_point.guards and not patch_point.is_recent and not _exists(patch_point.module):
            _report_moved(patch_point)


def _watch_greenlets(name: str, module: ModuleType) -> None:
    if _needed_patch_points():
        threads.watch_greenlets()


def _exists(name: str) -> bool:
    try:
        return bool(sys.modules.get(name) or find_spec(name))
    except ImportError:
        return False


def _patch_module(name: str, module: ModuleType) -> None:
    with _lock:
        for patch_point in _needed_patch_points():
            if patch_point.module == name:
                _patch(patch_point, module)


def _patch(patch_point: PatchPoint, module: ModuleType) -> None:
    owner = getattr(module, patch_point.owner, None) if patch_point.owner else module
    current = vars(owner).get(patch_point.method) if isinstance(owner, type | ModuleType) else None
    if current is None:
        _report_moved(patch_point)
        return
    key = (owner, patch_point.method, patch_point.make_hook)
    ours = _hook_in(current, key)
    if ours is None:
        hook = patch_point.make_hook(module)
        hook = hook if patch_point.guards_itself else guarded_hook(hook)
        ours = (
            _Hooked(current, hook, key)
            if patch_point.owner
            else _ModuleFunction(current, hook, key, patch_point)
        )
        setattr(owner, patch_point.method, ours)
    _patched[key] = ours


def _report_moved(patch_point: PatchPoint) -> None:
    if patch_point.guards:
        report_lack(f"this version of {patch_point.module} has no {patch_point.name}", patch_point.guards)


def _hook_in(function: Any, key: _Key) -> _Hooked | None:
    """Ours for this patch point, even under other wrappers. A second one would record a tool twice."""
    while function is not None:
        # Not `isinstance`, which a proxy answers for what it wraps.
        if issubclass(type(function), _Hooked) and function._self_key == key:
            return cast(_Hooked, function)
        function = getattr(function, "__wrapped__", None)
    return None


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
