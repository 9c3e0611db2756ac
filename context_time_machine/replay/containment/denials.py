"""An effect that is kept from happening, and the list of those that a report shows."""

import errno
import os
import threading
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from context_time_machine.common.user_files import user_key
from context_time_machine.common.wording import first_lines
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.replay.findings import BlockedEffect, Findings, Mismatch, problem
from context_time_machine.replay.settings import Terms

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
        self.mismatch: Mismatch | None = None

    @cached_property
    def _mask(self) -> Callable[[str], str]:
        return self._given_mask or Redactor(user_key(), self._terms.redact).mask

    def add(self, denial: Denial, process: str) -> None:
        with self._lock:
            if denial.awaited_port:
                self._awaited.setdefault(denial.awaited_port, (denial._replace(awaited_port=0), process))
            elif denial.effect and denial[:2] not in self._seen:
                self._list(denial, process)

    def add_while_live(self, denial: Denial, process: str) -> None:
        self.add(denial, process)
        if denial.effect and not denial.awaited_port:
            entry = self._entry(denial, process)
            self._findings.notes.add(
                BLOCKED_WHILE_LIVE + _attempt(denial.effect, entry["target"], entry["process"])
            )

    def explain(self, denial: Denial, process: str) -> str:
        return _explain(self._entry(denial, process), self._terms)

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
            self._findings.notes.add(f"More effects were blocked than the {_MOST_LISTED} that are listed.")
            return
        self._seen.add(denial[:2])
        self._findings.blocked.add(self._entry(denial, process))
        if self.mismatch is None and not self._terms.is_fork:
            self.mismatch = problem("effect", self.explain(denial, process))
            self._findings.mismatches.add(self.mismatch)

    def _entry(self, denial: Denial, process: str) -> BlockedEffect:
        target, process = (_printable(self._mask(text)) for text in (denial.target, process))
        message = f"Blocked: {_attempt(denial.effect, target, process)}."
        return BlockedEffect(effect=denial.effect, target=target, process=process, message=message)


NOT_CONTAINED = "Effects outside the workspace were allowed, so what the agent's own code did was real."
BLOCKED_WHILE_LIVE = "Blocked after the fork's step: "
LIVE_CHILD = "A live tool started a program with no sandbox, so what that wrote was not contained."

_LONGEST = 300
_VERBS = {
    "write": "write {}",
    "create": "create {}",
    "remove": "remove {}",
    "rename": "move {}",
    "change": "change the attributes of {}",
    "database": "write to the database {}",
    "connect": "reach {}",
    "send": "send {}",
    "lookup": "look up {}",
    "signal": "signal {}",
    "run": "run `{}`",
    "unknown": "do something that could not be inspected ({})",
}
_ON_FILES = ("write", "create", "remove", "rename", "change", "database")


def describe_blocked(blocked: Iterable[BlockedEffect]) -> list[str]:
    return first_lines([entry["message"] for entry in blocked])


def _attempt(effect: str, target: str, process: str) -> str:
    return f"{process} tried to {_VERBS[effect].format(target)}"


def _explain(entry: BlockedEffect, terms: Terms) -> str:
    when = "before the fork's step" if terms.is_fork else "in a rerun"
    cause = ", and there is no sandbox to put it in" if entry["effect"] == "run" else ""
    *fixes, last = _fixes(entry["effect"], entry["target"], terms)
    attempt = _attempt(entry["effect"], entry["target"], entry["process"])
    return f"An effect was stopped {when}: {attempt}{cause}. To fix that, {', '.join(fixes)}, or {last}."


def _printable(text: str) -> str:
    """A file's name may hold any bytes, and a terminal's escapes."""
    shown = "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text[:_LONGEST]
    )
    return shown if len(text) <= _LONGEST else f"{shown}…"


def _fixes(effect: str, target: str, terms: Terms) -> list[str]:
    def option(name: str) -> str:
        return f"{name}=True" if terms.is_block else f"--{name.replace('_', '-')}"

    fixes = ["put @tm.tool on the function that does it and record again"]
    if effect == "database":
        fixes.append("use a database in memory")
    if effect in _ON_FILES and any(target.startswith(folder + os.sep) for folder in terms.protected):
        if terms.is_test:
            fixes.append("work in pytest's tmp_path")
        elif terms.is_block and not terms.is_fork:
            fixes.append("use `timemachine rerun` for a private copy")
        else:
            fixes.append("use a path relative to the working folder")
        fixes.append(f"pass {option('in_place')} to use the real folder")
    # Neither a Unix socket nor an unknown name can be allowed as a host.
    if effect in ("connect", "lookup") and not terms.is_fork and not {"/", "@", " "} & set(target):
        fixes.append(f"pass allow_hosts={target!r}" if terms.is_block else f"pass --allow-host {target}")
    return [*fixes, f"pass {option('allow_effects')} to let every effect happen"]
