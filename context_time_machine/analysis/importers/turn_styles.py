"""Whether each turn of a file adds to the history (deltas) or is the whole of it (snapshots)."""

from collections.abc import Hashable, Sequence

DELTAS, SNAPSHOTS = "deltas", "snapshots"

# Other agents' turns may come between a turn and the one that continues it.
_REACH = 8


def are_snapshots(turns: Sequence[Sequence[Hashable]], *, prompt_given_once: bool = False) -> bool:
    """Each turn is its messages, without the system prompt. One that is never repeated speaks for deltas.

    A snapshot's newest message comes again in a later turn, with more after it. Only a message's first
    appearance counts, since deltas repeat "ok" and "continue" too.
    """
    seen: set[Hashable] = set()
    votes = []
    for number, turn in enumerate(turns[:-1]):
        fresh = [message for message in turn if message not in seen]
        seen.update(turn)
        if fresh:
            later = turns[number + 1 : number + 1 + _REACH]
            if prompt_given_once:
                later = [each for each in later if each and each[0] in turn]
            votes.append(any(_is_continued(turn, fresh, each) for each in later))
    return bool(votes) and 3 * sum(votes) >= (2 * len(votes) + 1 if prompt_given_once else len(votes))


def _is_continued(turn: Sequence[Hashable], fresh: list[Hashable], later: Sequence[Hashable]) -> bool:
    if fresh[-1] in later[:-1] and later != turn:
        return True
    # The last message may be a reminder that is sent once, or a reply that was reworded.
    return len(turn) > 2 and len(fresh) > 1 and fresh[-2] in later[:-2] and later[:2] == turn[:2]
