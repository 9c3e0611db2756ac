"""Stand in for the server's memory, so that a fork sends whole histories and writes into none."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.endpoints import CONVERSATION_PATH
from context_time_machine.providers.replies import read_response
from context_time_machine.providers.shapes import as_dict, as_list, as_text, without
from context_time_machine.records.format.events import Call
from context_time_machine.records.format.request_bodies import RequestBodies

SERVER_LINKS = ("previous_response_id", "conversation", "thread")
# A request that continues an Anthropic thread leaves these out, and gets those of the thread's first.
_THREAD_FIELDS = ("system", "tools")


@dataclass
class _Memory:
    # By a reply's id, all that the model had been given, and the reply. None where the start is unknown.
    replies: dict[str, list[Any] | None] = field(default_factory=dict)
    conversations: dict[str, list[Any] | None] = field(default_factory=dict)
    # What a background reply was asked, until it is fetched.
    pending: dict[str, Json] = field(default_factory=dict)
    # By a reply's id, the fields that its thread holds.
    threads: dict[str, Json] = field(default_factory=dict)


class ServerMemory:
    """It holds what the agent itself sent. Edits are made afterwards, as for any other history."""

    def __init__(self, bodies: RequestBodies, calls: Callable[[], list[Call]]) -> None:
        """`calls` gives those of the record that the server has already seen."""
        self._bodies = bodies
        self._calls = calls
        # Conversations that began before the record did, and seem to have been empty then.
        self.assumed_empty: set[str] = set()

    def expanded(self, api: str, request: Json) -> Json:
        if not any(request.get(link) for link in SERVER_LINKS) or api == "chat":
            return request
        earlier = self._earlier(self._memory, api, request)
        if earlier is None:
            raise BadInput(
                "the server held the start of this conversation and the record does not, so a fork cannot "
                "rebuild it; record the run from the conversation's first request"
            )
        dialect = FAMILIES[api].editor
        history = {dialect.family.history_field: earlier + dialect.items(request)}
        return without(request, *SERVER_LINKS) | _thread_fields(self._memory, request) | history

    def remember(self, api: str, request: Json, reply: Json) -> None:
        if api != "chat":
            self._remember(self._memory, api, request, reply)

    def conversation(self, id: str) -> list[Any] | None:
        return self._memory.conversations.get(id, [])

    def extend_conversation(self, id: str, items: list[Any]) -> None:
        _extend(self._memory, id, items)

    def remove_item(self, id: str, item_id: str) -> None:
        if held := self.conversation(id):
            self._memory.conversations[id] = [item for item in held if as_dict(item).get("id") != item_id]

    @cached_property
    def _memory(self) -> _Memory:
        memory, record = _Memory(), self._bodies.record
        for call in self._calls():
            fields, ending = call.start.fields, call.end.fields if call.end else {}
            path = CONVERSATION_PATH.search(fields.get("url", ""))
            if ending.get("status") != 200 or not (path or fields.get("api") in ("responses", "anthropic")):
                continue
            request, reply = as_dict(self._bodies.parsed(call)), as_dict(read_response(record, call))
            if path is None:
                self._check_start(memory, fields["api"], request, ending)
                self._remember(memory, fields["api"], request, reply)
            elif fields["method"] == "POST" and (path[2] or not path[1]):
                _extend(memory, path[1] or as_text(reply.get("id")), as_list(request.get("items")))
        return memory

    def _check_start(self, memory: _Memory, api: str, request: Json, ending: Json) -> None:
        """Only the token count shows whether a conversation already held something."""
        link = FAMILIES[api].server_state.link(request)
        if link and link.conversation and link.conversation not in memory.conversations:
            most_tokens = len(as_text(request)) / 2 + 200
            if ending.get("usage", {}).get("input_tokens", 0) > most_tokens and not request.get("tools"):
                memory.conversations[link.conversation] = None
            else:
                self.assumed_empty.add(link.conversation)

    def _earlier(self, memory: _Memory, api: str, request: Json) -> list[Any] | None:
        link = FAMILIES[api].server_state.link(request)
        if link is None:
            return []
        if link.after_reply:
            return memory.replies.get(link.after_reply)
        if link.conversation and link.conversation not in memory.conversations:
            self.assumed_empty.add(link.conversation)
        return memory.conversations.get(link.conversation or "", [])

    def _remember(self, memory: _Memory, api: str, request: Json, reply: Json) -> None:
        dialect, id = FAMILIES[api].editor, as_text(reply.get("id"))
        if not request and id not in memory.pending:
            return
        request = request or memory.pending.pop(id)
        if reply.get("status") in ("queued", "in_progress") and request.get("background"):
            memory.pending[id] = request
            return
        earlier = self._earlier(memory, api, request)
        added = dialect.items(request) + dialect.reply_items(reply)
        memory.replies[id] = None if earlier is None else earlier + added
        memory.threads[id] = _thread_fields(memory, request)
        link = dialect.family.server_state.link(request)
        if link and link.conversation:
            _extend(memory, link.conversation, added)


def _thread_fields(memory: _Memory, request: Json) -> Json:
    held = memory.threads.get(as_text(as_dict(request.get("thread")).get("previous_message_id")), {})
    return held | {name: request[name] for name in _THREAD_FIELDS if name in request}


def _extend(memory: _Memory, id: str, items: list[Any]) -> None:
    held = memory.conversations.get(id, [])
    memory.conversations[id] = None if held is None else held + items
