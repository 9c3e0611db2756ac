"""A step's messages as a whole: the set that tells agents apart, and the history of a request."""

from collections.abc import Iterator, Set
from functools import cache, cached_property
from itertools import compress, count, islice
from operator import attrgetter

from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.jsonio import Json
from context_time_machine.history.messages import KEY, HistoryMessage
from context_time_machine.history.shared_list import SharedList
from context_time_machine.providers.editing import RequestEditor, WireMessage
from context_time_machine.providers.neutral import NeutralMessage, Role

_IS_COMPACTION = attrgetter("is_compaction")
_HISTORIES_KEPT = 64


class Conversation(Set[int]):
    """The messages' keys, system messages aside: the start of `order`, which a growing history shares."""

    def __init__(self, order: dict[int, int], tail: int | None, is_compacted: bool) -> None:
        self.order = order
        self._size = len(order)
        # The last message's key.
        self.tail = tail
        self.is_compacted = is_compacted

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[int]:
        return islice(self.order, self._size)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, int) and self.order.get(key, self._size) < self._size

    def __le__(self, other: Set[object]) -> bool:
        if isinstance(other, Conversation) and other.order is self.order:
            return len(self) <= len(other)
        if isinstance(other, Conversation) and len(other) == len(other.order):
            return all(map(other.order.__contains__, self))
        return super().__le__(other)

    def count_shared(self, other: "Conversation") -> int:
        if other.order is self.order:
            return min(len(self), len(other))
        few, many = sorted((self, other), key=len)
        return sum(map(many.__contains__, few))

    def is_akin_to(self, other: "Conversation") -> bool:
        """Whether the two open with the same message, or share more than one."""
        return next(iter(self), None) == next(iter(other), None) or self.count_shared(other) > 1

    def overlap(self, other: "Conversation") -> float:
        """The share of all their messages that both have."""
        both = self.count_shared(other)
        return both / max(1, len(self) + len(other) - both)


class Conversations:
    """Give it the steps in order."""

    def __init__(self) -> None:
        self._latest: BoundedDict[
            tuple[HistoryMessage, ...], tuple[SharedList[HistoryMessage], Conversation]
        ] = BoundedDict(_HISTORIES_KEPT)

    def of(self, messages: SharedList[HistoryMessage]) -> Conversation:
        # The prompt may change at every step, while the rest only grows.
        if messages and not _is_said(messages[0]):
            messages = messages[1:]
        opening = tuple(messages[:2])
        earlier, known = self._latest.get(opening, (SharedList(), None))
        if known is None or not messages.begins_with(earlier):
            earlier, known = SharedList(), Conversation({}, None, False)
        added, order = messages[len(earlier) :], known.order
        is_said = added.column(_is_said)
        keys = list(compress(added.column(KEY), is_said))
        new = dict.fromkeys(key for key in keys if key not in order) if order else dict.fromkeys(keys)
        order.update(zip(new, count(len(order))))
        is_compacted = known.is_compacted or any(compress(added.column(_IS_COMPACTION), is_said))
        conversation = Conversation(order, keys[-1] if keys else known.tail, is_compacted)
        return self._latest.put(opening, (messages, conversation))[1]


class RequestHistory:
    """Never changed once made. `entries` are the messages after the system prompt, with their wire items."""

    def __init__(self, prompt: NeutralMessage | None, entries: list[WireMessage]) -> None:
        self.prompt = prompt
        self.entries = entries
        # The position of the first entry among the messages.
        self.first = int(prompt is not None)

    @classmethod
    def of(cls, editor: RequestEditor, request: Json) -> "RequestHistory":
        return cls(editor.system(request), editor.history(request))

    @cached_property
    def messages(self) -> SharedList[HistoryMessage]:
        """As in a session, equal messages are one object, which is what makes aligning them quick."""
        said = [*filter(None, [self.prompt]), *(entry.said for entry in self.entries)]
        return SharedList.of(list(map(cache(HistoryMessage), said)))

    @cached_property
    def conversation(self) -> Conversation:
        return Conversations().of(self.messages)

    def __deepcopy__(self, memo: object) -> "RequestHistory":
        return self


def _is_said(message: HistoryMessage) -> bool:
    return message.role is not Role.SYSTEM
