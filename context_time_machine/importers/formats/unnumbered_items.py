"""Whether a list of unnumbered `{"messages": ...}` items is one run's turns, or separate conversations."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats.turn_styles import are_snapshots, have_one_task, mark_of
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.translation.messages import NotAMessage, is_reply, is_system, read_message
from context_time_machine.importers.translation.wire import SYSTEM_NAMES
from context_time_machine.providers.shapes import as_list, as_text, dicts

_ONLY_OF_A_TURN = frozenset({"turn", "turn_number", "agent", "agent_name", "snapshot_id"})
_USUAL_IN_A_TURN = frozenset({"timestamp", "total_tokens"})
_OF_EITHER = frozenset({"messages", "model_id", "response"})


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
