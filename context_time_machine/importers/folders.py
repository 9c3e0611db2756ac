"""Every run in a folder of logs, which may hold anything else too."""

import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from context_time_machine.common.errors import BadInput, RecordNotFound
from context_time_machine.importers.file_runs import FileRuns
from context_time_machine.importers.history import Histories
from context_time_machine.importers.input.source import STDIN, Source
from context_time_machine.importers.memory_record import Import
from context_time_machine.importers.reading import NotALog
from context_time_machine.importers.spool import SpillDict, Spool, using_scratch_files
from context_time_machine.importers.storing.load_results import PassedOver
from context_time_machine.records.format import layout
from context_time_machine.records.format.payloads import digest
from context_time_machine.records.format.reader import Record
from context_time_machine.records.store.ownership import is_record

Runs = Sequence[Import | Record]

_MOST_REASONS = 3
# Other tools' own folders, which are large and hold no run of the user's.
_NEVER_ENTERED = {".git", ".hg", "node_modules", "__pycache__", "site-packages", layout.DEFAULT_STORE}


class RunsOfFiles:
    """The runs of the files that are given, and of those in the folders that are given."""

    def __init__(self, read: Callable[..., Runs]) -> None:
        self._read = read
        # Each with the real path of its file, if it has one, and the path as the user knows it.
        self._found: list[tuple[str | None, Path, Runs]] = []
        self._failed: dict[str, PassedOver] = {}
        self._skipped: list[PassedOver] = []
        # By the real path of a sub-agent's file or of a part of a trace, the file of the run that took it in.
        self._parents: dict[str, Path] = {}
        self._seen: dict[str, Path] = {}

    def add(self, given: Any) -> None:
        """A file that is given by name must be read. One in a folder may be passed over."""
        is_path = isinstance(given, str | os.PathLike) and given not in ("", STDIN)
        path = Path(os.path.expanduser(given)) if is_path else None
        if path is None or not os.path.isdir(path):
            self._keep(path, self._read(given))
        elif is_record(path):
            raise BadInput(f"{path} is a record already; to put it in another store, export it and load that")
        else:
            for file in self._files_in(path):
                self._try(file)

    def runs(self) -> list[Runs]:
        """A sub-agent's file that was read with its parent's is no run of its own."""
        self._join_traces()
        own = [runs for real, _, runs in self._found if real not in self._parents]
        if self._found or not self._seen:
            return own or [runs for _, _, runs in self._found]
        passed_over = sorted(self.passed_over(), key=lambda entry: entry.kind != "unreadable")
        reasons = [entry.reason for entry in passed_over[:_MOST_REASONS]] or ["it is empty"]
        more = f"; and {len(passed_over) - _MOST_REASONS:,} more" * (len(passed_over) > _MOST_REASONS)
        raise BadInput(f"no run was found in {next(iter(self._seen.values()))}: {'; '.join(reasons)}{more}")

    def passed_over(self) -> list[PassedOver]:
        failed = [entry for real, entry in self._failed.items() if real not in self._parents]
        parts = [
            PassedOver(path, "part_of_a_run", f"{path} was read as part of {self._parents[real]}")
            for real, path in self._seen.items()
            if real in self._parents
        ]
        return [*failed, *self._skipped, *parts]

    def _join_traces(self) -> None:
        traced = {
            path: runs
            for _, path, runs in self._found
            if isinstance(runs, FileRuns) and len(runs.traces) == len(runs) and os.path.isfile(path)
        }
        joined: dict[Path, Runs] = {}
        for first, *others in sharing_traces(traced):
            joined[first] = read_together({path: traced[path] for path in (first, *others)}, self._read)
            self._parents |= dict.fromkeys(map(os.path.realpath, others), first)
        self._found = [(real, path, joined.get(path, runs)) for real, path, runs in self._found]

    def _try(self, file: Path) -> None:
        real = os.path.realpath(file)
        if real in self._parents:
            return
        try:
            self._keep(file, self._read(file))
        except (BadInput, RecordNotFound) as error:
            kind: Literal["no_log", "unreadable"] = "no_log" if isinstance(error, NotALog) else "unreadable"
            self._failed[real] = PassedOver(file, kind, getattr(error, "reason", str(error)))

    def _keep(self, path: Path | None, runs: Runs) -> None:
        self._found.append((os.path.realpath(path) if path else None, path or Path(), runs))
        for included in getattr(runs, "included", ()):
            self._parents.setdefault(os.path.realpath(included), path or Path())

    def _files_in(self, top: Path) -> Iterator[Path]:
        """A folder's files come before its folders, as a session's comes before its sub-agents'.

        Links come last of all, so that a file is known by its own path where it has one.
        """
        waiting, links = [top], list[Path]()
        while waiting or links:
            path = waiting.pop() if waiting else links.pop(0)
            if (first := self._seen.setdefault(os.path.realpath(path), path)) is not path:
                self._skip(path, f"is {first} again")
            elif os.path.isfile(path):
                yield path
            elif not os.path.isdir(path):
                self._skip(path, "is not a file" if os.path.exists(path) else "is a link that leads nowhere")
            elif path is not top and path.name in _NEVER_ENTERED:
                self._skip(path, "is a program's own folder")
            elif is_record(path):
                self._skip(path, "is a record already")
            else:
                entries = self._entries(path)
                links += filter(os.path.islink, entries)
                own = [entry for entry in entries if not os.path.islink(entry)]
                waiting += sorted(own, key=lambda entry: (os.path.isdir(entry), entry), reverse=True)

    def _entries(self, folder: Path) -> list[Path]:
        try:
            return sorted(folder.iterdir())
        except OSError as error:
            self._skipped.append(PassedOver(folder, "unreadable", f"cannot read {folder}: {error.strerror}"))
            return []

    def _skip(self, path: Path, why: str) -> None:
        self._skipped.append(PassedOver(path, "no_log", f"{path} {why}"))


