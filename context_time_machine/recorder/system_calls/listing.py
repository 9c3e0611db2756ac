"""Write a system call to the recording of the code that made it."""

import os
import sys
import time
import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, TypeVar

from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.jsonio import Json
from context_time_machine.common.paths import is_in_folder
from context_time_machine.recorder.core.active import active, playback_scope, recording_scope
from context_time_machine.recorder.core.faults import report_fault
from context_time_machine.recorder.core.origin import is_agents_doing
from context_time_machine.recorder.core.recording import Recording, outcome_of
from context_time_machine.recorder.core.scope import Scope
from context_time_machine.recorder.core.variables import Variable
from context_time_machine.recorder.http.sending import is_sending_to_provider
from context_time_machine.records.masking.command_lines import mask_command
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.masking.rules.names import Certainty
from context_time_machine.records.values.encoder import type_name

T = TypeVar("T")

# For each tool run, and for each step's other code. Reads count apart, so that they hide no write.
MOST_LISTED = 1000
_LONGEST_TEXT = 4000
_MOST_WORDS = 200

# An operation and its arguments, or None if it is not worth listing.
Described = tuple[str, Json] | None

# Set while a listed request or process is being made, whose sockets and inner layers are not listed again.
_is_covered = Variable("timemachine_is_covered", default=False)


@dataclass
class _Tally:
    counts: Counter[str] = field(default_factory=Counter)
    latest: Described = None


_tallies: weakref.WeakKeyDictionary[Recording, BoundedDict[object, _Tally]] = weakref.WeakKeyDictionary()
_capped: weakref.WeakSet[Recording] = weakref.WeakSet()


class PendingSystemCall:
    """A subprocess or a request, until its result is known."""

    def __init__(self, recording: Recording, call: int) -> None:
        self._recording = recording
        self._call = call
        self._pid: int | None = os.getpid()
        self._already_raised = id(sys.exception())
        self._started = time.perf_counter()

    def ended(self, **result: object) -> None:
        numbers = {name: int(value) for name, value in result.items() if isinstance(value, int)}
        self._end({"outcome": "complete", **numbers}, {})

    def failed(self, error: BaseException) -> None:
        with self._recording.guard:
            described = {"type": type_name(type(error)), "message": self._reason(error)}
            self._end({"outcome": outcome_of(error)}, {"error": described})

    def _reason(self, error: BaseException | None) -> str:
        """The system's own words. A library's message may quote a header or a body."""
        reason, seen = "", {self._already_raised}
        while error is not None and id(error) not in seen:
            seen.add(id(error))
            if isinstance(error, OSError) and isinstance(error.errno, int) and error.strerror:
                reason = str(error.strerror)
            error = error.__cause__ or error.__context__
        return reason

    def _end(self, fields: Json, content: Json) -> None:
        # It ends once, and not in a forked child, whose record lacks its start.
        pid, self._pid = self._pid, None
        if pid == os.getpid():
            duration = round(time.perf_counter() - self._started, 6)
            event = {"type": "system_result", "time": time.time(), "call": self._call, "duration": duration}
            self._recording.write(lambda writer: writer.append(event | fields, writer.pack(content)))


# By the process or the connection that makes it, which the agent will ask for the result.
_pending: weakref.WeakKeyDictionary[Any, PendingSystemCall | None] = weakref.WeakKeyDictionary()


def set_pending(maker: Any, pending: PendingSystemCall | None) -> None:
    with suppress(TypeError):  # A subclass may have no hash.
        _pending[maker] = pending


def pending_on(maker: Any) -> PendingSystemCall | None:
    with suppress(TypeError):
        return _pending.get(maker)
    return None


def is_covered() -> bool:
    return _is_covered.get() or is_sending_to_provider()


class Covering:
    """Surrounds the library's own work on a call, whose failure is the call's."""

    def __init__(self, pending: PendingSystemCall | None) -> None:
        self._pending = pending

    def __enter__(self) -> None:
        self._outer = _is_covered.get()
        _is_covered.set(True)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # The collector closes a forgotten coroutine in somebody else's context.
        if not isinstance(error, GeneratorExit):
            _is_covered.set(self._outer)
        if error is not None and self._pending:
            self._pending.failed(error)


