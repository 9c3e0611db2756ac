"""The events of a record, and the calls that they make up.

A field with no default is required, and one that is absent reads as its default. The check for damage
and the table in docs/reference/record-format.md, with the comments here, both come from these classes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from context_time_machine.common.jsonio import Json

_LATEST_TIME = 2**37


class Event:
    """Any event"""

    # Its attributes are the parsed line itself, which keeps unknown fields and costs no copy.
    __slots__ = ("__dict__", "number")

    def __init__(self, number: int, fields: Json) -> None:
        """`number` is its line in events.jsonl."""
        self.number, self.__dict__ = number, fields

    # The event's type, and when it happened, in seconds since 1970.
    type: str
    time: float
    # A number that the events of one call share. Every event but a note has it.
    call: int = 0
    # A fork copied the event from its parent.
    served: bool = False
    # The [snapshot](#snapshots-of-the-workspace), if the workspace had changed.
    tree: str | None = None

    @property
    def fields(self) -> Json:
        """All that is stored, for code that copies or searches an event of any type."""
        return self.__dict__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Event) and (self.number, self.fields) == (other.number, other.fields)

    def __repr__(self) -> str:
        return f"Event({self.number}, {self.fields})"


class PlacedEvent(Event):
    """Any start, or a note"""

    # The agent's name, and `framework` if a framework gave it.
    agent: str | None = None
    agent_from: str | None = None
    # The call number of the enclosing tool.
    parent: int | None = None
    # The number of the thread or task, and a checksum of how it was started.
    lane: int = 0
    branch: int = 0

    @property
    def place(self) -> tuple[str | None, int | None, int]:
        return self.agent, self.parent, self.branch


class EndEvent(Event):
    """Any end"""

    call: int
    # It is `complete`, `partial`, `error` or `cancelled`. An HTTP error that arrived whole is `complete`.
    outcome: str
    # The call's length in seconds, and a mark that an imported log gave none.
    duration: float
    untimed: bool = False
    # The exception that ended the call.
    error: Json | None = None


class RequestEvent(PlacedEvent):
    call: int
    # These describe the request. An import has an empty `url`.
    method: str
    url: str
    headers: Json | None = None
    # The API is `chat`, `responses` or `anthropic`.
    api: str = ""
    # The variable that held the key, and a signature of it and the URL.
    key_env: str | None = None
    signature: str | None = None
    # The step's number, and the number of the attempt from 2 on.
    step: int | None = None
    attempt: int | None = None
    # A call that is not a step has its body as a payload, or a mark that it was left out.
    snapshot: int | None = None
    body_omitted: bool = False
    # The step whose background reply it fetches.
    polls: int | None = None
    # If a fork changed the request, these payloads hold the agent's own request and the edits.
    original: int | None = None
    edits: int | None = None
    # What an imported log shows: `is_rebuilt`, `only_grows`, `omits_prompt`, `lacks_history`, `lacks_reply`,
    # `summed_calls`, `includes_reply`, `follows_compaction`, `stated_tokens` and `window`.
    logged: Json | None = None


class ResponseEvent(EndEvent):
    # These describe the response. There is no `status` if none arrived.
    status: int | None = None
    headers: Json | None = None
    usage: dict[str, int] | None = None
    reply_id: str | None = None
    # The body as a payload, or a mark that it was left out.
    body: int | None = None
    body_omitted: bool = False
    # A stream's size, the seconds until its first text, and a mark that the agent stopped reading it.
    stream_bytes: int | None = None
    first_token: float | None = None
    closed_early: bool = False
    # What an imported log says about the price: `passes`, `terms` and `charged`.
    bill: Json | None = None


class ToolStartEvent(PlacedEvent):
    call: int
    # The tool, its arguments, and the class of a method's object.
    name: str
    arguments: Json | None = None
    owner: str | None = None
    # These say that the tool runs in every rerun, and which framework ran it.
    live: bool = False
    framework: str | None = None
    # These mark a protocol call. A served result has both, and its effect is `subprocess` or `http`.
    protocol: bool = False
    effect: str | None = None
    # A plain tool has the call whose reply asked for it, and its position in that reply.
    answers: int | None = None
    index: int | None = None


class ToolYieldEvent(Event):
    call: int
    # The value that was yielded.
    value: Any


class ToolEndEvent(EndEvent):
    # What the tool returned.
    result: Any = None
    # A plain function returned a `coroutine` or a `generator`.
    returns: str | None = None
    # Why the tool must be entered: `always` or `to_resume` for an interrupted sub-agent, and `memory` for a
    # plain tool.
    enter: str | None = None

    @property
    def has_result(self) -> bool:
        """A tool that returned None has one."""
        return "result" in self.fields


class SystemCallEvent(PlacedEvent):
    call: int
    # The operation, and whether a result follows.
    operation: str
    has_result: bool = False
    # [Its arguments](tools.md#system-calls), in the order in which they read. A later version's
    # operations may give them other types.
    path: Any = None
    missing: Any = None
    to: Any = None
    length: Any = None
    mode: Any = None
    database: Any = None
    command: Any = None
    function: Any = None
    cwd: Any = None
    pid: Any = None
    signal: Any = None
    method: str | None = None
    url: str | None = None
    address: Any = None
    text: str | None = None


class SystemResultEvent(EndEvent):
    # How the process or the request ended.
    exit_code: int | None = None
    status: int | None = None


class NoteEvent(PlacedEvent):
    # The kind is `gap`, `capped`, `unattributed`, `unsupported`, `stopped`, `tear-down`, `missed` or
    # `logged`.
    kind: str
    text: str


EVENT_TYPES: dict[str, type[Event]] = {
    "request": RequestEvent,
    "response": ResponseEvent,
    "tool_start": ToolStartEvent,
    "tool_yield": ToolYieldEvent,
    "tool_end": ToolEndEvent,
    "system_call": SystemCallEvent,
    "system_result": SystemResultEvent,
    "note": NoteEvent,
}
SYSTEM_ARGUMENTS = tuple(
    name for name in SystemCallEvent.__annotations__ if name not in ("call", "operation", "has_result")
)


# A call's `end` is None until it ends, if it ever does.
@dataclass(slots=True)
class StoredHttpCall:
    start: RequestEvent
    end: ResponseEvent | None


@dataclass(slots=True)
class StoredToolRun:
    start: ToolStartEvent
    end: ToolEndEvent | None
    yields: list[ToolYieldEvent]


@dataclass(slots=True)
class StoredSystemCall:
    start: SystemCallEvent
    end: SystemResultEvent | None


def declared_fields(kind: type[Event]) -> Iterator[tuple[str, Any, bool]]:
    """Each field's name and annotation, and whether it is required."""
    for base in kind.__mro__[:-1]:
        for name, hint in base.__annotations__.items():
            yield name, hint, name not in vars(base)


def stored_type(hint: Any) -> Any:
    """None stands for a field that is absent, and is never stored."""
    if isinstance(hint, UnionType):
        (hint,) = set(get_args(hint)) - {NoneType}
    return get_origin(hint) or hint


# A name has the same type in every event, even in one of a later version.
_CLASSES: dict[str, Any] = {
    name: {Any: object, float: (int, float)}.get(stored_type(hint), stored_type(hint))
    for kind in EVENT_TYPES.values()
    for name, hint, _ in declared_fields(kind)
}


def is_event(fields: Json) -> bool:
    return (
        _is_event_shape(str(fields["type"]), tuple(fields), tuple(map(type, fields.values())))
        and 0 <= fields["time"] < _LATEST_TIME
        and ("usage" not in fields or all(isinstance(count, int) for count in fields["usage"].values()))
    )


@lru_cache(maxsize=1024)
def _is_event_shape(kind: str, names: tuple[str, ...], types: tuple[type, ...]) -> bool:
    """A long record has only a few shapes."""
    declared = declared_fields(EVENT_TYPES.get(kind, Event))
    return all(name in names for name, _, is_required in declared if is_required) and all(
        issubclass(found, _CLASSES.get(name, object)) for name, found in zip(names, types, strict=True)
    )
