"""The list of records: forks and children under their parents, and each variant's samples on one line."""

from collections.abc import Iterator

from rich.text import Text

from context_time_machine.cli.views.text import lay_out, table
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.records.store.catalog import RecordSummary
from context_time_machine.records.store.record_tree import Group, family_tree
from context_time_machine.records.store.titles import without_number
from context_time_machine.reports.sessions import listing_remarks, outcome_cell, size_cells, status_cell

_DEEPEST_INDENT = 6


def sessions_view(records: list[RecordSummary], width: int, *, every_sample: bool = False) -> Iterator[Text]:
    rows = list(_tree(records, every_sample))
    ids = [
        branch + (group[0].id if len(group) == 1 else plural(len(group), "sample")) for branch, group in rows
    ]
    outcomes = [outcome_cell(group) for _, group in rows]
    outcome_heading = "outcome" if any(text for text, _ in outcomes) else ""
    outcome_room = outcome_heading and 2 + max(len(outcome_heading), *(len(text) for text, _ in outcomes))
    name_room = max(12, width - max(map(len, ids)) - 38 - (outcome_room or 0))
    cells = [
        [id, _name(group[0], name_room), status_cell(group), outcome, *size_cells(group)]
        for id, outcome, (_, group) in zip(ids, outcomes, rows, strict=True)
    ]
    header = ["id", "name", "status", outcome_heading, "steps", "tokens", "time"]
    yield from table(header, cells, right=range(4, 7))
    yield from lay_out(listing_remarks(records, [group for _, group in rows], every_sample), width)


def _name(record: RecordSummary, room: int) -> str:
    """A child has its parent's name, and is indented as a fork is."""
    label = (
        " (child)" if record.spawned_by and not record.parent else " (replaced)" * bool(record.replaced_by)
    )
    # The number is all that tells apart runs with the same opening.
    name = without_number(record.name)
    label = record.name.removeprefix(name) + label
    return squeeze(name, max(2, room - len(label))) + label


def _tree(records: list[RecordSummary], every_sample: bool) -> Iterator[tuple[str, Group]]:
    for group, lasts in family_tree(records, every_sample=every_sample):
        indent = "".join("  " if is_last else "│ " for is_last in lasts[:-1][-_DEEPEST_INDENT:])
        yield indent + "".join("└ " if is_last else "├ " for is_last in lasts[-1:]), group
