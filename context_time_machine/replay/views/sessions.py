"""The list of records: forks under their parents, and each variant's samples on one line."""

from collections import defaultdict
from collections.abc import Iterator

from rich.text import Text

from context_time_machine.records.store import RecordSummary
from context_time_machine.replay.views.text import (
    ADDED,
    CHANGED,
    DIM,
    REMOVED,
    Piece,
    line,
    seconds,
    squeeze,
    table,
)
from context_time_machine.replay.wording import plural

_STATUS_STYLES = {"completed": ADDED, "recording": "cyan", "incomplete": CHANGED}
_DEEPEST_INDENT = 6

# One record, or the samples of one variant.
_Group = list[RecordSummary]


def sessions_view(records: list[RecordSummary], width: int, *, every_sample: bool = False) -> Iterator[Text]:
    """`records` are newest first. A family stands where its newest member would."""
    rows = list(_tree(records, every_sample))
    ids = [
        branch + (group[0].id if len(group) == 1 else plural(len(group), "sample")) for branch, group in rows
    ]
    name_room = max(12, width - max(map(len, ids)) - 38)
    cells = [
        [id, squeeze(group[0].name, name_room), *_facts(group)]
        for id, (_, group) in zip(ids, rows, strict=True)
    ]
    yield from table(["id", "name", "status", "steps", "tokens", "time"], cells, right=range(3, 6))
    if any(len(group) > 1 for _, group in rows):
        yield line(("A line of samples shows their means; --all lists each.", DIM))
    yield from (line((record.problem, DIM)) for record in records if record.problem)


def _tree(records: list[RecordSummary], every_sample: bool) -> Iterator[tuple[str, _Group]]:
    by_id = {record.id: record for record in records}
    parents = {record.parent for record in records}
    children: defaultdict[str | None, dict[object, _Group]] = defaultdict(dict)
    placed: set[str] = set()
    for newest in records:
        record, path = newest, set[str]()
        while record.id not in placed:
            placed.add(record.id)
            path.add(record.id)
            # Renamed folders can make a record its own ancestor.
            parent = None if record.parent in path else by_id.get(record.parent or "")
            is_folded = record.sample and not every_sample and record.id not in parents
            key = str(record.sample.get("group")) if record.sample and is_folded else (record.id,)
            children[parent.id if parent else None].setdefault(key, []).append(record)
            record = parent or record
    waiting = [("", "", group) for group in reversed(children[None].values())]
    while waiting:
        branch, indent, group = waiting.pop()
        yield branch, group
        indent = indent[-2 * _DEEPEST_INDENT :]
        for from_the_end, child in enumerate(reversed(children[group[0].id].values())):
            waiting.append(
                (indent + ("├ " if from_the_end else "└ "), indent + ("│ " if from_the_end else "  "), child)
            )


def _facts(group: _Group) -> list[Piece]:
    statuses = {each.status for each in group}
    status = group[0].status if len(statuses) == 1 else "mixed"
    durations = [each.duration for each in group if each.duration is not None]
    counts = [
        f"{sum(getattr(each, name) for each in group) / len(group):,.0f}" for name in ("steps", "tokens")
    ]
    return [
        (status, _STATUS_STYLES.get(status, REMOVED)),
        *(["", ""] if group[0].problem else counts),
        (seconds(sum(durations) / len(durations)) if durations else "", DIM),
    ]
