"""A subprocess's pipe that tells a listener what the agent reads from it."""

from typing import Any, Protocol

import wrapt

from context_time_machine.recorder.core.faults import attempt

_HARMLESS = frozenset(
    {"closed", "name", "mode", "encoding", "errors"}
    | {"readable", "writable", "isatty", "flush", "seekable", "tell"}
)


class Listener(Protocol):
    def read(self, name: str, data: Any, is_at_end: bool) -> None: ...
    def closed(self, name: str) -> None: ...
    def used_otherwise(self) -> None: ...


class WatchedPipe(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __init__(self, pipe: Any, name: str, listener: Listener) -> None:
        super().__init__(pipe)
        self._self_name = name
        self._self_listener = listener

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        if name == "read1":
            return lambda size=-1: self._self_tell(found(size), is_whole=False, size=size)
        if name not in _HARMLESS and not name.startswith("_"):
            attempt(self._self_listener.used_otherwise)
        return found

    def read(self, size: int | None = -1) -> Any:
        return self._self_tell(self.__wrapped__.read(size), is_whole=size is None or size < 0, size=size)

    def readline(self, size: int = -1) -> Any:
        return self._self_tell(self.__wrapped__.readline(size), is_whole=False, size=size)

    def readlines(self, hint: int | None = -1) -> Any:
        lines = self.__wrapped__.readlines(hint)
        self._self_tell(lines and lines[0][:0].join(lines), is_whole=hint is None or hint <= 0, size=None)
        return lines

    def close(self) -> None:
        self.__wrapped__.close()
        attempt(self._self_listener.closed, self._self_name)

    def __iter__(self) -> "WatchedPipe":
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    def __enter__(self) -> "WatchedPipe":
        self.__wrapped__.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _self_tell(self, data: Any, *, is_whole: bool, size: int | None) -> Any:
        attempt(self._self_listener.read, self._self_name, data, is_whole or (not data and size != 0))
        return data
