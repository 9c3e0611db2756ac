"""An effect that is kept from happening, and the list of those that a report shows."""

import errno
import threading
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.common.user_files import user_key
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.replay.containment import wording
from context_time_machine.replay.containment.terms import Terms
from context_time_machine.replay.player.findings import Findings
from context_time_machine.replay.player.matching.mismatch import problem

_MOST_LISTED = 50


class Denial(NamedTuple):
    """One with no `effect` is housekeeping, or would have failed anyway, and is in no report."""

    effect: str = ""
    target: str = ""
    code: int = errno.EACCES
    # A port of this machine where nothing listens. The run may be waiting for a server of its own.
    awaited_port: int = 0


class Blocked:
    def __init__(self, terms: Terms, findings: Findings, mask: Callable[[str], str] | None = None) -> None:
        self._terms = terms
        self._findings = findings
        self._given_mask = mask
        self._seen: set[tuple[str, str]] = set()
        self._awaited: dict[int, tuple[Denial, str]] = {}
        self._lock = threading.RLock()
        # The first effect, as the reason that a rerun does not match.
        self.mismatch: Json | None = None

    @cached_property
    def _mask(self) -> Callable[[str], str]:
        return self._given_mask or Redactor(user_key(), self._terms.redact).mask

    def add(self, denial: Denial, process: str) -> None:
        with self._lock:
            if denial.awaited_port:
                self._awaited.setdefault(denial.awaited_port, (denial._replace(awaited_port=0), process))
            elif denial.effect and denial[:2] not in self._seen:
                self._list(denial, process)

    def explain(self, denial: Denial, process: str) -> str:
        return wording.explain(self._entry(denial, process), self._terms)

    def note_own_port(self, port: int) -> None:
        with self._lock:
            self._awaited.pop(port, None)

    def settle(self) -> None:
        """List the connections to servers that the run never started."""
        with self._lock:
            while self._awaited:
                self.add(*self._awaited.popitem()[1])

    def _list(self, denial: Denial, process: str) -> None:
        if len(self._seen) >= _MOST_LISTED:
            self._findings.add("notes", f"More effects were blocked than the {_MOST_LISTED} that are listed.")
            return
        self._seen.add(denial[:2])
        self._findings.add("blocked", self._entry(denial, process))
        if self.mismatch is None and not self._terms.is_fork:
            self.mismatch = problem("effect", self.explain(denial, process))
            self._findings.add("mismatches", self.mismatch)

    def _entry(self, denial: Denial, process: str) -> Json:
        target, process = (wording.printable(self._mask(text)) for text in (denial.target, process))
        entry = {"effect": denial.effect, "target": target, "process": process}
        return entry | {"message": f"Blocked: {wording.attempt(entry)}."}
