"""The system's own sandbox around a restarted program."""

import os
import subprocess
from typing import Any, Self

from context_time_machine.common.jsonio import Json
from context_time_machine.records.format.reader import Record
from context_time_machine.records.masking.redaction import spell_pattern
from context_time_machine.records.store.origin import recall_patterns
from context_time_machine.replay.containment.bounds import Bounds
from context_time_machine.replay.containment.denials import Blocked
from context_time_machine.replay.containment.system.starters import Starters
from context_time_machine.replay.findings import Findings
from context_time_machine.replay.settings import PlayerSettings, Terms

_NO_SANDBOX = "There was no system sandbox, so only what Python code did was contained, and not native code."


class Sandbox:
    def __init__(
        self,
        settings: PlayerSettings,
        record: Record,
        *,
        writable: list[str],
        protected: str,
        private: str,
        is_fork: bool,
    ) -> None:
        """`writable` are folders as the program sees them, and `protected` is the user's workspace."""
        terms = Terms(
            # The folder's name is in the environment of every process of the run.
            id=os.path.basename(private),
            writable=[*map(os.path.abspath, writable), private],
            protected=[os.path.realpath(protected)],
            redact=list(map(spell_pattern, recall_patterns(record.metadata) or ())),
            is_fork=is_fork,
            stays_guarded=settings.stays_guarded,
            live_file=os.path.join(private, "uncontained"),
        )
        # For `PlayerSettings.containment`, which every Python process of the run is given.
        self.terms: Json = terms.to_dict()
        self._found = Findings()
        self._bounds = Bounds(terms, settings.allow_hosts, Blocked(terms, self._found))
        self._starters = None if settings.allow_effects else Starters(self._bounds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *ending: object) -> None:
        if self._starters:
            self._starters.close()

    def start(self, command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
        if self._starters is None:
            return subprocess.Popen(command, **options)
        if not self._starters.is_available():
            self._found.notes.add(_NO_SANDBOX)
        process: subprocess.Popen[bytes] = self._starters.run(subprocess.Popen, [command], options)
        self._bounds.members.add(process.pid)
        return process

    def collect(self, findings: Findings) -> None:
        """Add what was blocked."""
        self._bounds.blocked.settle()
        findings.add_remarks(self._found)
        # First, since it is the likely cause of any others.
        if (own := self._bounds.blocked.mismatch) and all(
            mismatch["kind"] != "effect" for mismatch in findings.mismatches
        ):
            findings.mismatches.add(own)
            findings.mismatches.put_first(lambda mismatch: mismatch is own)