def sharing_traces(files: dict[Path, FileRuns]) -> Iterator[list[Path]]:
    """Each group of files that differ about a trace. A plain copy has nothing to add."""
    holders: defaultdict[tuple[str, str], dict[str, Path]] = defaultdict(dict)
    for path, runs in files.items():
        for trace, run_hash in runs.traces.items():
            holders[runs.format, trace].setdefault(run_hash, path)
    linked: defaultdict[Path, list[Path]] = defaultdict(list)
    for first, *others in (forms.values() for forms in holders.values()):
        for other in others:
            linked[first].append(other)
            linked[other].append(first)
    while linked:
        group = [next(iter(linked))]
        for path in group:
            group += linked.pop(path, ())
        yield sorted(set(group))


def read_together(parts: dict[Path, FileRuns], read: Callable[..., Sequence[Any]]) -> FileRuns:
    """Read the files that hold parts of one trace as one: its spans and log records, or an API's pages."""
    first, *others = parts
    notes = [f"It was read together with {others[0]}{f' and {len(others) - 1:,} more' * (len(others) > 1)}."]
    written: SpillDict[bytes, Path] = SpillDict()
    with using_scratch_files(), tempfile.TemporaryFile() as joined:
        # Of a span that is logged twice, the later form is read.
        for path in sorted(parts, key=lambda path: (not parts[path].has_gaps, os.path.getmtime(path))):
            source = Source(path, None, Histories(Spool(), Spool()))
            for fields, _ in source.objects():
                line = json.dumps(fields).encode() + b"\n"
                if written.setdefault(digest(line), path) == path:
                    joined.write(line)
            notes += source.notes
        joined.seek(0)
        runs = read(joined, format=parts[first].format)
    assert isinstance(runs, FileRuns)
    runs.take_places_of(parts.values())
    runs.notes[:0] = notes
    return runs
