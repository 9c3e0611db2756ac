"""Whether each turn of a file adds to the history (deltas) or is the whole of it (snapshots)."""

from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, islice

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.spool import SpillDict
from context_time_machine.importers.translation.messages import is_reply
from context_time_machine.providers.shapes import as_text

DELTAS, SNAPSHOTS = "deltas", "snapshots"

# Other agents' turns may come between a turn and the one that continues it.
_REACH = 8
_SHORTEST_TASK = 20


def are_snapshots(turns: Iterable[Sequence[Hashable]], *, prompt_given_once: bool = False) -> bool:
    """Each turn is its messages, without the system prompt. One that is never repeated speaks for deltas.

    A snapshot's newest message comes again in a later turn, with more after it. Only a message's first
    appearance counts, since deltas repeat "ok" and "continue" too.
    """
    seen: SpillDict[Hashable, bool] = SpillDict()
    rest = iter(turns)
    coming = deque(islice(rest, _REACH))
    votes = voters = 0
    while len(coming) > 1:
        turn = coming.popleft()
        coming.extend(islice(rest, 1))
        fresh = [message for message in turn if message not in seen]
        for message in fresh:
            seen[message] = True
        if fresh:
            later = (each for each in coming if not prompt_given_once or (each and each[0] in turn))
            votes += any(_is_continued(turn, fresh, each) for each in later)
            voters += 1
    return bool(voters) and 3 * votes >= (2 * voters + 1 if prompt_given_once else voters)


def _is_continued(turn: Sequence[Hashable], fresh: list[Hashable], later: Sequence[Hashable]) -> bool:
    if fresh[-1] in later[:-1] and later != turn:
        return True
    # The last message may be a reminder that is sent once, or a reply that was reworded.
    return len(turn) > 2 and len(fresh) > 1 and fresh[-2] in later[:-2] and later[:2] == turn[:2]


def have_one_task(turns: Iterable[list[Json]]) -> bool:
    """A task that is pinned before the latest exchange. A "continue" before each reply is not one."""
    rest = iter(turns)
    first = list(islice(rest, 3))
    if len(first) < 3 or len(task := "".join(map(mark_of, first[0][:1]))) < _SHORTEST_TASK:
        return False
    later = chain(first[1:], rest)
    return all(len(items) > 2 and mark_of(items[0]) == task and not is_reply(items[-1]) for items in later)


def mark_of(item: Json) -> str:
    """What a message says, without the labels that may differ each time that it is logged."""
    names = ("role", "content", "tool_calls", "tool_call_id", "call_id", "arguments", "output", "summary")
    return " ".join(as_text(item[name]) for name in names if item.get(name))
