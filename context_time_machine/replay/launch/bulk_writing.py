"""Write the plain files of a large snapshot in other processes, while this one works out the rest."""

import marshal
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from context_time_machine.records.workspace.objects import ObjectStore
from context_time_machine.records.workspace.trees import TreeEntry
from context_time_machine.replay.player.files.file_writer import remove

_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "unpacking.py")
_FILES_FOR_A_PROCESS = 500
_MOST_PROCESSES = 4


@contextmanager
def writing_in_bulk(store: ObjectStore, entries: dict[str, TreeEntry], folder: str) -> Iterator[set[str]]:
    """At its end the set has the files that were written. Any that failed are left for a second try."""
    files = [(path, entry) for path, entry in entries.items() if entry.is_plain_file]
    count = min(len(files) // _FILES_FOR_A_PROCESS, os.cpu_count() or 1, _MOST_PROCESSES) * (
        os.name == "posix"
    )
    shares = [files[len(files) * each // count : len(files) * (each + 1) // count] for each in range(count)]
    written: set[str] = set()
    for path in (path for path, entry in entries.items() if entry.is_folder and shares):
        os.mkdir(f"{folder}/{path}")
    with ExitStack() as running:
        processes = [running.enter_context(_start(store, share, folder)) for share in shares]
        yield written
    for process, share in zip(processes, shares, strict=True):
        for path, _ in share:
            remove(f"{folder}/{path}") if process.returncode else written.add(path)


def _start(store: ObjectStore, files: list[tuple[str, TreeEntry]], folder: str) -> "subprocess.Popen[bytes]":
    work = [(store.path_of(entry.id), f"{folder}/{path}", entry.permissions) for path, entry in files]
    with tempfile.TemporaryFile() as listing:
        listing.write(marshal.dumps(work))
        listing.seek(0)
        return subprocess.Popen([sys.executable, "-IS", _SCRIPT], stdin=listing, stderr=subprocess.DEVNULL)
