"""What a recording is asked for, and the metadata that its record gets from that."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from context_time_machine._version import __version__
from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.common.paths import Repository, repository_of
from context_time_machine.records.format.metadata import Metadata, format_time
from context_time_machine.records.masking.redaction import Patterns, Redactor


@dataclass(frozen=True, kw_only=True)
class RecordingOptions:
    root: Path
    name: str | None = None
    intent: str | None = None
    redact: Patterns = ()
    system_calls: bool = True
    # The terms of its snapshots, or None for no snapshots.
    workspace: Json | None = None
    command: list[str] = field(default_factory=lambda: list(sys.orig_argv))
    # The folder that the command was run in, if not the current one.
    cwd: str | None = None
    made_by: str = "command"
    # Whether it, or a recording above it, was begun from outside the program.
    is_attached: bool = False
    block: Json | None = None
    spawned_by: str | None = None
    # The branch that its code starts in, where that is a child's place in its parent's run.
    branch: int = 0
    parent: str | None = None
    fork_step: int | None = None
    edits: list[Json] = field(default_factory=list)
    sample: Json | None = None

    def working_folder(self) -> str:
        try:
            return os.getcwd() if self.cwd is None else self.cwd
        except OSError:
            return ""

    def name_or_program(self) -> str:
        """With no name: the script or module that a Python command runs, else the command's own name."""
        if self.name:
            return self.name
        first, *rest = [Path(word).name for word in self.command] or ["run"]
        if first.startswith("python") and "-c" not in rest:
            return next((word.removesuffix(".py") for word in rest if not word.startswith("-")), first)
        return first.removesuffix(".py")

    def new_metadata(self, id: str, started: float, redactor: Redactor) -> Metadata:
        """Without the labels, which a block may still change."""
        cwd = self.working_folder()
        return Metadata(
            id=id,
            name="",
            cwd=redactor.mask(cwd),
            executable=redactor.mask(sys.executable or "") if self.command else "",
            made_by=self.made_by,
            block=self.block and self.block | {"name": redactor.mask(self.block["name"])},
            hash_seed=os.environ.get("PYTHONHASHSEED", ""),
            git_commit=_git_commit(cwd),
            started_at=format_time(started),
            parent=self.parent,
            fork_step=self.fork_step,
            edits=jsonio.loads(redactor.mask_json(jsonio.dumps(self.edits))),
            sample=jsonio.loads(redactor.mask_json(jsonio.dumps(self.sample))),
            spawned_by=self.spawned_by,
            branch=self.branch,
            python=sys.version.split()[0],
            recorder=__version__,
            mask_key=redactor.fingerprint(""),
            workspace={},
        )


def _git_commit(folder: str) -> str | None:
    with suppress(OSError, ValueError):
        if repository := repository_of(folder):
            return _head(repository)
    return None


def _head(repository: Repository) -> str | None:
    head = (repository.own / "HEAD").read_text().strip()
    if not head.startswith("ref:"):
        return head
    branch, git = head.removeprefix("ref:").strip(), repository.shared
    if (git / branch).exists():
        return (git / branch).read_text().strip()
    packed = (line.partition(" ") for line in (git / "packed-refs").read_text().splitlines())
    return next((commit for commit, _, name in packed if name == branch), None)
