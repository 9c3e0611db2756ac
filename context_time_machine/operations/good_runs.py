"""The runs that a failed one is compared with."""

from collections.abc import Iterable, Iterator
from os import PathLike
from typing import NamedTuple, cast

from context_time_machine.analysis.session.loader import Importable, SessionLoader, load
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.simulation import Limits
from context_time_machine.common.wording import squeeze
from context_time_machine.records.format.layout import Directory

Source = Importable | Session
Sources = Source | Iterable[Source] | None


class GoodRuns(NamedTuple):
    sessions: list[Session]
    notes: list[str]


def as_recorded(source: Source, directory: Directory) -> Session:
    """With no simulated limit, since a diagnosis is of what really happened."""
    if isinstance(source, Session):
        return source.under(Limits(window=source.limits.window))
    return load(source, dir=directory)


def open_good_runs(given: Sources, failed: Session, directory: Directory) -> GoodRuns:
    """One that cannot show the right action is left out, or an experiment would aim at a wrong one."""
    usable, notes = [], []
    for good in {session.session_id: session for session in _opened(given, directory)}.values():
        name = squeeze(good.name, 40)
        if why := _why_useless(good, failed):
            notes.append(f"The good run {name} is left out: {why}.")
            continue
        usable.append(good)
        if good.status != "completed" and not (good.outcome and good.outcome.passed):
            state = {"failed": "ended in an error", "recording": "is still being recorded"}
            notes.append(f"The good run {name} {state.get(good.status, 'is incomplete')}; is it a good one?")
    return GoodRuns(usable, notes)


def _opened(given: Sources, directory: Directory) -> Iterator[Session]:
    if given is None:
        return
    is_one = isinstance(given, str | PathLike | dict) or hasattr(given, "read")
    sources = list(given) if isinstance(given, Iterable) and not is_one else [given]
    if isinstance(given, list) and given and all(isinstance(item, dict) for item in given):
        # One run's messages, or several runs: only the importers can tell.
        yield from SessionLoader().load_all(given)
    else:
        yield from (as_recorded(cast(Source, source), directory) for source in sources)


def _why_useless(good: Session, failed: Session) -> str | None:
    if good.session_id == failed.session_id:
        return "it is the run that is being diagnosed"
    if good.outcome and good.outcome.passed is False:
        return "it is itself marked as failed (`outcome` changes that)"
    return None if good.turns else "it has no steps"
