"""Become a command whose Python processes stand by."""

import json
import os
import shutil
import signal
import sys
from typing import NoReturn

from context_time_machine.common.errors import BadInput
from context_time_machine.recorder.attach.channel import NOT_ON_WINDOWS
from context_time_machine.recorder.attach.listener import STANDBY_ENTRY
from context_time_machine.recorder.attach.options import AttachOptions
from context_time_machine.recorder.notices import notify
from context_time_machine.recorder.processes.launch import runnable
from context_time_machine.recorder.processes.startup import LAUNCH_VARIABLE, hooked


def exec_on_standby(command: list[str], defaults: AttachOptions) -> NoReturn:
    """The command keeps this process's id, so a shell's `$!` is the one to attach to."""
    if sys.platform == "win32":
        raise BadInput(NOT_ON_WINDOWS)
    if json.loads(os.environ.get(LAUNCH_VARIABLE, "{}")).get("is_offline"):
        raise BadInput("this is inside a rerun, where nothing may go live; leave out `record --standby`")
    command = runnable(command)
    if not shutil.which(command[0]):
        raise BadInput(f"cannot run {command[0]!r}: no such program; give one such as `-- python agent.py`")
    environment = hooked(os.environ, {"entry": STANDBY_ENTRY, "defaults": defaults._asdict()})
    notify(f"process {os.getpid()} is on standby; record it with: timemachine record {os.getpid()}")
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(command[0], command, environment)
