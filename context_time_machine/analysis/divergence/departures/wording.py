"""A departure in one sentence, and as plain data."""

from typing import NamedTuple

from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.divergence.canonical import canonical
from context_time_machine.analysis.divergence.departures.counterparts import Departure
from context_time_machine.analysis.divergence.results import Action, ArgumentDifference, ConsequentialAction
from context_time_machine.analysis.language.excerpts import around_the_change
from context_time_machine.common.wording import squeeze
from context_time_machine.providers.shapes import as_text

_LONGEST_ARGUMENTS, _LONGEST_VALUE = 90, 50
_DIFFERENCES_NAMED = 2


class RunNames(NamedTuple):
    ours: str
    theirs: str
    # For what all the good runs lack: "no good run".
    none: str | None = None


def describe(departure: Departure, names: RunNames) -> str:
    """With no capital and no full stop, unless a name has one."""
    doubt = f", though {departure.doubt}" if departure.doubt else ""
    return _what_happened(departure, names) + doubt


def call_in_words(action: ToolAction) -> str:
    return f"{action.name}({squeeze(as_text(action.arguments or None), _LONGEST_ARGUMENTS)})"


def as_result(departure: Departure) -> ConsequentialAction:
    ours, theirs = (
        Action(call.step, call.name, canonical(call.text) or "{}") if call else None
        for call in (departure.ours, departure.theirs)
    )
    return ConsequentialAction(
        kind=departure.kind,
        step=departure.step,
        agent=departure.agent,
        is_sure=departure.doubt is None,
        action_a=ours,
        action_b=theirs,
        differences=list(departure.differences),
    )


def _what_happened(departure: Departure, names: RunNames) -> str:
    ours, theirs, (we, they, none) = departure.ours, departure.theirs, names
    if theirs is None:
        assert ours is not None
        return f"{we} calls {call_in_words(ours)}, which {f'{none} does' if none else f'{they} does not'}"
    there = "" if theirs.step == departure.step else f" at its step {theirs.step}"
    if ours is None:
        return f"{we} does not call {call_in_words(theirs)}, which {they} does{there}"
    if departure.kind == "repeated":
        return f"{we} calls {call_in_words(ours)} again, more often than {they} does"
    if departure.kind == "reordered":
        return f"{we} calls {call_in_words(ours)} before {call_in_words(theirs)}, and {they} does so after"
    if departure.kind == "replaced":
        return f"{we} calls {call_in_words(ours)} where {they} calls {call_in_words(theirs)}{there}"
    if not departure.differences:
        return f"{we} calls {call_in_words(ours)} and it fails, while in {they} it succeeds{there}"
    named = departure.differences[:_DIFFERENCES_NAMED]
    own = " and ".join(
        f"{each.path or 'the input'} = {_contrast(each)[0]}" if each.value_a else f"no {each.path}"
        for each in named
    )
    other = " and ".join(_contrast(each)[1] for each in named)
    if len(named) > 1 and not any(each.value_b for each in named):
        other = "neither"
    more = len(departure.differences) - len(named)
    rest = f" ({more:,} more {'value differs' if more == 1 else 'values differ'})" if more else ""
    fails = " and it fails," if departure.kind == "failed" else ""
    return f"{we} calls {ours.name} with {own}{fails} where {they} has {other}{there}{rest}"


def _contrast(difference: ArgumentDifference) -> list[str]:
    wholes = difference.value_a or "", difference.value_b or "none"
    pieces = zip(wholes, around_the_change(*wholes, _LONGEST_VALUE), strict=True)
    return [
        "…" * (not whole.startswith(piece)) + squeeze(piece) + "…" * (not whole.endswith(piece))
        for whole, piece in pieces
    ]
