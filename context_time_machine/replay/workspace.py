"""Warn when the files around the agent are not those that it ran among. A rerun does not rewind them."""

import os
import subprocess
from contextlib import suppress

from context_time_machine.recorder.surroundings import git_commit
from context_time_machine.records.metadata import Metadata

_LISTED = 3
_GIT_SECONDS = 5


def workspace_warning(metadata: Metadata, folder: str) -> str | None:
    if metadata.git_commit is None:
        return None
    commit = git_commit(folder)
    if commit != metadata.git_commit:
        now = f"is at {commit[:10]}" if commit else "is not in a git repository"
        return (
            f"the workspace differs: the record was made at commit {metadata.git_commit[:10]}, and this {now}"
        )
    changed = _changed_since(metadata.started.timestamp(), folder)
    if not changed:
        return None
    more = f" and {len(changed) - _LISTED:,} more" if len(changed) > _LISTED else ""
    return f"the workspace differs: {', '.join(changed[:_LISTED])}{more} changed since the record began"


def _changed_since(moment: float, folder: str) -> list[str]:
    """Files that differ from the commit and have been touched since. The others differed then too."""
    command = ["git", "-c", "core.fsmonitor=", "--no-optional-locks", "ls-files", "-z", "--exclude-standard"]
    staged = ["git", "-c", "core.fsmonitor=", "diff", "--cached", "--name-only", "--relative", "-z"]
    names: set[str] = set()
    for each in ([*command, "--modified", "--others"], staged):
        with suppress(OSError, subprocess.SubprocessError):
            listed = subprocess.run(each, cwd=folder, capture_output=True, timeout=_GIT_SECONDS, check=True)
            names.update(map(os.fsdecode, filter(None, listed.stdout.split(b"\0"))))
    return sorted(name for name in names if _touched(os.path.join(folder, name)) > moment)


def _touched(path: str) -> float:
    """For a file that has gone, when its folder last changed."""
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.lstat(path).st_mtime
