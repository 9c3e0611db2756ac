"""The items of a SWE-agent history, and the processor that elides the old observations among them."""

from typing import Any, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.importers.formats import chat_messages as chat
from context_time_machine.importers.formats.place import Place
from context_time_machine.importers.translation.usage import whole
from context_time_machine.providers.content import flatten
from context_time_machine.providers.shapes import as_dict, as_list, as_text, dicts


class HistoryEntry(NamedTuple):
    logged: Json
    message: Json

    @property
    def is_reply(self) -> bool:
        return self.message["role"] == "assistant" and not self.logged.get("is_demo")

    @property
    def is_observation(self) -> bool:
        unlabelled = "observation" if self.message["role"] in ("user", "tool") else None
        return self.logged.get("message_type", unlabelled) == "observation" and not self.logged.get("is_demo")


class ElidedHistory:
    """`settings` are those of `last_n_observations`. With none, every observation stays."""

    def __init__(self, settings: Json | None, stand_in: str) -> None:
        self.messages: list[Json] = []
        self.has_elided = False
        self._settings, self._stand_in = settings, stand_in
        # Each one's position, and whether it may yet be elided for its age.
        self._observations: list[tuple[int, bool]] = []
        # The first is the task, and stays.
        self._oldest_whole = 1

    def add(self, entry: HistoryEntry) -> None:
        self.messages.append(entry.message)
        if (settings := self._settings) is None or not entry.is_observation:
            return
        tags, position = as_list(entry.logged.get("tags")), len(self.messages) - 1
        is_kept, is_removed = (
            any(
                tag in as_list(settings.get(f"always_{fate}_output_for_tags", [f"{fate}_output"]))
                for tag in tags
            )
            for fate in ("keep", "remove")
        )
        self._observations.append((position, not (is_kept or is_removed)))
        if is_removed:
            self._elide(position)
        period = whole(settings.get("polling")) or 1
        while self._oldest_whole < len(self._observations) // period * period - whole(settings.get("n")):
            position, may_age = self._observations[self._oldest_whole]
            self._oldest_whole += 1
            if may_age:
                self._elide(position)

    def _elide(self, position: int) -> None:
        message, self.has_elided = self.messages[position], True
        lines = len(flatten(message["content"]).splitlines())
        self.messages[position] = message | {"content": self._stand_in.format(lines)}


def read_entries(logged: Any, place: Place, noun: str) -> list[HistoryEntry]:
    return [HistoryEntry(item, _message(item, within)) for item, within in place.objects(logged, noun)]


def _message(item: Json, place: Place) -> Json:
    role, content = item.get("role"), item.get("content")
    if role not in ("system", "user", "assistant", "tool"):
        raise place.unknown("role", role)
    if isinstance(content, list):
        blocks = [_block(block, within) for block, within in place.objects(content, "block")]
    else:
        blocks = [] if content is None and item.get("tool_calls") else [place.text(item, "content")]
    if role == "tool":
        return chat.tool_result(
            next(iter(as_list(item.get("tool_call_ids"))), item.get("tool_call_id")), blocks
        )
    if role != "assistant":
        return chat.message(role, blocks)
    calls = [
        chat.tool_call(call.get("id"), function.get("name"), function.get("arguments"))
        for call, within in place.objects(item.get("tool_calls"), "tool call")
        for function in [within.object(call.get("function"), "function")]
    ]
    thinking = "\n".join(as_text(block.get("thinking")) for block in dicts(item.get("thinking_blocks")))
    return chat.assistant(blocks, calls, thinking)


def _block(block: Json, place: Place) -> chat.Block:
    """Without its cache mark, which moves at every step."""
    if block.get("type") == "text":
        return place.text(block, "text")
    if block.get("type") == "image_url":
        return chat.media("image", as_dict(block.get("image_url")).get("url"))
    raise place.unknown("block type", block.get("type"))
