"""Run the agent's code again, with every answer taken from a record."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from context_time_machine.common.errors import RerunMismatch
from context_time_machine.recorder.core.scope import Span, get_scope
from context_time_machine.records.format.metadata import Metadata
from context_time_machine.records.format.reader import Record
from context_time_machine.records.store.catalog import Reference, find
from context_time_machine.records.values.decoder import short_type
from context_time_machine.replay.callbacks import Callbacks, Confirm, Quote
from context_time_machine.replay.findings import Findings, problem
from context_time_machine.replay.launch.children.child_processes import ChildProcesses
from context_time_machine.replay.launch.restart import Program, require_traffic, restart
from context_time_machine.replay.options import Command, LaunchOptions, Paths, RerunOptions
from context_time_machine.replay.player.block import PlayerBlock, PlayerSpan
from context_time_machine.replay.player.keys import placeholder_keys
from context_time_machine.replay.player.report import RerunReport, report_on
from context_time_machine.replay.player.rerunner import Rerunner
from context_time_machine.replay.settings import PlayerSettings


@dataclass(frozen=True, kw_only=True)
class RerunRequest(RerunOptions):
    record: Reference

    def open(self) -> tuple[Record, PlayerSettings]:
        settings, record = self.player_settings(), Record(find(self.record, self.dir))
        require_traffic(record)
        return record, settings


@dataclass(frozen=True)
class RerunPlan:
    quote: Quote
    record: Record
    program: Program
    settings: PlayerSettings


def plan(request: RerunRequest, confirm: Confirm | None = None) -> RerunPlan:
    record, settings = request.open()
    return _plan(record, settings, request, confirm)


def run(plan: RerunPlan, callbacks: Callbacks) -> RerunReport:
    """It needs consent only if an option lets it change something."""
    if plan.quote.cautions:
        callbacks.require_consent(lambda: plan.quote)
    findings, exit_code = restart(plan.record, plan.program, plan.settings, callbacks)
    callbacks.raise_if_cancelled()
    difference = _ended_differently(plan.record.metadata, findings, exit_code)
    if difference and not findings.mismatches:
        findings.mismatches.add(problem("ending", difference))
    _raise_if_undecided(findings)
    return report_on(plan.record, findings, exit_code)


class Rerun(PlayerBlock["Rerun"]):
    """A block ends in `RerunMismatch` if the agent left the record, even if it caught the refusal."""

    _decorator = "@rerun"

    def __init__(self, request: RerunRequest, callbacks: Callbacks) -> None:
        super().__init__()
        self.report: RerunReport | None = None
        self._request, self._callbacks = request, callbacks
        self._record, self._settings = request.open()

    def run(
        self, command: Command = None, *, setup: str | None = None, current: Paths = (), trust: bool = False
    ) -> RerunReport:
        """Start the recorded command, or another, as `timemachine rerun` does."""
        request = replace(self._request, command=command, setup=setup, current=current, trust=trust)
        self.report = run(_plan(self._record, self._settings, request, None), self._callbacks)
        return self.report

    def _begin(self, default_name: str | None) -> tuple[Span, "Rerun"]:
        findings, keys, children = Findings(), ExitStack(), ChildProcesses(self._record)
        player = Rerunner(self._record, self._settings, findings)
        children.serve(player)
        span = PlayerSpan(player, get_scope(), partial(self._conclude, findings, keys, children))
        keys.enter_context(placeholder_keys(children.key_variables))
        return span, self

    def _conclude(
        self, findings: Findings, keys: ExitStack, children: ChildProcesses, error: BaseException | None
    ) -> None:
        keys.close()
        children.collect(findings)
        self.report = report = report_on(self._record, findings)
        _raise_if_undecided(findings)
        if report.matched or isinstance(error, KeyboardInterrupt):
            return
        # The agent's own failure is why the rest went unused.
        if error is not None and not report.mismatches:
            error.add_note(str(report))
            return
        mismatch = RerunMismatch(str(report))
        mismatch.report = report
        raise mismatch from error


def _plan(
    record: Record, settings: PlayerSettings, options: LaunchOptions, confirm: Confirm | None
) -> RerunPlan:
    program = Program.find(record, options, options.confirmer(confirm), may_hold_masks=True)
    cautions = {
        "The tools run for real.": settings.live_tools,
        f"Requests may reach {', '.join(settings.allow_hosts)}.": settings.allow_hosts,
        "It works in the real folder.": settings.in_place,
        "Effects outside the workspace happen again.": settings.allow_effects,
    }
    quote = Quote(
        what="a rerun, with every model call answered from the record",
        effects=program.describe(record.metadata),
        cautions=[caution for caution, applies in cautions.items() if applies],
    )
    return RerunPlan(quote, record, program, settings)


def _raise_if_undecided(findings: Findings) -> None:
    """A rerun that could not compare, as when an ignore rule runs out of time, has no verdict."""
    for mismatch in findings.mismatches:
        if mismatch["kind"] == "refused":
            raise findings.as_error(mismatch)


def _ended_differently(metadata: Metadata, findings: Findings, exit_code: int) -> str | None:
    if metadata.status not in ("completed", "failed"):
        return None
    if ending := findings.ended.value:
        before, now = (metadata.error or {}).get("type"), ending["raised"]
        endings = [f"raised {short_type(raised)}" if raised else "completed" for raised in (now, before)]
        return None if endings[0] == endings[1] else "The block {}; in the record it {}.".format(*endings)
    if metadata.exit_code is None:
        is_same = bool(exit_code) == (metadata.status == "failed")
        return (
            None if is_same else f"The program's exit status is {exit_code}; the run had {metadata.status}."
        )
    if exit_code != metadata.exit_code:
        return f"The program's exit status is {exit_code}; in the record it is {metadata.exit_code}."
    return None
