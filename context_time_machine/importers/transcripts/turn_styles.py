"""Whether turns add to the history (deltas), are the whole of it (snapshots), or are separate runs."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.spool import SpillDict
from context_time_machine.importers.translation.messages import NotAMessage, is_reply, is_system, read_message
from context_time_machine.importers.translation.wire import SYSTEM_NAMES
from context_time_machine.providers.shapes import as_list, as_text, dicts

DELTAS, SNAPSHOTS = "deltas", "snapshots"

# Other agents' turns may come between a turn and the one that continues it.
_REACH = 8
_SHORTEST_TASK = 20

_ONLY_OF_A_TURN = frozenset({"turn", "turn_number", "agent", "agent_name", "snapshot_id"})
_USUAL_IN_A_TURN = frozenset({"timestamp", "total_tokens"})
_OF_EITHER = frozenset({"messages", "model_id", "response"})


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
            later = (marks for marks in coming if not prompt_given_once or (marks and marks[0] in turn))
            votes += any(_is_continued(turn, fresh, other) for other in later)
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


def are_conversations(source: Source, items: Sequence[Json]) -> bool:
    """Refuses a list that has no sign of being turns, and has fields that turns do not."""
    fields = {name for item in items for name in item}
    others = sorted(fields - _USUAL_IN_A_TURN - _OF_EITHER)
    if len(items) < 2 or fields & _ONLY_OF_A_TURN or (fields & _USUAL_IN_A_TURN and not others):
        return False
    if all(sessions := [as_text(item.get("session_id")) for item in items]):
        return len(set(sessions)) == len(items)
    lists = [list(_messages(item)) for item in items]
    spoken = [[message for message in messages if not is_system(message)] for messages in lists]
    if are_snapshots([list(map(mark_of, messages)) for messages in spoken]) or have_one_task(spoken):
        return False
    has_prompt = [
        any(map(is_system, messages[:1])) or any(map(item.get, SYSTEM_NAMES))
        for item, messages in zip(items, lists, strict=True)
    ]
    if 2 * sum(has_prompt) > len(items):
        return True
    is_prompted_once = has_prompt[0] and sum(has_prompt) == 1
    if is_prompted_once or not all(messages and _is_question(messages[0]) for messages in spoken):
        return False
    if 2 * sum(map(_asks_again, spoken)) > len(items):
        return True
    if others:
        raise BadInput(
            f"{source.label} has items with {', '.join(name[:40] for name in others[:5])} and no `turn`, "
            "which may be separate conversations or one run's turns; "
            "pass --format raw_conversation or --format generic_json"
        )
    return False


def _messages(item: Json) -> Iterator[Json]:
    for logged in as_list(item.get("messages")):
        # Whichever importer reads the file will name it.
        with suppress(NotAMessage):
            yield from read_message(logged)


def _is_question(message: Json) -> bool:
    is_result = any(block.get("type") == "tool_result" for block in dicts(message.get("content")))
    return message.get("role") == "user" and not is_result


def _asks_again(messages: list[Json]) -> bool:
    """A turn is one exchange, however many tools it calls."""
    first_reply = next((at for at, message in enumerate(messages) if is_reply(message)), len(messages))
    return any(map(_is_question, messages[first_reply:]))
