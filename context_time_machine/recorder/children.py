"""Carry a recording, a rerun or a fork into each process that the agent starts."""

import os
import runpy
import shlex
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

from context_time_machine.recorder import pools
from context_time_machine.recorder.links import link_here, named_by, scope_of
from context_time_machine.recorder.players import playback_scope, remembered_players
from context_time_machine.recorder.scope import get_scope, live_recordings, set_scope
from context_time_machine.recorder.seams import Hook, Seam
from context_time_machine.recorder.startup import (
    BOOTSTRAP_FILE,
    LAUNCH_VARIABLE,
    hooked,
    is_our_own_launch,
    isolating_flag,
    loan,
)
from context_time_machine.records.jsonio import Json

_POPEN_ENV_POSITION = 10

# Set while one hook has a start in hand, which may pass through another on its way down.
_is_starting = ContextVar("timemachine_is_starting", default=False)
_fork_link: ContextVar[Json | None] = ContextVar("timemachine_fork_link", default=None)
# The link of this process, if it came from a fork.
_born_with: Json | None = None


def _popen_hook(wrapped: Hook, process: Any, args: Any, kwargs: Any) -> Any:
    command = args[0] if args else kwargs.get("args")
    if len(args) > _POPEN_ENV_POSITION:
        return _with_environment_at(_POPEN_ENV_POSITION, command, wrapped, args, kwargs)
    environment = _environment(kwargs.get("env"), command)
    return _start(wrapped, args, kwargs if environment is None else kwargs | {"env": environment})


def _posix_spawn_hook(wrapped: Hook, instance: None, args: Any, kwargs: Any) -> Any:
    if len(args) < 3:
        return wrapped(*args, **kwargs)
    return _with_environment_at(2, args[1], wrapped, args, kwargs)


def _execve_hook(wrapped: Hook, instance: None, args: Any, kwargs: Any) -> Any:
    """The second half of a fork and exec, as in pexpect and `os.spawnve`."""
    if _born_with is not None and len(args) == 3 and isinstance(args[2], Mapping):
        args = (*args[:2], hooked(_decoded(args[2]), _born_with))
    return wrapped(*args, **kwargs)


def _system_hook(wrapped: Hook, instance: None, args: Any, kwargs: Any) -> Any:
    environment = _environment(None, args[0]) if len(args) == 1 and os.name == "posix" else None
    if environment is None:
        return wrapped(*args, **kwargs)
    command = args[0]
    with ExitStack() as stack:
        try:
            # In a file, since any user can read a command line, and a link holds the user's patterns.
            exports = stack.enter_context(tempfile.NamedTemporaryFile("wb", 0, prefix="timemachine-"))
            for name in ("PYTHONPATH", LAUNCH_VARIABLE):
                exports.write(os.fsencode(f"export {name}={shlex.quote(environment[name])}\n"))
            command = f". {shlex.quote(exports.name)}; {os.fsdecode(command)}"
        except OSError:
            # A full disk may cost a recording its child, but must not let a rerun's go live.
            if playback_scope():
                raise
        return _start(wrapped, [command], kwargs)


def _with_environment_at(position: int, command: Any, wrapped: Hook, args: Any, kwargs: Any) -> Any:
    if (environment := _environment(args[position], command)) is not None:
        args = (*args[:position], environment, *args[position + 1 :])
    return _start(wrapped, args, kwargs)


def _start(wrapped: Hook, args: Any, kwargs: Any) -> Any:
    token = _is_starting.set(True)
    try:
        return wrapped(*args, **kwargs)
    finally:
        _is_starting.reset(token)


def _environment(given: Any, command: Any) -> dict[str, str] | None:
    """What to start a command with, or None to leave it alone."""
    if _is_starting.get():
        return None
    try:
        environment = _decoded(os.environ if given is None else given)
    except (TypeError, AttributeError):
        return None  # The call itself will say what is wrong.
    link = None if is_our_own_launch(environment) else link_here(_environment)
    if link is None:
        return None
    if link.get("is_offline") and (flag := isolating_flag(command)) and (playing := playback_scope()):
        playing[0].cannot_intercept(
            f"a Python child was refused: with {flag} it would start without the hooks, and could go live; "
            "leave the flag out, or start it in a recorded tool"
        )
    return hooked(environment, link)


def _decoded(environment: Mapping[Any, Any]) -> dict[str, str]:
    return {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}


class _Bootstrap:
    """Unpickling it joins a link, even in a Python that must borrow this package to do so."""

    def __init__(self, link: Json) -> None:
        self._link = link

    def __reduce__(self) -> tuple[Any, ...]:
        return runpy.run_path, (BOOTSTRAP_FILE, {"GIVEN_LAUNCH": self._link | loan()})


def _preparation_hook(wrapped: Hook, instance: None, args: Any, kwargs: Any) -> Any:
    """A worker by spawn or forkserver reads this before it imports the agent's code."""
    preparation = wrapped(*args, **kwargs)
    link = link_here(_preparation_hook)
    if link is None or "is_inherited" in link:
        return preparation
    return preparation | {"timemachine": _Bootstrap(link)}


def _exit_hook(wrapped: Hook, instance: None, args: Any, kwargs: Any) -> Any:
    """A forked worker leaves by `os._exit`, without unwinding a block or running atexit."""
    for recording in live_recordings.copy():
        if recording.is_child and args:
            recording.close_unless_stuck(SystemExit(args[0]) if args[0] else None)
    return wrapped(*args, **kwargs)


SEAMS = (
    *pools.SEAMS,
    Seam("subprocess", "Popen", "__init__", lambda _: _popen_hook),
    Seam("os", "", "posix_spawn", lambda _: _posix_spawn_hook),
    Seam("os", "", "posix_spawnp", lambda _: _posix_spawn_hook),
    Seam("os", "", "execve", lambda _: _execve_hook),
    Seam("os", "", "system", lambda _: _system_hook),
    Seam("os", "", "_exit", lambda _: _exit_hook),
    Seam(
        "multiprocessing.spawn",
        "",
        "get_preparation_data",
        lambda _: _preparation_hook,
        "the calls of its workers",
    ),
)


def _before_fork() -> None:
    _fork_link.set(None)
    if (live_recordings or remembered_players) and not _is_starting.get():
        _fork_link.set(link_here(_before_fork))


def _after_fork() -> None:
    global _born_with
    for recording in live_recordings:
        recording.restart_in_child()
    link = _fork_link.get()
    if link is None or "is_inherited" in link:
        return
    _born_with = link
    os.environ.update(hooked(os.environ, link))
    if playback_scope():
        named_by(link, "entry")(link)
    else:
        # Its record is its own, in which the parent's tool has no number.
        set_scope(get_scope()._replace(parent=None, tool=None, branch=scope_of(link).branch))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
