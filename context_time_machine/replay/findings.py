"""What happened during a rerun or a fork. Each process passes it on to the one that started the run."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, Literal, TypedDict, TypeVar

from context_time_machine.common.errors import BadInput
from context_time_machine.common.jsonio import Json

T = TypeVar("T")

MismatchKind = Literal[
    "request",
    "tool",
    "value",
    "mask",
    "unfinished",
    "host",
    "effect",
    "outside",
    "unsupported",
    "refused",
    "damaged",
    "ending",
]


class PathDifference(TypedDict):
    path: str
    recorded: str
    actual: str


class Mismatch(TypedDict):
    """docs/reference/rerun.md describes this, and the next four classes."""

    kind: MismatchKind
    step: int | None
    message: str
    nearest: str | None
    differences: list[PathDifference]
    ignore: list[str]


def problem(kind: MismatchKind, text: str, step: int | None = None) -> Mismatch:
    """A mismatch that has no differences to show."""
    return {"kind": kind, "step": step, "message": text, "nearest": None, "differences": [], "ignore": []}


class IgnoredDifference(PathDifference):
    rule: str
    step: int | None


class ChangedResult(PathDifference):
    tool: str
    step: int | None


class ServedChild(TypedDict):
    id: str
    steps: int
    tools: int
    unused: list[str]


class BlockedEffect(TypedDict):
    effect: str
    target: str
    process: str
    message: str


class ReusedAnswer(TypedDict):
    """A tool's result that a direct fork took from the record."""

    step: int
    tool: str
    arguments: str
    result: str


class Verification(TypedDict):
    """How the command of --verify ended. There is no `exit_code` if it ran out of time."""

    exit_code: int | None
    output: str


class BlockEnding(TypedDict):
    # The type of its exception.
    raised: str | None


class Found(Generic[T]):
    """The findings of one kind, in the order in which they were made."""

    def __init__(self, *, is_distinct: bool = False) -> None:
        self._is_distinct = is_distinct
        self._items: list[T] = []
        self.on_add: Callable[[T], None] = lambda finding: None

    def add(self, finding: T) -> None:
        if not (self._is_distinct and finding in self._items):
            self._items.append(finding)
            self.on_add(finding)

    def put_first(self, is_first: Callable[[T], bool]) -> None:
        self._items.sort(key=lambda finding: not is_first(finding))

    def __iter__(self) -> Iterator[T]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)


class Milestone(Generic[T]):
    """A state that a run reaches once. `value` is None until then, and never changes afterwards."""

    def __init__(self) -> None:
        self.value: T | None = None
        self.on_add: Callable[[T], None] = lambda value: None

    def add(self, value: T) -> None:
        if self.value is None:
            self.value = value
            self.on_add(value)

    def __bool__(self) -> bool:
        return self.value is not None


class Findings:
    def __init__(self, send: Callable[[Json], None] | None = None) -> None:
        """`send` is given a message for each finding, which `receive` takes in another process."""
        # The numbers of the recorded calls that the agent asked for, and of those nested in frozen tools.
        self.used, self.skipped = Found[int](), Found[int]()
        # Distinct, since an SDK retries a refused request, and a loop repeats a remark.
        self.mismatches = Found[Mismatch](is_distinct=True)
        self.blocked = Found[BlockedEffect](is_distinct=True)
        self.notes = Found[str](is_distinct=True)
        # The fixes that end some of the mismatches' messages, and that name flags.
        self.hints = Found[str](is_distinct=True)
        self.ignored = Found[IgnoredDifference]()
        self.changed = Found[ChangedResult]()
        self.unverified_masks = Found[list[str]]()
        self.uncompared = Found[str]()
        self.children = Found[ServedChild]()
        self.reused = Found[ReusedAnswer]()

        # A fork begins a record, whose id this is, and goes live once something runs for real.
        self.began = Milestone[str]()
        self.went_live = Milestone[Literal[True]]()
        # Why a fork stopped early.
        self.stopped = Milestone[str]()
        # How the recorded `tm.record` block ended, in a program that was started again.
        self.ended = Milestone[BlockEnding]()
        self.verified = Milestone[Verification]()

        if send is not None:
            for kind, found in vars(self).items():
                found.on_add = _sender(send, kind)

    def receive(self, message: Json) -> None:
        """A report of another sort, such as that a process has started, is passed over."""
        if (found := vars(self).get(message.get("kind", ""))) is not None:
            found.add(message["found"])

    def as_error(self, mismatch: Mismatch, remark: str = "") -> BadInput:
        """For one that began as an error, in any process. Each front end can word its hint again."""
        message = mismatch["message"]
        hint = next((hint for hint in self.hints if message.endswith(f"; {hint}")), None)
        return BadInput((message.removesuffix(f"; {hint}") if hint else message) + remark, hint=hint)

    def add_remarks(self, other: "Findings") -> None:
        """Those of another's findings that hold for the whole run, whichever record they were about."""
        for kind in ("ignored", "changed", "unverified_masks", "uncompared", "blocked", "notes", "hints"):
            for finding in getattr(other, kind):
                getattr(self, kind).add(finding)


def _sender(send: Callable[[Json], None], kind: str) -> Callable[[Any], None]:
    return lambda finding: send({"kind": kind, "found": finding})
