"""A place in a known producer's log, from which to read strictly and to refuse what is not understood."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.source import Source
from context_time_machine.providers.count_names import whole
from context_time_machine.providers.shapes import as_text

# Enough to know a producer by, so that another's long log is not read through once for each.
_OBJECTS_TO_RECOGNISE = 20


def first_objects(source: Source) -> Iterator[Json]:
    return islice(source.sample(), _OBJECTS_TO_RECOGNISE)


class Place(NamedTuple):
    source: Source
    producer: str
    # Such as "line 3, part 2". Empty for the whole file.
    where: str = ""

    def within(self, part: str) -> "Place":
        return self._replace(where=f"{self.where}, {part}" if self.where else part)

    def error(self, problem: str) -> BadInput:
        log = f"this {self.producer} log"
        return self.source.error(f"{self.where} of {log}" if self.where else log, problem)

    def unknown(self, what: str, value: Any) -> BadInput:
        found = f"the unknown {what} {as_text(value)[:60]!r}" if value else f"no {what}"
        return self.error(f"has {found}, so what the model saw cannot be shown; mend or remove it")

    def documents(self) -> Iterator[tuple[Json, "Place"]]:
        """The file's objects. One that is the whole file needs no place of its own."""
        entries = self.source.objects()
        return ((value, self.within(where) if len(entries) > 1 else self) for value, where in entries)

    def object(self, value: Any, name: str) -> Json:
        if not isinstance(value, dict):
            raise self.error(f"has no object as its `{name}`; mend or remove it")
        return value

    def objects(self, value: Any, noun: str) -> Iterator[tuple[Json, "Place"]]:
        """The items of a list that may be left out."""
        if not isinstance(value, list | None):
            raise self.error(f"has no list of {noun}s where one belongs; mend or remove it")
        for number, item in enumerate(value or [], 1):
            place = self.within(f"{noun} {number}")
            if not isinstance(item, dict):
                raise place.error("is not a JSON object; mend or remove it")
            yield item, place

    def text(self, holder: Json, name: str) -> str:
        if not isinstance(value := holder.get(name), str):
            raise self.error(f"has no text as its `{name}`; mend or remove it")
        return value

    def number(self, value: Any, name: str) -> int:
        if not (count := whole(value)) and value not in (0, "0"):
            raise self.error(f"has no whole number as its `{name}`; mend or remove it")
        return count

    def time(self, value: Any) -> float | None:
        return self.source.time(value, self.where or "the start")
