"""Record a whole process, or one job of a pool's worker. The bootstrap calls this before any other code."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from context_time_machine.recorder import hooks
from context_time_machine.recorder.core.active import active
from context_time_machine.recorder.core.options import RecordingOptions
from context_time_machine.recorder.core.recording import Recording
from context_time_machine.recorder.core.scope import lent_scope, set_scope
from context_time_machine.recorder.host_detection import is_worker
from context_time_machine.recorder.notices import report_to_launcher
from context_time_machine.recorder.processes.links import RecordingLink, link_to, scope_of
from context_time_machine.recorder.processes.startup import LAUNCH_VARIABLE, hooked

# Each holds a few files open, and a server's pool may work for thousands of blocks.
_MOST_OPEN = 8


def record_this_process(launch: RecordingLink) -> None:
    # A launcher that replaces itself with the program keeps its process id.
    is_first = "command" in launch and launch.get("first_pid", os.getpid()) == os.getpid()
    # A worker's link says more than the environment that it was started in.
    for earlier in [other for other in active.recordings if other.whole_process]:
        earlier.close()
    if is_first:
        recording = Recording(
            _options(launch, launch["command"], None), active.recordings, whole_process=True
        )
        recording.reports = launch.get("reports")
        recording.open()
        # For children that start where no hook sees it, and for the program that replaces this one.
        first = {"command": launch["command"], "first_pid": os.getpid(), "pid": launch.get("pid")}
        os.environ[LAUNCH_VARIABLE] = hooked({}, {**link_to(recording), **first})[LAUNCH_VARIABLE]
    else:
        recording = child_recording(launch, whole_process=True)
        set_scope(scope_of(launch))
    report_to_launcher(recording.reports, started=True)
    hooks.install()
    atexit.register(_on_exit, recording)


@contextmanager
def record_a_job(link: RecordingLink) -> Iterator[None]:
    recording = child_recording(link)
    hooks.install()
    try:
        with lent_scope(scope_of(link)._replace(recording=recording)):
            yield
    finally:
        recording.rest()


def child_recording(link: RecordingLink, *, whole_process: bool = False) -> Recording:
    """This process's part of a linked run. It gets a record only once it has something to put in it."""
    atexit.unregister(_close_children)
    atexit.register(_close_children)
    children = [other for other in active.recordings if other.is_child]
    for recording in children:
        if recording.options.spawned_by == link["record"] and recording.whole_process >= whole_process:
            return recording
    for oldest in [child for child in children if not child.whole_process][:-_MOST_OPEN]:
        oldest.close()
    recording = Recording(
        _options(link, sys.orig_argv, link["record"]), active.recordings, whole_process=whole_process
    )
    recording.is_child, recording.reports = True, link.get("reports")
    return recording


def _options(launch: RecordingLink, command: list[str], parent: str | None) -> RecordingOptions:
    is_anonymous = launch.get("is_anonymous")
    return RecordingOptions(
        root=Path(launch["root"]),
        name=launch["name"],
        intent=launch["intent"],
        redact=launch["redact"],
        system_calls=launch["system_calls"],
        workspace=launch.get("workspace", {}),
        command=[] if is_anonymous else list(command),
        cwd="" if is_anonymous else None,
        made_by="host" if is_anonymous or is_worker() else "command",
        is_attached=launch.get("is_attached", False),
        spawned_by=parent,
        branch=launch.get("branch", 0),
    )


def _close_children() -> None:
    for recording in active.recordings.copy():
        if recording.is_child and not recording.whole_process:
            recording.close()


def _on_exit(recording: Recording) -> None:
    error = getattr(sys, "last_value", None)
    with recording.guard:
        if recording.is_open and not recording.steps.count:
            report_to_launcher(recording.reports, reason=recording.explain_empty(failed=error is not None))
    recording.close(error)
