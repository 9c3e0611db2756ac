"""What a run did outside its workspace, which a search would repeat with every fork."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.providers.shapes import as_text
from context_time_machine.recorder.core.guards import READING_METHODS, address_of, is_tracing
from context_time_machine.records.workspace.timeline import Timeline
from context_time_machine.replay.containment.writable_paths import PathChange, WritablePaths
from context_time_machine.replay.fork.cautions import in_short, is_side_effect, is_within
from context_time_machine.replay.settings import Terms

# The record does not show what another program does. The sandbox watches that.
_ON_PROCESSES = ("run", "process", "fork", "exec", "kill")


class OutsideEffect(NamedTuple):
    time: float
    description: str
    operation: str


def outside_effects(with_children: Iterable[Session]) -> Iterator[OutsideEffect]:
    """The first session is the parent, whose workspace the others share."""
    workspace, paths = "", None
    for session in with_children:
        record = session.record
        workspace = workspace or Timeline(record).folder or record.metadata.cwd
        paths = paths or WritablePaths(Terms(writable=[], protected=[workspace]))
        for stored in record.system_calls.values():
            call = SystemCall(record, stored)
            if is_side_effect(call) and not is_within(call, workspace) and _lasts(call, paths):
                yield OutsideEffect(stored.start.time, in_short(call), call.operation)


def _lasts(call: SystemCall, paths: WritablePaths) -> bool:
    """Scratch files and caches are no effects, as in a rerun. A file that is added to is not scratch."""
    if call.operation in _ON_PROCESSES or call.arguments.get("method") in READING_METHODS:
        return False
    if (url := as_text(call.arguments.get("url"))) and is_tracing(url, address_of(url)):
        return False
    named = [as_text(call.arguments[name]) for name in ("path", "to", "database") if name in call.arguments]
    if not named or (call.operation == "append" and not named[0].startswith("/dev/")):
        return True
    changed = named[-1:] if call.operation == "copy" else named
    return any((denial := paths.check(PathChange("write", path, True))) and denial.effect for path in changed)
