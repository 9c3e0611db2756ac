"""What the good runs did at the step where a run departs from them, as a check on a reply."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from context_time_machine.analysis.actions.arguments import parse_arguments
from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.divergence.departures.counterparts import Departure
from context_time_machine.analysis.divergence.departures.matching import CallMatching
from context_time_machine.analysis.divergence.departures.sameness import compared_values
from context_time_machine.analysis.divergence.departures.search import DepartureSearch
from context_time_machine.analysis.divergence.departures.wording import call_in_words

_GoodCall = tuple[CallMatching, ToolAction]


@dataclass(frozen=True, kw_only=True)
class ExpectedAction:
    # The failed run's step, and the good run's id and step.
    step: int
    record: str
    good_step: int | None
    # The good run's call. Both are None if it is enough not to make the failed run's call.
    name: str | None
    arguments: Any
    # What a reply should do: "call request_approval(…)".
    description: str
    # Any one of these will do.
    _wanted: list[_GoodCall] = field(repr=False, compare=False)
    # The tool that the failed run misused, and the calls of it that a good run had yet to make.
    _misused: str | None = field(repr=False, compare=False)
    _allowed: list[_GoodCall] = field(repr=False, compare=False)

    def is_met_by(self, calls: Iterable[tuple[str, Any]]) -> bool:
        """For a reply's calls, each a name with its arguments as data or as JSON text."""
        made = [(name, parse_arguments(given) if isinstance(given, str) else given) for name, given in calls]
        if any(call[0] == self._misused and not self._is_among(*call, self._allowed) for call in made):
            return False
        return not self._wanted or any(self._is_among(*call, self._wanted) for call in made)

    def _is_among(self, name: str, arguments: Any, good_calls: list[_GoodCall]) -> bool:
        values = compared_values(arguments)
        return any(
            good.name == name and m.sameness.agree(values, m.theirs.values(good), (self.step, good.step))
            for m, good in good_calls
        )


def expected_action(search: DepartureSearch, departure: Departure) -> ExpectedAction:
    ours = departure.ours
    theirs = None if departure.kind == "repeated" else departure.theirs
    wanted = [(departure.matching, theirs)] if theirs else []
    if ours and departure.kind in ("changed", "replaced"):
        wanted += search.alternatives(ours, besides=departure.matching)
    misused = ours.name if ours and departure.kind != "reordered" else None
    if theirs:
        description = f"call {call_in_words(theirs)}"
    else:
        assert ours is not None
        description = f"not call {call_in_words(ours)}"
    return ExpectedAction(
        step=departure.step,
        record=departure.matching.theirs.session.session_id,
        good_step=theirs.step if theirs else None,
        name=theirs.name if theirs else None,
        arguments=theirs.arguments if theirs else None,
        description=description,
        _wanted=wanted,
        _misused=misused,
        _allowed=[
            (matching, good)
            for matching in search.matchings
            for good in matching.theirs.actions
            if good.name == misused and not good.failed and not _was_made(matching, good, departure.step)
        ],
    )


def _was_made(matching: CallMatching, good: ToolAction, before: int) -> bool:
    return good in matching.taken and matching.taken[good].step < before
