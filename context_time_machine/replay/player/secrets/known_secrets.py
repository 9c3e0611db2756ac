"""The real values behind masks, as far as this process can find them. They are never written."""

import re
import threading
from collections.abc import Callable
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.errors import BadInput
from context_time_machine.common.user_files import user_key
from context_time_machine.records.format.reader import Record
from context_time_machine.records.masking.numbers import MASKED_NUMBER, QUOTED_MASKED_NUMBER
from context_time_machine.records.masking.redaction import MASK, Patterns, Redactor
from context_time_machine.records.store.origin import recall_patterns
from context_time_machine.replay.player.secrets.search import SecretSearch

_MASK_BYTES = re.compile(MASK.pattern.encode())
_MARKER = "[masked:"
_MAX_DEPTH = 50
_STAND_IN_NOTE = (
    "A password or key that the model made up is masked in the record and is in no file, "
    "so a stand-in such as {} takes its place."
)


class KnownSecrets(Redactor):
    """A redactor that remembers what it masked."""

    def __init__(self, patterns: Patterns = ()) -> None:
        super().__init__(user_key(), patterns)
        self.secrets: dict[str, str] = {}
        # Masks that were handed on as they are, for want of the real value.
        self._handed_on: set[str] = set()
        # The mask of each value that takes the place of one that the model made up.
        self._stand_ins: dict[str, str] = {}
        self._note: Callable[[str], None] = lambda text: None
        self._search = SecretSearch(self, self.secrets)
        self._searching = threading.RLock()

    @classmethod
    def of(cls, record: Record, note: Callable[[str], None] = lambda text: None) -> "KnownSecrets":
        """One that has the record's patterns, and seeks a secret in the run's files when it needs it."""
        known_secrets = cls(recall_patterns(record.metadata) or ())
        known_secrets._note = note
        # Nothing here can match a mask that was made under another user's key.
        if record.metadata.mask_key in ("", known_secrets.fingerprint("")):
            known_secrets._search.use(record, known_secrets.reveal_known)
        return known_secrets

    def search_also(self, workspace: str, readable_at: str) -> None:
        """A private copy covers the real workspace, which may hold secrets that the copy does not."""
        self._search.covered[workspace] = readable_at

    @property
    def has_handed_on_masks(self) -> bool:
        return bool(self._handed_on)

    def mask_for(self, secret: str) -> str:
        mask = super().mask_for(secret)
        self.secrets[mask] = secret
        return self._stand_ins.get(secret, mask)

    def masks_in(self, data: bytes) -> list[str]:
        """Those that came from the record. Other text that looks like a mask is the agent's own."""
        return sorted(self._handed_on.intersection(map(bytes.decode, _MASK_BYTES.findall(data))))

    def reveal(self, text: str) -> str:
        if _MARKER not in text:
            return text
        return MASK.sub(lambda match: self._secret(match[0]), QUOTED_MASKED_NUMBER.sub(self._number, text))

    def reveal_known(self, text: str) -> str:
        """`reveal`, for a text that is not handed on, and with no search."""
        return MASK.sub(lambda match: self.secrets.get(match[0], match[0]), text)

    def reveal_json(self, document: bytes) -> bytes:
        """`reveal`, for masks inside the strings of JSON or of server-sent events."""
        if _MARKER.encode() not in document:
            return document
        document = QUOTED_MASKED_NUMBER.sub(self._number, document.decode("latin-1")).encode("latin-1")
        return _MASK_BYTES.sub(lambda match: jsonio.dumps(self._secret(match[0].decode()))[1:-1], document)

    def reveal_value(self, value: Any, depth: int = 0) -> Any:
        """`reveal`, through plain containers. One that holds no mask stays the same object."""
        kind = type(value)
        if kind is str:
            number = MASKED_NUMBER.fullmatch(value)
            return int(digits) if number and (digits := self._number(number)) != value else self.reveal(value)
        if kind not in (list, tuple, dict) or depth > _MAX_DEPTH:
            return value
        items = [part for pair in value.items() for part in pair] if kind is dict else value
        revealed = [self.reveal_value(item, depth + 1) for item in items]
        if all(new is old for new, old in zip(revealed, items, strict=True)):
            return value
        return dict(zip(revealed[::2], revealed[1::2], strict=True)) if kind is dict else kind(revealed)

    def _number(self, masked: re.Match[str]) -> str:
        digits = self._secret(masked["mask"], is_number=True)
        return digits if digits.isdecimal() else masked[0]

    def _secret(self, mask: str, *, is_number: bool = False) -> str:
        value = self.secrets.get(mask)
        if value is None:
            with self._searching:
                self._search.seek(mask)
                value = self.secrets.get(mask) or self._stand_in(mask, is_number)
        if value is None:
            self._handed_on.add(mask)
            return mask
        # The model may now repeat it with no name beside it.
        self.learn_found([value])
        return value

    def _stand_in(self, mask: str, is_number: bool) -> str | None:
        if not self._search.is_made_up(mask):
            return None
        word, digits = stand_ins_for(mask)
        if not self._stand_ins:
            self._note(_STAND_IN_NOTE.format(digits if is_number else word))
        self.secrets[mask] = value = digits if is_number else word
        self._stand_ins[value] = mask
        return value


def stand_ins_for(mask: str) -> tuple[str, str]:
    """A word and a number. Unlike the mask's brackets, they mean nothing to a shell, a URL or YAML."""
    fingerprint = mask.removeprefix(_MARKER).removesuffix("]")
    return f"standin{fingerprint}", str(int(fingerprint, 16))


def masked_value_error(masks: list[str], receiver: str) -> BadInput:
    return BadInput(
        f"{receiver} would be given the mask {masks[0]} in place of a secret that is no longer in the run's "
        "files",
        hint="put the real value in any environment variable, or pass --allow-masks to send it as it is",
    )
