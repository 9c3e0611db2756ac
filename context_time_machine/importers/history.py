"""Lists of wire messages that share their starts, so a step costs only what is new in it."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from context_time_machine.common import jsonio
from context_time_machine.importers.spool import Pinned, SpillDict, Spool, Spooled
from context_time_machine.records.format.payloads import digest

_LONGEST_LINK = 1024
_SENT, _WALKED = 1, 2


class StoredMessage(NamedTuple):
    """A message of one history, which another can take over."""

    # Where its JSON is in the spool. Equal messages are in one place.
    offset: int
    # The link that first added it.
    origin: int


class _Link(NamedTuple):
    earlier: int
    offsets: list[int]
    origins: list[int]


class Histories(Pinned):
    """All those of one import. Their messages go to `spool`, and the links between them to `scratch`."""

    def __init__(self, spool: Spool, scratch: Spool) -> None:
        super().__init__()
        self.spool, self.scratch = spool, scratch
        self.links: Spooled[_Link] = Spooled(scratch, [_Link(0, [], [])])
        self.marks = bytearray([_WALKED])
        self._offsets: SpillDict[bytes, int] = SpillDict()

    @property
    def empty(self) -> "History":
        return History(self, 0, 0)

    def offset_of(self, value: Any) -> int:
        spelled = jsonio.dumps(value)
        if (offset := self._offsets.get(key := digest(spelled))) is None:
            offset = self._offsets[key] = self.spool.write(spelled)
        return offset

    def value(self, held: StoredMessage) -> Any:
        return jsonio.loads(self.spool.read(held.offset))


class History(NamedTuple):
    store: Histories
    # The link that ends it. Link 0 is the empty history.
    link: int
    length: int

    def plus(self, items: Iterable[Any]) -> "History":
        """Each item is a message, or a `StoredMessage`."""
        store, link, length = self
        rest = iter(items)
        while True:
            number, added = len(store.marks), _Link(link, [], [])
            for item in islice(rest, _LONGEST_LINK):
                is_held = type(item) is StoredMessage
                added.offsets.append(item.offset if is_held else store.offset_of(item))
                added.origins.append(item.origin if is_held else number)
            if not added.offsets:
                return History(store, link, length)
            store.links.append(added)
            store.marks.append(0)
            link, length = number, length + len(added.offsets)

    def first(self, count: int) -> "History":
        store, link, length = self
        dropped = _Link(0, [], [])
        while length > count:
            dropped = store.links[link]
            link, length = dropped.earlier, length - len(dropped.offsets)
        return History(store, link, length).plus(islice(map(StoredMessage, *dropped[1:]), count - length))

    def edited(self, edit: Callable[[StoredMessage], Iterable[Any]], start: int = 0) -> "History":
        """With what `edit` gives in place of each message from `start` on. The unchanged start is shared."""
        changes = (at for at, held in enumerate(self.held(start), start) if list(edit(held)) != [held])
        first_change = next(changes, self.length)
        return self.first(first_change).plus(chain.from_iterable(map(edit, self.held(first_change))))

    def held(self, start: int = 0) -> Iterator[StoredMessage]:
        links, link, length = array("q"), self.link, self.length
        while length > start:
            links.append(link)
            link, offsets, _ = self.store.links[link]
            length -= len(offsets)
        every = (held for link in reversed(links) for held in map(StoredMessage, *self.store.links[link][1:]))
        return islice(every, max(0, start - length), None)

    def mark_sent(self) -> None:
        """A model was given these messages."""
        marks, link = self.store.marks, self.link
        while not marks[link] & _WALKED:
            marks[link] |= _WALKED
            link, _, origins = self.store.links[link]
            for origin in origins:
                marks[origin] |= _SENT

    def unsent_ending(self) -> Any:
        """Its last message, unless a model was given that in this history or another."""
        if self.store.marks[self.link] & _SENT:
            return None
        return self.store.value(next(self.held(self.length - 1)))
