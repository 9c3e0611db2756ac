"""Put the hooks in place while anything records or reruns, and take them out afterwards.

A library is patched when the agent imports it, never imported in order to be patched.
"""

import os
import re
import sys
import threading
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import wrapt

from context_time_machine.recorder import guards, threads
from context_time_machine.recorder.guards import Hook
from context_time_machine.recorder.players import live_players, playback_scope, remembered_players
from context_time_machine.recorder.scope import live_recordings, recording_scope
from context_time_machine.recorder.transport import transport_hook

_MODEL_SOCKET = re.compile(r"/(responses|realtime|live)(/|$)")


class _Seam(NamedTuple):
    module: str
    owner: str
    method: str
    make_hook: Callable[[ModuleType], Hook]


def _websocket_hook(wrapped: Hook, protocol: Any, args: Any, kwargs: Any) -> Any:
    address = getattr(protocol, "uri", None) or getattr(protocol, "wsuri", None)
    recording = recording_scope().recording
    is_model_socket = _MODEL_SOCKET.search(getattr(address, "path", ""))
    if is_model_socket and (playing := playback_scope()):
        playing[0].cannot_intercept("model calls over a WebSocket cannot be served; use the HTTP API")
    guards.check_connection(f"{getattr(address, 'host', '')}:{getattr(address, 'port', '')}")
    if recording and is_model_socket:
        recording.report_missed(
            "unsupported", "model calls over a WebSocket are not recorded; use the HTTP API to record them"
        )
    return wrapped(*args, **kwargs)


_SEAMS = (
    *(
        _Seam(library, client, "_transport_for_url", transport_hook)
        for library in ("httpx", "httpx2")
        for client in ("Client", "AsyncClient")
    ),
    _Seam("threading", "Thread", "start", lambda _: threads.start_hook),
    _Seam("asyncio.base_events", "BaseEventLoop", "create_task", lambda _: threads.task_hook),
    _Seam("concurrent.futures.thread", "ThreadPoolExecutor", "submit", lambda _: threads.submit_hook),
    *(
        _Seam("multiprocessing.pool", "Pool", method, lambda _: threads.thread_pool_hook)
        for method in (
            "apply_async",
            "map",
            "map_async",
            "starmap",
            "starmap_async",
            "imap",
            "imap_unordered",
        )
    ),
    _Seam("websockets.client", "ClientProtocol", "connect", lambda _: _websocket_hook),
)
_PLAYBACK_SEAMS = (
    _Seam("http.client", "HTTPConnection", "putrequest", lambda _: guards.http_client_hook),
    _Seam("urllib3.connectionpool", "HTTPConnectionPool", "urlopen", lambda _: guards.urllib3_hook),
    _Seam("aiohttp.connector", "BaseConnector", "connect", lambda _: guards.aiohttp_hook),
    *(
        _Seam(f"{sdk}._base_client", client, "_sleep_for_retry", lambda _: guards.wait_hook)
        for sdk in ("openai", "anthropic")
        for client in ("SyncAPIClient", "AsyncAPIClient")
    ),
    *(
        _Seam(f"{sdk}._resource", resource, "_sleep", lambda _: guards.wait_hook)
        for sdk in ("openai", "anthropic")
        for resource in ("SyncAPIResource", "AsyncAPIResource")
    ),
)

_lock = threading.RLock()
_watched: set[str] = set()
# Keyed by class, since `httpx2.alias_httpx()` gives one class two names. Holds (original, ours).
_patched: dict[tuple[type, str], tuple[Any, Any]] = {}


def install() -> None:
    """Call after a recording or a player has started."""
    for name in dict.fromkeys(seam.module for seam in _needed_seams()):
        if module := sys.modules.get(name):
            _patch_module(name, module)
        elif name not in _watched:
            _watched.add(name)
            wrapt.register_post_import_hook(partial(_patch_module, name), name)


def uninstall() -> None:
    """Call after one has ended. Does nothing while another goes on."""
    with _lock:
        if _needed_seams():
            return
        for (owner, method), (original, ours) in list(_patched.items()):
            # If another library has wrapped ours since, ours stays, and passes calls through.
            if vars(owner).get(method) is ours:
                setattr(owner, method, original)
                del _patched[owner, method]


def _needed_seams() -> tuple[_Seam, ...]:
    if any(True for _ in remembered_players):
        return _SEAMS + _PLAYBACK_SEAMS
    return _SEAMS if live_recordings else ()


def _patch_module(name: str, module: ModuleType) -> None:
    with _lock:
        for seam in _needed_seams():
            if seam.module == name:
                _patch(seam, module)


def _patch(seam: _Seam, module: ModuleType) -> None:
    owner = getattr(module, seam.owner, None)
    current = vars(owner).get(seam.method) if isinstance(owner, type) else None
    if owner is None or current is None:
        if seam.make_hook is transport_hook:
            lack = f"this version of {seam.module} has no {seam.owner}.{seam.method}, so its calls"
            for player in live_players.copy():
                player.cannot_intercept(f"{lack} would go live; upgrade context-time-machine")
            for recording in live_recordings.copy():
                recording.report_missed(
                    "unsupported", f"{lack} are not recorded; upgrade context-time-machine"
                )
        return
    earlier = _patched.get((owner, seam.method))
    # Another library may have put the original back over ours. Hooking twice is harmless.
    if earlier is None or not _wraps(current, earlier[1]):
        ours = wrapt.FunctionWrapper(current, seam.make_hook(module))
        setattr(owner, seam.method, ours)
        _patched[owner, seam.method] = (current, ours)


def _wraps(function: Any, inner: Any) -> bool:
    while function is not None and function is not inner:
        function = getattr(function, "__wrapped__", None)
    return function is inner


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for recording in live_recordings:
        recording.restart_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
