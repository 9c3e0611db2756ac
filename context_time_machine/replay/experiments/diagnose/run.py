"""Plan the experiments that a record allows, and run them on one scheduler."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.expected_action import ExpectedAction
from context_time_machine.analysis.suspects.findings import Suspect
from context_time_machine.common.errors import BadInput
from context_time_machine.common.wording import plural
from context_time_machine.replay.callbacks import Confirm, Quote
from context_time_machine.replay.containment.system.starters import may_have_a_sandbox
from context_time_machine.replay.experiments.compare.fork_sampler import children_of
from context_time_machine.replay.experiments.compare.last_replies import depth_in_tools
from context_time_machine.replay.experiments.diagnose import step_checks
from context_time_machine.replay.experiments.diagnose.blaming import Blamer, repairs_of
from context_time_machine.replay.experiments.diagnose.effects import outside_effects
from context_time_machine.replay.experiments.diagnose.forks import ForkPools
from context_time_machine.replay.experiments.diagnose.options import ProofOptions
from context_time_machine.replay.experiments.diagnose.outcome import OutcomeScope, outcome_reply
from context_time_machine.replay.experiments.diagnose.result import Proof
from context_time_machine.replay.experiments.diagnose.single_steps import SingleStepProof
from context_time_machine.replay.experiments.diagnose.whole_runs import WholeRunProof
from context_time_machine.replay.experiments.judge.checker import Checker
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler
from context_time_machine.replay.experiments.sampling.spending import (
    about_other_languages,
    total_cost,
)

# The forks of a usual search: for each halving of the steps, and to confirm. Then the calls of `blame`.
_FORKS_TO_HALVE, _FORKS_TO_CONFIRM, _CALLS_TO_BLAME = 4, 24, 40


class ProofRun:
    """Making one sends nothing. It raises BadInput if no experiment can be run."""

    def __init__(
        self,
        scheduler: Scheduler,
        session: Session,
        options: ProofOptions,
        suspects: Sequence[Suspect],
        goods: Sequence[Session],
        expected: ExpectedAction | None,
        confirm: Confirm | None,
    ) -> None:
        self._scheduler, self._session, self._options = scheduler, session, options
        check, good_action = options.check, step_checks.from_good_runs(expected, goods)
        if not check and good_action is None:
            raise BadInput(
                "there is no check on the outcome, and no action of a good run to take for one",
                hint="give a check such as --expect TEXT or --expect-tool NAME",
            )
        self._scope = scope = _scope_for(session, options, suspects)
        self._notes = list(self._about_the_outcome())
        blamer = Blamer(scheduler, session, options, goods, confirm)
        steps, why_not = self._steps_to_fork()
        self._way: WholeRunProof | SingleStepProof
        if steps:
            forks = ForkPools(scheduler, scope, options, confirm)
            self._notes += [f"No step before {steps[0]} is forked: {why_not}."] if why_not else []
            self._way = WholeRunProof(forks, blamer, options, steps, good_action)
            self._quote = self._quote_of_forks(forks, steps)
        else:
            if check.commands:
                raise BadInput(
                    f"--verify judges the files that forks leave, and there can be none: {why_not}"
                )
            checker = Checker(scheduler, check, session, options, confirm)
            self._way = SingleStepProof(blamer, checker, scope, options, suspects, good_action, why_not)
            self._quote = self._way.quote()

    def quote(self) -> Quote:
        budget = self._scheduler.budget
        cautions = [*self._notes, *self._quote.cautions]
        return replace(self._quote, max_calls=budget.max_calls, max_cost=budget.max_cost, cautions=cautions)

    def run(self, suspects: Sequence[Suspect]) -> Proof:
        """Inside the scheduler's `running`. The suspects may have changed since the quote."""
        proof, account = self._way.run(suspects), self._scheduler.account
        notes = [*self._notes, *proof.notes]
        if (halted := self._scheduler.halted) and "--max-" in str(halted) and not account.calls:
            notes.insert(0, "Not even the next sample fits under the cap, so it must be raised to go on.")
        return replace(proof, notes=list(dict.fromkeys(notes)))

    def _steps_to_fork(self) -> tuple[list[int], str | None]:
        """With why the others, or all, may not be."""
        session, options = self._session, self._options
        if not options.check:
            return [], None
        if not options.forks_whole_runs(session):
            is_asked = options.direct or options.provider
            return (
                [],
                "--direct and --provider start no program"
                if is_asked
                else "the record has no command to start",
            )
        turns = [turn for turn in session.turns if turn.turn_number >= self._scope.since]
        effects = () if options.allow_effects else outside_effects([session, *children_of(session)])
        effect = max(effects, default=None)
        steps = [turn.turn_number for turn in turns if not effect or turn.timestamp.timestamp() > effect.time]
        if effect is None or len(steps) == len(turns):
            return steps, None
        return steps, (
            f"each fork would repeat an effect outside the workspace ({effect.description}), which only "
            "--allow-effects permits"
        )

    def _quote_of_forks(self, forks: ForkPools, steps: list[int]) -> Quote:
        """As if every fork began halfway."""
        first, middle = (forks.subject(step, "quote") for step in (steps[0], steps[len(steps) // 2]))
        count = _FORKS_TO_CONFIRM + (0 if self._scope.since else _FORKS_TO_HALVE * len(steps).bit_length())
        calls, cost = middle.estimate.calls_and_cost()
        one_call = cost and cost / max(1, calls)
        last = forks.subject(steps[-1], "quote")
        where = "a private copy of the workspace"
        limits = _about_effects(self._options.allow_effects)
        # The first step's cautions say what may happen again, which the sentence on effects settles.
        about_forks = [*first.cautions, *last.cautions] if self._options.allow_effects else last.cautions
        cautions = dict.fromkeys([*about_forks, *about_other_languages(self._session)])
        quote = Quote(
            what=f"about {plural(count, 'fork')} to find the decisive step, and a search for its cause",
            calls=min(count * calls + _CALLS_TO_BLAME, self._scheduler.budget.max_calls or 10**9),
            is_exact=False,
            where=middle.estimate.model,
            cost=total_cost([cost and cost * count, one_call and one_call * _CALLS_TO_BLAME]),
            effects=f"Each fork starts the agent again and runs its tools for real in {where}. {limits}",
            cautions=list(cautions),
        )
        return forks.checker.added_to(quote, count)

    def _about_the_outcome(self) -> Iterator[str]:
        scope, session, check = self._scope, self._session, self._options.check
        if scope.since:
            yield f"Earlier calls meet the check, so only those from step {scope.since} on are counted."
        speakers = {turn.agent_name for turn in session.turns if not depth_in_tools(session, turn)}
        if len(speakers) > 1 and scope.agent is None and not step_checks.reads_no_words(check):
            ending = scope.ending
            yield (
                f"The check reads the last reply, of {ending.agent_name} at step {ending.turn_number}; "
                "--agent NAME picks another agent's."
            )
        yield from check.about_tools(_offered(session)) if "--expect-tool" in check.flags else ()


def _about_effects(are_allowed: bool) -> str:
    if are_allowed:
        return "Effects outside it are allowed, and happen again in every fork."
    blocked = (
        "Other requests and connections are blocked, and so are writes outside it"
        if may_have_a_sandbox()
        else "There is no system sandbox, so native code is not watched. Python code is kept from other "
        "requests and connections, from starting other programs, and from writes outside it"
    )
    return (
        "Calls to a model's provider and HTTP reads (GET) from Python are really sent. "
        f"{blocked}, except in temporary folders and caches."
    )


def _offered(session: Session) -> set[str]:
    return {tool.name for turn in session.turns for tool in turn.tools}


def _scope_for(session: Session, options: ProofOptions, suspects: Sequence[Suspect]) -> OutcomeScope:
    """An agent that serves many requests may call the expected tool for one, and fail to for the last.

    Most runs that went well look like that too, so a suspect must point at the last request.
    """
    whole, check = OutcomeScope.of(session, options.agent), options.check
    if "--expect-tool" not in check.flags or check.commands:
        return whole
    last = replace(whole, since=whole.last_request_begins())
    is_suspected = any(
        suspect.step >= last.since and (suspect.stands_out or repairs_of([suspect])) for suspect in suspects
    )
    passes_whole, passes_last = (check.passes(outcome_reply(scope.recorded())) for scope in (whole, last))
    return last if is_suspected and passes_whole and not passes_last else whole
