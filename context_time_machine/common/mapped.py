"""A view of a dict whose values are worked out on demand."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

V = TypeVar("V")


class MappedValues(Mapping[int, V]):
    def __init__(self, source: Mapping[int, Any], convert: Callable[[Any], V]) -> None:
        self._source = source
        self._convert = convert

    def __getitem__(self, key: int) -> V:
        return self._convert(self._source[key])

    def __contains__(self, key: object) -> bool:
        return key in self._source

    def __iter__(self) -> Iterator[int]:
        return iter(self._source)

    def __len__(self) -> int:
        return len(self._source)
