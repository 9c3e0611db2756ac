"""A user's regular expression, with a time limit. It is written as for `re`, and run by `regex`."""

import re
import time
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from itertools import chain, groupby
from re import _parser  # type: ignore[attr-defined]
from typing import TYPE_CHECKING, Any, TypeVar

from context_time_machine.common.errors import BadInput

if TYPE_CHECKING:
    import regex

Span = tuple[int, int]
_Result = TypeVar("_Result")

# Matching earns time by the text that it reads, at many times what a sound pattern needs. It may fall
# behind by the spare seconds. So a slow pattern ends soon, and a large record is no reason to stop.
SPARE_SECONDS = 3.0
_SECONDS_PER_TEXT = 200e-6
_SECONDS_PER_CHARACTER = 4e-6
# A long list of alternatives is sound too, though each is tried at every character.
_SECONDS_PER_ALTERNATIVE = 50e-9

# Compiling has no time limit, so what would take seconds or gigabytes is refused beforehand.
_MOST_CHARACTERS = 500_000
_MOST_COPIED_PARTS = 100_000
_MOST_TABLE_STEPS = 10**9

_FLAG_LETTERS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x", re.ASCII: "a"}
# `re` takes `{e}` and `[[:alpha:]]` as plain characters, where `regex` has a meaning for them.
_ESCAPE_OR_EXTENSION = re.compile(r"\\N\{[^}]*\}|\\.|(\{(?!\d*,?\d*\})|(?<=\[):)", re.DOTALL)


class PatternTooSlow(BadInput):
    """A pattern ran out of time, so nobody knows whether it matches."""


class UserPattern:
    """Its time limit covers all the texts that it is given, so make one for each operation.

    `role` names it in errors. With `limit_each_text`, for one that serves a whole recording, every text
    has the spare seconds anew.
    """

    def __init__(
        self,
        given: "str | re.Pattern[str] | UserPattern",
        flags: int = 0,
        *,
        role: str = "the pattern",
        limit_each_text: bool = False,
    ) -> None:
        if isinstance(given, re.Pattern | UserPattern):
            flags |= given.flags
            given = given.pattern
        self.pattern: str = given
        self.flags: int = sum(flag for flag in _FLAG_LETTERS if flags & flag)
        self._role, self._limit_each_text, self._seconds_behind = role, limit_each_text, 0.0
        if not isinstance(given, str):
            raise BadInput(f"{role} {given!r} is not a regular expression: give it as text")
        try:
            _compile(self.spelled)
        except (re.error, ValueError, OverflowError, RecursionError) as error:
            raise BadInput(f"{self._name} is not a regular expression: {error}") from None
        except MemoryError:
            raise BadInput(
                f"{self._name} is too large to compile; shorten it, or use fewer and smaller repeats"
            ) from None
        self._seconds_per_character = _SECONDS_PER_CHARACTER + _SECONDS_PER_ALTERNATIVE * given.count("|")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserPattern) and self.spelled == other.spelled

    def __hash__(self) -> int:
        return hash(self.spelled)

    def __repr__(self) -> str:
        return f"UserPattern({self.spelled!r})"

    @cached_property
    def spelled(self) -> str:
        """A string that means the same, with the flags inside it."""
        letters = "".join(letter for flag, letter in _FLAG_LETTERS.items() if self.flags & flag)
        is_bare = letters and not self.pattern.startswith(f"(?{letters})")
        return f"(?{letters}){self.pattern}" if is_bare else self.pattern

    def matches(self, text: str) -> bool:
        """Whether it matches anywhere, even if it takes no characters there."""
        return self._run(text, any)

    def first_span(self, text: str) -> Span | None:
        """Where the first match that is not empty stands."""
        return self._run(text, lambda found: next((match.span() for match in found if match[0]), None))

    def spans(self, text: str) -> list[Span]:
        """Where every match that is not empty stands."""
        return [match.span() for match in self.find_all(text) if match[0]]

    def find_all(self, text: str) -> "list[regex.Match[str]]":
        return self._run(text, list)

    @property
    def _name(self) -> str:
        shown = self.pattern[:200] + "..." * (len(self.pattern) > 200)
        # As it was typed, where `repr` would double its backslashes.
        return f"{self._role} '{shown}'" if shown.isprintable() else f"{self._role} {shown!r}"

    def _run(self, text: str, read: "Callable[[Iterator[regex.Match[str]]], _Result]") -> _Result:
        earned = _SECONDS_PER_TEXT + self._seconds_per_character * len(text)
        allowed = earned + SPARE_SECONDS - self._seconds_behind
        compiled, started = _compile(self.spelled), time.thread_time()
        try:
            # `regex` takes a negative timeout for none. `concurrent` lets other threads run.
            return read(compiled.finditer(text, concurrent=True, timeout=max(allowed, 0)))
        except (TimeoutError, MemoryError):
            raise PatternTooSlow(
                f"{self._name} takes too long to match; simplify it, above all any repeat inside a repeat, "
                r"such as (\w+\s?)+"
            ) from None
        finally:
            if not self._limit_each_text:
                self._seconds_behind = max(0, self._seconds_behind + time.thread_time() - started - earned)


def replace_spans(text: str, spans: list[Span], replacement: str) -> str:
    edges = [0, *chain.from_iterable(spans), len(text)]
    return replacement.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


@lru_cache(maxsize=256)
def _compile(spelled: str) -> "regex.Pattern[str]":
    import regex

    if len(spelled) > _MOST_CHARACTERS:
        raise MemoryError
    if _compiled_size(_parser.parse(spelled)) > _MOST_COPIED_PARTS + 4 * len(spelled):
        raise MemoryError
    escaped = _ESCAPE_OR_EXTENSION.sub(lambda match: "\\" * bool(match[1]) + match[0], spelled)
    try:
        return regex.compile(escaped, regex.VERSION0, cache_pattern=False)
    except regex.error as error:
        raise re.error(str(error)) from None


def _compiled_size(parsed: Any) -> int:
    """How many parts `regex` makes of a parse tree: it copies a repeat's body for each required round."""
    if isinstance(parsed, list | tuple):
        return sum(map(_compiled_size, parsed))
    if not isinstance(parsed, _parser.SubPattern):
        return 0
    size = 0
    for kind, parts in groupby(parsed, key=lambda part: str(part[0])):
        contents = [content for _, content in parts]
        if kind.endswith("_REPEAT"):
            size += sum((least + 1) * _compiled_size(body) + 1 for least, _, body in contents)
            continue
        if kind == "LITERAL" and _table_steps("".join(map(chr, contents)).lower()) > _MOST_TABLE_STEPS:
            raise MemoryError
        size += len(contents) + _compiled_size(contents)
    return size


def _table_steps(literal: str) -> int:
    """The work of building a literal's search table, which is cubic if the literal repeats itself."""
    return len(literal) ** 2 * max(literal.count(literal[:8]), literal.count(literal[-8:])) * 4
