"""Write a record's workspace into a folder."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import takewhile
from pathlib import Path

from context_time_machine.analysis.files.change import reason_for
from context_time_machine.analysis.session.loader import Importable, load
from context_time_machine.analysis.session.session import Session
from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural
from context_time_machine.records.format.layout import Directory
from context_time_machine.records.workspace.trees import TreeEntry, is_gits_own, walk
from context_time_machine.replay.callbacks import Callbacks, Quote
from context_time_machine.replay.player.files.file_writer import FileWriter, remove
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets


@dataclass(frozen=True, kw_only=True)
class Checkout:
    path: Path
    # None for the end of the run.
    step: int | None
    # The files and links that were written, relative to `path`.
    files: list[str]
    # Those whose content is not stored, each with its reason: `secret`, `large` or `unreadable`.
    left_out: dict[str, str]
    # Those that keep a mask, since its value was not found.
    masked: list[str]
    notes: list[str]

    def to_dict(self) -> Json:
        return asdict(self) | {"path": str(self.path)}


class _ExactSecrets(KnownSecrets):
    """A stand-in serves a rerun, but in a file that the user keeps it would pass for the real value."""

    def reveal(self, text: str) -> str:
        value = super().reveal(text)
        return value if self.mask_for_guess(value) == text else text


@dataclass(frozen=True, kw_only=True)
class CheckoutRequest:
    record: Importable | Session
    folder: str | os.PathLike[str]
    step: int | None = None
    dir: Directory = None


@dataclass(frozen=True)
class CheckoutPlan:
    quote: Quote
    session: Session
    step: int | None
    target: Path
    entries: list[tuple[str, TreeEntry]]


def checkout(
    record: Importable | Session,
    folder: str | os.PathLike[str],
    *,
    step: int | None = None,
    dir: Directory = None,
) -> Checkout:
    """Write the workspace as a step began, by default as the run ended, into a new or empty folder."""
    return run(plan(CheckoutRequest(record=record, folder=folder, step=step, dir=dir)), Callbacks())


def plan(request: CheckoutRequest) -> CheckoutPlan:
    session = request.record if isinstance(request.record, Session) else load(request.record, dir=request.dir)
    tree = _tree_at(session, request.step)
    if not os.fspath(request.folder):
        raise BadInput("the folder's name is empty; name a new or empty folder")
    target = Path(os.path.abspath(os.path.expanduser(request.folder)))
    with _explaining_errors(target):
        _require_empty(target)
    entries = [
        (path, entry)
        for path, entry in walk(session.file_history.timeline.store, tree)
        if not (entry.is_ignored or is_gits_own(path))
    ]
    files = plural(sum(entry.is_stored and not entry.is_folder for _, entry in entries), "file")
    quote = Quote(what=f"a checkout of {files}", effects=f"Writes them into {target}.")
    return CheckoutPlan(quote, session, request.step, target, entries)


def run(plan: CheckoutPlan, callbacks: Callbacks) -> Checkout:
    """It replaces nothing, and so needs no consent. Cancelled, it leaves nothing behind."""
    history, target = plan.session.file_history, plan.target
    store, today = history.timeline.store, history.timeline.folder
    stored = [(path, entry) for path, entry in plan.entries if entry.is_stored]
    masked: list[str] = []

    def fill(place: Path) -> None:
        callbacks.raise_if_cancelled()
        source = today if os.path.isdir(today) else None
        writer = FileWriter(store, str(place), source, lambda: _ExactSecrets.of(plan.session.record))
        writer.fill(stored)
        masked.extend(writer.masked)
        callbacks.raise_if_cancelled()

    with _explaining_errors(target):
        _fill_existing(target, fill) if os.path.lexists(target) else _fill_new(target, fill)
    return Checkout(
        path=target,
        step=plan.step,
        files=sorted(path for path, entry in stored if not entry.is_folder),
        left_out={path: reason_for(store, entry) for path, entry in plan.entries if not entry.is_stored},
        masked=masked,
        notes=history.notes() if plan.step is None else [],
    )


@contextmanager
def _explaining_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BadInput(f"cannot write {target}: {cause}; choose another place") from None


def _require_empty(target: Path) -> None:
    if os.path.lexists(target) and (not target.is_dir() or os.listdir(target)):
        problem = "is not empty" if target.is_dir() else "is not a folder"
        raise BadInput(f"{target} {problem}; name a new or empty folder")


def _tree_at(session: Session, step: int | None) -> str:
    history = session.file_history
    history.require()
    timeline = history.timeline
    if step is None:
        tree = timeline.end
    else:
        tree = timeline.start if step == 0 else timeline.at_step(session.turn(step).turn_number)
    if tree is None:
        moment = "the run ended" if step is None else f"step {step} began"
        raise BadInput(
            f"the workspace as {moment} is unknown: the {history.stop}; try --step {history.stopped_at}"
        )
    return tree


def _fill_new(target: Path, fill: Callable[[Path], None]) -> None:
    """It gets its name only once it is whole."""
    new_parents = list(takewhile(lambda parent: not os.path.lexists(parent), target.parents))
    draft = target.with_name(f".checkout-{os.urandom(4).hex()}")
    try:
        draft.mkdir(parents=True)
        fill(draft)
        draft.rename(target)
    except BaseException:
        _discard(str(draft))
        for parent in new_parents:
            with suppress(OSError):
                parent.rmdir()
        raise


def _fill_existing(target: Path, fill: Callable[[Path], None]) -> None:
    """It is not replaced, since it may be a mount, or the folder that a shell is in."""
    _require_empty(target)
    draft = target / f".checkout-{os.urandom(4).hex()}"
    ours = [draft]
    try:
        draft.mkdir()
        fill(draft)
        for source in list(draft.iterdir()):
            if os.path.lexists(target / source.name):
                raise BadInput(f"something else is writing to {target}; name a new or empty folder")
            ours.append(target / source.name)
            _move(source, ours[-1])
        draft.rmdir()
    except BaseException:
        for path in ours:
            _discard(str(path))
        raise


def _move(source: Path, target: Path) -> None:
    """A folder can go to another parent only while it can be written."""
    mode = source.lstat().st_mode
    is_closed = stat.S_ISDIR(mode) and not mode & stat.S_IWUSR
    if is_closed:
        source.chmod(stat.S_IRWXU)
    source.rename(target)
    if is_closed:
        target.chmod(stat.S_IMODE(mode))


def _discard(path: str) -> None:
    with suppress(OSError):
        if os.path.isdir(path) and not os.path.islink(path):
            os.chmod(path, stat.S_IRWXU)
            for name in os.listdir(path):
                _discard(os.path.join(path, name))
        remove(path)
