"""How a fork's files differ from its parent's, as each run left them."""

from context_time_machine.common.jsonio import Json
from context_time_machine.records.format.reader import Record
from context_time_machine.records.workspace.timeline import Timeline
from context_time_machine.records.workspace.trees import TreeEntry, differences, is_gits_own


def files_against(parent: Record, fork: Record) -> tuple[list[Json], list[str]]:
    """Each `{path, change}`, and a note if they could not be compared with the parent's."""
    theirs, ours = Timeline(parent), Timeline(fork)
    if not ours.end:
        return [], [f"The fork's files are not known, since {ours.why_not}."] if ours.folder else []
    found: dict[str, tuple[TreeEntry | None, TreeEntry | None]] = {}
    for path, before, after in differences(ours.store + theirs.store, theirs.end or ours.start, ours.end):
        if not is_gits_own(path) and not ours.is_current(path):
            old, new = found.get(path, (None, None))
            found[path] = (old or _file(before), new or _file(after))
    files = [
        {"path": path, "change": "modified" if old and new else "added" if new else "deleted"}
        for path, (old, new) in sorted(found.items())
        if old or new
    ]
    note = "The parent's last files are not known, so the fork's are compared with those that it began with."
    return files, [note] if files and not theirs.end else []


def _file(entry: TreeEntry | None) -> TreeEntry | None:
    return None if entry is None or entry.is_folder or entry.is_ignored else entry
