"""Find the calls of consequence in which a run departs from the good runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile
from math import inf

from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.divergence.departures.consequence import (
    Consequence,
    is_sure_write,
)
from context_time_machine.analysis.divergence.departures.counterparts import (
    LACKS_REPLIES,
    MOST_WEIGHED,
    ONLY_ORDER,
    Departure,
    counterpart,
    in_one_place,
    untaken,
)
from context_time_machine.analysis.divergence.departures.due_step import due_step
from context_time_machine.analysis.divergence.departures.matching import CallMatching
from context_time_machine.analysis.divergence.departures.sameness import subjects

# Of each sort. Later ones mostly follow from the first.
_MOST = 3

_DOUBTS = {
    Consequence.SURE: None,
    Consequence.UNKNOWN: "it is unknown whether the call changes anything",
    Consequence.UNLIKELY: "the call's result looks like that of a lookup",
}


class DepartureSearch:
    """What any good run did is acceptable, and only what all of them did can be omitted."""

    def __init__(self, matchings: Sequence[CallMatching]) -> None:
        """One for each good run, all with the same failed run."""
        self.matchings, self.run = matchings, matchings[0].ours

    def departures(self) -> Iterator[Departure]:
        """Those that surely matter come first. Each sort is in the order of the steps, with notes last."""
        sure = self._with_consequence(Consequence.SURE)
        yield from (departure for departure in sure if not departure.doubt)
        unknown = self._with_consequence(Consequence.UNKNOWN)
        yield from (departure for departure in [*sure, *unknown] if departure.doubt)
        if not (sure or unknown):
            yield from list(islice(self._reorderings(), 1)) or self._with_consequence(Consequence.UNLIKELY)

    def alternatives(
        self, action: ToolAction, besides: CallMatching
    ) -> list[tuple[CallMatching, ToolAction]]:
        """What the other good runs did in place of a wrong call."""
        found = (
            counterpart(action, [matching], set()) for matching in self.matchings if matching is not besides
        )
        return [(each.matching, each.theirs) for each in found if each.theirs and each.kind != "repeated"]

    def _with_consequence(self, consequence: Consequence) -> list[Departure]:
        wrong = (action for action in self._unmatched if self.run.consequence(action) is consequence)
        found: list[Departure] = []
        for action in sorted(wrong, key=lambda action: action.is_note)[:_MOST]:
            found.append(counterpart(action, self.matchings, {departure.theirs for departure in found}))
        answered = {departure.theirs for departure in found}
        missing = (
            action
            for action, *twins in self._missing()
            if self.matchings[0].theirs.consequence(action) is consequence
            and answered.isdisjoint([action, *twins])
        )
        # A wrong call that is too late to be listed may stand for the one that is missing.
        later = {a.name for a in self._unmatched if len(found) == _MOST and a.step > found[-1].step}
        omissions = [self._omission(action) for action in islice(missing, _MOST) if action.name not in later]
        if found and not _is_about_notes(found[0]):
            omissions = [self._placed_against(omission, found[0]) for omission in omissions]
        ordered = sorted([*found, *omissions], key=lambda each: (_is_about_notes(each), each.step))[:_MOST]
        doubt = _DOUBTS[consequence]
        return [replace(each, doubt=doubt or each.doubt, consequence=consequence) for each in ordered]

    @cached_property
    def _unmatched(self) -> list[ToolAction]:
        end = max(map(_end_of_what_is_known, self.matchings))
        shown = (action for action in self.run.actions if action.step <= end)
        return [a for a in shown if not any(a in matching.partners for matching in self.matchings)]

    def _missing(self) -> Iterator[list[ToolAction]]:
        """Each call that every good run made and this run did not, as each of them made it."""
        reached = inf
        if self.run.is_cut_short:
            pairs_made = self.matchings[0].partners.items()
            reached = max((theirs.step for ours, theirs in pairs_made if is_sure_write(ours)), default=0)
        for action in takewhile(lambda action: action.step < reached, untaken(self.matchings[0])):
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
        doubt = LACKS_REPLIES if self.run.may_lack_calls else None
        omitted = Departure(
            kind="omitted", step=step, agent=agent, ours=None, theirs=action, matching=matching, doubt=doubt
        )
        wanted = subjects(matching.theirs.values(action))
        failed = (
            a for a in self.run.actions if a.name == action.name and a not in matching.partners and a.failed
        )
        tries = [
            (attempt, list(matching.differences(attempt, action))) for attempt in islice(failed, MOST_WEIGHED)
        ]
        for attempt, differences in sorted(tries, key=lambda each: len(each[1])):
            if (
                not differences
                or wanted & subjects(self.run.values(attempt))
                or in_one_place(matching, attempt, action)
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
            and is_sure_write(ours)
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
                    doubt=ONLY_ORDER,
                )


def _is_about_notes(departure: Departure) -> bool:
    return all(call.is_note for call in (departure.ours, departure.theirs) if call)


def _end_of_what_is_known(matching: CallMatching) -> float:
    """Our last step that can be held against the good run, whose record may stop early."""
    if not matching.theirs.is_cut_short or any(untaken(matching)):
        return inf
    return max((action.step for action in matching.partners), default=0)


def _swaps(matching: CallMatching) -> Iterator[tuple[ToolAction, ToolAction]]:
    """Pairs of one agent's writes that the good run made the other way round, unless they are unrelated."""
    partners = matching.partners
    steps = [theirs.step for theirs in partners.values()]
    if steps == sorted(steps):
        return
    # By agent and subject, our write that the good run made last. "" stands for a write with no subject.
    latest: dict[tuple[str, str | None], ToolAction] = {}
    for action in filter(is_sure_write, partners):
        own = sorted(subjects(matching.ours.values(action)))
        for subject in [*own, ""] if own else [None]:
            early = latest.get((action.agent, subject))
            if early and early.step < action.step and partners[early].step > partners[action].step:
                yield early, action
        for subject in [*(own or [""]), None]:
            early = latest.get((action.agent, subject))
            if not early or partners[early].step < partners[action].step:
                latest[action.agent, subject] = action
