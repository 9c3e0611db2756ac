"""Calls on conversations and stored replies. Those belong to the real run, so a fork answers itself."""

import re
from collections.abc import Callable

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.endpoints import CONVERSATION_PATH
from context_time_machine.providers.shapes import as_dict, as_list, as_text
from context_time_machine.recorder.http.messages import HttpRequest
from context_time_machine.replay.live.point import ForkPoint

_REPLY_PATH = re.compile(r"/responses/([^/?]+)/?(?:\?|$)")


def local_answer(request: HttpRequest, point: ForkPoint) -> Json | None:
    """None for a call that may go to the server."""
    method, body = request.method, as_dict(request.parsed)
    reply, path = _REPLY_PATH.search(request.url), CONVERSATION_PATH.search(request.url)
    if (
        reply
        and method == "DELETE"
        and any(recorded_call.end.get("reply_id") == reply[1] for recorded_call in point.recorded_calls)
    ):
        return {"id": reply[1], "object": "response.deleted", "deleted": True}
    if path is None or not path[1] or (method == "GET" and (path[3] or not path[2])):
        return None
    id, memory = path[1], point.memory
    if path[3]:
        memory.remove_item(id, path[3].lstrip("/"))
    if path[3] or not path[2]:
        deleted = (
            {"object": "conversation.deleted", "deleted": True} if method == "DELETE" and not path[3] else {}
        )
        return {"id": id, "object": "conversation", "metadata": body.get("metadata")} | deleted
    items = as_list(body.get("items"))
    memory.extend_conversation(id, items)
    if method == "GET":
        items = memory.conversation(id) or []
        items = items if "order=asc" in request.url else items[::-1]
    return {"object": "list", "data": items, "has_more": False, "first_id": None, "last_id": None}


def watch_creation(request: HttpRequest, point: ForkPoint) -> Callable[[Json], None] | None:
    """A new conversation is the fork's own, and starts with the items that it is made with."""
    path = CONVERSATION_PATH.search(request.url)
    if path is None or path[1]:
        return None
    items = as_list(as_dict(request.parsed).get("items"))
    return lambda reply: point.memory.extend_conversation(as_text(reply.get("id")), items)
