"""Run `blame` on a step as one part of a proof, and word the fork that applies its fix."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.findings import Repair, Suspect
from context_time_machine.common import command_lines
from context_time_machine.common.errors import BadInput
from context_time_machine.history.edits import Edit, flags_for
from context_time_machine.replay.callbacks import Confirm
from context_time_machine.replay.experiments.blame.differences import counterpart
from context_time_machine.replay.experiments.blame.run import BlameReport, BlameRun
from context_time_machine.replay.experiments.diagnose.options import ProofOptions
from context_time_machine.replay.experiments.diagnose.step_checks import StepCheck
from context_time_machine.replay.experiments.next_commands import next_command
from context_time_machine.replay.experiments.sampling.checks import Check
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler
from context_time_machine.replay.experiments.sampling.step_sampler import StepSampler
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.live.plan import DEFAULT_MAX_STEPS
from context_time_machine.replay.player.matching.ignore import IgnoreRules

NO_COMMAND = "No command can apply the fix to this record; `proof.edits` in --json has it."


class Blamed(NamedTuple):
    target: StepCheck
    report: BlameReport
    edits: list[Edit]


def repairs_of(suspects: Sequence[Suspect]) -> list[Repair]:
    """The best first, and each once."""
    found = (repair for suspect in suspects for finding in suspect.findings for repair in finding.repairs)
    return list({(repair.step, repr(list(repair.edits))): repair for repair in found}.values())


class Blamer:
    """Making one sends nothing."""

    def __init__(
        self,
        scheduler: Scheduler,
        session: Session,
        options: ProofOptions,
        goods: Sequence[Session],
        confirm: Confirm | None,
    ) -> None:
        self._scheduler, self._session, self._options = scheduler, session, options
        self._goods, self._confirm = goods, confirm

    def _sampler(self, step: int, check: Check) -> StepSampler:
        draft, options = Draft(self._session, step), self._options.for_one_step(check)
        draft.add(*options.edits)
        return StepSampler(self._scheduler, draft, options, self._confirm)

    def prepared(self, target: StepCheck, repairs: Sequence[Repair] = ()) -> BlameRun:
        """Raises BadInput if the step cannot be sent again."""
        good, good_step = target.good or next(iter(self._goods), None), target.good_step
        if good and good_step is None:
            with suppress(BadInput):
                good_step = counterpart(self._session, target.step, good)
        return BlameRun(
            self._sampler(target.step, target.check), good if good_step else None, good_step, repairs
        )

    def blame(self, target: StepCheck, search: BlameRun) -> Blamed:
        """Raises Halted."""
        self._scheduler.halted = None
        report = search.run()
        if self._scheduler.halted:
            raise self._scheduler.halted
        return Blamed(target, report, list(search.edits))

    def fork_command(self, step: int, edits: Sequence[Edit], *, is_direct: bool = False) -> str | None:
        options, flags = self._options, flags_for(edits)
        if flags is None:
            return None
        steps_left = sum(turn.turn_number >= step for turn in self._session.turns)
        most = options.for_forks(steps_left).max_steps
        flags += ["--max-steps", str(most)] * (most != DEFAULT_MAX_STEPS)
        program: list[str] = []
        if is_direct:
            flags.append("--direct")
        else:
            flags += ["--setup", options.setup] if options.setup else []
            flags += [word for path in options.current_paths for word in ("--current", path)]
            flags += [word for rule in IgnoreRules(options.ignore).spelled() for word in ("--ignore", rule)]
            flags += ["--allow-effects"] * options.allow_effects
            given = options.command or []
            program = command_lines.split(given) if isinstance(given, str) else list(map(str, given))
        # The cap was for samples, and a whole fork may need more.
        route = replace(options.for_one_step(Check()), max_calls=None)
        flags += ["--trust"] * options.trust
        return next_command(route, "fork", self._session, step, *flags, program=program)
