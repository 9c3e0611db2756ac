"""Find the calls of consequence in which a run departs from the good runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.divergence.departures.matching import CallMatching
from context_time_machine.analysis.divergence.departures.placing import due_step
from context_time_machine.analysis.divergence.departures.sameness import differ_only_in_order, subjects
from context_time_machine.analysis.divergence.results import ArgumentDifference, DepartureKind

# Of each sort. Later ones mostly follow from the first.
_MOST = 3
_MOST_WEIGHED = 40

UNKNOWN_EFFECT = "it is unknown whether the call changes anything"
_LACKS_CALLS = "a record lacks some of the model's replies"
_ORDER = "only the order differs"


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


def consequence_of(action: ToolAction) -> bool | None:
    """Whether it changed anything. A command may do part of its work and then fail."""
    effect = action.effect
    if effect.changes is False or not action.failed or effect.basis == "record":
        return effect.changes
    return None if effect.changes and effect.basis == "command" else False


class DepartureSearch:
    """What any good run did is acceptable, and only what all of them did can be omitted."""

    def __init__(self, matchings: Sequence[CallMatching]) -> None:
        """One for each good run, all with the same failed run."""
        self.matchings, self.run = matchings, matchings[0].ours

    @cached_property
    def departures(self) -> list[Departure]:
        """Those that surely matter come first, and each sort is in the order of the steps."""
        found = [*self._with_consequence(True), *self._with_consequence(None)]
        found.sort(key=lambda departure: departure.doubt is not None)
        return found or list(islice(self._reorderings(), 1))

    def alternatives(
        self, action: ToolAction, besides: CallMatching
    ) -> list[tuple[CallMatching, ToolAction]]:
        """What the other good runs did in place of a wrong call."""
        found = (
            _counterpart(action, [matching], set()) for matching in self.matchings if matching is not besides
        )
        return [(each.matching, each.theirs) for each in found if each.theirs and each.kind != "repeated"]

    def _with_consequence(self, consequence: bool | None) -> list[Departure]:
        wrong = (action for action in self._unmatched if consequence_of(action) is consequence)
        found: list[Departure] = []
        for action in islice(wrong, _MOST):
            found.append(_counterpart(action, self.matchings, {departure.theirs for departure in found}))
        answered = {departure.theirs for departure in found}
        missing = (
            action
            for action, *twins in self._missing()
            if consequence_of(action) is consequence and answered.isdisjoint([action, *twins])
        )
        omissions = [self._omission(action) for action in islice(missing, _MOST)]
        if len(found) == _MOST:
            # A wrong call that is too late to be listed may stand for the one that is missing.
            later = {action.name for action in self._unmatched if action.step > found[-1].step}
            omissions = [each for each in omissions if each.theirs and each.theirs.name not in later]
        if found:
            omissions = [self._placed_against(omission, found[0]) for omission in omissions]
        ordered = sorted([*found, *omissions], key=lambda departure: departure.step)[:_MOST]
        doubt = UNKNOWN_EFFECT if consequence is None else None
        return [replace(departure, doubt=doubt or departure.doubt) for departure in ordered]

    @cached_property
    def _unmatched(self) -> list[ToolAction]:
        return [a for a in self.run.actions if not any(a in matching.partners for matching in self.matchings)]

    def _missing(self) -> Iterator[list[ToolAction]]:
        """Each call that every good run made and this run did not, as each of them made it."""
        for action in _untaken(self.matchings[0]):
            pairs = zip(self._among_goods, self.matchings[1:], strict=True)
            twins = [
                twin for among, m in pairs if (twin := among.partners.get(action)) and twin not in m.taken
            ]
            if len(twins) == len(self._among_goods):
                yield [action, *twins]

    @cached_property
    def _among_goods(self) -> list[CallMatching]:
        return [CallMatching(self.matchings[0].theirs, other.theirs) for other in self.matchings[1:]]

    def _omission(self, action: ToolAction) -> Departure:
        matching = self.matchings[0]
        step, agent = due_step(matching, action)
        doubt = _LACKS_CALLS if self.run.may_lack_calls else None
        omitted = Departure(
            kind="omitted", step=step, agent=agent, ours=None, theirs=action, matching=matching, doubt=doubt
        )
        wanted = subjects(matching.theirs.values(action))
        failed = (
            a for a in self.run.actions if a.name == action.name and a not in matching.partners and a.failed
        )
        tries = [
            (attempt, list(matching.differences(attempt, action)))
            for attempt in islice(failed, _MOST_WEIGHED)
        ]
        for attempt, differences in sorted(tries, key=lambda each: len(each[1])):
            if (
                not differences
                or wanted & subjects(self.run.values(attempt))
                or _in_one_place(matching, attempt, action)
            ):
                tried = replace(omitted, kind="failed", step=attempt.step, agent=attempt.agent, ours=attempt)
                return replace(tried, differences=differences, doubt=None)
        return omitted

    def _placed_against(self, omission: Departure, wrong: Departure) -> Departure:
        """Until a run goes on to a later call of consequence, it may yet make the one that is due."""
        assert omission.theirs is not None
        has_gone_on = any(
            omission.step <= ours.step < wrong.step
            and theirs.step > omission.theirs.step
            and consequence_of(ours)
            for ours, theirs in omission.matching.partners.items()
        )
        if has_gone_on or omission.step >= wrong.step:
            return omission
        return (
            replace(omission, step=wrong.step, agent=wrong.agent) if omission.kind == "omitted" else omission
        )

    def _reorderings(self) -> Iterator[Departure]:
        first, *others = self.matchings
        for early, late in _swaps(first):
            pairs = [(m.partners.get(early), m.partners.get(late)) for m in others]
            if all(one and other and other.step < one.step for one, other in pairs):
                yield Departure(
                    kind="reordered",
                    step=early.step,
                    agent=early.agent,
                    ours=early,
                    theirs=first.partners[late],
                    matching=first,
                    doubt=_ORDER,
                )


def _untaken(matching: CallMatching) -> Iterator[ToolAction]:
    """The good run's calls of consequence, or perhaps so, that this run did not make."""
    rest = (action for action in matching.theirs.actions if action not in matching.taken)
    return (action for action in rest if consequence_of(action) is not False)


