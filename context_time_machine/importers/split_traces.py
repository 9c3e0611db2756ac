"""Read the files that hold parts of one trace as one: its spans and its log records, or an API's pages."""

import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from context_time_machine.importers.file_runs import FileRuns
from context_time_machine.importers.history import Histories
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.spool import SpillDict, Spool, using_scratch_files
from context_time_machine.records.format.payloads import digest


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
