"""A diagnosis in words, at several lengths, so that a front end can choose one that fits."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from context_time_machine.analysis.suspects.findings import Evidence, Suspect
from context_time_machine.common.wording import plural, some_of, squeeze, step_ranges
from context_time_machine.records.format.events import MAIN
from context_time_machine.replay.experiments.next_commands import as_typed_in_the_shell
from context_time_machine.reports.blocks import (
    ASIDE,
    BAD,
    CAUTION,
    STRONG,
    Block,
    Clipped,
    Phrase,
    Title,
    Wrapped,
)
from context_time_machine.reports.diagnosis.result import ALONE, COMPARED, RunDiagnosis

_WEAK_SHOWN = 3


class Detail(NamedTuple):
    """How much is shown. None is all of it."""

    # For each suspect that is shown, how many of its quotations are.
    quotes: Sequence[int] | None = None
    # The most rows of one text.
    rows: int | None = None
    notes: int | None = None


WHOLE = Detail()
# Each is shorter than the one before. The first suspect keeps its evidence the longest.
SHORTER = (
    Detail((4, 2, 2, 1, 1), 3, 4),
    Detail((4, 2, 1), 3, 3),
    Detail((4, 1, 1), 3, 2),
    Detail((4, 1, 1), 2, 2),
    Detail((3, 1, 1), 2, 1),
    Detail((3, 1, 0), 2, 1),
    Detail((3, 0, 0), 2, 1),
    Detail((3, 0), 2, 1),
    Detail((3,), 2, 1),
    Detail((2,), 1, 1),
    Detail((1,), 1, 1),
    Detail((), 1, 1),
)


def diagnosis_report(
    found: RunDiagnosis, detail: Detail = WHOLE, *, in_shell: bool = False
) -> Iterator[Block]:
    facts = ", ".join(filter(None, [plural(found.steps, "step"), found.run_outcome]))
    yield Title("Diagnosis of ", f"{squeeze(found.name, 36)} ({facts})")
    yield Clipped([(f"Level {found.level} of 4: {_method(found)}.", ASIDE)])
    yield Wrapped([(found.conclusion, BAD if found.error else STRONG)], _one_more(detail.rows))
    shown = _shown(found.suspects, detail)
    yield from _suspects(found, shown, detail)
    yield []
    notes = found.notes[: detail.notes]
    yield from (Wrapped([(note, CAUTION)], detail.rows) for note in notes)
    yield from _left_out(found.suspects[len(shown) :], len(found.notes) - len(notes))
    if found.advice:
        yield Wrapped([(found.advice, ASIDE)], _one_more(detail.rows))
    if command := found.next_command:
        yield [("Next: ", STRONG), as_typed_in_the_shell(command) if in_shell else command]


def _method(found: RunDiagnosis) -> str:
    goods = some_of([squeeze(good.name, 24) for good in found.against], 1)
    return {ALONE: "this run alone, offline", COMPARED: f"compared offline with {goods}"}[found.level]


def _shown(suspects: list[Suspect], detail: Detail) -> list[Suspect]:
    if detail.quotes is None:
        return suspects
    most = max(_WEAK_SHOWN, sum(suspect.stands_out for suspect in suspects))
    return suspects[: min(most, len(detail.quotes))]


def _suspects(found: RunDiagnosis, shown: list[Suspect], detail: Detail) -> Iterator[Block]:
    names = {good.id: good.name for good in found.against}
    for place, suspect in enumerate(shown):
        is_first_weak = not suspect.stands_out and (not place or shown[place - 1].stands_out)
        if not place or is_first_weak or detail is WHOLE:
            yield []
        if is_first_weak:
            yield [("Weak signs, which runs that went well often have too:", ASIDE)]
        agent = "" if suspect.agent == MAIN else f" ({squeeze(suspect.agent, 24)})"
        head: Phrase = (f"{place + 1}. Step {suspect.step}{agent}: ", STRONG if suspect.stands_out else "")
        rows = detail.rows if place else _one_more(detail.rows)
        yield Wrapped([head, suspect.summary], rows, hanging=3)
        if detail.quotes is None:
            yield from (_quotation(evidence, names, None) for evidence in suspect.evidence)
            for finding in suspect.findings[1:]:
                yield Wrapped([("Also: ", STRONG), finding.summary], indent=3)
                yield from (_quotation(evidence, names, None) for evidence in finding.evidence)
            continue
        quoted = suspect.evidence[: detail.quotes[place]]
        yield from (_quotation(evidence, names, 1 if place else detail.rows) for evidence in quoted)
        # What else is wrong at the likeliest step often explains it.
        for finding in suspect.findings[1:2] if not place and detail.quotes[0] > 2 else ():
            yield Wrapped([("Also: ", STRONG), finding.summary], detail.rows, indent=3)
            yield from (_quotation(evidence, names, detail.rows) for evidence in finding.evidence[:1])


def _quotation(evidence: Evidence, names: dict[str, str], rows: int | None) -> Block:
    run = f"{squeeze(names.get(evidence.record, evidence.record), 24)}, " if evidence.record else ""
    source = evidence.source if rows is None else squeeze(evidence.source, 44)
    place = (f"{run}step {evidence.step}, {source}: ", ASIDE)
    return Wrapped([place, f'"{evidence.quote}"'], rows, indent=5, hanging=2)


def _left_out(suspects: list[Suspect], notes: int) -> Iterator[Block]:
    strong = [suspect.step for suspect in suspects if suspect.stands_out]
    weak = len(suspects) - len(strong)
    parts = [
        f"{plural(len(strong), 'suspect')} ({step_ranges(strong)})" if strong else "",
        plural(weak, "weak sign") if weak else "",
        plural(notes, "note") if notes else "",
    ]
    if any(parts):
        yield Clipped([(f"--full also shows {', '.join(filter(None, parts))}.", ASIDE)])


def _one_more(rows: int | None) -> int | None:
    return rows and rows + 1
