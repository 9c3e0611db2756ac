"""A call that no good run made, set beside the call that one of them made in its place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.divergence.departures.consequence import (
    Consequence,
    is_sure_write,
)
from context_time_machine.analysis.divergence.departures.matching import CallMatching
from context_time_machine.analysis.divergence.departures.sameness import differ_only_in_order, subjects
from context_time_machine.analysis.divergence.results import ArgumentDifference, DepartureKind

MOST_WEIGHED = 40
LACKS_REPLIES = "a record lacks some of the model's replies"
ONLY_ORDER = "only the order differs"
_SAME_RESULT = "both calls gave the same result"


@dataclass(frozen=True, kw_only=True)
class Departure:
    kind: DepartureKind
    step: int
    agent: str
    # For `repeated`, `theirs` is the good run's one such call. For `reordered`, it is the call
    # that the good run made first.
    ours: ToolAction | None
    theirs: ToolAction | None
    # With the good run that `theirs` is from.
    matching: CallMatching = field(repr=False)
    differences: Sequence[ArgumentDifference] = ()
    # Why it may not matter, as a clause.
    doubt: str | None = None
    consequence: Consequence = Consequence.SURE


def untaken(matching: CallMatching) -> Iterator[ToolAction]:
    """The good run's calls of consequence, or perhaps so, that this run did not make."""
    rest = (action for action in matching.theirs.actions if action not in matching.taken)
    return (action for action in rest if matching.theirs.consequence(action) > Consequence.NONE)


def counterpart(
    action: ToolAction, matchings: Sequence[CallMatching], used: set[ToolAction | None]
) -> Departure:
    """`used` are the good runs' calls that already stand beside another."""
    run = matchings[0].ours
    values = run.values(action)
    extra = Departure(
        kind="extra", step=action.step, agent=action.agent, ours=action, theirs=None, matching=matchings[0]
    )
    offers = [
        (m, other) for m in matchings for other in islice(untaken(m), MOST_WEIGHED) if other not in used
    ]
    related = {other for m, other in offers if subjects(values) & subjects(m.theirs.values(other))}
    alike = [
        (m, other, list(m.differences(action, other))) for m, other in offers if other.name == action.name
    ]
    for matching, other, differences in sorted(alike, key=lambda offer: len(offer[2])):
        if differences and (other in related or in_one_place(matching, action, other)):
            doubt = ONLY_ORDER if differ_only_in_order(values, matching.theirs.values(other)) else None
            if all(None in (each.value_a, each.value_b) for each in differences) and _have_one_result(
                action, other
            ):
                doubt = _SAME_RESULT
            changed = replace(extra, kind="changed", theirs=other, matching=matching)
            return replace(changed, differences=differences, doubt=doubt)
    for matching in matchings:
        for earlier, other in matching.partners.items():
            is_like = earlier.name == action.name and earlier.step <= action.step
            if is_like and run.values(earlier) == values and not other.failed:
                return replace(extra, kind="repeated", theirs=other, matching=matching)
    offers.sort(
        key=lambda o: (
            o[0].theirs.values(o[1]) != values,
            -o[0].theirs.consequence(o[1]),
            o[1] not in related,
        )
    )
    for matching, other in offers:
        weight = matching.theirs.consequence(other)
        is_comparable = other.name != action.name and Consequence.UNLIKELY < weight <= run.consequence(action)
        is_comparable &= other.is_note == action.is_note
        if is_comparable and in_one_place(matching, action, other):
            return replace(extra, kind="replaced", theirs=other, matching=matching)
    return replace(extra, doubt=LACKS_REPLIES) if any(m.theirs.may_lack_calls for m in matchings) else extra


def _have_one_result(a: ToolAction, b: ToolAction) -> bool:
    """A result that is shorter than the call, such as "ok", shows nothing."""
    return bool(a.result and b.result and a.result.text == b.result.text and len(a.result.text) > len(a.text))


def in_one_place(matching: CallMatching, a: ToolAction, b: ToolAction) -> bool:
    """No call that changes state, and that both runs made, comes before the one and after the other."""
    return not any(
        (ours.step - a.step) * (theirs.step - b.step) < 0 and ours.agent == a.agent and is_sure_write(ours)
        for ours, theirs in matching.partners.items()
    )
