"""Give each new thread, job and task its scope. Threads inherit no context, and get only our variable."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any

from context_time_machine.recorder.core import greenlets
from context_time_machine.recorder.core.faults import attempt
from context_time_machine.recorder.core.origin import runs_agents_code
from context_time_machine.recorder.core.scope import NOWHERE, Scope, get_scope, lent_scope, set_scope

runs_agents_code(__name__)


def start_hook(wrapped: Callable[..., Any], thread: threading.Thread, args: Any, kwargs: Any) -> Any:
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


def submit_hook(wrapped: Callable[..., Any], pool: Any, args: Any, kwargs: Any) -> Any:
    # A pool of interpreters pickles its work, and a scope cannot go with it.
    if not args or type(pool).__name__ == "InterpreterPoolExecutor":
        return wrapped(*args, **kwargs)
    # Submitting may start a worker. That belongs to the pool, not to whoever used it first.
    return _call_in(NOWHERE, wrapped, _as_job(args[0]), *args[1:], **kwargs)


def thread_pool_hook(wrapped: Callable[..., Any], pool: Any, args: Any, kwargs: Any) -> Any:
    """`multiprocessing.pool.ThreadPool` inherits its methods from the pool of processes."""
    if not isinstance(pool, sys.modules["multiprocessing.pool"].ThreadPool):
        return wrapped(*args, **kwargs)
    if "func" in kwargs:
        return wrapped(*args, **kwargs | {"func": _as_job(kwargs["func"])})
    return submit_hook(wrapped, pool, args, kwargs)


def task_hook(wrapped: Callable[..., Any], loop: Any, args: Any, kwargs: Any) -> Any:
    if not args or kwargs.get("context") is not None:
        return wrapped(*args, **kwargs)
    with lent_scope(get_scope().for_child(args[0])):
        return wrapped(*args, **kwargs)


def _take(scope: Scope) -> None:
    set_scope(scope)
    greenlets.watch()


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
