"""Checks on one step's reply, which is all that `blame` can sample. A check on the outcome is not one."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.expected_action import ExpectedAction
from context_time_machine.common import command_lines
from context_time_machine.common.wording import some_of, squeeze
from context_time_machine.replay.experiments.diagnose.outcome import OutcomeScope
from context_time_machine.replay.experiments.sampling.checks import Check, Reply, reply_of

_TOOL_FLAGS = {"--expect-tool", "--expect-not-tool"}
# The share of the passing forks that must have done a thing for it to be asked of a reply.
_MOST = 0.8
_LONGEST_TRAIT = 80


class StepCheck(NamedTuple):
    step: int
    check: Check
    # It completes "The reply should".
    description: str
    good: Session | None = None
    good_step: int | None = None
    is_only_negative: bool = False


class _Trait(NamedTuple):
    """A call to a tool, one of its arguments, or a word. The lower its `rank`, the more it says."""

    rank: int
    text: str


def from_good_runs(expected: ExpectedAction | None, goods: Sequence[Session]) -> StepCheck | None:
    if expected is None:
        return None

    def acts_as_the_good_run(reply: Reply) -> bool:
        return bool(reply.spoken.strip()) and expected.is_met_by(reply.tool_calls)

    good = next(good for good in goods if good.session_id == expected.record)
    return StepCheck(
        expected.step,
        Check(acts_as_the_good_run),
        expected.description,
        good,
        expected.good_step,
        expected.name is None,
    )


def from_forks(step: int, recorded: Reply, passing: Sequence[Reply]) -> StepCheck | None:
    """What nearly all the forks that passed did there, and the recorded run did not. Or else the reverse."""
    ours, counts = (
        set(_traits(recorded)),
        Counter(trait for reply in passing for trait in set(_traits(reply))),
    )
    needed = {trait for trait, count in counts.items() if count >= _MOST * len(passing)} - ours
    shunned = {trait for trait in ours if counts[trait] <= (1 - _MOST) * len(passing)}
    if not passing or not needed | shunned:
        return None
    rank = min(trait.rank for trait in needed | shunned)
    needed, shunned = ({trait for trait in traits if trait.rank == rank} for traits in (needed, shunned))
    shunned = set() if needed else shunned

    def acts_as_the_forks_that_passed(reply: Reply) -> bool:
        traits = set(_traits(reply))
        return bool(traits) and needed <= traits and shunned.isdisjoint(traits)

    listed = some_of(sorted(squeeze(trait.text, _LONGEST_TRAIT) for trait in needed or shunned))
    verb = "say" if rank == 2 else "call"
    return StepCheck(step, Check(acts_as_the_forks_that_passed), f"{'' if needed else 'not '}{verb} {listed}")


def from_the_outcome(scope: OutcomeScope, check: Check, step: int) -> StepCheck | None:
    """The user's own check, if this one reply can decide it: the last one, or any for a check on tools."""
    kinds, turn = set(check.flags[::2]), scope.session.turn(step)
    if check.commands or (step != scope.ending.turn_number and not kinds <= _TOOL_FLAGS):
        return None
    earlier = scope.calls_before(step) if kinds & {*_TOOL_FLAGS, "--check"} else []

    def meets_the_check(reply: Reply) -> bool:
        whole = Reply.read(turn.api, reply.response)
        whole.tool_calls = [*earlier, *reply.tool_calls]
        return bool(reply.spoken.strip()) and check.passes(whole)

    judge = check.judge.keywords if check.judge else {}
    own = Check(meets_the_check, expect_that=check.statements, **judge) if earlier else check
    is_too_late = any(call.name in shunned_tools(check) for call in earlier)
    if is_too_late or (not check.statements and own.passes(reply_of(turn))):
        return None
    return StepCheck(
        step, own, f"meet {command_lines.join(check.flags)}", is_only_negative=check.is_only_negative
    )


def shunned_tools(check: Check) -> list[str]:
    return [name for flag, name in pairwise(check.flags) if flag == "--expect-not-tool"]


def acting_otherwise(scope: OutcomeScope, step: int) -> StepCheck | None:
    """With no idea of the right action, any new one is worth a fork. A removal easily revives an old one."""
    recorded = reply_of(scope.session.turn(step)).tool_calls
    made = [*scope.calls_before(step), *recorded]

    def acts_otherwise(reply: Reply) -> bool:
        return any(call not in made for call in reply.tool_calls)

    return StepCheck(step, Check(acts_otherwise), "make a call that the run had not") if recorded else None


def repeats(reply: Reply, recorded: Reply) -> bool:
    """The words beside a tool call change nothing."""
    return reply.tool_calls == recorded.tool_calls if recorded.tool_calls else reply.spoken == recorded.spoken


def _traits(reply: Reply) -> Iterator[_Trait]:
    for name, arguments in reply.tool_calls:
        yield _Trait(0, name)
        for key, value in arguments.items() if isinstance(arguments, dict) else [("input", arguments)]:
            yield _Trait(1, f"{name} with {key}={json.dumps(value, ensure_ascii=False, sort_keys=True)}")
    if not reply.tool_calls:
        yield from (_Trait(2, f'"{word}"') for word in re.findall(r"\w+", reply.text.casefold()))


def reads_no_words(check: Check) -> bool:
    return set(check.flags[::2]) <= {*_TOOL_FLAGS, "--verify"}
