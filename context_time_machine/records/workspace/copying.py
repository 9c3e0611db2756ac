"""Carry a record's snapshots into another store of objects."""

from collections.abc import Iterable, Iterator

from context_time_machine.records.format.reader import Record
from context_time_machine.records.workspace.objects import Kind, ObjectStore
from context_time_machine.records.workspace.timeline import Timeline
from context_time_machine.records.workspace.trees import read_tree


def copy_objects(record: Record, target: ObjectStore) -> None:
    """All that the record names. If `target` is a store's, hold `locked` until a record there names them.

    Make its folder first with `layout.create_objects_folder`, if git must not see it.
    """
    timeline = Timeline(record)
    for kind, name in contents_first(timeline.store, sorted(timeline.trees), unless_in=target):
        target.write(kind, timeline.store.read(kind, name))


def contents_first(
    store: ObjectStore, trees: Iterable[str], unless_in: ObjectStore | None = None
) -> Iterator[tuple[Kind, str]]:
    """Each object once, and a tree after all that it holds, since a store that has a tree must have those."""
    seen: set[str] = set()
    waiting: list[tuple[Kind, str, bool]] = [("tree", name, False) for name in trees]
    while waiting:
        kind, name, is_opened = waiting.pop()
        if is_opened:
            yield kind, name
        elif name not in seen:
            seen.add(name)
            if unless_in and unless_in.has(name):
                continue
            waiting.append((kind, name, True))
            for entry in read_tree(store, name).values() if kind == "tree" else ():
                waiting.append(("tree" if entry.is_folder else "blob", entry.id, False))
