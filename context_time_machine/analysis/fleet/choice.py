"""Which of a store's records count as runs."""

from pathlib import Path
from typing import NamedTuple

from context_time_machine.common.errors import RecordNotFound
from context_time_machine.records.format.layout import Directory, store_root
from context_time_machine.records.format.store_commands import command_for
from context_time_machine.records.store.catalog import StoreEntry, newest_first, successors_among
from context_time_machine.records.store.child_records import ChildIndex
from context_time_machine.records.store.selection import RecordSelection


class RecordChoice(NamedTuple):
    # The folders, newest first, each with the steps that its metadata gives.
    steps: dict[Path, int]
    forks_left_out: int


def choose(selection: RecordSelection, *, forks: bool, directory: Directory) -> RecordChoice:
    entries = newest_first(directory)
    # A record whose name cannot be read may be one of those meant, so it is tried and reported.
    by_date = RecordSelection((), selection.since, selection.until)
    replaced = successors_among(entries)
    matching = [
        entry
        for entry in entries
        if entry.folder.name not in replaced and entry.is_in(selection if entry.metadata else by_date)
    ]
    unwanted = set() if forks else _forks_among(entries)
    steps = {
        folder: metadata.totals.steps if metadata else 0
        for folder, metadata in matching
        if folder.name not in unwanted
    }
    if steps:
        return RecordChoice(steps, len(matching) - len(steps))
    root = store_root(directory)
    if matching:
        raise RecordNotFound(f"only forks match in {root}; --forks counts them")
    if entries:
        listing = command_for(root, "sessions")
        raise RecordNotFound(f"no record in {root} matches those filters; `{listing}` lists them")
    example = command_for(root, "record", "--", "python", "agent.py")
    raise RecordNotFound(f"{root} holds no records; make one with `{example}`")


def _forks_among(entries: list[StoreEntry]) -> set[str]:
    """With their child processes. A fork repeats its parent's steps, so it would count that run twice."""
    forks = {metadata.id for _, metadata in entries if metadata and (metadata.parent or metadata.sample)}
    return forks.union(ChildIndex(entry.metadata for entry in entries).descendants(*forks))
