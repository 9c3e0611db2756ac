"""Tell apart the conversations that interleave in a record, where `tm.agent` did not name them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from context_time_machine.analysis.messages import Message
from context_time_machine.providers.neutral import Role

MAIN = "main"

_CANDIDATES = 64


@dataclass(slots=True, eq=False)
class _Thread:
    steps: list[int]
    system: int | None
    # The conversation at its first and latest steps, and the latest step's last message.
    first: frozenset[int]
    latest: frozenset[int]
    tail: int | None

    def absorb(self, later: "_Thread") -> None:
        self.steps += later.steps
        self.system, self.latest, self.tail = later.system, later.latest, later.tail

    def shared_with(self, later: "_Thread") -> float:
        return len(self.latest & later.first) / max(1, len(self.latest | later.first))


def infer_agents(contexts: Iterable[tuple[int, list[Message]]]) -> dict[int, str]:
    """A name for each step, given in order with its messages."""
    steps = (_thread_of(step, messages) for step, messages in contexts)
    # Surest first, so that a side call cannot claim the thread that it interrupts. A step extends
    # a conversation; or starts afresh under the same prompt, as after a compaction; or keeps the
    # conversation under a new prompt.
    threads = _merge(
        steps, lambda earlier, later: earlier.system == later.system and earlier.tail in later.first
    )
    threads = _merge(threads, lambda earlier, later: earlier.system == later.system)
    threads = _merge(threads, lambda earlier, later: earlier.shared_with(later) > 0)
    main = max(threads, key=lambda thread: len(thread.steps), default=None)
    others = (thread for thread in threads if thread is not main)
    names = {thread: f"side-{number}" for number, thread in enumerate(others, 1)}
    return {step: names.get(thread, MAIN) for thread in threads for step in thread.steps}


def _thread_of(step: int, messages: list[Message]) -> _Thread:
    system = messages[0].key if messages and messages[0].role is Role.SYSTEM else None
    conversation = [message.key for message in messages if message.role is not Role.SYSTEM]
    keys = frozenset(conversation)
    return _Thread([step], system, keys, keys, conversation[-1] if conversation else None)


def _merge(threads: Iterable[_Thread], continues: Callable[[_Thread, _Thread], bool]) -> list[_Thread]:
    """Join each thread to the one, already over, that it continues and shares most with."""
    merged: list[_Thread] = []
    recent: list[_Thread] = []
    for thread in threads:
        options = [each for each in recent if each.steps[-1] < thread.steps[0] and continues(each, thread)]
        if options:
            earlier = (
                options[0] if len(options) == 1 else max(options, key=lambda each: each.shared_with(thread))
            )
            earlier.absorb(thread)
            recent.remove(earlier)
        else:
            merged.append(earlier := thread)
        recent = [earlier, *recent[:_CANDIDATES]]
    return merged