def begin_listing(describe: Callable[[], Described]) -> PendingSystemCall | None:
    """For a hook to list a call that will have a result. Never raises."""
    try:
        if not is_covered() and (listed := list_call(describe, sys._getframe(), has_result=True)):
            return PendingSystemCall(*listed)
    except Exception as error:
        report_fault(error)
    return None


def list_call(
    describe: Callable[[], Described], frame: FrameType | None, *, has_result: bool = False
) -> tuple[Recording, int] | None:
    """Only a hook learns of a result, and then `frame` is inside that hook."""
    recording, scope = _destination()
    # A system call alone is no reason for a child process to have a record.
    if recording is None or not recording.options.system_calls or not recording.is_open:
        return None
    if not is_agents_doing(frame, in_a_hook=has_result) or (described := if_describable(describe)) is None:
        return None
    with recording.guard:
        tally = _tally_of(recording, scope)
        if described == tally.latest and not has_result:
            return None
        tally.latest = described
        operation, arguments = described
        group = "reads" if operation == "read" else "calls other than reads"
        tally.counts[group] += 1
        if tally.counts[group] <= MOST_LISTED:
            fields = {"operation": operation, "has_result": True} if has_result else {"operation": operation}
            return recording, _write(recording, scope, fields, arguments)
        if tally.counts[group] == MOST_LISTED + 1:
            _mark_cap(recording, scope, group)
    return None


def if_describable(describe: Callable[[], T | None]) -> T | None:
    """None also for arguments that the call itself is about to reject."""
    with suppress(TypeError, ValueError, LookupError, AttributeError, AssertionError, OSError):
        return describe()
    return None


def _destination() -> tuple[Recording | None, Scope]:
    if active.remembered_players and (playing := playback_scope()):
        player, scope = playing
        return player.live_recording() if scope.player is player or player.whole_process else None, scope
    scope = recording_scope()
    return scope.recording, scope


def _tally_of(recording: Recording, scope: Scope) -> _Tally:
    tallies = _tallies.setdefault(recording, BoundedDict(1024))
    place = scope.parent or (scope.agent, recording.steps.count)
    return tallies.get(place) or tallies.put(place, _Tally())


def _mark_cap(recording: Recording, scope: Scope, group: str) -> None:
    _write(recording, scope, {"operation": "unlisted"}, {"text": f"{group} after the first {MOST_LISTED:,}"})
    if recording not in _capped:
        _capped.add(recording)
        text = f"some system calls are not listed, where a tool run or a step made over {MOST_LISTED:,}"
        recording.note("capped", text)


def _write(recording: Recording, scope: Scope, fields: Json, arguments: Json) -> int:
    recording.credentials.notice_new_variables()
    redactor, content = recording.redactor, dict(arguments)
    if (workspace := recording.options.workspace or {}).get("moved"):
        # A fork's private copy is gone by the time that anybody reads this.
        for name in content.keys() & {"path", "to", "cwd", "database"}:
            if is_in_folder(str(content[name]), workspace["folder"]):
                content[name] = workspace["shown_as"] + content[name].removeprefix(workspace["folder"])
    # Masked before it is cut, so that no half of a secret is left.
    for name in content.keys() & {"url", "command", "database"}:
        if isinstance(content[name], str):
            content[name] = _cut(mask_text(content[name], redactor))
        else:
            words, more = content[name][:_MOST_WORDS], len(content[name]) > _MOST_WORDS
            content[name] = [*map(_cut, mask_words(words, redactor)), *["…"] * more]
    call = recording.next_call()
    event = {"type": "system_call", "time": time.time(), "call": call, **fields, **scope.labels()}
    recording.write(lambda writer: writer.append(event, writer.pack(content)))
    return call


def command_of(given: Any) -> str | list[str]:
    if isinstance(given, str | bytes | os.PathLike):
        return os.fsdecode(given)
    # Reading an iterator would use it up.
    return [f"<{type(given).__name__}>"] if iter(given) is given else list(map(os.fsdecode, given))


def mask_text(text: str, redactor: Redactor) -> str:
    """A URL or a command is never source code, so a credential's name there is always believed."""
    return redactor.replace(text, redactor.spans(text, trusted=Certainty.POSSIBLE))


def mask_words(words: list[str], redactor: Redactor) -> list[str]:
    return mask_command(words, redactor, Certainty.POSSIBLE)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


if hasattr(os, "register_at_fork"):
    # A forked worker spends its whole life inside the call that started it.
    os.register_at_fork(after_in_child=lambda: _is_covered.set(False))
