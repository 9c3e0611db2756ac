"""Compare a failed run with runs that passed, by what each of them did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from context_time_machine.analysis.actions.calls import ToolAction
from context_time_machine.analysis.divergence.departures.consequence import Consequence
from context_time_machine.analysis.divergence.departures.counterparts import Departure
from context_time_machine.analysis.divergence.departures.free_text import rival_values
from context_time_machine.analysis.divergence.departures.matching import ActingRun, CallMatching
from context_time_machine.analysis.divergence.departures.outputs import (
    answers_differ,
    different_results,
    final_answer,
)
from context_time_machine.analysis.divergence.departures.same_task import is_same_task
from context_time_machine.analysis.divergence.departures.search import DepartureSearch
from context_time_machine.analysis.divergence.departures.wording import RunNames, call_in_words, describe
from context_time_machine.analysis.language.excerpts import around_the_change, opening
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.suspects.departure_trace import (
    DepartureTrace,
    result_repair,
    trace_departure,
)
from context_time_machine.analysis.suspects.expected_action import ExpectedAction, expected_action
from context_time_machine.analysis.suspects.findings import Evidence, Finding
from context_time_machine.analysis.suspects.quotes import from_result, result_label
from context_time_machine.common.errors import BadInput
from context_time_machine.common.wording import squeeze

_FIRST, _FIRST_IN_DOUBT, _OUTPUT, _LATER, _UNRELATED = 0.95, 0.82, 0.6, 0.45, 0.3
_MOST_LISTED = 3
_KINDS = {
    "changed": "different_arguments",
    "replaced": "different_action",
    "extra": "extra_action",
    "repeated": "repeated_action",
    "omitted": "omitted_action",
    "failed": "failed_action",
    "reordered": "reordered_actions",
}


@dataclass(frozen=True)
class GoodRunComparison:
    # The strongest first.
    findings: list[Finding]
    notes: list[str]
    # None if no call of consequence differs, or if a reply's tool calls cannot show the difference.
    expected: ExpectedAction | None = None


def against(session: Session, goods: Sequence[Session]) -> GoodRunComparison:
    for good in goods:
        if not good.turns:
            raise BadInput(f"the good run {good.name} has no steps", hint="name a run that called a model")
    others = [good for good in goods if not _is_itself(session, good)]
    notes = ["The run was given as its own good run, which shows nothing."] * (len(others) < len(goods))
    if not others or not session.turns:
        return GoodRunComparison([], notes)
    run = ActingRun(session)
    matchings = [CallMatching(run, ActingRun(good)) for good in others]
    related = list(filter(is_same_task, matchings))
    notes += _cautions(matchings, related)
    search = DepartureSearch(related or matchings)
    departures = list(islice(search.departures(), _MOST_LISTED))
    if not departures or departures[0].consequence is Consequence.UNLIKELY:
        findings = [*_answer_findings(search.matchings), *islice(_result_findings(search.matchings), 1)]
        findings += [_finding(search, departure, _LATER) for departure in departures[:1]]
        notes += _agreement(search.matchings)
        return GoodRunComparison(findings if related else [], notes)
    first, *later = departures
    if not related:
        return GoodRunComparison([_finding(search, first, _UNRELATED)], notes)
    findings = [_finding(search, first, _FIRST_IN_DOUBT if first.doubt else _FIRST, trace_departure(first))]
    findings += [_finding(search, departure, _LATER) for departure in later]
    expected = expected_action(search, first)
    if not all(call.is_in_reply for call in (first.ours, first.theirs) if call):
        notes.append(
            "This agent's actions are not tool calls in its replies, so they cannot serve as a check."
        )
    elif expected.is_met_by((call.name, call.arguments) for call in run.actions if call.step == first.step):
        notes.append(
            f"At step {first.step} the model made the good run's call, so that cannot serve as a check."
        )
    else:
        return GoodRunComparison(findings, notes, expected)
    return GoodRunComparison(findings, notes)


def _is_itself(session: Session, good: Session) -> bool:
    return good.record is session.record or (good.session_id, good.path) == (session.session_id, session.path)


def _cautions(matchings: Sequence[CallMatching], related: list[CallMatching]) -> Iterator[str]:
    if matchings[0].ours.is_cut_short:
        yield "The record stops before the run's end, so what the run would have done next is unknown."
    for matching in matchings:
        good = matching.theirs.session
        name = repr(squeeze(good.name, 40))
        if matching not in related:
            outcome = "so it was left out" if related else "so the comparison may mean little"
            yield f"The good run {name} seems to be a run of another task, {outcome}."
        if matching.theirs.is_cut_short:
            yield f"The record of the good run {name} stops early, so later calls could not be compared."
        if good.outcome and good.outcome.passed is False:
            yield f"The good run {name} is recorded as having failed."


def _agreement(matchings: Sequence[CallMatching]) -> Iterator[str]:
    goods = "the good run" if len(matchings) == 1 else "the good runs"
    if not any(run.actions for matching in matchings for run in (matching.ours, matching.theirs)):
        yield f"Neither this run nor {goods} called a tool, so only their final answers were compared."
        return
    yield f"No call that is known to change state differs from {goods}."
    matching = matchings[0]
    for ours, theirs in matching.partners.items():
        is_reworded = ours.text != theirs.text and matching.ours.values(ours) != matching.theirs.values(
            theirs
        )
        if is_reworded and ours.effect.changes is not False:
            yield f"Wording, ids or times were set aside, first in {ours.name} at step {ours.step}."
            return


def _finding(
    search: DepartureSearch, departure: Departure, weight: float, trace: DepartureTrace | None = None
) -> Finding:
    names = RunNames("The run", "the good run")
    if len(search.matchings) > 1:
        names = RunNames(
            "The run", "every good run" if departure.kind == "omitted" else "a good run", "no good run"
        )
    ours, theirs = departure.ours, departure.theirs
    evidence = list(_calls_quoted(departure))
    if ours and departure.kind == "failed":
        evidence += from_result(ours)
    call = ours or theirs
    return Finding(
        step=departure.step,
        kind=_KINDS[departure.kind],
        summary=" ".join([f"{describe(departure, names)}.", *(trace.remarks[:2] if trace else ())]),
        # The summary names both calls, so where their values came from tells more.
        evidence=list(dict.fromkeys([*(trace.evidence if trace else ()), *evidence])),
        weight=weight,
        repairs=trace.repairs if trace else (),
        tool=call.name if call else None,
    )


def _calls_quoted(departure: Departure) -> Iterator[Evidence]:
    ours, theirs = departure.ours, departure.theirs
    quotes = [opening(call.text) if call else "" for call in (ours, theirs)]
    if ours and theirs and departure.differences:
        quotes[:] = around_the_change(ours.text, theirs.text)
    if ours:
        yield Evidence(ours.step, f"the call to {ours.name}", quotes[0] or ours.name)
    if theirs:
        record = departure.matching.theirs.session.session_id
        yield Evidence(theirs.step, f"the call to {theirs.name}", quotes[1] or theirs.name, record)


def _answer_findings(matchings: Sequence[CallMatching]) -> Iterator[Finding]:
    ours, answers = final_answer(matchings[0].ours), [final_answer(matching.theirs) for matching in matchings]
    pairs = [(matching, answer) for matching, answer in zip(matchings, answers, strict=True) if answer]
    if not (ours and pairs) or not all(answers_differ(matching, ours, theirs) for matching, theirs in pairs):
        return
    matching, theirs = pairs[0]
    trace = DepartureTrace(matching, ours.step, theirs.step)
    own, good = rival_values(ours.text, theirs.text)
    trace.follow(own, good)
    summary = "The final answer differs from the good run's."
    if own and good:
        summary = f"The final answer has {squeeze(own, 40)} where the good run's has {squeeze(good, 40)}."
    trace.compare_prompts()
    quotes = around_the_change(ours.text, theirs.text)
    record = matching.theirs.session.session_id
    yield Finding(
        step=ours.step,
        kind="different_answer",
        summary=" ".join([summary, *trace.remarks[:1]]),
        evidence=[
            Evidence(ours.step, "the answer", quotes[0]),
            Evidence(theirs.step, "the answer", quotes[1], record),
            *trace.evidence,
        ],
        weight=_OUTPUT,
        repairs=trace.repairs,
    )


def _result_findings(matchings: Sequence[CallMatching]) -> Iterator[Finding]:
    for matching, action in different_results(matchings):
        yield _result_finding(action, matching.partners[action], matching.theirs.session.session_id)


def _result_finding(ours: ToolAction, theirs: ToolAction, record: str) -> Finding:
    assert ours.result and theirs.result
    quotes = around_the_change(ours.result.text, theirs.result.text)
    step = ours.result_step
    return Finding(
        step=step,
        kind="different_result",
        summary=f"{call_in_words(ours)} gave another result than it did in the good run.",
        evidence=[
            Evidence(step, result_label(ours), quotes[0]),
            Evidence(theirs.result_step, result_label(theirs), quotes[1], record),
        ],
        weight=_OUTPUT,
        repairs=list(result_repair(ours, theirs, step)) if ours.result.step else (),
        tool=ours.name,
    )
