"""The real values behind masks, as far as this process has seen them. They are never written."""

import os
import re
from typing import Any

from context_time_machine.records import jsonio
from context_time_machine.records.redaction import MASK, Patterns, Redactor
from context_time_machine.user_files import user_key

_MASK_BYTES = re.compile(MASK.pattern.encode())
_MARKER = "[masked:"
_MAX_DEPTH = 50


class Vault(Redactor):
    """A redactor that remembers what it masked."""

    def __init__(self, patterns: Patterns = ()) -> None:
        super().__init__(user_key(), patterns)
        self.secrets: dict[str, str] = {}
        # Masks that were handed on as they are, for want of the real value.
        self._handed_on: set[str] = set()
        self._environment: dict[str, str] = {}

    @property
    def has_handed_on_masks(self) -> bool:
        return bool(self._handed_on)

    def mask_for(self, secret: str) -> str:
        mask = super().mask_for(secret)
        self.secrets[mask] = secret
        return mask

    def masks_in(self, data: bytes) -> list[str]:
        """Those that came from the record. Other text that looks like a mask is the agent's own."""
        return sorted(self._handed_on.intersection(map(bytes.decode, _MASK_BYTES.findall(data))))

    def reveal(self, text: str) -> str:
        return MASK.sub(lambda match: self._secret(match[0]), text) if _MARKER in text else text

    def reveal_json(self, document: bytes) -> bytes:
        """`reveal`, for masks inside the strings of JSON or of server-sent events."""
        if _MARKER.encode() not in document:
            return document
        return _MASK_BYTES.sub(lambda match: jsonio.dumps(self._secret(match[0].decode()))[1:-1], document)

    def reveal_value(self, value: Any, depth: int = 0) -> Any:
        """`reveal`, through plain containers. One that holds no mask stays the same object."""
        kind = type(value)
        if kind is str:
            return self.reveal(value)
        if kind not in (list, tuple, dict) or depth > _MAX_DEPTH:
            return value
        items = [part for pair in value.items() for part in pair] if kind is dict else value
        revealed = [self.reveal_value(item, depth + 1) for item in items]
        if all(new is old for new, old in zip(revealed, items, strict=True)):
            return value
        return dict(zip(revealed[::2], revealed[1::2], strict=True)) if kind is dict else kind(revealed)

    def _secret(self, mask: str) -> str:
        if mask not in self.secrets and self._environment != os.environ:
            self._environment = dict(os.environ)
            for value in self._environment.values():
                self.mask_for(value)
                self.mask(value)
        if mask not in self.secrets:
            self._handed_on.add(mask)
        return self.secrets.get(mask, mask)


def explain_masks(masks: list[str], receiver: str) -> str:
    return (
        f"{receiver} would be given the mask {masks[0]} in place of a secret; put the real value in any "
        "environment variable, or pass --allow-masks to send it as it is"
    )
