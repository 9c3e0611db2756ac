"""One recording's snapshots of the workspace. The recordings of a process share the work of scanning it."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.host_detection import is_worker
from context_time_machine.recorder.notices import notify
from context_time_machine.recorder.workspace.contents import FileContents
from context_time_machine.recorder.workspace.scanner import PastALimit, Scanner
from context_time_machine.recorder.workspace.selection import FileSelection, own_folders
from context_time_machine.recorder.workspace.watcher import Watcher
from context_time_machine.records.format import layout
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.workspace.objects import LARGEST_FILE, ObjectStore, locked

VARIABLE = "TIMEMACHINE_WORKSPACE"

Workspace = str | os.PathLike[str] | bool

# A change is put down to a step or a tool by the snapshots on either side of it.
_MOMENTS = frozenset({"request", "tool_start", "tool_end"})
_MOST_SCANNERS = 2

_lock = [threading.RLock()]
# A text says why a folder is past a limit, which a server's next request need not find out again.
_scanners: dict[tuple[object, ...], Scanner | str] = {}


def terms_for(workspace: Workspace) -> Json | None:
    """`Options.workspace`, from a folder, or True for the usual one, or False for none."""
    if workspace is True:
        return {}
    return None if workspace is False else {"folder": os.path.realpath(os.path.expanduser(workspace))}


def settled(terms: Json | None, cwd: str) -> Json | None:
    """With the folder filled in, since the agent may change its own."""
    if terms is None or "folder" in terms:
        return terms
    chosen = os.environ.get(VARIABLE) or cwd
    return terms_for(chosen != "0" and chosen) if cwd else None


def for_children(terms: Json | None) -> Json | None:
    return terms and {
        name: value for name, value in terms.items() if name not in ("start", "current", "masked")
    }


class Snapshots:
    """`terms` has the `folder`, and may have the path that it is `shown_as` and more of our `own_folders`.

    A fork's say if its copy has `moved`, its parent's `start`, the names of trees that were `masked`
    again, and the paths that are `current` and not rewound.
    """

    def __init__(self, terms: Json, store: Path, redactor: Redactor) -> None:
        self._terms = terms
        self._folder: str = terms["folder"]
        self._store = store
        self._objects = ObjectStore.of_store(store)
        self._redactor = redactor
        self._scanner: Scanner | None = None
        self._latest: str | None = None
        self._has_seen_work = False
        self._script = os.path.realpath((getattr(sys, "argv", None) or [""])[0])
        # The record's `workspace` metadata.
        self.fields: Json = {"folder": redactor.mask(terms.get("shown_as") or self._folder)}
        if terms.get("moved"):
            self.fields["moved"] = True
        if terms.get("current"):
            self.fields["current"] = list(map(redactor.mask, terms["current"]))

    @contextmanager
    def starting(self) -> Iterator[None]:
        """The metadata must be saved inside it."""
        self._note_code(())
        if "start" in self._terms:
            self.fields["start"] = self._terms["start"]
            yield
            return
        with self._snapshot() as tree:
            if tree:
                self.fields["start"] = tree
            yield

    @contextmanager
    def ending(self, *, looks_at_everything: bool) -> Iterator[None]:
        if "why_not" in self.fields:
            yield
            return
        self._note_code(_loaded_files(self._folder, len(sys.modules)))
        with self._snapshot(looks_at_everything) as tree:
            if tree:
                self.fields["end"] = tree
            yield

    def needs_marking(self, event: Json) -> bool:
        kind = event["type"]
        if "served" in event:
            return "tree" in event
        if "why_not" in self.fields or kind not in _MOMENTS:
            self._has_seen_work |= kind != "response"
            return False
        scanner, has_seen_work, self._has_seen_work = self._scanner, self._has_seen_work, kind == "tool_start"
        if scanner is None or self._latest is None:
            return True
        has_news = scanner.watcher.has_news()
        if has_news is None:
            # With nothing to say what changed, a look costs too much to take between two plain steps.
            return has_seen_work or kind == "tool_end"
        return has_news or scanner.tree != self._latest

    @contextmanager
    def marked(self, event: Json) -> Iterator[Json]:
        """The event with its `tree`, which must be written inside this."""
        if "served" in event:
            # A parent's snapshot is true of a fork only until the fork has one of its own.
            if "start" in self._terms and self._latest is None:
                yield event | {"tree": self._terms.get("masked", {}).get(event["tree"], event["tree"])}
            else:
                yield {name: value for name, value in event.items() if name != "tree"}
            return
        before = self._latest
        with self._snapshot() as tree:
            yield event if tree == before else event | {"tree": tree}

    @contextmanager
    def _snapshot(self, at_everything: bool = False) -> Iterator[str]:
        """Gives an empty name if the snapshots have had to stop."""
        with _lock[0], locked(self._store):
            key = (self._folder, self._store, *self._redactor.patterns)
            try:
                tree = self._take(key, at_everything)
            except BaseException as error:
                tree = ""
                self._stop(key, error)
                if not isinstance(error, Exception):
                    raise
            yield tree
            self._latest = tree

    def _take(self, key: tuple[object, ...], at_everything: bool) -> str:
        scanner = _scanners.get(key)
        if isinstance(scanner, str):
            raise PastALimit(scanner)
        # Deleting a record frees what only that record named.
        if scanner is None or not (scanner.tree and self._objects.has(scanner.tree)):
            scanner = _keep(key, self._new_scanner())
        real = self._terms["shown_as"] if self._terms.get("moved") else self._folder
        self._scanner, contents = scanner, FileContents(self._objects, self._redactor, self._folder, real)
        scanner.look(at_everything=at_everything)
        if not self._objects.folder.is_dir():
            layout.create_objects_folder(self._store)
        tree = scanner.write(contents)
        if large := contents.too_large:
            more = f" and {len(large) - 1:,} more" if len(large) > 1 else ""
            name = self._redactor.mask(os.path.relpath(large[0], self._folder))
            _say_once(f"snapshots leave out files over {LARGEST_FILE >> 20} MB: {name}{more}")
        return tree

    def _new_scanner(self) -> Scanner:
        # However few its files are, they include the user's private settings.
        if self._folder in (os.path.realpath(os.path.expanduser("~")), os.path.dirname(self._folder)):
            raise PastALimit("it is the home folder or the root of a disk")
        selection = FileSelection(
            self._folder, [*own_folders(self._store), *self._terms.get("own_folders", ())]
        )
        # A user may have only about a hundred watchers, and a pool could take them all.
        watcher = Watcher(is_wanted=not is_worker())
        return Scanner(self._folder, selection, watcher)

    def _stop(self, key: tuple[object, ...], error: BaseException) -> None:
        _drop(key)
        if isinstance(error, PastALimit):
            _scanners[key] = reason = str(error)
            advice = "; to have them, ignore more in .gitignore, or name a smaller folder with --workspace"
        else:
            reason, advice = f"one failed ({getattr(error, 'strerror', None) or type(error).__name__})", ""
        self.fields["why_not"] = reason
        _say_once(f"recording goes on without snapshots of {self.fields['folder']}, since {reason}{advice}")

    def _note_code(self, files: tuple[str, ...]) -> None:
        prefix = os.path.join(self._folder, "")
        inside = {file for file in (self._script, *files) if file.startswith(prefix) and os.path.isfile(file)}
        self.fields["code"] = [
            self._redactor.mask(Path(file[len(prefix) :]).as_posix()) for file in sorted(inside)
        ]


@lru_cache(maxsize=1)
def _loaded_files(folder: str, module_count: int) -> tuple[str, ...]:
    files = []
    for module in list(sys.modules.values()):
        # Any other way to an attribute would load a lazy module.
        with suppress(AttributeError, TypeError):
            file = object.__getattribute__(module, "__dict__").get("__file__")
            if type(file) is str and file.startswith(folder) and "site-packages" not in file:
                files.append(os.path.normpath(file))
    return tuple(files)


@lru_cache(maxsize=64)
def _say_once(text: str) -> None:
    notify(text)


def _keep(key: tuple[object, ...], scanner: Scanner) -> Scanner:
    for old in {key, *list(_scanners)[: 1 - _MOST_SCANNERS]}:
        _drop(old)
    _scanners[key] = scanner
    return scanner


def _drop(key: tuple[object, ...]) -> None:
    if isinstance(scanner := _scanners.pop(key, None), Scanner):
        scanner.watcher.close()


def _start_afresh() -> None:
    """A forked child must not take the news that is meant for its parent."""
    _lock[0] = threading.RLock()
    for key in list(_scanners):
        _drop(key)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
