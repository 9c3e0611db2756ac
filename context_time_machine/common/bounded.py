"""A cache that stops growing, so that the recorder's memory levels off."""

from itertools import islice
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedDict(dict[K, V]):
    """`put` forgets the quarter of the entries put longest ago once there are `limit` of them."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def put(self, key: K, value: V) -> V:
        self.pop(key, None)
        if len(self) >= self._limit:
            for oldest in list(islice(self, max(1, self._limit // 4))):
                self.pop(oldest, None)
        self[key] = value
        return value
