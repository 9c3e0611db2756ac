"""Recognise a run in a record that has no marks to compare, since another release or user stored it.

Its importer may have laid the steps out otherwise, so this goes by what any importer would find.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from context_time_machine.common.errors import DamagedRecord
from context_time_machine.importers.memory_record import Import
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.first_prompt import opening_prompt
from context_time_machine.providers.shapes import as_dict, as_text
from context_time_machine.records.format.metadata import Metadata
from context_time_machine.records.format.reader import Record, parse_body
from context_time_machine.records.masking.redaction import MASK, Redactor
from context_time_machine.records.store.import_metadata import names_of, source_of


class RunOutline(NamedTuple):
    # The first prompt, as far as its first mask.
    prompt: str
    is_prompt_whole: bool
    # Hashes of the replies' words and calls that hold no mask.
    said: frozenset[int]
    # The same, each with the time of its step, and those of the last step that has any.
    timed: frozenset[int]
    timed_last: frozenset[int]

    def is_within(self, other: "RunOutline") -> bool:
        return self.opens_like(other) and self.said <= other.said

    def stops_short_of(self, other: "RunOutline") -> bool:
        """It may also have fewer replies because those that a fork inherited are no longer counted."""
        return self.is_within(other) and not other.timed_last <= self.timed

    def shares_a_call_with(self, other: "RunOutline") -> bool:
        return self.opens_like(other) and not self.timed.isdisjoint(other.timed)

    def opens_like(self, other: "RunOutline") -> bool:
        shorter, longer = sorted((self, other), key=lambda outline: len(outline.prompt))
        return self.prompt == other.prompt or (
            not shorter.is_prompt_whole and longer.prompt.startswith(shorter.prompt)
        )


_UNREADABLE = RunOutline("\0", True, frozenset([0]), frozenset(), frozenset())


def outline_of(record: Record) -> RunOutline:
    said, timed, timed_last = set[int](), set[int](), frozenset[int]()
    for *_, call in record.attempts.values():
        body, family = as_dict(parse_body(record.response_body(call))), FAMILIES[call.start.api]
        texts = (part.text for message in family.read_reply(body).utterances for part in message.parts)
        hashes = {hash(text.strip()) for text in texts if text.strip() and not MASK.search(text)}
        said.update(hashes)
        timed_last = frozenset(hash((call.start.time, text)) for text in hashes) or timed_last
        timed.update(timed_last)
    prompt, *after_masks = MASK.split(opening_prompt(record), 1)
    return RunOutline(prompt, not after_masks, frozenset(said), frozenset(timed), timed_last)


def is_unchanged_since(stored: Metadata, run: Import, redactor: Redactor) -> bool:
    """Whether the record was made from the very file that the run is in."""
    # One that once had marks may have come as an export, long after its file was read.
    if "marked_with" in source_of(stored):
        return False
    with suppress(OSError):
        if run.path.is_absolute() and _path_of(stored) == redactor.mask(str(run.path)):
            status = os.stat(run.path)
            return max(status.st_mtime, status.st_ctime) <= stored.added.timestamp()
    return False


class UnmarkedImports:
    def __init__(self, store: Path, redactor: Redactor) -> None:
        self._store, self._redactor = store, redactor
        self._by_path: defaultdict[str, list[Metadata]] = defaultdict(list)
        self._by_start: defaultdict[str, list[Metadata]] = defaultdict(list)
        self._by_name: defaultdict[str, list[Metadata]] = defaultdict(list)
        self._outlines: dict[str, RunOutline] = {}
        # By path, and then by first prompt. Those whose prompt holds a mask are under None.
        self._by_prompt: dict[str, defaultdict[str | None, list[str]]] = {}

    def add(self, stored: Metadata) -> None:
        self._by_path[_path_of(stored)].append(stored)
        self._by_start[stored.started_at].append(stored)
        for name in names_of(stored):
            self._by_name[name].append(stored)

    def candidates(self, run: Import, outline: Callable[[], RunOutline]) -> list[str]:
        """The ids of those from the same file, or with the same id or start."""
        identity, ids = run.identity, []
        path = self._redactor.mask(str(run.path))
        if identity.file and (from_the_file := self._by_path.get(path)):
            by_prompt = self._prompts_at(path)
            ids += by_prompt[outline().prompt] + by_prompt[None]
            ids += [from_the_file[0].id] if len(from_the_file) == 1 else []
        if identity.id:
            ids += [stored.id for stored in self._by_name.get(identity.id, ())]
        if identity.is_timed:
            ids += _which_may_be(run, self._by_start.get(run.metadata.started_at, ()))
        return list(dict.fromkeys(ids))

    def outline(self, id: str) -> RunOutline:
        if id not in self._outlines:
            try:
                self._outlines[id] = outline_of(Record(self._store / id))
            except (DamagedRecord, LookupError):
                self._outlines[id] = _UNREADABLE
        return self._outlines[id]

    def _prompts_at(self, path: str) -> defaultdict[str | None, list[str]]:
        if path not in self._by_prompt:
            self._by_prompt[path] = defaultdict(list)
            for stored in self._by_path[path]:
                outline = self.outline(stored.id)
                self._by_prompt[path][outline.prompt if outline.is_prompt_whole else None].append(stored.id)
        return self._by_prompt[path]


def _which_may_be(run: Import, with_its_start: Iterable[Metadata]) -> list[str]:
    """A session that was forked from another begins with the other's very lines, but has its own id."""
    own_id = run.identity.id or ""
    return [
        stored.id
        for stored in with_its_start
        if own_id in as_text(stored.source) or Path(_path_of(stored)).name == run.path.name
    ]


def _path_of(stored: Metadata) -> str:
    return as_text(source_of(stored).get("path"))
