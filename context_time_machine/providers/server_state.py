"""What a family's servers remember between requests, and what they hide from the model."""

from typing import Any, ClassVar, Literal, NamedTuple

from context_time_machine.common.jsonio import Json


class ServerHistory(NamedTuple):
    """History that the server holds: all up to an earlier reply, or a named conversation."""

    after_reply: str | None = None
    conversation: str | None = None


class StoreCall(NamedTuple):
    """A call that generates nothing, and reads or changes what the server holds.

    `create` makes a conversation, whose id is its reply's. `compact` answers with a shorter history, which
    a later request may continue by the reply's id. `id` is a conversation's, or for `delete_reply` a reply's.
    """

    kind: Literal["create", "add", "list", "remove", "read", "update", "delete", "delete_reply", "compact"]
    id: str = ""
    item_id: str = ""
    is_newest_first: bool = False


class ServerState:
    """This one describes a server that remembers nothing."""

    # The request's fields that refer to held history.
    link_fields: ClassVar[tuple[str, ...]] = ()
    # The fields that a request leaves out when it continues a reply, and gets from the earlier request.
    inherited_fields: ClassVar[tuple[str, ...]] = ()
    # Whether a reply may say that the server removed some of the request.
    edits_context: ClassVar[bool] = False

    def link(self, request: Json) -> ServerHistory | None:
        return None

    def reply_id(self, reply: Json) -> str | None:
        return found if isinstance(found := reply.get("id"), str) else None

    def is_pending(self, reply: Json) -> bool:
        """Whether this is only the receipt for a background reply, which is fetched later."""
        return False

    def store_call(self, method: str, url: str) -> StoreCall | None:
        return None

    def items_added(self, request: Json) -> list[Any]:
        """By a `create` or an `add`."""
        return []

    def items_returned(self, call: StoreCall, reply: Json) -> list[Any]:
        """The shorter history from a `compact`, or the conversation's items that another call shows."""
        return []

    def local_reply(self, call: StoreCall, url: str, request: Json, held: list[Any]) -> Json | None:
        """The server's answer, or None for a call that may go to the server.

        `held` are the conversation's items, each with an id. For an `add`, they are only the new ones.
        """
        return None

    def compacts_in_place(self, parameters: Json) -> bool:
        """Whether the model sees nothing from before a compaction, not even the user's messages."""
        return False

    def cleared_tokens(self, reply: Json) -> int:
        """How much the server says that it removed from the request, without saying which messages."""
        return 0
