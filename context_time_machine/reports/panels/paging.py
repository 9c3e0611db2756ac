"""A long list, a piece at a time."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Page(NamedTuple):
    offset: int = 0
    # None for all that follows.
    size: int | None = None

    def of(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.offset : None if self.size is None else self.offset + self.size]


EVERYTHING = Page()
