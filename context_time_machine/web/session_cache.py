"""The sessions that the server has open, and what it has worked out about them."""

import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from context_time_machine.analysis.divergence.finder import DivergenceFinder
from context_time_machine.analysis.facts.results import FactResult
from context_time_machine.analysis.facts.tracker import FactTracker
from context_time_machine.analysis.local_models.embeddings import EmbeddingService
from context_time_machine.analysis.session.loader import load
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.simulation import Limits
from context_time_machine.common.errors import BadInput, RecordNotFound, TimeMachineError
from context_time_machine.records.format.reader import stamp_of
from context_time_machine.records.store.catalog import find_stored
from context_time_machine.records.store.deleting import Deletion, delete_run
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.reports.divergence import ComparedSessions
from context_time_machine.reports.record import Caution
from context_time_machine.reports.timeline import Overview, TimelineScan

NO_LIMITS = Limits()

_MOST_OPEN = 6
# Seconds that a request waits for a scan, so that a short run never shows half read.
_SHORT_WAIT = 0.5


def _load_stored(folder: Path) -> Session:
    try:
        return load(folder)
    except (RecordNotFound, BadInput):
        # It was in the store a moment ago.
        raise RecordNotFound(f"record {folder.name} was deleted; choose another session") from None


class OpenSession:
    """A record as it was at one moment. Its scan runs in the background, once somebody wants it."""

    def __init__(self, folder: Path, limits: Limits, stamp: str) -> None:
        self.stamp = stamp
        self.session = _load_stored(folder).under(limits)
        self.draft_at: Callable[[int], Draft] = lru_cache(4)(lambda step: Draft(self.session, step))
        self.is_abandoned = False
        self._scan = TimelineScan(self.session)
        self._failure: Exception | None = None
        self._unstarted = threading.Lock()
        self._ended = threading.Event()

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    @property
    def is_busy(self) -> bool:
        return self._unstarted.locked() and not self.has_ended

    def scan(self) -> TimelineScan:
        if self._unstarted.acquire(blocking=False):
            threading.Thread(target=self._read, daemon=True).start()
            self._ended.wait(_SHORT_WAIT)
        return self._scan

    def overview(self) -> Overview:
        overview = self.scan().overview(self.stamp)
        if self._failure is None:
            return overview
        cause = self._failure if isinstance(self._failure, TimeMachineError) else repr(self._failure)
        # The steps that can be read are still worth showing.
        caution = Caution("error", f"The run could not be read to its end: {cause}")
        return replace(overview, is_whole=True, cautions=[caution, *overview.cautions])

    def _read(self) -> None:
        try:
            for _ in self._scan.reading():
                if self.is_abandoned:
                    break
        except Exception as error:
            self._failure = error
        finally:
            self._ended.set()


class SessionCache:
    def __init__(self, root: Path) -> None:
        self.root = root
        # By folder and limits: the version that the viewer is shown, and then any newer one.
        self._open: dict[tuple[Path, Limits], list[OpenSession]] = {}
        self._lock = threading.Lock()
        # Facts and divergences share one embedding model, and take turns.
        self._analysing = threading.RLock()
        self._embedder = EmbeddingService()
        self._compared = lru_cache(2)(self._compare)

    def newest(self, reference: str, limits: Limits = NO_LIMITS) -> OpenSession:
        return self._versions(reference, limits, is_urgent=True)[-1]

    def shown(self, reference: str, limits: Limits = NO_LIMITS) -> OpenSession:
        """A run that grows is shown as it was until its next scan is whole, so that nothing flickers."""
        versions = self._versions(reference, limits, is_urgent=False)
        newest = versions[-1]
        newest.scan()
        with self._lock:
            if len(versions) > 1 and (newest.has_ended or not versions[0].has_ended):
                versions.pop(0).is_abandoned = True
            return versions[0]

    def warm_up(self) -> None:
        """The newest session is the likeliest to be opened. Reading it loads the vocabulary and prices."""
        with suppress(TimeMachineError):
            self.shown("last")

    def delete(self, session_id: str) -> Deletion:
        folder = find_stored(session_id, self.root, by_name=False)
        deletion = delete_run(folder, self.root)
        with self._lock:
            for key in [key for key in self._open if key[0].name in deletion.deleted]:
                self._close(key)
        self._compared.cache_clear()
        return deletion

    def track(self, session: Session, fact: str, *, regex: bool, agent: str | None) -> FactResult:
        # A pattern needs no model, and a slow one must keep nobody waiting.
        with nullcontext() if regex else self._analysing:
            return FactTracker(embedding_model=self._embedder).track(session, fact, regex=regex, agent=agent)

    def compared(self, a: Session, b: Session) -> ComparedSessions:
        with self._analysing:
            return self._compared(a, b)

    def _compare(self, a: Session, b: Session) -> ComparedSessions:
        return ComparedSessions(DivergenceFinder(embedding_model=self._embedder), a, b)

    def _versions(self, reference: str, limits: Limits, *, is_urgent: bool) -> list[OpenSession]:
        folder = find_stored(reference, self.root)
        key, stamp = (folder, limits), stamp_of(folder)
        with self._lock:
            versions = self._open.get(key, [])
            if not versions or (versions[-1].stamp != stamp and (is_urgent or not versions[-1].is_busy)):
                newer = OpenSession(folder, limits, stamp)
                for opened in versions[1:]:
                    opened.is_abandoned = True
                versions = [*versions[:1], newer]
            self._open.pop(key, None)
            self._open[key] = versions
            if len(self._open) > _MOST_OPEN:
                self._close(next(iter(self._open)))
            return versions

    def _close(self, key: tuple[Path, Limits]) -> None:
        for opened in self._open.pop(key):
            opened.is_abandoned = True
