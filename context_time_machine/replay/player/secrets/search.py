"""The search for the value behind a mask. A mask is a keyed hash, so a wrong guess is never taken for it."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from context_time_machine.common.user_patterns import PatternTooSlow
from context_time_machine.records.format.reader import Record
from context_time_machine.records.masking.redaction import Redactor
from context_time_machine.replay.player.secrets import guesses
from context_time_machine.replay.player.secrets.mask_origins import MaskOrigins
from context_time_machine.replay.player.secrets.sources import SecretSource, sources_of

_LARGEST_SETTINGS = 64 << 10
_MOST_GUESSES = 500_000


class SecretSearch:
    """It adds what it finds to `secrets`. Without a record, it has only the environment."""

    def __init__(self, redactor: Redactor, secrets: dict[str, str]) -> None:
        self._redactor = redactor
        self._secrets = secrets
        self._record: Record | None = None
        # Folders that are covered by others, and where each can be read.
        self.covered: dict[str, str] = {}
        self._is_own_key = False
        self._origins: MaskOrigins | None = None
        self._sources: Iterator[SecretSource] = iter(())
        self._environment: dict[str, str] = {}
        # The secrets in the environment and the files, the likeliest first, and how many have been altered.
        self._found: dict[str, None] = {}
        self._altered = 0
        self._has_searched_the_record = False
        self._reread: set[str] = set()

    def use(self, record: Record, reveal: Callable[[str], str]) -> None:
        self._record = record
        # A record with masks under two keys may have a value in plain sight that no guess can match.
        self._is_own_key = record.metadata.mask_key == self._redactor.fingerprint("")
        self._sources = sources_of(record, reveal, lambda: self._read(record).masked_replies, self.covered)

    def seek(self, mask: str) -> None:
        """The cheapest way first. None is tried twice."""
        if self._environment != os.environ:
            self._environment = dict(os.environ)
            for name, value in self._environment.items():
                self._scan(value, f"{name}={value}")
                self._remember([value])
        while mask not in self._secrets and (source := next(self._sources, None)):
            self._scan(source.text, guesses.on_one_line(source.text) if source.is_named else "")
            if source.is_named and len(source.text) <= _LARGEST_SETTINGS:
                self._remember(guesses.values_in(source.text))
        if mask in self._secrets or self._record is None:
            return
        origins = self._read(self._record)
        if self._altered < len(self._found):
            found, self._altered = list(self._found)[self._altered :], len(self._found)
            self._try(islice(_altered(found, guesses.margins_in(origins.texts)), _MOST_GUESSES), origins)
        if mask not in self._secrets and mask in origins.from_the_model:
            self._seek_in_the_record(origins.from_the_model[mask], origins)

    def is_made_up(self, mask: str) -> bool:
        """After `seek` has failed: whether the model gave it first, and cannot have had it from the user."""
        shown = self._origins.from_the_model.get(mask) if self._origins else None
        # A secret that it was shown, and that is now lost, has another mask in another spelling.
        return shown is not None and self._is_own_key and all(other in self._secrets for other in shown)

    def _seek_in_the_record(self, shown: Iterable[str], origins: MaskOrigins) -> None:
        """The model may only have named what stood bare in a prompt, or respelled a secret that it saw."""
        if not self._has_searched_the_record:
            self._has_searched_the_record = True
            self._try(_spelled(set().union(*map(guesses.words_in, origins.texts))), origins)
            phrases = chain.from_iterable(map(guesses.phrases_in, origins.texts))
            self._try(islice(phrases, _MOST_GUESSES), origins)
        for secret in {self._secrets[mask] for mask in shown if mask in self._secrets} - self._reread:
            self._reread.add(secret)
            self._try(_spelled(guesses.readings(secret)), origins)

    def _read(self, record: Record) -> MaskOrigins:
        self._origins = self._origins or MaskOrigins(record)
        return self._origins

    def _scan(self, *texts: str) -> None:
        for text in texts:
            spans = self._redactor.spans(text, use_patterns=False, learns=False)
            if self._redactor.patterns:
                with suppress(PatternTooSlow):
                    spans += self._redactor.spans(text, learns=False)
            self._found |= (found := dict.fromkeys(text[start:end] for start, end in spans))
            self._remember(found)

    def _remember(self, values: Iterable[str]) -> None:
        self._secrets.update((self._redactor.mask_for_guess(value), value) for value in _spelled(set(values)))

    def _try(self, values: Iterable[str], origins: MaskOrigins) -> None:
        """`_remember`, for more guesses than are worth keeping."""
        for value in values:
            if (mask := self._redactor.mask_for_guess(value)) in origins.masks:
                self._secrets[mask] = value


def _spelled(values: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(map(guesses.spellings, values))


def _altered(secrets: list[str], margins: list[str]) -> Iterator[str]:
    """Each secret as a tool may have shown it: laid out anew, cut short, or both."""

    def laid_out() -> Iterator[str]:
        return _spelled(layout for secret in secrets for layout in guesses.layouts(secret, margins))

    yield from laid_out()
    for whole in chain(_spelled(secrets), laid_out()):
        yield from guesses.beginnings(whole)
