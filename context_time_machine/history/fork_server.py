"""Stand in for the server's memory, so that a fork sends whole histories and writes into none."""

from itertools import count
from typing import Any

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json
from context_time_machine.history.server_held import (
    HeldHistory,
    RecordedServer,
    StoredItems,
    held_fields,
    without_hidden,
)
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.family import Family
from context_time_machine.providers.server_state import StoreCall
from context_time_machine.providers.shapes import as_dict
from context_time_machine.records.format.event_types import StoredHttpCall


class ForkServer:
    """What the record's server held when the step `at` began, and all that the fork has added since.

    It holds what the agent itself sent. Edits are made afterwards, as for any other history.
    """

    def __init__(self, recorded: RecordedServer, at: StoredHttpCall) -> None:
        self._recorded = recorded
        self._at = at
        self._replies: dict[str, HeldHistory] = {}
        self._conversations: dict[str, StoredItems] = {}
        # What a background reply was asked, until it is fetched.
        self._pending: dict[str, Json] = {}
        self._new_ids = map(f"item_fork_{at.start.number}_{{}}".format, count(1))
        # Whether a conversation began before the record did, and seems to have been empty then.
        self.has_assumed_empty = False

    def expanded(self, api: str, request: Json) -> Json:
        """The request with its whole history, and no link to the server's."""
        family = FAMILIES[api]
        if not any(request.get(name) for name in family.server_state.link_fields):
            return request
        held = self._held(api, request)
        if held.lacks_start:
            raise BadInput(
                "the server held the start of this conversation and the record does not, so a fork cannot "
                "rebuild it; record the run from the conversation's first request"
            )
        if held.has_unknown_deletion:
            raise BadInput(
                "an item was deleted from this conversation and the record does not show which, so a fork "
                "cannot rebuild it; fork from a step before the deletion"
            )
        own = {name: value for name, value in request.items() if name not in family.server_state.link_fields}
        whole = family.editor.with_items(own, held.items + family.editor.items(request))
        if held.is_compacted and not family.server_state.compacts_in_place(request):
            # Nothing in this request would tell the server that the summary replaces what is before it.
            whole = without_hidden(family, whole, is_compacted=True)
        return whole | held.fields | held_fields(family, request)

    def remember(self, api: str, request: Json, reply: Json) -> None:
        """`request` is empty for the fetch of a background reply."""
        family = FAMILIES[api]
        reply_id = family.server_state.reply_id(reply) or ""
        request = request or self._pending.pop(reply_id, {})
        if not (family.server_state.link_fields and request):
            return
        if family.server_state.is_pending(reply):
            self._pending[reply_id] = request
            return
        held, added = self._held(api, request), StoredItems(lacks_start=False)
        added.add_step(family, request, reply)
        fields = held.fields | held_fields(family, request)
        self._replies[reply_id] = held.followed_by(added)._replace(fields=fields)
        if (link := family.server_state.link(request)) and link.conversation:
            self._conversation(link.conversation).add_step(family, request, reply)

    def note(self, family: Family, call: StoreCall, request: Json, reply: Json) -> None:
        """The server's reply to a call. A summary or a new conversation is the fork's own."""
        name = family.server_state.reply_id(reply) or ""
        if call.kind == "compact":
            self._replies[name] = HeldHistory(family.server_state.items_returned(call, reply))
        elif call.kind == "create":
            self._conversations[name] = StoredItems(lacks_start=False)
            self._conversations[name].apply(family, call, request, reply)

    def answer(self, family: Family, call: StoreCall, url: str, request: Json) -> Json | None:
        """Conversations and stored replies belong to the real run. None for a call that may go there."""
        if call.kind == "delete_reply" and self._recorded.gave_reply(call.id):
            return family.server_state.local_reply(call, url, request, [])
        if call.kind in ("create", "compact", "delete_reply"):
            return None
        stored = self._conversation(call.id)
        first = len(stored.items) if call.kind == "add" else 0
        stored.apply(family, call, request, {})
        return family.server_state.local_reply(call, url, request, self._named(stored, first))

    def _named(self, stored: StoredItems, first: int) -> list[Any]:
        """The agent may go on to delete one by the id that it is given here."""
        stored.ids[first:] = [name or next(self._new_ids) for name in stored.ids[first:]]
        pairs = zip(stored.items[first:], stored.ids[first:], strict=True)
        return [as_dict(item) | {"id": name} for item, name in pairs]

    def _held(self, api: str, request: Json) -> HeldHistory:
        link = FAMILIES[api].server_state.link(request)
        if link and link.conversation:
            return self._conversation(link.conversation).held()
        if link and link.after_reply in self._replies:
            return self._replies[link.after_reply]
        return self._recorded.whole(link, self._at)

    def _conversation(self, name: str) -> StoredItems:
        if name not in self._conversations:
            stored = self._conversations[name] = self._recorded.conversation(name, self._at)
            if stored.lacks_start and self._recorded.began_empty(name):
                stored.lacks_start, self.has_assumed_empty = False, True
        return self._conversations[name]
