"""What the hooks call while a rerun or a fork is under way. `replay.player` implements it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypedDict

from context_time_machine.common.jsonio import Json
from context_time_machine.recorder.core.recording import Recording, Run
from context_time_machine.recorder.core.scope import Scope, Span
from context_time_machine.recorder.core.tool_calls import ToolInvocation


class Link(TypedDict, total=False):
    """Tells a new process, or a pool's job, which recording, rerun or fork it is a part of."""

    # As `module:name`: the function that a process calls first, and a context manager that joins for one job.
    entry: str
    for_jobs: str
    # The process that launched the run, and the file in which it hears from the others.
    pid: int | None
    reports: str
    # It is this process's own launch, which its forks and workers have already.
    is_inherited: bool
    # Nothing may reach the network, or only within a limit on spending.
    is_offline: bool
    is_capped: bool
    # Values for the variables that hold keys.
    stand_ins: dict[str, str]
    # The scope in which its code starts.
    agent: str | None
    is_framework_name: bool
    branch: int


class EffectRequest(NamedTuple):
    kind: Literal["subprocess", "http"]
    arguments: Json
    # A request's host:port, and its headers, which are never stored.
    address: str = ""
    headers: dict[bytes, bytes] | None = None
    # One that cannot be recorded as a step. Only a tool's result may stand for it.
    is_model_call: bool = False


class Served(ABC):
    """A recorded result on its way back to the agent."""

    result: Json

    @abstractmethod
    def wait(self) -> None:
        """Returns once it may end as it did, or raises what it did."""

    @abstractmethod
    async def wait_async(self) -> None: ...

    @abstractmethod
    def check_input(self, given: Any) -> None:
        """Raises unless a process was given the same."""

    @abstractmethod
    def read_too_far(self) -> BaseException: ...


class Player(ABC):
    """Every method is given the scope of the code that made the call. It is also an HTTP `Handler`."""

    closed = False
    is_fork = False
    # Whether it takes all calls in the process, or only those of its own block.
    whole_process = False
    # Gives the link for a process that its code is about to start.
    link: Callable[[Scope], Link] | None = None

    def live_recording(self) -> Recording | None:
        """A fork's own, once it has gone live."""
        return None

    def serve_effect(self, ask: EffectRequest, scope: Scope) -> Served | None:
        """The recorded result of a subprocess or a request. With none, it is made, if it is allowed."""
        return None

    @abstractmethod
    def begin_tool(self, call: ToolInvocation, scope: Scope) -> Span | None: ...

    @abstractmethod
    def begin_block(
        self, name: str | None, patterns: list[re.Pattern[str]], scope: Scope
    ) -> tuple[Span, Run]:
        """A `tm.record` block, which must not open a record of its own."""

    @abstractmethod
    def check_connection(self, address: str, scope: Scope) -> None:
        """A request to host:port by a library whose calls are never recorded. Raises to refuse it."""

    @abstractmethod
    def check_unrecordable_call(self, calls: str, fix: str, scope: Scope) -> Recording:
        """A model call that cannot be recorded. Raises to refuse it, or gives where to note the miss."""

    @abstractmethod
    def cannot_intercept(self, problem: str) -> None:
        """Some model calls would get past the hooks."""
