"""`tm.rerun`: run the agent's code again, with every answer taken from a record."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

from context_time_machine.common.errors import BadInput, RerunMismatch
from context_time_machine.recorder.core.scope import Span, get_scope
from context_time_machine.records.format.layout import Directory
from context_time_machine.records.format.reader import Record
from context_time_machine.records.store.catalog import Reference, find
from context_time_machine.records.values.decoder import short_type
from context_time_machine.replay.launch.children.child_processes import ChildProcesses
from context_time_machine.replay.launch.restart import Command, Paths, Restart, require_traffic, restart
from context_time_machine.replay.player.block import PlayerBlock, PlayerSpan
from context_time_machine.replay.player.findings import Findings
from context_time_machine.replay.player.keys import placeholder_keys
from context_time_machine.replay.player.matching.ignore import Rules
from context_time_machine.replay.player.matching.mismatch import problem
from context_time_machine.replay.player.player import PlayerSettings
from context_time_machine.replay.player.report import RerunReport, report_on
from context_time_machine.replay.player.rerunner import Rerunner


def rerun(
    record: Reference,
    *,
    ignore: Rules = (),
    live_tools: bool = False,
    allow_hosts: Iterable[str] | str = (),
    allow_masks: bool = False,
    allow_effects: bool = False,
    in_place: bool = False,
    dir: Directory = None,
) -> "Rerun":
    """Answer the calls inside a `with` block from a record, or `run` the recorded program that way.

    `ignore` takes regular expressions, and JSON paths that start with `$.`, whose differences do not count.
    """
    settings = PlayerSettings.checked(ignore, live_tools, allow_hosts, allow_masks, allow_effects, in_place)
    return Rerun(Record(find(record, dir)), settings)


def _raise_if_undecided(findings: Findings) -> None:
    """A rerun that could not compare, as when an ignore rule runs out of time, has no verdict."""
    for each in findings["mismatches"]:
        if each["kind"] == "refused":
            raise BadInput(each["message"])


class Rerun(PlayerBlock["Rerun"]):
    """A block ends in `RerunMismatch` if the agent left the record, even if it caught the refusal."""

    _decorator = "@rerun"

    def __init__(self, record: Record, settings: PlayerSettings) -> None:
        super().__init__()
        require_traffic(record)
        self.report: RerunReport | None = None
        self._record = record
        self._settings = settings

    def run(
        self, command: Command = None, *, setup: str | None = None, current: Paths = (), trust: bool = False
    ) -> RerunReport:
        """Start the recorded command, or another, as `timemachine rerun` does."""
        return self.restart(Restart.of(command, setup, current, trust))

    def restart(self, how: Restart) -> RerunReport:
        findings, exit_code = restart(self._record, how, self._settings, None)
        if not findings["mismatches"] and (difference := self._ended_differently(findings, exit_code)):
            findings.add("mismatches", problem("ending", difference))
        self.report = report_on(self._record, findings, exit_code)
        _raise_if_undecided(findings)
        return self.report

    def _begin(self, default_name: str | None) -> tuple[Span, "Rerun"]:
        findings, keys, family = Findings(), ExitStack(), ChildProcesses(self._record)
        player = Rerunner(self._record, self._settings, findings)
        family.serve(player)
        span = PlayerSpan(player, get_scope(), partial(self._conclude, findings, keys, family))
        keys.enter_context(placeholder_keys(family.key_variables))
        return span, self

    def _conclude(
        self, findings: Findings, keys: ExitStack, family: ChildProcesses, error: BaseException | None
    ) -> None:
        keys.close()
        family.collect(findings)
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

    def _ended_differently(self, findings: Findings, exit_code: int) -> str | None:
        metadata = self._record.metadata
        if metadata.status not in ("completed", "failed"):
            return None
        if findings["ended"]:
            before, now = (metadata.error or {}).get("type"), findings["ended"][-1]
            endings = [f"raised {short_type(each)}" if each else "completed" for each in (now, before)]
            return None if endings[0] == endings[1] else "The block {}; in the record it {}.".format(*endings)
        if metadata.exit_code is None:
            is_same = bool(exit_code) == (metadata.status == "failed")
            return (
                None
                if is_same
                else f"The program's exit status is {exit_code}; the run had {metadata.status}."
            )
        if exit_code != metadata.exit_code:
            return f"The program's exit status is {exit_code}; in the record it is {metadata.exit_code}."
        return None
