"""The record that a fork writes."""

import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from context_time_machine.errors import BadInput
from context_time_machine.recorder.recording import Options, Recording
from context_time_machine.records.redaction import compile_patterns
from context_time_machine.records.writer import RecordWriter
from context_time_machine.replay.forking.plan import CostLimit, Plan
from context_time_machine.replay.forking.point import ForkPoint
from context_time_machine.replay.forking.prefix import PrefixCopier
from context_time_machine.replay.playback.findings import Findings
from context_time_machine.replay.playback.vault import Vault
from context_time_machine.replay.wording import plural

_TOKENS = ("input_tokens", "output_tokens")
_GROWTH = 1.25


class BranchRecord:
    def __init__(
        self, plan: Plan, point: ForkPoint, options: Options, vault: Vault, findings: Findings
    ) -> None:
        vault.patterns = [*vault.patterns, *compile_patterns(plan.redact)]
        self.recording = recording = Recording(options, redactor=vault)
        self._findings = findings
        self._plan = plan
        counts = [cue.call.end.fields.get("usage") for cue in point.served if cue.call.end]
        self._served = [sum(each[name] for each in counts if each) for name in _TOKENS]
        self._calls = count(1)
        self._cost = self._dearest_step = 0.0
        parent = point.bodies.record
        recording.next_call = count(max([*parent.calls, *parent.system_calls]) + 1).__next__
        recording.open()
        if not recording.is_open:
            recording.close()
            raise BadInput(f"cannot write the fork's record in {plan.root}; choose another folder with --dir")
        if parent.metadata.mask_key != vault.fingerprint(""):
            recording.write(_mark_mixed_masks)
        self.prefix = PrefixCopier(point, recording)
        findings.add("record", str(recording.path))
        if plan.announce_to:
            with suppress(OSError):
                Path(plan.announce_to).write_text(recording.path.name)

    @property
    def has_spent(self) -> bool:
        return bool(self._findings["live"])

    def begin_spending(self) -> None:
        if not self.has_spent:
            self._findings.add("live", True)

    def allows_another(self, live_steps: int) -> bool:
        """Whether one more step is within the limits. If not, the record says which it met."""
        if live_steps >= self._plan.max_steps:
            limit = plural(self._plan.max_steps, "live step")
            self.note_stop(f"The fork stopped at its limit of {limit}; --max-steps raises it.")
        elif live_steps and self._plan.cost_limit and not self._can_afford(self._plan.cost_limit, live_steps):
            self.note_stop("The fork stopped before it could pass --max-cost.")
        return not self._findings["stopped"]

    def allows_call(self) -> bool:
        """Ask once before each request for a reply, an SDK's retries included."""
        if self._plan.max_calls is not None and next(self._calls) > self._plan.max_calls:
            self.note_stop("The fork stopped at --max-calls.")
        return not self._findings["stopped"]

    def _can_afford(self, limit: CostLimit, live_steps: int) -> bool:
        totals: list[int] = []
        self.recording.write(
            lambda writer: totals.extend(getattr(writer.metadata.totals, name) for name in _TOKENS)
        )
        read, written = (
            total - served for total, served in zip(totals or self._served, self._served, strict=True)
        )
        cost = (
            read * limit.input_token + written * limit.output_token if read > 0 else live_steps * limit.step
        )
        self._dearest_step, self._cost = max(self._dearest_step, cost - self._cost), cost
        # The next request repeats the last, and adds to it.
        return cost + _GROWTH * self._dearest_step <= limit.most

    def note_stop(self, reason: str) -> None:
        if not self._findings["stopped"]:
            self._findings.add("stopped", self.recording.redactor.mask(reason))
            self.recording.note("stopped", reason)

    def close(self, error: BaseException | None) -> None:
        """A fork in which nothing ran for real holds nothing that its parent does not, and is removed."""
        if self.has_spent:
            self.prefix.copy_up_to()
        self.recording.close(error)
        if not self.has_spent:
            shutil.rmtree(self.recording.path, ignore_errors=True)


def _mark_mixed_masks(writer: RecordWriter) -> None:
    writer.metadata.mask_key = ""
    writer.save_metadata()
