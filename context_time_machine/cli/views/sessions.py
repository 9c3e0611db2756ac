"""The list of records: forks and children under their parents, and each variant's samples on one line."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from context_time_machine.cli.views.text import ADDED, CHANGED, DIM, REMOVED, Piece, line, table
from context_time_machine.common.wording import plural, seconds, squeeze
from context_time_machine.records.store.catalog import RecordSummary
from context_time_machine.records.store.record_tree import Group, family_tree
from context_time_machine.records.store.titles import without_number

_STATUS_STYLES = {"completed": ADDED, "recording": "cyan", "incomplete": CHANGED}
VERDICT_STYLES = {"passed": ADDED, "failed": REMOVED, "unknown": ""}
_OUTCOME_ROOM = 16
_DEEPEST_INDENT = 6
_MOST_REMARKS = 5


def sessions_view(records: list[RecordSummary], width: int, *, every_sample: bool = False) -> Iterator[Text]:
    rows = list(_tree(records, every_sample))
    ids = [
        branch + (group[0].id if len(group) == 1 else plural(len(group), "sample")) for branch, group in rows
    ]
    outcomes = [_outcome(group) for _, group in rows]
    outcome_heading = "outcome" if any(text for text, _ in outcomes) else ""
    outcome_room = outcome_heading and 2 + max(len(outcome_heading), *(len(text) for text, _ in outcomes))
    name_room = max(12, width - max(map(len, ids)) - 38 - (outcome_room or 0))
    cells = [
        [id, _name(group[0], name_room), _status(group), outcome, *_sizes(group)]
        for id, outcome, (_, group) in zip(ids, outcomes, rows, strict=True)
    ]
    header = ["id", "name", "status", outcome_heading, "steps", "tokens", "time"]
    yield from table(header, cells, right=range(4, 7))
    runs = [record for record in records if not record.replaced_by]
    verdicts = Counter(record.outcome.verdict if record.outcome else "unknown" for record in runs)
    if len(runs) > 1 and verdicts["unknown"] < len(runs):
        counts = (f"{verdicts[verdict]:,} {verdict}" for verdict in VERDICT_STYLES if verdicts[verdict])
        yield line((f"Outcomes: {', '.join(counts)}.", DIM))
    if any(len(group) > 1 for _, group in rows):
        yield line(("A line of samples shows their means; --all lists each.", DIM))
    if not every_sample and (replaced := sum(len(record.replaces) for record in records)):
        yield line(
            (f"Imports that a later load replaced are left out ({replaced:,}); --all lists them.", DIM)
        )
    yield from (line((record.problem, DIM)) for record in records if record.problem)
    missing = [record for record in records if record.missed_calls]
    for record in missing[:_MOST_REMARKS]:
        yield line((f"* {record.id} missed some model calls: {'; '.join(record.missed_calls)}.", CHANGED))
    if more := missing[_MOST_REMARKS:]:
        yield line((f"* So did {len(more):,} more; --json says which calls.", CHANGED))
    gapped = [record for record in records if record.gaps]
    for record in gapped[:_MOST_REMARKS]:
        yield line((f"* {record.id} has gaps: the recorder failed {plural(record.gaps, 'time')}.", CHANGED))
    if more := gapped[_MOST_REMARKS:]:
        yield line((f"* The recorder failed in {len(more):,} more; --json says which.", CHANGED))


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


def _outcome(group: Group) -> tuple[str, str]:
    outcomes = [record.outcome for record in group if record.outcome]
    if len(group) > 1:
        verdicts = [outcome.passed for outcome in outcomes if outcome.passed is not None]
        return f"{sum(verdicts)}/{len(verdicts)} passed" if verdicts else "", ""
    if not outcomes:
        return "", ""
    (outcome,) = outcomes
    text = str(outcome) if outcome.passed is None else outcome.verdict
    return squeeze(text, _OUTCOME_ROOM), VERDICT_STYLES[outcome.verdict]


def _status(group: Group) -> Piece:
    statuses = {each.status for each in group}
    status = group[0].status if len(statuses) == 1 else "mixed"
    style = _STATUS_STYLES.get(status, REMOVED)
    has_missed = any(each.missed_calls or each.gaps for each in group)
    return (f"{status}*", CHANGED if style == ADDED else style) if has_missed else (status, style)


def _sizes(group: Group) -> list[Piece]:
    durations = [each.duration for each in group if each.duration is not None]
    counts = [
        f"{sum(getattr(each, name) for each in group) / len(group):,.0f}" for name in ("steps", "tokens")
    ]
    # No tokens means that none were reported, not that none were used.
    counts[1] = "" if counts[1] == "0" else counts[1]
    return [
        *(["", ""] if group[0].problem else counts),
        (seconds(sum(durations) / len(durations)) if durations else "", DIM),
    ]
