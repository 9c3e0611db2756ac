"""The recorded results of subprocesses and requests: which one the agent is asking for, and its serving."""

from collections import defaultdict
from functools import cached_property
from typing import Any

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.players import EffectRequest, Served
from context_time_machine.recorder.core.scope import Scope
from context_time_machine.recorder.effects import path_names
from context_time_machine.recorder.effects.effect import STREAM
from context_time_machine.records.format.reader import Record
from context_time_machine.records.values.decoder import decode_value
from context_time_machine.replay.player.delivery import Delivery
from context_time_machine.replay.player.matching.call_matcher import CallMatcher, effects_group
from context_time_machine.replay.player.matching.comparable import comparable_value
from context_time_machine.replay.player.matching.mismatch import mismatch
from context_time_machine.replay.player.recorded_calls import RecordedCall, RecordedTool
from context_time_machine.replay.player.tools.classes import ClassFinder
from context_time_machine.replay.player.tools.entering import children_of, ran_at


class Effects:
    """A command gives another result after each step, so each is served only between its own two."""

    def __init__(self, record: Record, matcher: CallMatcher) -> None:
        self._record = record
        self._matcher = matcher
        self._steps = [call for call in matcher.recorded_calls if call.step]
        self._before: dict[RecordedCall, RecordedCall] = {}
        self._after: dict[RecordedCall, RecordedCall] = {}
        latest: dict[object, RecordedCall] = {}
        waiting: defaultdict[object, list[RecordedCall]] = defaultdict(list)
        for recorded_call in matcher.recorded_calls:
            if recorded_call.step:
                latest[recorded_call.place] = recorded_call
                self._after.update(dict.fromkeys(waiting.pop(recorded_call.place, ()), recorded_call))
            elif recorded_call.is_effect:
                waiting[recorded_call.place].append(recorded_call)
                if step := latest.get(recorded_call.place):
                    self._before[recorded_call] = step

    def claim(self, effect: EffectRequest, scope: Scope) -> RecordedTool | None:
        arguments = {name: comparable_value(value) for name, value in effect.arguments.items()}
        # A player reads a stream ahead, where a recording could not.
        for variant in (arguments, *[arguments | {"body": STREAM}] * ("body" in arguments)):
            call = {"owner": None, "arguments": variant}
            if recorded_call := self._matcher.claim_among(self, effects_group(effect.kind), call, scope):
                return recorded_call
        return None

    def __contains__(self, recorded_call: object) -> bool:
        """Whether it is one that the agent may ask for now."""
        if (
            not isinstance(recorded_call, RecordedCall)
            or not recorded_call.is_effect
            or (recorded_call in self._after and self._after[recorded_call].is_claimed)
        ):
            return False
        if recorded_call in self._before:
            return self._before[recorded_call].is_claimed
        return recorded_call.call.start.parent is not None or any(step.is_claimed for step in self._steps)

    def can_serve(self, recorded_call: RecordedTool) -> bool:
        """A process that called a model has to run, so that its calls are checked or refused.

        Inside a tool, the result stands for the calls that the record missed.
        """
        if recorded_call.start.effect != "subprocess" or not recorded_call.has_result:
            return recorded_call.has_result
        is_in_a_tool = recorded_call.call.start.parent is not None
        moments = [started for started, has_calls in self._children if has_calls or not is_in_a_tool]
        if not is_in_a_tool:
            moments += [note.time for note in self._record.notes("missed")]
        return not any(ran_at(recorded_call, moment) for moment in moments)

    @cached_property
    def _children(self) -> list[tuple[float, bool]]:
        children = children_of(self._record.folder, self._record.metadata)
        return [(child.metadata.started.timestamp(), bool(child.calls)) for child in children]


class ServedEffect(Served):
    def __init__(self, delivery: Delivery[RecordedTool], matcher: CallMatcher) -> None:
        self._delivery = delivery
        self._matcher = matcher
        self._has_ended = False
        state, end = delivery.state, delivery.recorded_call.call.end
        with state.refuse.on_damage():
            encoded = state.record.value(end, "result") if end else None
        # One that was cancelled has none, and waits to be cancelled again.
        self._recorded: Json = decode_value(delivery.revealed(encoded)) or {"failure": None}
        is_named = self._recorded.get("has_named_places")
        self.result = (
            path_names.in_texts(path_names.with_paths, self._recorded) if is_named else self._recorded
        )

    def wait(self) -> None:
        try:
            if self._must_wait():
                self._delivery.wait()
        finally:
            self._delivery.finish()
        self._raise_failure()

    async def wait_async(self) -> None:
        try:
            if self._must_wait():
                await self._delivery.wait_async()
        finally:
            self._delivery.finish()
        self._raise_failure()

    def check_input(self, given: Any) -> None:
        recorded, actual = (
            {"input": comparable_value(value)} for value in (self._recorded.get("input"), given)
        )
        if differences := list(self._matcher.compare(recorded, actual).differences()):
            state, what = self._delivery.state, "a command with other input"
            raise state.refuse(
                mismatch("tool", what, self._delivery.recorded_call, differences, state.known_secrets)
            )

    def read_too_far(self) -> BaseException:
        return self._delivery.read_too_far()

    def _must_wait(self) -> bool:
        """One that ended late must not bring the files of later steps with it."""
        has_ended, self._has_ended = self._has_ended, True
        return not has_ended and not self._delivery.recorded_call.was_abandoned

    def _raise_failure(self) -> None:
        if failure := self.result.get("failure"):
            raise _rebuilt(failure)


def _rebuilt(failure: Json) -> BaseException:
    """It is caught as its own class, and reads as it did, though it has no pool or connection inside."""
    kind: Any = ClassFinder(_rebuilt).find(str(failure["type"]))
    kind = kind if isinstance(kind, type) and issubclass(kind, Exception) else OSError
    message = str(failure["message"])
    fields = dict(failure["fields"]) | (
        {"reason": _rebuilt(failure["reason"])} if "reason" in failure else {}
    )
    namespace = {
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
        "__str__": lambda self: message,
        "__repr__": lambda self: failure.get("repr", f"{kind.__name__}({message!r})"),
        "__init__": lambda self: None,
    }
    error: BaseException = type(kind.__name__, (kind,), namespace | fields)()
    error.args = (message,)
    return error
