"""The Agents SDK's sessions. A rerun or fork works on a copy in memory, and never writes to the real one."""

import inspect
import weakref
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

from context_time_machine.recorder.core.active import playback_scope
from context_time_machine.recorder.core.players import Player
from context_time_machine.recorder.core.scope import get_scope
from context_time_machine.recorder.core.spans import wrap
from context_time_machine.recorder.core.tool_calls import Storage, ToolInvocation
from context_time_machine.recorder.frameworks.rewiring import Invocation, rewired
from context_time_machine.recorder.tools.decorator import begin_run

_FRAMEWORK = "openai-agents"
_PREFIX = "session."
_METHODS = ("get_items", "add_items", "pop_item", "clear_session")
_COMPACTION = "run_compaction"
_STORES = {
    "agents.memory.sqlite_session": "SQLiteSession",
    "agents.extensions.memory.advanced_sqlite_session": "AdvancedSQLiteSession",
    "agents.extensions.memory.async_sqlite_session": "AsyncSQLiteSession",
    "agents.extensions.memory.dapr_session": "DaprSession",
    "agents.extensions.memory.encrypt_session": "EncryptedSession",
    "agents.extensions.memory.mongodb_session": "MongoDBSession",
    "agents.extensions.memory.redis_session": "RedisSession",
    "agents.extensions.memory.sqlalchemy_session": "SQLAlchemySession",
}


class _Copy:
    """A conversation, as far as a rerun or fork has seen it."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        # Until then `items` are only those that were added, and `popped` older ones are gone.
        self.has_history = False
        self.popped = 0
        # A read with a limit may have left out the oldest.
        self.is_whole = False

    def lacks(self, limit: int | None) -> bool:
        return not self.has_history or (not self.is_whole and (limit is None or limit > len(self.items)))

    def after_history(self, history: list[Any]) -> list[Any]:
        return history[: max(0, len(history) - self.popped)] + self.items

    def instead_of_parents(self, recorded: list[Any]) -> list[Any]:
        """What the parent read ends with what the parent had added."""
        return recorded[: max(0, len(recorded) - len(self.items))] + deepcopy(self.items)

    def follow(self, method: str, argument: Any, result: Any) -> None:
        if method == "get_items" and (argument is None or self.lacks(argument)):
            self.items, self.has_history = deepcopy(list(result)), True
            self.is_whole = argument is None or len(result) < argument
        elif method == "add_items":
            self.items += deepcopy(list(argument))
        elif method == "pop_item" and self.items:
            self.items.pop()
        elif method == "pop_item":
            self.popped += 1
        elif method == "clear_session":
            self.items, self.has_history, self.is_whole = [], True, True


_copies: weakref.WeakKeyDictionary[Player, dict[str, _Copy]] = weakref.WeakKeyDictionary()


async def _called(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    return await result if inspect.isawaitable(result) else result


def _is_left_alone(session: Any) -> bool:
    """A call inside another is part of that one. OpenAI's conversations are recorded as requests."""
    enclosing = get_scope().tool
    if enclosing is not None and enclosing.is_protocol and enclosing.name.startswith(_PREFIX):
        return True
    return any(base.__name__ == "OpenAIConversationsSession" for base in type(session).__mro__)


def _watched(invocation: Invocation, session: Any, method: str, args: tuple[Any, ...]) -> Invocation:
    if _is_left_alone(session):
        return invocation
    argument = args[0] if args else invocation.kwargs.get("items" if method == "add_items" else "limit")
    if method == "get_items" and argument is None:
        argument = getattr(getattr(session, "session_settings", None), "limit", None)
    id = ""
    with suppress(Exception):  # It may be a property that is not ready yet.
        id = str(session.session_id)
    arguments = {"session": id} | ({"limit": argument} if method == "get_items" else {})
    call = ToolInvocation(
        _PREFIX + method, arguments, None, invocation.function, False, _FRAMEWORK, is_protocol=True
    )
    playing = playback_scope()
    if playing is None:
        return invocation._replace(function=wrap(invocation.function, lambda *_: begin_run(call), "a hook"))
    copy = _copies.setdefault(playing[0], {}).setdefault(id, _Copy())

    async def on_the_copy(*args: Any, **kwargs: Any) -> Any:
        if method not in ("get_items", "pop_item"):
            return None
        items = copy.items
        if not copy.has_history and not (method == "pop_item" and items):
            items = copy.after_history(await read(*args, **kwargs))
        if method == "pop_item":
            return deepcopy(items[-1]) if items else None
        return deepcopy(items if argument is None or argument < 0 else items[max(0, len(items) - argument) :])

    async def read(*args: Any, **kwargs: Any) -> list[Any]:
        if method == "get_items":
            return list(await invocation.function(*args, **kwargs))
        return list(await _called(session.get_items))

    async def play(*args: Any, **kwargs: Any) -> Any:
        needs_more = method == "get_items" and copy.lacks(argument)
        played = call._replace(storage=Storage(copy.instead_of_parents if needs_more else None))
        result = await wrap(on_the_copy, lambda *_: begin_run(played), "a hook")(*args, **kwargs)
        copy.follow(method, argument, result)
        return result

    return invocation._replace(function=play)


def _own_method(method: str, invocation: Invocation) -> Invocation:
    return _watched(invocation, invocation.instance, method, invocation.args)


def _runners_call(invocation: Invocation) -> Invocation:
    """The runner's way to any session, the agent's own classes among them."""
    bound = invocation.args[0]
    session = getattr(bound, "__self__", None)
    # By comparison, since a decorator may have hidden the method's name.
    method = next((name for name in (*_METHODS, _COMPACTION) if getattr(session, name, None) == bound), None)
    return invocation if method is None else _watched(invocation, session, method, invocation.args[1:])


PATCH_POINTS = (
    rewired("agents.run_internal.session_persistence", "_call_session_method", _runners_call, "its sessions"),
    *(
        rewired(module, f"{store}.{method}", partial(_own_method, method))
        for module, store in _STORES.items()
        for method in _METHODS
    ),
    rewired(
        "agents.memory.openai_responses_compaction_session",
        f"OpenAIResponsesCompactionSession.{_COMPACTION}",
        partial(_own_method, _COMPACTION),
    ),
)
