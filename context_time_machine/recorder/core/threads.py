"""Give each new thread, job, task and greenlet its scope. Only tasks inherit a context by themselves."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any

from context_time_machine.recorder.core.active import active
from context_time_machine.recorder.core.faults import attempt
from context_time_machine.recorder.core.origin import runs_agents_code
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.core.scope import (
    NOWHERE,
    Scope,
    get_scope,
    has_scope,
    lent_scope,
    scope_of_greenlet,
    set_scope,
)

runs_agents_code(__name__)


def _start_hook(wrapped: Hook, thread: threading.Thread, args: Any, kwargs: Any) -> Any:
    if thread.ident is None:
        attributes = vars(thread)
        scope = get_scope().for_child(attributes.get("_target") or thread)
        run, had_own_run = thread.run, "run" in attributes

        def run_in_scope() -> None:
            del attributes["run"]
            if had_own_run:
                attributes["run"] = run
            attempt(_take, scope)
            run()

        attributes["run"] = run_in_scope
    return wrapped(*args, **kwargs)


def _submit_hook(wrapped: Hook, pool: Any, args: Any, kwargs: Any) -> Any:
    # A pool of interpreters pickles its work, and a scope cannot go with it.
    if not args or type(pool).__name__ == "InterpreterPoolExecutor":
        return wrapped(*args, **kwargs)
    # Submitting may start a worker. That belongs to the pool, not to whoever used it first.
    return _call_in(NOWHERE, wrapped, _as_job(args[0]), *args[1:], **kwargs)


def _thread_pool_hook(wrapped: Hook, pool: Any, args: Any, kwargs: Any) -> Any:
    """`multiprocessing.pool.ThreadPool` inherits its methods from the pool of processes."""
    if not isinstance(pool, sys.modules["multiprocessing.pool"].ThreadPool):
        return wrapped(*args, **kwargs)
    if "func" in kwargs:
        return wrapped(*args, **kwargs | {"func": _as_job(kwargs["func"])})
    return _submit_hook(wrapped, pool, args, kwargs)


def _task_hook(wrapped: Hook, loop: Any, args: Any, kwargs: Any) -> Any:
    if not args or kwargs.get("context") is not None:
        return wrapped(*args, **kwargs)
    with lent_scope(get_scope().for_child(args[0])):
        return wrapped(*args, **kwargs)


def _take(scope: Scope) -> None:
    set_scope(scope)
    watch_greenlets()


def _as_job(function: Callable[..., Any]) -> Callable[..., Any]:
    # asyncio.to_thread submits partial(context.run, function), whose context replaces the job's.
    context = getattr(getattr(function, "func", None), "__self__", None)
    if isinstance(function, partial) and isinstance(context, Context) and function.args:
        with suppress(RuntimeError):  # It is in use.
            context.run(lambda: set_scope(get_scope().for_child(function.args[0])))
    return partial(_call_in, get_scope().for_child(function), function)


def _call_in(scope: Scope, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    outer = attempt(get_scope) or NOWHERE
    attempt(_take, scope)
    try:
        return function(*args, **kwargs)
    finally:
        attempt(set_scope, outer)


def watch_greenlets() -> None:
    """Call in each thread that has a scope to hand on, since a trace function belongs to one thread.

    Greenlets' classes are compiled and cannot be patched. gevent tells us when one of its own is spawned, and
    a trace function sees the first switch to any other.
    """
    greenlet = sys.modules.get("greenlet")
    if greenlet and hasattr(greenlet, "gettrace") and not isinstance(greenlet.gettrace(), _Tracer):
        greenlet.settrace(_Tracer(greenlet))
    if gevents_own := _gevent_class("greenlet", "Greenlet"):
        # Adding it again has no effect.
        gevents_own.add_spawn_callback(_on_spawn)


def stop_watching_greenlets() -> None:
    """The trace functions of other threads leave at their next switch."""
    greenlet = sys.modules.get("greenlet")
    if greenlet and hasattr(greenlet, "gettrace") and isinstance(tracer := greenlet.gettrace(), _Tracer):
        tracer.leave()
    if gevents_own := _gevent_class("greenlet", "Greenlet"):
        gevents_own.remove_spawn_callback(_on_spawn)


def _gevent_class(module: str, name: str) -> Any:
    """If it is not loaded, an empty tuple: it is false, and nothing is an instance of it."""
    return getattr(sys.modules.get(f"gevent.{module}"), name, ())


def _on_spawn(spawned: Any) -> None:
    attempt(_hand_on_to_spawned, spawned)


def _hand_on_to_spawned(spawned: Any) -> None:
    scope = get_scope().for_child(getattr(spawned, "_run", spawned))
    # A context that the agent gave it may be shared with other greenlets.
    context = Context() if spawned.gr_context is None else spawned.gr_context.copy()
    if not has_scope(context):
        context.run(set_scope, scope)
        spawned.gr_context = context


class _Tracer:
    def __init__(self, greenlet: Any) -> None:
        self._greenlet = greenlet
        self._earlier = greenlet.gettrace()

    def __call__(self, event: str, greenlets: tuple[Any, Any]) -> None:
        """It runs in the greenlet that is switched to. One that is only starting has no frame below this."""
        if not (active.recordings or active.remembered_players):
            self.leave()
        elif sys._getframe().f_back is None:
            attempt(_take_scope, *greenlets)
        if self._earlier is not None:
            self._earlier(event, greenlets)

    def leave(self) -> None:
        # If another library's has been put in front of ours, ours stays, and passes calls on.
        if self._greenlet.gettrace() is self:
            self._greenlet.settrace(self._earlier)


def _take_scope(starter: Any, new: Any) -> None:
    is_shared = new.gr_context is not None and new.gr_context is starter.gr_context
    if is_shared or has_scope(new.gr_context) or _runs_for_everyone(new):
        return
    # gevent's `spawn_raw` notes who called it. Otherwise a greenlet's parent is the one that made it.
    spawner = getattr(new, "spawning_greenlet", None)
    for source in (spawner() if spawner else new.parent, starter):
        if source is not None and (scope := scope_of_greenlet(source)) is not NOWHERE:
            set_scope(scope.for_child(new))
            return


def _runs_for_everyone(new: Any) -> bool:
    """A hub belongs to no block, whichever first needed it. Nor does a greenlet spawned before any block."""
    eventlet = getattr(getattr(sys.modules.get("eventlet.hubs"), "_threadlocal", None), "hub", None)
    kinds = (_gevent_class("hub", "Hub"), _gevent_class("greenlet", "Greenlet"))
    return isinstance(new, kinds) or new is getattr(eventlet, "greenlet", None)


_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")

PATCH_POINTS = (
    PatchPoint("threading", "Thread", "start", lambda _: _start_hook),
    PatchPoint("asyncio.base_events", "BaseEventLoop", "create_task", lambda _: _task_hook),
    PatchPoint("concurrent.futures.thread", "ThreadPoolExecutor", "submit", lambda _: _submit_hook),
    *(
        PatchPoint("multiprocessing.pool", "Pool", method, lambda _: _thread_pool_hook)
        for method in _POOL_METHODS
    ),
    PatchPoint("gevent.threadpool", "ThreadPool", "spawn", lambda _: _submit_hook),
)
