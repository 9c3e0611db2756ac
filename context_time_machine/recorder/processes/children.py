"""Carry a recording, a rerun or a fork into each process that the agent starts."""

import json
import os
import runpy
import shlex
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from types import ModuleType
from typing import Any

import wrapt

from context_time_machine.recorder.core import guards
from context_time_machine.recorder.core.active import (
    active,
    current_recording,
    playback_scope,
    recording_scope,
)
from context_time_machine.recorder.core.callers import Started
from context_time_machine.recorder.core.faults import attempt, report_fault
from context_time_machine.recorder.core.origin import passes_call_on
from context_time_machine.recorder.core.patch_points import Hook, PatchPoint
from context_time_machine.recorder.core.players import Link
from context_time_machine.recorder.core.scope import get_scope, set_scope
from context_time_machine.recorder.core.variables import Variable
from context_time_machine.recorder.http.sending import meet_unrecordable
from context_time_machine.recorder.processes import isolation, other_languages, pools
from context_time_machine.recorder.processes.commands import keeping_hooks
from context_time_machine.recorder.processes.links import link_here, named_by, scope_of
from context_time_machine.recorder.processes.startup import (
    BOOTSTRAP_FILE,
    LAUNCH_VARIABLE,
    hooked,
    is_our_own_launch,
    package_paths,
)

POPEN_PARAMETERS = (
    *("args", "bufsize", "executable", "stdin", "stdout", "stderr", "preexec_fn", "close_fds", "shell"),
    *("cwd", "env", "universal_newlines", "startupinfo", "creationflags", "restore_signals"),
    *("start_new_session", "pass_fds"),
)

# Set while one hook has a start in hand, which may pass through another on its way down.
_is_starting = Variable("timemachine_is_starting", default=False)
_fork_link: Variable[Link | None] = Variable("timemachine_fork_link", default=None)


def _find_environ() -> Any:
    try:
        import ctypes

        return ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    except (ImportError, OSError, TypeError, ValueError):
        return None


_ENVIRON = _find_environ()


def _inherited_environment() -> dict[str, str]:
    """`os.environ` lacks what `os.putenv` and native code have changed."""
    if not _ENVIRON:
        return dict(os.environ)
    # No Python code runs in this loop, so no other thread can move the array meanwhile.
    entries = list(iter(map(_ENVIRON.__getitem__, count()).__next__, None))
    environment: dict[str, str] = {}
    for entry in entries:
        name, equals, value = os.fsdecode(entry).partition("=")
        if name and equals:
            environment.setdefault(name, value)
    return environment


class InheritedByPopen(dict[str, str]):
    """Given no `env`, Popen looks for the program on the PATH of `os.environ`. It asks with `get`."""

    def get(self, name: str, default: Any = None) -> Any:
        return os.environ.get(name, default) if name == "PATH" else super().get(name, default)


def _popen_hook(wrapped: Hook, process: Any, args: Any, kwargs: Any) -> Any:
    given = dict(zip(POPEN_PARAMETERS, args, strict=False))
    if len(given) < len(args) or given.keys() & kwargs.keys():
        return wrapped(*args, **kwargs)
    given |= kwargs
    command = keeping_hooks(given.get("args"), is_script=bool(given.get("shell")))
    environment = _environment(given.get("env"), command, given.get("cwd"))
    if environment is None:
        return _start(wrapped, args, kwargs)
    if given.get("env") is None:
        environment = InheritedByPopen(environment)
    _start(wrapped, [command], {name: given[name] for name in given if name != "args"} | {"env": environment})
    process.args = given["args"]
    return None


def _posix_spawn_hook(wrapped: Hook, instance: None, args: Any, kwargs: Any) -> Any:
    if len(args) < 3:
        return wrapped(*args, **kwargs)
    command = keeping_hooks(args[1], is_script=False)
    if (environment := _environment(args[2], command)) is not None:
        args = (args[0], command, environment, *args[3:])
    return _start(wrapped, args, kwargs)


