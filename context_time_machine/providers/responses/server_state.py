"""Stored replies, conversations and compaction."""

import re
from typing import Any
from urllib.parse import parse_qsl

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.server_state import ServerHistory, ServerState, StoreCall
from context_time_machine.providers.shapes import as_dict, as_list, as_text

_CONVERSATION = re.compile(r"/conversations(?:/([^/]+)(/items)?(?:/([^/]+))?)?$")
_REPLY = re.compile(r"/responses/([^/]+)$")


class ResponsesState(ServerState):
    link_fields = ("previous_response_id", "conversation")

    def link(self, request: Json) -> ServerHistory | None:
        if previous := request.get("previous_response_id"):
            return ServerHistory(after_reply=as_text(previous))
        if conversation := request.get("conversation"):
            return ServerHistory(conversation=as_text(as_dict(conversation).get("id") or conversation))
        return None

    def is_pending(self, reply: Json) -> bool:
        return reply.get("status") in ("queued", "in_progress")

    def store_call(self, method: str, url: str) -> StoreCall | None:
        path = url.partition("?")[0].rstrip("/")
        if path.endswith("/responses/compact"):
            return StoreCall("compact")
        if method == "DELETE" and (reply := _REPLY.search(path)):
            return StoreCall("delete_reply", reply[1])
        found = _CONVERSATION.search(path)
        if found is None:
            return None
        conversation, of_items, item = found.groups("")
        if not conversation:
            return StoreCall("create") if method == "POST" else None
        if method == "GET":
            is_list, is_ascending = of_items and not item, _query(url).get("order") == "asc"
            return StoreCall("list" if is_list else "read", conversation, item, not is_ascending)
        if method == "DELETE":
            return StoreCall("remove" if item else "delete", conversation, item)
        return StoreCall("add" if of_items else "update", conversation)

    def items_added(self, request: Json) -> list[Any]:
        return as_list(request.get("items"))

    def items_returned(self, call: StoreCall, reply: Json) -> list[Any]:
        if call.kind == "read":
            return [reply] if call.item_id and reply else []
        return as_list(reply.get("output" if call.kind == "compact" else "data"))

    def local_reply(self, call: StoreCall, url: str, request: Json, held: list[Any]) -> Json | None:
        if call.kind == "delete_reply":
            return {"id": call.id, "object": "response.deleted", "deleted": True}
        if call.kind in ("remove", "update", "delete"):
            deleted = {"object": "conversation.deleted", "deleted": True} if call.kind == "delete" else {}
            return {"id": call.id, "object": "conversation", "metadata": request.get("metadata")} | deleted
        if call.kind == "read":
            return next((item for item in held if item["id"] == call.item_id), None)
        return _page(held[::-1] if call.is_newest_first else held, _query(url))

    def compacts_in_place(self, parameters: Json) -> bool:
        """The compaction endpoint, by contrast, hands back the user's messages, to go before its summary."""
        return bool(parameters.get("context_management"))


def _query(url: str) -> dict[str, str]:
    return dict(parse_qsl(url.partition("?")[2]))


def _page(items: list[Json], query: dict[str, str]) -> Json:
    ids, after, limit = [item["id"] for item in items], query.get("after"), query.get("limit", "")
    rest = items[ids.index(after) + 1 :] if after in ids else items
    page = rest[: int(limit)] if limit.isdecimal() else rest
    first, last = (page[0]["id"], page[-1]["id"]) if page else (None, None)
    has_more = len(page) < len(rest)
    return {"object": "list", "data": page, "has_more": has_more, "first_id": first, "last_id": last}
