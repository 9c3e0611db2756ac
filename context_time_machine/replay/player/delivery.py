"""One recorded call on its way back to the agent: when it may end, and what if it never did."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic

from context_time_machine.common import jsonio
from context_time_machine.records.format.reader import Record
from context_time_machine.replay.findings import problem
from context_time_machine.replay.player.clock import Clock, pause
from context_time_machine.replay.player.completion_order import CompletionOrder
from context_time_machine.replay.player.files.served_files import ServedFiles
from context_time_machine.replay.player.recorded_calls import C
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets, masked_value_error
from context_time_machine.replay.player.tools.mask_writes import writer_of_result
from context_time_machine.replay.refusals import Refusals, Stopped

_GRACE_SECONDS = 3.0


@dataclass(frozen=True)
class RerunState:
    """What all the calls of one rerun share."""

    record: Record
    known_secrets: KnownSecrets
    order: CompletionOrder
    clock: Clock
    ended: threading.Event
    refuse: Refusals
    files: ServedFiles
    allows_masks: bool = False
    # For a child's record: when its parent's run ended, by which time the child had been killed.
    killed_by: float = 0


class Delivery(Generic[C]):
    def __init__(self, state: RerunState, recorded_call: C) -> None:
        self.state = state
        self.recorded_call = recorded_call
        self._was_cut_off = state.record.metadata.status in ("incomplete", "recording")

    def refuse_masks(self, served: bytes, find_writer: Callable[[], str | None]) -> None:
        """Raises if what is served lacks a secret, and `find_writer` names code that would write its mask."""
        state = self.state
        masks = [] if state.allows_masks else state.known_secrets.masks_in(served)
        if masks and (writer := find_writer()):
            raise state.refuse.of_error(
                masked_value_error(masks, writer), "mask", self.recorded_call.near_step
            )

    def revealed(self, result: Any) -> Any:
        """A tool's or an effect's, still encoded, with secrets in place of its masks."""
        state = self.state
        revealed = state.known_secrets.reveal_value(result)
        if state.known_secrets.has_handed_on_masks:
            self.refuse_masks(
                jsonio.dumps(revealed), lambda: writer_of_result(state.record, self.recorded_call)
            )
        return revealed

    def wait(self) -> None:
        """Returns once the call may end as it did."""
        if not self.recorded_call.was_abandoned:
            self.state.order.wait(self.recorded_call)
        if self._never_returned():
            time.sleep(self._seconds_to_live())
            # A thread that the run left behind is left behind again.
            if not self._was_cut_off and self.state.ended.wait(self._waited()[0] + _GRACE_SECONDS):
                raise Stopped
            raise self._no_answer()
        self.state.files.after(self.recorded_call)

    async def wait_async(self) -> None:
        if not self.recorded_call.was_abandoned:
            await self.state.order.wait_async(self.recorded_call)
        if self._never_returned():
            await pause(self._seconds_to_live())
            if self.recorded_call.call.end or not self._was_cut_off:
                await self.state.clock.await_cancellation(*self._waited())
            raise self._no_answer()
        self.state.files.after(self.recorded_call)

    def finish(self) -> None:
        self.state.order.finished(self.recorded_call)

    def read_too_far(self) -> BaseException:
        label = self.recorded_call.label
        text = f"The agent read more of {label} than it did in the record, which has no more of it."
        return self.state.refuse(problem("unfinished", text, self.recorded_call.near_step))

    def _seconds_to_live(self) -> float:
        """A child that was killed in this call waits to be killed again."""
        if self.recorded_call.call.end or not self._was_cut_off or not self.state.killed_by:
            return 0
        return max(0, self.state.killed_by - self.recorded_call.call.start.time) + 2 * _GRACE_SECONDS

    def _waited(self) -> tuple[float, float]:
        """How far into the call, and into the run, it was given up on."""
        call, metadata = self.recorded_call.call, self.state.record.metadata
        began = metadata.started.timestamp()
        moment = call.end.time if call.end else began + (metadata.duration or 0)
        return max(0, moment - call.start.time), moment - began

    def _never_returned(self) -> bool:
        end = self.recorded_call.call.end
        return end is None or (end.outcome == "cancelled" and "Cancel" in str((end.error or {}).get("type")))

    def _no_answer(self) -> BaseException:
        label = self.recorded_call.label
        if self.recorded_call.call.end:
            text = f"In the record {label} was cancelled, but this time the agent waited for it."
        else:
            text = f"The record ends before {label} did, so it has no answer; a fork can go on from there."
        return self.state.refuse(problem("unfinished", text, self.recorded_call.near_step))
