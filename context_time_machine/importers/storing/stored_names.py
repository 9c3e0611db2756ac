"""The name that a run gets in a store, given the names that it and other runs have there."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from context_time_machine.common.jsonio import Json
from context_time_machine.records.format.metadata import Metadata
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.store.import_metadata import latest_of, names_of, source_of
from context_time_machine.records.store.titles import without_number


class StoredNames:
    """`given` is the name that this load was given. `forms` are always the records of one run."""

    def __init__(self, taken: Iterable[str], given: str | None, *, is_one_run: bool) -> None:
        self._taken, self._given, self._is_one_run = set(taken), given, is_one_run
        self._numbers: Counter[str] = Counter()

    def users_name(self, forms: Sequence[Metadata], redactor: Redactor) -> str | None:
        """The one that is given now, or else one that was given before."""
        earlier = next((stored.name for stored in forms if source_of(stored).get("named_by") == "user"), None)
        if self._given is None:
            return earlier
        name = redactor.mask(self._given)
        if self._is_one_run:
            return name
        is_numbered = earlier and re.fullmatch(rf"{re.escape(name)}-\d+", earlier)
        return earlier if is_numbered else self._first_free(name, "{}-{}", 1)

    def name_anew(
        self, metadata: Metadata, grown: Metadata | None, forms: Sequence[Metadata], redactor: Redactor
    ) -> bool:
        """Returns whether its prompt is yet to name it. A record that grows keeps its name."""
        source = source_of(metadata)
        others = [name for form in (metadata, *forms) for name in _lasting_names(form)]
        needs_title: bool = source["named_by"] == "prompt"
        if name := self.users_name(forms, redactor):
            metadata.name, source["named_by"], needs_title = name, "user", False
        elif grown and (named_by := source_of(grown).get("named_by")):
            metadata.name, source["named_by"], needs_title = grown.name, named_by, False
        source["other_names"] = latest_of(other for other in others if other != metadata.name)
        return needs_title

    def distinct(self, forms: Sequence[Metadata], title: str) -> str:
        """Runs that open alike are numbered."""
        for stored in forms:
            if title in (stored.name, without_number(stored.name)):
                return stored.name
        if title in self._taken:
            return self._first_free(title, "{} ({})", 2)
        self._taken.add(title)
        return title

    def _first_free(self, stem: str, shape: str, lowest: int) -> str:
        while (name := shape.format(stem, lowest + self._numbers[stem])) in self._taken:
            self._numbers[stem] += 1
        self._taken.add(name)
        return name


def source_once_renamed(stored: Metadata, name: str) -> Json:
    others = latest_of(other for other in _lasting_names(stored) if other != name)
    return {"named_by": "user", "other_names": others}


def _lasting_names(metadata: Metadata) -> list[str]:
    """Not one that was cut from a prompt, since it may hold a part of what a later pattern masks."""
    own, *others = names_of(metadata)
    return others if source_of(metadata).get("named_by") == "prompt" else [own, *others]
