"""Where a private copy is not the world as it was, which the user must hear before trusting a result."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from context_time_machine.common.paths import repository_of
from context_time_machine.common.wording import some_of
from context_time_machine.recorder.workspace.selection import MARKERS
from context_time_machine.records.workspace.trees import is_gits_own, walk
from context_time_machine.replay.launch.copy_contents import CopyContents
from context_time_machine.replay.launch.origin import Origin

_MOST_LOOKED_AT = 500


def cautions_about(origin: Origin, contents: CopyContents) -> Iterator[str]:
    yield from origin.cautions
    if rewound := contents.edited_since():
        yield (
            "These files were edited after the run, and the agent sees them as they were: "
            f"{some_of(rewound)}. --current PATH gives it today's."
        )
    if origin.step is None:
        return
    if origin.tree and (edited := contents.edited_code()):
        yield f"These files are part of the agent, so the fork has today's edits to them: {some_of(edited)}."
    if changed := _ignored_and_changed(origin, origin.step):
        yield (
            f"These ignored files are not stored, and have changed since step {origin.step}, "
            f"so the fork does not see them as they were: {some_of(changed)}."
        )
    repository = repository_of(origin.folder)
    if repository and str(repository.top) != origin.folder:
        yield (
            f"Only {origin.folder} is rewound, and not the rest of its repository; "
            f"record with --workspace {repository.top} to rewind that too."
        )
    elif repository and not repository.shared.is_relative_to(origin.folder):
        yield "The workspace is a git worktree, so its files are rewound, but not its commits or its index."
    if outside := _worked_on_outside(origin):
        yield (
            f"The run worked outside its workspace, where nothing is rewound and a fork's changes are real: "
            f"{some_of(outside)}. Record with --workspace DIR if the agent's files are there."
        )


def _ignored_and_changed(origin: Origin, step: int) -> list[str]:
    tree = origin.timeline.at_step(step) if origin.tree else None
    began = origin.record.attempts[step][0].start.time
    ignored = [path for path, entry in walk(origin.timeline.store, tree) if entry.is_ignored] if tree else []
    return [path for path in ignored if _has_changed(Path(origin.folder, path), began, is_gits_own(path))]


def _has_changed(path: Path, since: float, only_grows: bool) -> bool:
    if not os.path.lexists(path):
        return not path.name.endswith("cache") and (not only_grows or path.name == "objects")
    if only_grows or path.name.endswith("cache") or any(os.path.exists(path / marker) for marker in MARKERS):
        return False
    with suppress(OSError):
        inside = islice(path.rglob("*"), _MOST_LOOKED_AT) if path.is_dir() and not path.is_symlink() else ()
        return any(
            place.lstat().st_mtime > since and "__pycache__" not in place.parts for place in (path, *inside)
        )
    return True


def _worked_on_outside(origin: Origin) -> list[str]:
    """Where its tools changed a file or ran a command, other than in a temporary folder."""
    calls = origin.record.system_call_events()
    tools = (call for call in calls if call.parent and call.operation not in ("read", "sqlite"))
    places = dict.fromkeys(str(tool.to or tool.path or tool.cwd or "") for tool in tools)
    passing = os.path.join(tempfile.gettempdir(), tempfile.gettempprefix())
    return [
        place
        for place in places
        if os.path.isabs(place) and not place.startswith((passing, "/dev/"))
        if not any(
            Path(place).is_relative_to(folder) for folder in (origin.folder, origin.timeline.folder or ".")
        )
    ]
