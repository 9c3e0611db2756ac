"""A diagnosis in words, at several lengths, so that a front end can choose one that fits."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from context_time_machine.analysis.suspects.findings import Evidence, Finding, Suspect
from context_time_machine.analysis.suspects.ranking import STANDS_OUT
from context_time_machine.common import command_lines
from context_time_machine.common.wording import plural, some_of, squeeze, step_ranges
from context_time_machine.records.format.events import MAIN
from context_time_machine.replay.experiments.next_commands import as_typed_in_the_shell
from context_time_machine.reports.blocks import ASIDE, BAD, CAUTION, STRONG, Block, Clipped, Title, Wrapped
from context_time_machine.reports.diagnosis.proof import cause_lines, count_lines, quoted
from context_time_machine.reports.diagnosis.result import ALONE, COMPARED, READ, TESTED, RunDiagnosis
from context_time_machine.reports.forks.causes import spending_line

# Weak signs are shown only where nothing stands out, and the run is not known to have passed.
_MOST_WEAK = 3


class Detail(NamedTuple):
    """How much is shown. None is all of it."""

    # For each step that is shown, how many quotations it may have.
    quotes: Sequence[int] | None = None
    # The most rows of one text. The leading ones have more, and the later steps' quotations fewer.
    rows: int | None = None
    warnings: int | None = None
    culprits: int | None = None

    @property
    def leading_rows(self) -> int | None:
        return self.rows and 2 * self.rows


WHOLE = Detail()
# Each is shorter than the one before. The first step keeps its evidence the longest.
SHORTER = (
    Detail((5, 2, 2, 1, 1), 3, 4, 4),
    Detail((5, 2, 1), 3, 3, 3),
    Detail((5, 1, 1), 3, 3, 3),
    Detail((4, 1, 1), 2, 3, 3),
    Detail((4, 1, 0), 2, 2, 3),
    Detail((4, 0, 0), 2, 2, 2),
    Detail((3, 0, 0), 2, 2, 2),
    Detail((3, 0), 2, 2, 2),
    Detail((3,), 2, 2, 2),
    Detail((2,), 2, 1, 2),
    Detail((1,), 2, 1, 1),
    Detail((2,), 1, 1, 1),
    Detail((1,), 1, 1, 1),
    Detail((), 1, 0, 1),
)


def diagnosis_report(
    found: RunDiagnosis, detail: Detail = WHOLE, *, in_shell: bool = False
) -> Iterator[Block]:
    facts = ", ".join(filter(None, [plural(found.steps, "step"), found.run_outcome]))
    yield Title("Diagnosis of ", f"{squeeze(found.name, 34)} ({facts})")
    yield Clipped([(f"Level {found.level} of 4: {_method(found)}.", ASIDE)])
    # A conclusion that is cut may lose its caveat.
    most_rows = detail.rows and detail.rows + 3
    if found.stopped:
        yield Wrapped([(found.stopped, BAD if found.error else CAUTION)], most_rows)
    if found.decisive_step is not None:
        yield []
        yield [(f"Decisive step: {found.decisive_step}", STRONG)]
        yield from cause_lines(found.culprits, detail.culprits, detail.leading_rows)
    yield Wrapped([(found.conclusion, STRONG if found.decisive_step is None else "")], most_rows)
    shown = _shown(found, detail)
    if found.decisive_reply and (detail is WHOLE or not shown) and detail.quotes != ():
        yield []
        label = (f"The reply at step {found.decisive_step}: ", STRONG)
        yield Wrapped([label, quoted(found.decisive_reply)], detail.rows, hanging=3)
    yield from _suspects(found, shown, detail)
    yield []
    if found.proof and detail.quotes != ():
        yield from count_lines(found.proof, detail.rows)
    if found.calls:
        yield spending_line(found.calls, found.cost)
    notes = found.notes if detail is WHOLE else found.warnings[: detail.warnings]
    yield from (
        Wrapped([(note, CAUTION if note in found.warnings else ASIDE)], detail.rows) for note in notes
    )
    yield from _left_out(found, shown, len(notes), detail)
    if found.advice:
        yield Wrapped([(found.advice, ASIDE)], detail.leading_rows)
    if command := found.next_command:
        yield [("Next: ", STRONG), _for_the_shell(command, found) if in_shell else command]


def _method(found: RunDiagnosis) -> str:
    if found.level == ALONE:
        return "this run alone, offline"
    if found.level == COMPARED:
        return f"compared offline with {some_of([squeeze(good.name, 30) for good in found.against], 1)}"
    if found.level == READ and found.reading:
        return f"read by {squeeze(found.reading.model, 40)}, with no experiment"
    is_forked = found.proof and found.proof.method == "forks"
    return f"by experiment, {'forking the run' if is_forked else 'sending single steps again'}"


def _shown(found: RunDiagnosis, detail: Detail) -> list[Suspect]:
    suspects = found.suspects
    if detail.quotes is None:
        return suspects
    if found.decisive_step is not None:
        proved = [suspect for suspect in suspects if suspect.step == found.decisive_step]
        return [suspect for suspect in proved if suspect.stands_out][: len(detail.quotes)]
    if most := sum(suspect.stands_out for suspect in suspects):
        return suspects[: min(most, len(detail.quotes))]
    first_of_kind: dict[str, Suspect] = {}
    for suspect in () if found.run_outcome == "passed" else suspects:
        first_of_kind.setdefault(suspect.findings[0].kind, suspect)
    return list(first_of_kind.values())[: min(_MOST_WEAK, len(detail.quotes))]


def _suspects(found: RunDiagnosis, shown: list[Suspect], detail: Detail) -> Iterator[Block]:
    names, heading = {good.id: good.name for good in found.against}, None
    for place, suspect in enumerate(shown):
        is_decisive = suspect.step == found.decisive_step
        before, heading = heading, _heading(suspect, found)
        if heading != before or detail is WHOLE:
            yield []
        if heading and heading != before:
            yield [(heading, ASIDE)]
        agent = "" if suspect.agent == MAIN else f" ({squeeze(suspect.agent, 24)})"
        label = f"{'At step' if is_decisive else f'{place + 1}. Step'} {suspect.step}{agent}: "
        tone = STRONG if suspect.stands_out or is_decisive else ""
        yield Wrapped(
            [(label, tone), suspect.summary], detail.rows if place else detail.leading_rows, hanging=3
        )
        rows = max(1, detail.rows - 1) if place and detail.rows else detail.rows
        for finding, quotes in _quoted(suspect, None if detail.quotes is None else detail.quotes[place]):
            if finding is not suspect.findings[0]:
                yield Wrapped([("Also: ", tone), finding.summary], detail.rows, indent=3)
            yield from (_quotation(evidence, names, rows) for evidence in quotes)


def _heading(suspect: Suspect, found: RunDiagnosis) -> str:
    if suspect.step == found.decisive_step:
        return ""
    if not suspect.stands_out:
        return "Weak signs, which runs that went well often have too:"
    return "Suspects, none of them proved:" if found.level == TESTED else ""


def _quoted(suspect: Suspect, most: int | None) -> Iterator[tuple[Finding, Sequence[Evidence]]]:
    """What else is wrong at a step often explains it, so the next finding is given a quotation too."""
    first, *others = suspect.findings
    if most is None:
        yield from ((finding, finding.evidence) for finding in suspect.findings)
    elif others and others[0].weight >= STANDS_OUT and most > 2:
        shown = first.evidence[: most - 1]
        yield first, shown
        new = (other for other in others[0].evidence if not any(other.quote in one.quote for one in shown))
        yield others[0], list(islice(new, 1))
    else:
        yield first, first.evidence[:most]


def _quotation(evidence: Evidence, names: dict[str, str], rows: int | None) -> Block:
    run = f"{squeeze(names.get(evidence.record, evidence.record), 24)}, " if evidence.record else ""
    source = evidence.source if rows is None else squeeze(evidence.source, 44)
    place = (f"{run}step {evidence.step}, {source}: ", ASIDE)
    return Wrapped([place, quoted(evidence.quote)], rows, indent=5, hanging=2)


def _left_out(found: RunDiagnosis, shown: list[Suspect], notes: int, detail: Detail) -> Iterator[Block]:
    steps = {suspect.step for suspect in shown}
    others = [suspect for suspect in found.suspects if suspect.step not in steps]
    strong = [suspect.step for suspect in others if suspect.stands_out]
    warnings = max(0, len(found.warnings) - notes)
    counts = {
        "more part": len(found.culprits) - len(found.culprits[: detail.culprits]),
        "warning": warnings,
        "suspect": len(strong),
        "weak sign": len(others) - len(strong),
        "note": len(found.notes) - notes - warnings,
    }
    after = {"more part": " of the cause", "suspect": f" ({step_ranges(strong, 3)})"}
    if parts := [plural(count, noun) + after.get(noun, "") for noun, count in counts.items() if count]:
        yield Clipped([(f"--full adds {', '.join(parts)}.", CAUTION if warnings else ASIDE)])


def _for_the_shell(command: str, found: RunDiagnosis) -> str:
    _, verb, _, *words = command_lines.split(command)
    if verb == "show":
        return f"step {words[1]}"
    if verb == "replay":
        return "timeline" if found.steps else "info"
    return as_typed_in_the_shell(command) if verb in ("diagnose", "blame", "why") and found.steps else command
