"""What `DivergenceFinder` reports. Names that end in _a and _b are of the first run and the second."""

from dataclasses import dataclass, field
from typing import Literal

from context_time_machine.analysis.changes.words import Words, diff_words
from context_time_machine.common.jsonio import Json, as_plain

Cause = Literal[
    "eviction",
    "system_prompt",
    "tool_definitions",
    "parameters",
    "user_input",
    "tool_result",
    "model_reply",
    "edited_history",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    """One line of the two contexts side by side. A text is None where that run has nothing.

    `place` is a role, or "tool definition", "tool order" or "parameter", which have no position.
    """

    change: Literal["same", "reworded", "changed", "only_a", "only_b"]
    place: str
    name: str | None = None
    position_a: int | None = None
    position_b: int | None = None
    text_a: str | None
    text_b: str | None
    cause: Cause | None = None
    # For an eviction, the run that no longer has the message whole.
    lost_by: Literal["a", "b"] | None = None

    @property
    def words(self) -> list[Words]:
        return diff_words(self.text_a or "", self.text_b or "")

    def to_dict(self) -> Json:
        is_marked = self.change in ("reworded", "changed")
        return as_plain(self) | {"words": [piece._asdict() for piece in self.words] if is_marked else None}


@dataclass(frozen=True, slots=True, kw_only=True)
class LiteralDifference:
    step_a: int
    step_b: int
    row: Row


@dataclass(frozen=True, slots=True)
class Action:
    step: int
    name: str
    arguments: str


@dataclass(frozen=True, slots=True, kw_only=True)
class DifferentAction:
    """One side is None if that run made no more calls."""

    agent: str
    action_a: Action | None
    action_b: Action | None


@dataclass(frozen=True, slots=True)
class ArgumentDifference:
    """Each value is spelled as JSON, and is None if that call lacks the argument."""

    path: str
    value_a: str | None
    value_b: str | None


DepartureKind = Literal["changed", "replaced", "extra", "repeated", "omitted", "failed", "reordered"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ConsequentialAction:
    """A call that changes state, or may, and that A makes otherwise than B. `step` is A's."""

    kind: DepartureKind
    step: int
    agent: str
    # False if a tool's effect is unknown, if only an order differs, or if a record lacks calls.
    is_sure: bool
    action_a: Action | None
    action_b: Action | None
    differences: list[ArgumentDifference]


@dataclass(frozen=True, slots=True, kw_only=True)
class Meeting:
    """From here the runs again have the same `context`, or make the same `actions`."""

    kind: Literal["context", "actions"]
    step_a: int
    step_b: int
    lasts: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class AlignedStep:
    """A step that only one run has lacks the other's number, and a similarity."""

    agent: str
    step_a: int | None
    step_b: int | None
    similarity: float | None


@dataclass(frozen=True, slots=True)
class MessageDiff:
    added_in_a: list[str]
    added_in_b: list[str]
    modified: list[tuple[str, str]]


@dataclass(frozen=True, kw_only=True)
class DivergenceResult:
    session_a_id: str
    session_b_id: str
    method: str
    divergence_turn: int | None = None
    divergence_turn_b: int | None = None
    agent: str | None = None
    cause: Cause | None = None
    summary: str
    first_literal_difference: LiteralDifference | None = None
    first_different_action: DifferentAction | None = None
    first_consequential_action: ConsequentialAction | None = None
    meets_again: Meeting | None = None
    similarity_scores: list[float]
    aligned_steps: list[AlignedStep]
    # Those whose input a log lacks. They are left out of both runs.
    uncompared_steps: list[int] = field(default_factory=list)
    message_diff: MessageDiff | None = None
    rows: list[Row]
    notes: list[str]

    def to_dict(self) -> Json:
        fields: Json = as_plain(self) | {"rows": [row.to_dict() for row in self.rows]}
        if self.first_literal_difference:
            fields["first_literal_difference"]["row"] = self.first_literal_difference.row.to_dict()
        return fields


def message_diff_of(rows: list[Row]) -> MessageDiff:
    """The first 50 characters of each message that the other context lacks, and of each change."""
    differing = [row for row in rows if row.change not in ("same", "reworded")]
    messages = [row for row in differing if row.position_a is not None or row.position_b is not None]
    modified = []
    for row in (found for found in differing if found.change == "changed"):
        first = next(iter(row.words), None)
        start = max(0, len(first.text) - 20) if first and first.change == "same" else 0
        modified.append(((row.text_a or "")[start : start + 50], (row.text_b or "")[start : start + 50]))
    return MessageDiff(
        [row.text_a[:50] for row in messages if row.text_a is not None],
        [row.text_b[:50] for row in messages if row.text_b is not None],
        modified,
    )
