"""What a rollout's first line says of it, and where Codex keeps the rollouts that it refers to."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input import neighbours
from context_time_machine.importers.input.times import time_of
from context_time_machine.importers.translation.usage import whole
from context_time_machine.providers.shapes import as_dict, as_text

# A revert keeps its thread's id, and has an id of its own only in its file's name.
_REVERT_NAME = re.compile(r"rollout-.*_([0-9a-f-]{36})")
_DAYS = "[0-9]*/[0-9]*/[0-9]*"
_DAY_SECONDS = 24 * 60 * 60


class Base(NamedTuple):
    """The start of another rollout, which a fork or a revert names and does not copy."""

    id: str
    # The ordinal of the first line that is not inherited.
    end: int


class Header(NamedTuple):
    id: str
    time: float | None
    base: Base | None
    forked_from: str
    # Of a sub-agent: the thread that started it, its name, and the ordinal at which its own lines begin.
    parent: str
    agent: str
    first_own: int

    @property
    def run_id(self) -> str:
        return f"{self.id}@{self.base.end}-{round((self.time or 0) * 1000)}" if self.base else self.id


def payload_of(fields: Json) -> Json:
    return as_dict(fields.get("payload"))


def header_of(fields: Json) -> Header:
    about = payload_of(fields)
    base, role = as_dict(about.get("history_base")), as_dict(about.get("source")).get("subagent")
    spawn = as_dict(as_dict(role).get("thread_spawn"))
    role_name = role if isinstance(role, str) else as_dict(role).get("other")
    return Header(
        id=as_text(about.get("id")),
        time=time_of(fields),
        base=Base(as_text(base.get("thread_id")), whole(base.get("end_ordinal_exclusive"))) if base else None,
        forked_from=as_text(about.get("forked_from_id")),
        parent=as_text(spawn.get("parent_thread_id") or about.get("parent_thread_id")),
        agent=as_text(about.get("agent_nickname") or spawn.get("agent_nickname") or role_name),
        first_own=whole(about.get("subagent_history_start_ordinal")),
    )


@neighbours.remembered
def _header_in(path: Path) -> Header | None:
    fields = next(neighbours.lines_in(path), {})
    return header_of(fields) if fields.get("type") == "session_meta" else None


class Rollouts:
    """Those beside a file, and the rest of `sessions/YEAR/MONTH/DAY` and `archived_sessions` around it."""

    def __init__(self, path: Path | None) -> None:
        self._folder = folder = path.absolute().parent if path else None
        self._sessions: Path | None = None
        if folder and folder.name == "archived_sessions":
            self._sessions = folder.with_name("sessions")
        elif folder and len(folder.parents) > 3 and all(part.isdigit() for part in folder.parts[-3:]):
            self._sessions = folder.parents[2]

    def with_id(self, id: str) -> Path | None:
        """A file that was renamed is known by its header."""
        renamed = (
            path
            for path, header in self._headers(self._near(None, None))
            if header.id == id and not _REVERT_NAME.fullmatch(neighbours.stem(path))
            if not header.base or header.base.id != id
        )
        return next(self._named(id), None) or next(renamed, None)

    def sub_agents(
        self, parent: Header, until: float | None, spawned: Collection[str]
    ) -> Iterator[tuple[Header, list[Path]]]:
        """Each with its file, and any compressed copy of that."""
        found = dict(self._headers(self._near(parent.time, until)))
        for id in set(spawned) - {header.id for header in found.values()}:
            found |= {path: header for path in self._named(id) if (header := _header_in(path))}
        # A thread that was reverted has several rollouts. A sub-agent belongs to the one of its time.
        began = parent.time or 0
        later = [
            other.time for other in found.values() if other.id == parent.id and other.base and other.time
        ]
        replaced = min((time for time in later if time > began), default=float("inf"))
        paths: dict[Header, list[Path]] = {}
        for path, header in found.items():
            is_of_its_time = (began if parent.base else 0) <= (header.time or began) < replaced
            if parent.id and header.parent == parent.id and (is_of_its_time or header.id in spawned):
                paths.setdefault(header, []).append(path)
        return iter(paths.items())

    def title(self, id: str) -> str | None:
        titles = self._sessions and _titles_in(self._sessions.parent / "session_index.jsonl")
        return titles.get(id) if titles else None

    @cached_property
    def _days(self) -> list[Path]:
        return sorted(self._sessions.glob(_DAYS)) if self._sessions else []

    @cached_property
    def _always_near(self) -> list[Path]:
        archive = self._sessions and self._sessions.parent / "archived_sessions"
        return [folder for folder in dict.fromkeys((self._folder, archive)) if folder]

    @cached_property
    def _everywhere(self) -> list[Path]:
        folders = dict.fromkeys([*self._always_near, *self._days])
        return [path for folder in folders for path in neighbours.logs_in(folder)]

    def _named(self, id: str) -> Iterator[Path]:
        endings = (f"-{id}", f"_{id}")
        return (path for path in self._everywhere if id and neighbours.stem(path).endswith(endings))

    def _near(self, start: float | None, end: float | None) -> list[Path]:
        """The folders in which a thread's sub-agents can be. Their dates are in an unknown time zone."""
        following = [day for day in self._days if self._folder and day > self._folder][:2]
        first, last = _day(start, -_DAY_SECONDS), _day(end, _DAY_SECONDS)
        during = [day for day in self._days if first and last and first <= day.parts[-3:] <= last]
        return list(dict.fromkeys([*self._always_near, *during, *following]))

    def _headers(self, folders: list[Path]) -> Iterator[tuple[Path, Header]]:
        paths = (path for folder in folders for path in neighbours.logs_in(folder))
        return ((path, header) for path in paths if (header := _header_in(path)))


def _day(time: float | None, shift: int) -> tuple[str, ...] | None:
    with suppress(ValueError, OverflowError, OSError):
        if time is not None:
            return tuple(datetime.fromtimestamp(time + shift, UTC).strftime("%Y %m %d").split())
    return None


@neighbours.remembered
def _titles_in(index: Path) -> dict[str, str]:
    return {as_text(row.get("id")): as_text(row.get("thread_name")) for row in neighbours.lines_in(index)}
