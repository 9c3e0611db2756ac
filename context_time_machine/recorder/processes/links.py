"""The link for a process or a pool's job that the running code starts."""

import os
import sys
import zlib
from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal, NotRequired

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.active import playback_scope, recording_scope
from context_time_machine.recorder.core.callers import Branch
from context_time_machine.recorder.core.players import Link
from context_time_machine.recorder.core.recording import Recording
from context_time_machine.recorder.core.scope import FrameworkName, Scope, get_scope
from context_time_machine.recorder.processes.startup import LAUNCH_VARIABLE
from context_time_machine.recorder.workspace.snapshots import for_children
from context_time_machine.records.masking.redaction import spell_pattern

RECORDING_ENTRY = "context_time_machine.recorder.whole_process:record_this_process"
_RECORDING_JOBS = "context_time_machine.recorder.whole_process:record_a_job"
# A link travels in an environment variable, whose size is limited.
_LONGEST_INTENT = 4000


class RecordingLink(Link):
    # As in `RecordingOptions`.
    root: str
    name: str | None
    intent: str | None
    redact: list[str]
    system_calls: bool
    workspace: NotRequired[Json | None]
    is_attached: NotRequired[bool]
    # The record is to hold no command and no folder.
    is_anonymous: NotRequired[bool]
    # The parent's record.
    record: NotRequired[str | None]
    # For the first process of `timemachine record`, which keeps its id if a launcher replaces itself.
    command: NotRequired[list[str]]
    first_pid: NotRequired[int]


def link_here(work: Any) -> Link | None:
    """For `work` that the running code is about to start."""
    if playing := playback_scope():
        link = playing[0].link(playing[1]) if playing[0].link else None
    else:
        recording = recording_scope().recording
        link = None if recording is None else link_to(recording)
    if link is None:
        return None
    scope = get_scope().for_child(work)
    link = link | {"agent": scope.agent, "is_framework_name": isinstance(scope.agent, FrameworkName)}
    # What a tool starts is counted afresh, and must not pass for what is started outside it.
    return link | {"branch": zlib.crc32(repr(scope.place[1:]).encode())}


def link_to(recording: Recording) -> RecordingLink:
    options = recording.options
    link: RecordingLink = {
        "entry": RECORDING_ENTRY,
        "for_jobs": _RECORDING_JOBS,
        "root": str(options.root),
        "name": options.name,
        "intent": options.intent and options.intent[:_LONGEST_INTENT],
        "redact": list(map(spell_pattern, recording.redactor.patterns)),
        "system_calls": options.system_calls,
        "workspace": for_children(options.workspace),
        "is_anonymous": options.cwd == "",
        "is_attached": options.is_attached,
        "record": recording.nearest_id,
    }
    # A worker that began before its parent was attached may be unable to import this package.
    if options.is_attached and _is_borrowed():
        del link["for_jobs"]
    return link | {"reports": recording.reports} if recording.reports else link


def _is_borrowed() -> bool:
    """Whether this package was put into the running process, and so is on no worker's path."""
    return LAUNCH_VARIABLE not in os.environ and any(
        type(finder).__name__ == "_Lender" for finder in sys.meta_path
    )


def scope_of(link: Link) -> Scope:
    agent = FrameworkName(link["agent"]) if link.get("is_framework_name") else link.get("agent")
    return Scope(agent=agent, branch=Branch(link.get("branch", 0)))


def named_by(link: Link, key: Literal["entry", "for_jobs"]) -> Callable[[Link], Any]:
    module, _, name = link[key].partition(":")
    function: Callable[[Link], Any] = getattr(import_module(module), name)
    return function
