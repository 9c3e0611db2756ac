"""How running work talks to whoever started it. With the defaults it is silent, and spends nothing."""

import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import asdict, dataclass, field
from typing import IO, Any, NamedTuple, TypeVar

from context_time_machine.common.errors import BadInput, Cancelled
from context_time_machine.common.jsonio import Json
from context_time_machine.common.wording import plural

POLL_SECONDS = 0.05

T = TypeVar("T")
# Shown what a record from somebody else would do, and says whether to go on.
Confirm = Callable[[str], bool]


@dataclass(frozen=True, kw_only=True)
class Quote:
    """What a plan would do. `cost` is in dollars, and None where there is no price."""

    what: str
    calls: int = 0
    is_exact: bool = True
    # The models that it calls.
    where: str | None = None
    cost: float | None = 0.0
    max_calls: int | None = None
    max_cost: float | None = None
    # What it does besides calling a model.
    effects: str | None = None
    cautions: list[str] = field(default_factory=list)

    @property
    def calls_in_words(self) -> str:
        return f"{'' if self.is_exact else 'about '}{plural(self.calls, 'call')} to {self.where}"

    def to_dict(self) -> Json:
        return asdict(self)


@dataclass(frozen=True)
class Progress:
    """In samples, records or a fork's calls. `total` is an estimate, and None if there is none."""

    done: int
    total: int | None
    status: str = ""
    # The record that is being written.
    record: str | None = None


class Streams(NamedTuple):
    """Those of a program that is started, as `subprocess` takes them. None is this process's own."""

    stdin: int | IO[Any] | None = subprocess.DEVNULL
    stdout: int | IO[Any] | None = subprocess.DEVNULL
    stderr: int | IO[Any] | None = subprocess.DEVNULL


OWN_STREAMS = Streams(None, None, None)


@dataclass(frozen=True, kw_only=True)
class Callbacks:
    """`progress`, `notice` and `is_cancelled` may be called from any thread."""

    # The answer, or a function that is asked once, before anything is spent. None means that nobody answered.
    consent: Callable[[Quote], bool | None] | bool | None = None
    progress: Callable[[Progress], object] | None = None
    is_cancelled: Callable[[], bool] | None = None
    notice: Callable[[str], object] = lambda _: None
    # For a direct fork: given a tool's name and arguments, gives its result, or None to stop.
    tool_result: Callable[[str, str], str | None] | None = None
    streams: Streams = Streams()  # noqa: RUF009

    @property
    def cancelled(self) -> bool:
        return bool(self.is_cancelled and self.is_cancelled())

    def raise_if_cancelled(self) -> None:
        if self.cancelled:
            raise Cancelled("it was cancelled")

    def require_consent(self, quote: Callable[[], Quote]) -> None:
        """The quote is made only if it is needed, since prices take a second to load."""
        agrees = self.consent(quote()) if callable(self.consent) else self.consent
        if agrees is None:
            asked = quote().calls_in_words if quote().calls else "the plan"
            raise BadInput(f"nobody agreed to {asked}, so nothing was sent", hint="pass --yes")
        if not agrees:
            raise BadInput("the plan was declined, so nothing was sent")

    def unless_cancelled(self, call: Callable[[], T]) -> T:
        """Raises Cancelled without waiting for `call`, which is then left to end in its own thread."""
        if self.is_cancelled is None:
            return call()
        outcome: Future[T] = Future()

        def work() -> None:
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

        self.raise_if_cancelled()
        threading.Thread(target=copy_context().run, args=[work], daemon=True).start()
        while not wait([outcome], POLL_SECONDS).done:
            self.raise_if_cancelled()
        return outcome.result()


@contextmanager
def polling(action: Callable[[], object], seconds: float = POLL_SECONDS) -> Iterator[None]:
    """Calls it again and again, in a thread, while the block runs."""
    has_ended = threading.Event()

    def repeat() -> None:
        while not has_ended.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
