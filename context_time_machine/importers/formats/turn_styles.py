"""Whether each turn of a file adds to the history (deltas) or is the whole of it (snapshots)."""

from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from itertools import islice

from context_time_machine.records.spool import Shelf

DELTAS, SNAPSHOTS = "deltas", "snapshots"

# Other agents' turns may come between a turn and the one that continues it.
_REACH = 8


def are_snapshots(turns: Iterable[Sequence[Hashable]], *, prompt_given_once: bool = False) -> bool:
    """Each turn is its messages, without the system prompt. One that is never repeated speaks for deltas.

    A snapshot's newest message comes again in a later turn, with more after it. Only a message's first
    appearance counts, since deltas repeat "ok" and "continue" too.
    """
    seen: Shelf[Hashable, bool] = Shelf()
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
