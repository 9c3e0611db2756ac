"""The masks and the model that a user has asked for a run, in this load and in earlier ones."""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property

from context_time_machine.providers.shapes import as_text
from context_time_machine.records.format.metadata import Metadata
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.records.store.import_metadata import source_of
from context_time_machine.records.store.origin import recall_patterns, remember_patterns


@dataclass
class ImportSettings:
    redactor: Redactor
    model: str | None
    # The ids of the run's records whose patterns this user does not have.
    unknown_masks: list[str]
    notes: list[str] = field(default_factory=list)

    @cached_property
    def patterns(self) -> str | None:
        """The name under which they are kept."""
        return remember_patterns(self.redactor.patterns) if self.redactor.patterns else None

    def has_masked(self, stored: Metadata) -> bool:
        wanted = set(self.redactor.patterns)
        return (
            not wanted or stored.patterns == self.patterns or wanted.issubset(recall_patterns(stored) or ())
        )


class GivenSettings:
    """Those of this load."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._redactors = {tuple(dict.fromkeys(redactor.patterns)): redactor}

    def with_those_of(
        self, earlier: Sequence[Metadata], related: Sequence[Metadata], model: str | None
    ) -> ImportSettings:
        """Masks add up, from `related` records too. An earlier model holds unless this load gives one."""
        recalled = {stored.id: recall_patterns(stored) for stored in earlier}
        inherited = [pattern for patterns in recalled.values() for pattern in patterns or ()]
        inherited += [pattern for stored in related for pattern in recall_patterns(stored) or ()]
        unknown = [id for id, patterns in recalled.items() if patterns is None]
        settings = ImportSettings(self._redactor_with(inherited), model, unknown)
        if not set(inherited).issubset(self._redactor.patterns):
            settings.notes.append("It keeps the masks that an earlier --redact gave it.")
        models = (as_text(source_of(stored).get("model")) for stored in earlier)
        if not model and (earlier_model := next(filter(None, models), None)):
            settings.model = earlier_model
            settings.notes.append(f"It keeps the model {earlier_model}, which an earlier --model gave it.")
        return settings

    def _redactor_with(self, more: list[re.Pattern[str]]) -> Redactor:
        patterns = tuple(dict.fromkeys([*self._redactor.patterns, *more]))
        if patterns not in self._redactors:
            self._redactors[patterns] = copy(self._redactor)
            self._redactors[patterns].patterns = list(patterns)
        return self._redactors[patterns]
