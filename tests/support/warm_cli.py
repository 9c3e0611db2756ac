"""A process that has imported the command line once, and forks itself for each command.

Most of a short command's time goes on imports. A forked one still has its own process, environment, folder
and streams, which `warm_cli_client.py` hands over.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

_CLIENT = Path(__file__).with_name("warm_cli_client.py")
_PRELOADED_PACKAGES = ("cli", "analysis", "importers", "replay", "reports", "operations", "web")
_PRELOADED_LIBRARIES = (
    "anthropic",
    "genai_prices.data",
    "openai.resources.chat",
    "openai.resources.responses",
)


def _read_at_start(environment):
    names = (name for name in environment if name == "LANG" or name.startswith(("PYTHON", "LC_")))
    return {name: environment[name] for name in names if name != "PYTHONDONTWRITEBYTECODE"}


_STARTING_ENVIRONMENT = dict(os.environ)


def can_run_in(environment):
    """Some variables count only as Python starts."""
    return _read_at_start(environment) == _read_at_start(_STARTING_ENVIRONMENT)


@cache
def command():
    """What to run in place of `timemachine`."""
    folder = tempfile.TemporaryDirectory(prefix="warm-cli-")
    address = os.path.join(folder.name, "socket")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        # Its streams are pipes, since Python sets its own up by their kind.
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[listener.fileno()],
            cwd=folder.name,
            env=_STARTING_ENVIRONMENT | {"PYTHONDONTWRITEBYTECODE": "", "PYTEST_CURRENT_TEST": "warm_cli"},
        )
    atexit.register(lambda: (server.kill(), server.wait(), folder.cleanup()))
    return [sys.executable, "-IS", str(_CLIENT), address]


def _preload():
    for package in _PRELOADED_PACKAGES:
        parent = importlib.import_module(f"context_time_machine.{package}")
        for module in pkgutil.walk_packages(parent.__path__, f"{parent.__name__}."):
            importlib.import_module(module.name)
    for library in _PRELOADED_LIBRARIES:
        importlib.import_module(library)
    gc.freeze()


def _next_connection(listener):
    """Returns only in a new process, once for each client. The server ends when its stdin does."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return connection
        connection.close()
    os._exit(0)


def _report_status(connection, pid, ended):
    """The command gets the signals that its client passes on, and is killed with it."""
    while ended not in select.select([connection, ended], [], [])[0]:
        passed_on = connection.recv(1)
        os.kill(pid, passed_on[0] if passed_on else signal.SIGKILL)
    try:
        connection.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def _become_the_command(connection):
    _, streams, _, _ = socket.recv_fds(connection, 1, 3)
    with connection.makefile("rb") as lines:
        arguments, environment, folder = json.loads(lines.readline())
    if pid := os.fork():
        _report_status(connection, pid, os.pidfd_open(pid))
    connection.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    sys.path.insert(0, folder)
    sys.argv[1:] = arguments
    sys.orig_argv = [sys.executable, "-m", "context_time_machine", *arguments]
    runpy.run_module("context_time_machine", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _preload()
    _become_the_command(_next_connection(socket.socket(fileno=int(sys.argv[1]))))