@passes_call_on
async def _uvloop_hook(wrapped: Hook, loop: Any, args: Any, kwargs: Any, *, is_script: bool) -> Any:
    """uvloop starts its children without Popen."""
    command = keeping_hooks(list(args[1:]), is_script=is_script)
    environment = _environment(kwargs.get("env"), command or None, kwargs.get("cwd"))
    if environment is not None:
        args, kwargs = (args[0], *command), kwargs | {"env": environment}
    if guards.guard_in_charge():
        # uvloop raises no audit event of its own.
        sys.audit("subprocess.Popen", None, ["sh", "-c", *command] if is_script else command, None, None)
    token = _is_starting.set(True)
    try:
        return await wrapped(*args, **kwargs)
    finally:
        _is_starting.reset(token)


def _expose_uvloop(module: ModuleType) -> None:
    """A patched method must be in its own class, and these are inherited from a compiled, fixed one."""
    with suppress(AttributeError, TypeError):
        for method in _UVLOOP_HOOKS:
            setattr(module.Loop, method, getattr(module.Loop, method))


def _exec_hook(wrapped: Hook, instance: None, args: Any, kwargs: Any) -> Any:
    """The new program goes on as this process would have: pexpect forks and then execs."""
    if len(args) > 1 and not _is_starting.get() and (link := link_here(Started.EXEC)):
        args = (args[0], keeping_hooks(args[1], is_script=False), *args[2:])
        _meet_isolated_python(args[1], link)
    if len(args) == 3 and isinstance(args[2], Mapping):
        environment = _decoded(args[2])
        if launch := environment.get(LAUNCH_VARIABLE) or os.environ.get(LAUNCH_VARIABLE):
            args = (*args[:2], hooked(environment, json.loads(launch)))
    return wrapped(*args, **kwargs)


def _system_hook(wrapped: Hook, instance: None, args: Any, kwargs: Any) -> Any:
    command = keeping_hooks(args[0], is_script=True) if len(args) == 1 and os.name == "posix" else None
    environment = _environment(None, command)
    if environment is None or command is None:
        return guards.start_child(wrapped, args, kwargs)
    with ExitStack() as stack:
        try:
            # In a file, since any user can read a command line, and a link holds the user's patterns.
            exports = stack.enter_context(tempfile.NamedTemporaryFile("wb", 0, prefix="timemachine-"))
            for name, value in _changes(environment).items():
                exports.write(os.fsencode(f"export {name}={shlex.quote(value)}\n"))
            command = f". {shlex.quote(exports.name)}; {os.fsdecode(command)}"
        except OSError:
            # A full disk may cost a recording its child, but must not let a rerun's go live.
            if playback_scope():
                raise
        return _start(wrapped, [command], kwargs)


def _start(wrapped: Hook, args: Any, kwargs: Any) -> Any:
    token = _is_starting.set(True)
    try:
        return guards.start_child(wrapped, args, kwargs)
    finally:
        _is_starting.reset(token)


def _environment(given: Any, command: Any, cwd: Any = None) -> dict[str, str] | None:
    """What to start a command with, or None to leave it alone."""
    if _is_starting.get() or command is None:
        return None
    try:
        environment = _inherited_environment() if given is None else _decoded(given)
    except (TypeError, AttributeError):
        return None  # The call itself will say what is wrong.
    link = None if is_our_own_launch(environment) else link_here(Started.COMMAND)
    if link is None:
        return None
    if other_languages.calls_a_model(command, cwd):
        meet_unrecordable(other_languages.CALLS, other_languages.FIX)
    _meet_isolated_python(command, link)
    # A key that is not there cannot be spent, even by a program that gets past the hooks.
    stand_ins = {name: value for name, value in link.get("stand_ins", {}).items() if name in environment}
    return hooked(environment | stand_ins, link)


def count_as_started() -> None:
    """For a process that is served, so that the later ones have the names that they had."""
    get_scope().for_child(Started.COMMAND)