def _counterpart(
    action: ToolAction, matchings: Sequence[CallMatching], used: set[ToolAction | None]
) -> Departure:
    """A call that no good run made, with the call that one of them made in its place, if there is one."""
    run = matchings[0].ours
    values = run.values(action)
    extra = Departure(
        kind="extra", step=action.step, agent=action.agent, ours=action, theirs=None, matching=matchings[0]
    )
    offers = [
        (m, other) for m in matchings for other in islice(_untaken(m), _MOST_WEIGHED) if other not in used
    ]
    related = {other for m, other in offers if subjects(values) & subjects(m.theirs.values(other))}
    alike = [
        (m, other, list(m.differences(action, other))) for m, other in offers if other.name == action.name
    ]
    for matching, other, differences in sorted(alike, key=lambda offer: len(offer[2])):
        if differences and (other in related or _in_one_place(matching, action, other)):
            doubt = _ORDER if differ_only_in_order(values, matching.theirs.values(other)) else None
            changed = replace(extra, kind="changed", theirs=other, matching=matching)
            return replace(changed, differences=differences, doubt=doubt)
    for matching in matchings:
        for earlier, other in matching.partners.items():
            is_like = earlier.name == action.name and earlier.step <= action.step
            if is_like and run.values(earlier) == values and not other.failed:
                return replace(extra, kind="repeated", theirs=other, matching=matching)
    offers.sort(key=lambda offer: (not consequence_of(offer[1]), offer[1] not in related))
    for matching, other in offers:
        is_comparable = other.name != action.name and (consequence_of(action) or not consequence_of(other))
        if is_comparable and _in_one_place(matching, action, other):
            return replace(extra, kind="replaced", theirs=other, matching=matching)
    return replace(extra, doubt=_LACKS_CALLS) if any(m.theirs.may_lack_calls for m in matchings) else extra


def _in_one_place(matching: CallMatching, a: ToolAction, b: ToolAction) -> bool:
    """No call that changes state, and that both runs made, comes before the one and after the other."""
    return not any(
        (ours.step - a.step) * (theirs.step - b.step) < 0 and ours.agent == a.agent and consequence_of(ours)
        for ours, theirs in matching.partners.items()
    )


def _swaps(matching: CallMatching) -> Iterator[tuple[ToolAction, ToolAction]]:
    """Pairs of one agent's writes that the good run made the other way round, unless they are unrelated."""
    partners = matching.partners
    steps = [theirs.step for theirs in partners.values()]
    if steps == sorted(steps):
        return
    # By agent and subject, our write that the good run made last. "" stands for a write with no subject.
    latest: dict[tuple[str, str | None], ToolAction] = {}
    for action in filter(consequence_of, partners):
        own = sorted(subjects(matching.ours.values(action)))
        for subject in [*own, ""] if own else [None]:
            early = latest.get((action.agent, subject))
            if early and early.step < action.step and partners[early].step > partners[action].step:
                yield early, action
        for subject in [*(own or [""]), None]:
            early = latest.get((action.agent, subject))
            if not early or partners[early].step < partners[action].step:
                latest[action.agent, subject] = action
