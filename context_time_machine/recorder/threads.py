"""Carry the scope into threads, which unlike tasks inherit no context. Only our own variable is carried."""

import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from context_time_machine.recorder.scope import NOWHERE, Scope, get_scope, set_scope


def start_hook(wrapped: Callable[..., Any], thread: threading.Thread, args: Any, kwargs: Any) -> Any:
    scope = get_scope()
    if scope != NOWHERE and thread.ident is None:
        attributes = vars(thread)
        run, had_own_run = thread.run, "run" in attributes

        def run_in_scope() -> None:
            del attributes["run"]
            if had_own_run:
                attributes["run"] = run
            set_scope(scope)
            run()

        attributes["run"] = run_in_scope
    return wrapped(*args, **kwargs)


def submit_hook(wrapped: Callable[..., Any], pool: Any, args: Any, kwargs: Any) -> Any:
    # A pool of interpreters pickles its work, and a scope cannot go with it.
    if not args or type(pool).__name__ == "InterpreterPoolExecutor":
        return wrapped(*args, **kwargs)
    # Submitting may start a worker. That belongs to the pool, not to whoever used it first.
    return _call_in(NOWHERE, wrapped, partial(_call_in, get_scope(), args[0]), *args[1:], **kwargs)


def thread_pool_hook(wrapped: Callable[..., Any], pool: Any, args: Any, kwargs: Any) -> Any:
    """`multiprocessing.pool.ThreadPool` inherits its methods from the pool of processes."""
    if not isinstance(pool, sys.modules["multiprocessing.pool"].ThreadPool):
        return wrapped(*args, **kwargs)
    if "func" in kwargs:
        return wrapped(*args, **kwargs | {"func": partial(_call_in, get_scope(), kwargs["func"])})
    return submit_hook(wrapped, pool, args, kwargs)


def _call_in(scope: Scope, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    outer = get_scope()
    set_scope(scope)
    try:
        return function(*args, **kwargs)
    finally:
        set_scope(outer)
