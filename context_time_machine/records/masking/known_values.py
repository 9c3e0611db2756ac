"""Secrets that have been seen once, and are sought wherever else they stand."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, unquote

from context_time_machine.records.masking.rules.literals import has_a_random_part, is_plain, is_worth_seeking

_MOST_SPELLINGS = 1024
_MOST_PARTS = 64
# A shorter one counts only as a whole word, or it would be found in ids and hashes.
_SHORTEST_ANYWHERE = 8
# What makes a plain word part of a longer name, a path or a list of numbers.
_JOINED_BEFORE = re.compile(r"(?<=[\w/.\[-])(?<!\\[nrt])|(?<=\d,)|(?<=\d, )")
_JOINED_AFTER = re.compile(r"[\w/(\]-]|\.\w")
# With the name that may stand before a key, as in `prod:…,test:…`.
_SEPARATOR = re.compile(r"(?:[,;| ]++|\A)(?:[\w.@-]{1,40}+[:=](?=[^=]))?")
_PLAIN_RUN = re.compile(r"[A-Za-z0-9]*")


class KnownValues:
    """Never changed, since other threads may be reading."""

    def __init__(self, needle_of: Mapping[str, bytes] | None = None, *, may_be_plain: bool = False) -> None:
        self._may_be_plain = may_be_plain
        self._needle_of = needle_of or {}
        self.needles = frozenset(self._needle_of.values())
        self.have_spaces = any(" " in spelling for spelling in self._needle_of)

    def __contains__(self, value: str) -> bool:
        return value in self._needle_of

    def with_more(self, values: list[str]) -> "KnownValues":
        """The oldest are forgotten, so that the cost of a search is bounded."""
        needle_of = dict(self._needle_of)
        for value in (form for given in values[-_MOST_SPELLINGS:] for form in _forms_of(given)):
            # The longest plain run is there however a serialiser chose to escape the rest.
            needle = max(_PLAIN_RUN.findall(value), key=len).encode()
            needle_of |= dict.fromkeys(_escaped(value), needle)
        return KnownValues(dict(list(needle_of.items())[-_MOST_SPELLINGS:]), may_be_plain=self._may_be_plain)

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        for value in self._needle_of:
            start = text.find(value)
            is_word = start >= 0 and self._may_be_plain and is_plain(value)
            while start >= 0:
                end = start + len(value)
                neighbours = text[max(0, start - 1) : start] + text[end : end + 1]
                if is_word:
                    # A string that is nothing else may be the name of a field or a tool.
                    if " " in text and not (
                        _JOINED_BEFORE.match(text, start) or _JOINED_AFTER.match(text, end)
                    ):
                        yield start, end
                elif len(value) >= _SHORTEST_ANYWHERE or not any(map(str.isalnum, neighbours)):
                    yield start, end
                start = text.find(value, end)


def spellings_of(value: str) -> Iterable[str]:
    return [spelling for form in _forms_of(value) for spelling in _escaped(form)]


def _forms_of(value: str) -> list[str]:
    """The value, what it decodes to, and each key if it is a list of them or a login."""
    decoded = [
        form for form in (unquote(value), _login_in(value)) if form != value and is_worth_seeking(form)
    ]
    parts = [part for whole in (value, *decoded) if "\n" not in whole for part in _SEPARATOR.split(whole)]
    keys = [part for part in parts[:_MOST_PARTS] if part != value and len(part) >= _SHORTEST_ANYWHERE]
    return [*filter(has_a_random_part, keys), *decoded, value]


def _login_in(value: str) -> str:
    """The password of HTTP's Basic scheme."""
    try:
        login = base64.b64decode(value, validate=True).decode()
    except ValueError:
        return ""
    password = login.partition(":")[2]
    return password if login.isprintable() and not is_plain(password) else ""


def _escaped(value: str) -> Iterable[str]:
    """As it is, inside JSON and inside a URL."""
    return value, json.dumps(value)[1:-1], quote(value, "", errors="replace")