def _meet_isolated_python(command: Any, link: Link) -> None:
    if (cause := isolation.isolated_by(command)) is None:
        return
    fix = "leave the flag out" if cause.startswith("-") else f"start it without `{cause}`"
    if not link.get("is_capped"):
        fix += ", or start it in a recorded tool"
    playing = playback_scope()
    if playing and (link.get("is_offline") or link.get("is_capped")):
        playing[0].cannot_intercept(
            f"a Python child was refused: with {cause} it would start without the hooks, "
            f"and could go live; {fix}"
        )
    if recording := current_recording():
        scope = playing[1] if playing else recording_scope()
        recording.note_missed_call(isolation.CALLS, fix, scope.labels())


def _changes(environment: Mapping[str, str]) -> dict[str, str]:
    inherited = _inherited_environment()
    return {name: value for name, value in environment.items() if inherited.get(name) != value}


def _decoded(environment: Mapping[Any, Any]) -> dict[str, str]:
    return {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}


class _Bootstrap:
    """Unpickling it joins a link, even in a Python that must borrow this package to do so."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def __reduce__(self) -> tuple[Any, ...]:
        return runpy.run_path, (BOOTSTRAP_FILE, {"GIVEN_LAUNCH": {**self._link, **package_paths()}})


def _preparation_hook(wrapped: Hook, instance: None, args: Any, kwargs: Any) -> Any:
    """A worker by spawn or forkserver reads this before it imports the agent's code."""
    preparation = wrapped(*args, **kwargs)
    link = link_here(Started.SPAWNED_WORKER)
    if link is None or "is_inherited" in link:
        return preparation
    return preparation | {"timemachine": _Bootstrap(link)}


def _exit_hook(wrapped: Hook, instance: None, args: Any, kwargs: Any) -> Any:
    """A forked worker leaves by `os._exit`, without unwinding a block or running atexit."""
    for recording in active.recordings.copy():
        if recording.is_child and args:
            recording.close_unless_stuck(SystemExit(args[0]) if args[0] else None)
    return wrapped(*args, **kwargs)


_UVLOOP_HOOKS: dict[str, Callable[[ModuleType], Hook]] = {
    "subprocess_exec": lambda _: partial(_uvloop_hook, is_script=False),
    "subprocess_shell": lambda _: partial(_uvloop_hook, is_script=True),
}
wrapt.register_post_import_hook(_expose_uvloop, "uvloop")

PATCH_POINTS = (
    *pools.PATCH_POINTS,
    PatchPoint("subprocess", "Popen", "__init__", lambda _: _popen_hook),
    PatchPoint("os", "", "posix_spawn", lambda _: _posix_spawn_hook),
    PatchPoint("os", "", "posix_spawnp", lambda _: _posix_spawn_hook),
    *(
        PatchPoint("uvloop", "Loop", *method_and_hook, "the calls of its subprocesses")
        for method_and_hook in _UVLOOP_HOOKS.items()
    ),
    PatchPoint("os", "", "execv", lambda _: _exec_hook),
    PatchPoint("os", "", "execve", lambda _: _exec_hook),
    PatchPoint("os", "", "system", lambda _: _system_hook),
    PatchPoint("os", "", "_exit", lambda _: _exit_hook),
    PatchPoint(
        "multiprocessing.spawn",
        "",
        "get_preparation_data",
        lambda _: _preparation_hook,
        "the calls of its workers",
    ),
)


def _before_fork() -> None:
    _fork_link.set(None)
    if (active.recordings or active.remembered_players) and not _is_starting.get():
        _fork_link.set(link_here(Started.FORK))


def _after_fork() -> None:
    for recording in active.recordings.copy():
        try:
            recording.restart_in_child()
        except Exception as fault:
            # It may still hold the parent's files.
            recording.closed = True
            active.recordings.remove(recording)
            report_fault(fault, recording)
    link = _fork_link.get()
    if link is None or "is_inherited" in link:
        return
    os.environ.update(_changes(hooked(_inherited_environment(), link)))
    if playback_scope():
        named_by(link, "entry")(link)
    else:
        # Its record is its own, in which the parent's tool has no number.
        set_scope(get_scope()._replace(parent=None, tool=None, branch=scope_of(link).branch))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=partial(attempt, _before_fork), after_in_child=partial(attempt, _after_fork))
