"""The common part of turning a stream of events back into the body of an unstreamed reply."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.framing.sse import DONE, ServerEvent


class Text:
    """A string that arrives in fragments."""

    __slots__ = ("fragments",)

    def __init__(self, start: str = "") -> None:
        self.fragments = [start]

    def __str__(self) -> str:
        # Through UTF-16, so that an emoji split between two events becomes whole.
        joined = "".join(self.fragments)
        return joined.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


class Fragment(NamedTuple):
    """`holder[key]`, inside an event, continues `text`."""

    text: Text
    holder: Json
    key: str


class Assembler(ABC):
    """Never changes the events that it is given."""

    # The names of the strings that arrive in fragments.
    CONTINUED: ClassVar[frozenset[str]]
    # Spaces aside, one is in every event that bears on `answered`, `done` or `summary`.
    # They let the recorder skim a stream. Without them it parses every event.
    LANDMARKS: ClassVar[tuple[bytes, ...]] = ()
    # One is in the stream's last event, and none has a space. Without them, any event may be the last.
    LAST_WORDS: ClassVar[tuple[bytes, ...]] = ()
    # Whether a reply can hold several answers, each with an end of its own.
    HAS_CHOICES: ClassVar[bool] = False

    def __init__(self) -> None:
        # The model has said all it will, or has failed; and the stream's last event has come.
        self.answered = False
        self.done = False
        self._error: Any = None
        self._final_summary: Json | None = None
        self._fragments: list[Fragment] = []
        # The event that `_add` is reading.
        self._event: ServerEvent | None = None

    def add(self, event: ServerEvent) -> list[Fragment]:
        """Take in an event, and return the generated text that it carries."""
        self._fragments, self._event = [], event
        data = event.data
        if data == DONE:
            self.answered = self.done = True
        elif isinstance(data, dict):
            if data.get("error") or data.get("type") == "error":
                self._error = data.get("error") or data
                self.answered = True
            try:  # noqa: SIM105
                self._add(data)
            except (TypeError, AttributeError, LookupError, RecursionError):
                pass  # One malformed event must not cost the rest of the reply.
        if self.done and self._final_summary is None:
            self._final_summary = dict(self._summary())
        return self._fragments

    def add_all(self, events: Iterable[ServerEvent]) -> Json:
        for event in events:
            self.add(event)
        return self.result()

    def result(self) -> Json:
        body = self._result()
        return body | {"error": self._error} if self._error else body

    def summary(self) -> Json:
        """At least the reply's id, status and usage, as of the stream's last event, whatever came with it."""
        return self._summary() if self._final_summary is None else self._final_summary

    @classmethod
    def may_end(cls, events: bytes) -> bool:
        return not cls.LAST_WORDS or any(map(events.__contains__, cls.LAST_WORDS))

    def final_reply(self) -> Json | None:
        """The whole reply, if the stream's last event has come and holds it."""
        return None

    @abstractmethod
    def _summary(self) -> Json: ...

    @abstractmethod
    def _add(self, event: Json) -> None: ...

    @abstractmethod
    def _result(self) -> Json: ...

    def _append(self, target: Json, name: str, holder: Json, key: str) -> None:
        """Continue `target[name]` with the string `holder[key]`."""
        text = target.get(name)
        if not isinstance(text, Text):
            text = target[name] = Text(text if isinstance(text, str) else "")
        if holder[key] and isinstance(holder[key], str):
            text.fragments.append(holder[key])
            self._fragments.append(Fragment(text, holder, key))


def settle(value: Any) -> Any:
    """A copy with every `Text` joined."""
    if isinstance(value, dict):
        return {name: settle(item) for name, item in value.items()}
    if isinstance(value, list):
        return [settle(item) for item in value]
    return str(value) if isinstance(value, Text) else value
