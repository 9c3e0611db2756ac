"""The real values behind masks, as far as this process can find them. They are never written."""

import json
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from context_time_machine.common.user_patterns import PatternTooSlow
from context_time_machine.records import jsonio
from context_time_machine.records.masking.escapes import Unescaped
from context_time_machine.records.masking.known_values import spellings_of
from context_time_machine.records.masking.numbers import MASKED_NUMBER, QUOTED_MASKED_NUMBER
from context_time_machine.records.origin import recall_patterns
from context_time_machine.records.reader import Record
from context_time_machine.records.redaction import MASK, Patterns, Redactor
from context_time_machine.replay.playback.secret_sources import Source, sources_of
from context_time_machine.user_files import user_key

_MASK_BYTES = re.compile(MASK.pattern.encode())
_MARKER = "[masked:"
_MAX_DEPTH = 50
_LARGEST_SETTINGS = 64 << 10
_SPELLED_ONE_WAY = re.compile(r"[\w.~-]*", re.ASCII)
# A line, what follows its first separator, a word, a word inside punctuation, and what is in quotes.
_VALUES = tuple(
    map(
        re.compile,
        (
            r".+",
            r"[=:](.+)",
            r"\S{4,}",
            r"""[^\s"'=:,;<>()]{4,}""",
            r'"((?:[^"\\\n]|\\.)++)"',
            r"'([^'\n]++)'",
        ),
    )
)


class Vault(Redactor):
    """A redactor that remembers what it masked."""

    def __init__(self, patterns: Patterns = ()) -> None:
        super().__init__(user_key(), patterns)
        self.secrets: dict[str, str] = {}
        # Masks that were handed on as they are, for want of the real value.
        self._handed_on: set[str] = set()
        self._environment: dict[str, str] = {}
        self._sources: Iterator[Source] = iter(())
        self._searching = threading.RLock()

    @classmethod
    def of(cls, record: Record) -> "Vault":
        """One that has the record's patterns, and seeks a secret in the run's files when it needs it."""
        vault = cls(recall_patterns(record.metadata) or ())
        # Nothing here can match a mask that was made under another user's key.
        if record.metadata.mask_key in ("", vault.fingerprint("")):
            vault._sources = sources_of(record, vault.reveal_known)
        return vault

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
        digits = self._secret(masked["mask"])
        return digits if digits.isdecimal() else masked[0]

    def _secret(self, mask: str) -> str:
        if mask not in self.secrets:
            with self._searching:
                self._search_for(mask)
        if mask not in self.secrets:
            self._handed_on.add(mask)
            return mask
        # The model may now repeat it with no name beside it.
        self.learn_found([self.secrets[mask]])
        return self.secrets[mask]

    def _search_for(self, mask: str) -> None:
        """A mask is a keyed hash, so a wrong guess is never taken for the secret."""
        if self._environment != os.environ:
            self._environment = dict(os.environ)
            for name, value in self._environment.items():
                self._remember([value, *self._secrets_in(value), *self._secrets_in(f"{name}={value}")])
        while mask not in self.secrets and (source := next(self._sources, None)):
            self._remember(self._secrets_in(source.text))
            if source.is_named and len(source.text) <= _LARGEST_SETTINGS:
                # The agent may have shown a value under another name than the file has for it, or none.
                self._remember(guess.strip() for each in _VALUES for guess in each.findall(source.text))

    def _secrets_in(self, text: str) -> list[str]:
        spans = self.spans(text, use_patterns=False, learns=False)
        if self.patterns:
            with suppress(PatternTooSlow):
                spans += self.spans(text, learns=False)
        return [text[start:end] for start, end in spans]

    def _remember(self, guesses: Iterable[str]) -> None:
        """A mask is of the secret as it was spelled there, which may have been inside JSON or a URL."""
        for guess in set(guesses):
            spellings = {guess}
            if not _SPELLED_ONE_WAY.fullmatch(guess):
                for plain in {guess, Unescaped(guess).text}:
                    once = {
                        *spellings_of(plain),
                        json.dumps(plain, ensure_ascii=False)[1:-1],
                        repr(plain)[1:-1],
                    }
                    spellings |= once | {json.dumps(spelling)[1:-1] for spelling in once}
            for spelling in spellings:
                self.mask_for(spelling)


def explain_masks(masks: list[str], receiver: str) -> str:
    return (
        f"{receiver} would be given the mask {masks[0]} in place of a secret that is no longer in the run's "
        "files; put the real value in any environment variable, or pass --allow-masks to send it as it is"
    )
