"""How much a credential's name says about a value that lies deeper, in a list or under another field."""

from collections.abc import Iterator
from typing import NamedTuple

from context_time_machine.records.masking.rules.literals import has_a_random_part
from context_time_machine.records.masking.rules.names import WORD, Certainty, is_plural, word_set
from context_time_machine.records.masking.rules.values import secrets_in_literal

# Fields that tell about a credential, whose values may look random too.
_DETAILS = word_set(
    "id ids uid uuid guid kid sid name names username email owner by at type kind description title label "
    "url uri arn ref path file host fingerprint thumbprint hash sha digest checksum etag commit version "
    "revision prefix hint example examples pattern format enum model algorithm resolved integrity"
)
_OPEN = word_set("public pub publishable page cursor")


class Nesting(NamedTuple):
    name: str
    certainty: Certainty
    is_in_a_list: bool = False
    is_in_a_map: bool = False

    @property
    def is_plural(self) -> bool:
        return is_plural(self.name)

    def item(self) -> "Nesting":
        """A list may as well hold the names of keys, or rules for a password."""
        return self._replace(certainty=min(self.certainty, Certainty.LIKELY), is_in_a_list=True)

    def argument(self) -> "Nesting":
        return self._replace(certainty=min(self.certainty, Certainty.POSSIBLE))

    def nowhere(self) -> "Nesting":
        return self._replace(certainty=Certainty.NONE)

    def field(self, name: str) -> "Nesting":
        """The fields under `api_keys` are names for keys. Those under `auth` may be any setting."""
        if name in ("value", "Value"):
            return self
        words = [word.lower() for word in WORD.findall(name[-100:])]
        holds_keys = self.is_plural or self.is_in_a_map or self.certainty is Certainty.SURE
        if not holds_keys or not _DETAILS.isdisjoint(words[-1:]) or not _OPEN.isdisjoint(words):
            return self.nowhere()
        is_entry = self.is_plural and not self.is_in_a_list and not self.is_in_a_map
        return (self.item() if is_entry else self.argument())._replace(is_in_a_map=True)

    def field_name(self) -> "Nesting":
        """A map may as well go from each key to its owner."""
        is_keys = self.is_plural and self.certainty > Certainty.POSSIBLE and not self.is_in_a_map
        return self.argument() if is_keys else self.nowhere()

    def secrets(self, text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
        value = text[start:end]
        may_be_a_name = self.is_in_a_map or (self.is_in_a_list and value.isupper())
        if self.certainty and (not may_be_a_name or has_a_random_part(value)):
            yield from secrets_in_literal(text, start, end, self.name, self.certainty, is_trusted=False)
