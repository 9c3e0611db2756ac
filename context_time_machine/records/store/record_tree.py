"""Records as a tree: forks and child records under their parents, and each variant's samples together."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from context_time_machine.records.store.catalog import RecordSummary

# One record, or the samples of one variant.
Group = list[RecordSummary]


class Node(NamedTuple):
    group: Group
    # For each level below the root, down to this one: whether that ancestor is the last of its siblings.
    lasts: tuple[bool, ...]


def family_tree(records: list[RecordSummary], *, every_sample: bool) -> Iterator[Node]:
    """`records` are newest first. A family stands where its newest member would."""
    # The forks of an import's earlier form stand under the form that is listed.
    by_id = {id: record for record in records for id in record.replaces}
    by_id |= {record.id: record for record in records}
    forked = {record.parent for record in records}
    children: defaultdict[str | None, dict[object, Group]] = defaultdict(dict)
    placed: set[str] = set()
    for newest in records:
        record, path = newest, set[str]()
        while record.id not in placed:
            placed.add(record.id)
            path.add(record.id)
            # Renamed folders can make a record its own ancestor.
            above = record.parent or record.spawned_by or ""
            parent = None if above in path else by_id.get(above)
            is_folded = record.sample and not every_sample and record.id not in forked
            key = str(record.sample.get("group")) if record.sample and is_folded else (record.id,)
            children[parent.id if parent else None].setdefault(key, []).append(record)
            record = parent or record
    waiting = [Node(group, ()) for group in reversed(children[None].values())]
    while waiting:
        node = waiting.pop()
        yield node
        # A line of samples stands for their child records too.
        if len(node.group) == 1 and (below := children.get(node.group[0].id)):
            for from_the_end, child in enumerate(reversed(below.values())):
                waiting.append(Node(child, (*node.lasts, not from_the_end)))
