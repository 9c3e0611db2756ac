"""The tool calls that replies have asked for, and whether a call of a function answers one."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from enum import Enum
from pathlib import PurePath
from typing import Any

from context_time_machine.common import jsonio
from context_time_machine.common.bounded import BoundedDict
from context_time_machine.common.jsonio import Json
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.framing.sse import split_events
from context_time_machine.recorder.core.scope import Scope
from context_time_machine.recorder.core.tool_calls import AnsweredRequest, ReplyWithCalls, RequestedCall
from context_time_machine.records.values.own_objects import attributes_of

_DEEPEST, _WIDEST = 4, 100


def calls_in(api: str, reply: Json) -> list[RequestedCall]:
    return [RequestedCall(*call) for call in FAMILIES[api].function_calls(reply)]


def calls_in_stream(api: str, events: bytes) -> list[RequestedCall]:
    assembler = FAMILIES[api].assembler()
    assembler.add_all(split_events(events))
    return calls_in(api, assembler.result())


class PendingToolRequests:
    """Those of one recording or player: the latest reply with calls in each agent, tool and thread."""

    def __init__(self) -> None:
        self.replies: BoundedDict[object, ReplyWithCalls] = BoundedDict(1024)
        # For each name that was looked up: how many modules there were if it was not found, else None.
        self.looked_up: dict[str, int | None] = {}
        # Closures, of which the agent may make new ones at any time.
        self.local_names: set[str] = set()
        self._lock = threading.RLock()

    def answer(
        self, function: object, names: set[str], arguments: Json, scope: Scope, is_declared: bool
    ) -> AnsweredRequest | None:
        """Takes the call that these arguments answer. Inside a tool, only that tool's own replies count."""
        with self._lock:
            own = self.replies.get(scope.place)
            for reply in (own, *reversed(list(self.replies.values()))):
                if reply is None or reply.parent != scope.parent or (is_declared and not reply.source):
                    continue
                options = [
                    (_texts(asked.arguments) != _texts(carrying), index, asked.name, carrying)
                    for index, asked in enumerate(reply.calls)
                    if asked.name in names and (index, function) not in reply.answered
                    if (carrying := _carrying(arguments, asked.arguments)) is not None
                ]
                if options:
                    _, index, name, carrying = min(options, key=lambda option: option[:2])
                    reply.answered.add((index, function))
                    return AnsweredRequest(reply, index, name, carrying)
        return None


pending_of: weakref.WeakKeyDictionary[object, PendingToolRequests] = weakref.WeakKeyDictionary()


def _carrying(arguments: Json, asked: Any) -> Json | None:
    """None if the function was given something else, and so is being used as a helper."""
    named = asked if isinstance(asked, dict) else {}
    shared = arguments.keys() & named.keys()
    if not all(_holds(arguments[name], _texts(named[name])) for name in shared):
        return None
    rest = _texts([named[name] for name in named if name not in shared] if named else asked)
    carrying = {
        name: value
        for name, value in arguments.items()
        if name in shared or (rest and _holds(value, rest, any))
    }
    return carrying if carrying or not rest or not arguments else None


def _holds(value: Any, wanted: list[str], how_many: Callable[[Iterator[bool]], bool] = all) -> bool:
    """The agent may have converted a value, or put a folder or a prefix before it."""
    texts = _texts(value)
    whole = set(texts)
    return how_many(part in whole or any(_is_inside(part, text) for text in texts) for part in wanted)


def _is_inside(part: str, text: str) -> bool:
    if part in (".", "./"):
        return os.path.isabs(text)
    return part.removeprefix("./").rstrip("/") in text or jsonio.dumps(part).decode()[1:-1] in text


def _texts(value: Any, depth: int = 0) -> list[str]:
    """The strings and numbers in a value. None of the agent's code is run."""
    kind = type(value)
    if issubclass(kind, Enum):
        return _texts(value._value_, depth)
    if issubclass(kind, str):
        return [text] if (text := str.strip(value).lower()) else []
    if kind in (int, float):
        return [repr(value).removesuffix(".0")] if abs(value) < 1e100 else []
    if kind is bool or issubclass(kind, PurePath) or kind.__module__ in ("datetime", "decimal", "uuid"):
        return [str(value).lower()]
    if value is None or depth > _DEEPEST:
        return []
    if issubclass(kind, dict):
        parts = list(dict.values(value))
    else:
        parts = list(value if kind in (list, tuple, set, frozenset) else attributes_of(value).values())
    return [text for part in parts[:_WIDEST] for text in _texts(part, depth + 1)]


if hasattr(os, "register_at_fork"):
    # A forked child has a record of its own, which holds none of these replies.
    os.register_at_fork(after_in_child=pending_of.clear)
