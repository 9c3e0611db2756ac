"""The findings of many runs, as a table."""

from collections.abc import Iterator
from itertools import groupby

from context_time_machine.analysis.fleet.suspect_groups import FindingGroup, FleetDiagnosis, RunCounts
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.reports.blocks import ASIDE, CAUTION, STRONG, Block, Phrase, Table, Title, Wrapped
from context_time_machine.reports.fleet import percent, remarks_on

_MOST_ROWS = 14
_NAME_WIDTH = 26


def groups_report(found: FleetDiagnosis, *, full: bool) -> Iterator[Block]:
    analysed = found.analysed
    yield Title(f"Diagnosis of {plural(analysed.runs, 'run')}")
    yield [("Level 1 of 4: each run alone, offline. These are suspects: nothing is proved.", ASIDE)]
    yield Wrapped([(_verdict(found), STRONG)])
    shown = found.groups if full else _fitting(found.groups)
    is_mixed = any(0 < group.stands_out < group.runs for group in shown)
    if shown:
        yield []
        outcomes = ["failed" * bool(analysed.failed), "passed" * bool(analysed.passed)]
        header = ["finding", "runs", "weak" * is_mixed, *outcomes, "example", "id" * full, "step"]
        ids = {group.example.id: group.example.name for group in shown}
        by_name = full or len(set(ids.values())) == len(ids)
        rows = [_cells(group, analysed, full=full, by_name=by_name) for group in shown]
        yield Table(header, rows, range(1, 5), spare="" if full else "step")
        yield []
    if more := len(found.groups) - len(shown):
        yield [(f"--full or --csv also lists {plural(more, 'more row')}.", ASIDE)]
    if is_mixed:
        yield [("The column `weak` counts the runs in which the finding does not stand out.", ASIDE)]
    if any(not group.stands_out for group in shown):
        yield [("* A weak sign, which runs that went well often have too.", ASIDE)]
    yield from ([(remark, CAUTION)] for remark in remarks_on(found, full=full))
    if found.next_command:
        yield [("Next: ", STRONG), found.next_command]


def _verdict(found: FleetDiagnosis) -> str:
    analysed, flagged = found.analysed, found.with_suspects
    if not flagged.runs:
        return "Nothing stands out in any run."
    if analysed.unknown == analysed.runs:
        return f"Something stands out in {flagged.runs:,} of {plural(analysed.runs, 'run')}."
    shares = (
        f"{some:,} of {every:,} {which}"
        for some, every, which in (
            (flagged.failed, analysed.failed, "that failed"),
            (flagged.passed, analysed.passed, "that passed"),
            (flagged.unknown, analysed.unknown, "with no outcome"),
        )
        if every
    )
    return f"Something stands out in {plural(flagged.runs, 'run')}: {', '.join(shares)}."


def _fitting(groups: list[FindingGroup]) -> list[FindingGroup]:
    """What stands out has the first claim on a row, and a kind comes before any kind's tools."""
    depths = [depth for _, rows in groupby(groups, lambda group: group.kind) for depth, _ in enumerate(rows)]
    claims = sorted(range(len(groups)), key=lambda at: (not groups[at].stands_out, depths[at]))
    return [groups[at] for at in sorted(claims[:_MOST_ROWS])]


def _cells(group: FindingGroup, analysed: RunCounts, *, full: bool, by_name: bool) -> list[Phrase]:
    name = squeeze(group.tool or group.kind, 400 if full else _NAME_WIDTH) + "*" * (not group.stands_out)
    return [
        (name, STRONG) if group.tool is None else f"  {name}",
        f"{group.runs:,}",
        f"{group.runs - group.stands_out:,}",
        _share(group.failed, analysed.failed),
        _share(group.passed, analysed.passed),
        squeeze(group.example.name, 60) if by_name else squeeze(group.example.id, 60),
        squeeze(group.example.id, 60),
        str(group.example.step),
    ]


def _share(some: int, every: int) -> str:
    return f"{some:,} {percent(some / every):>4}" if every else ""
