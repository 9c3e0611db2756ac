"""A fork being prepared: its edited context, what it would do, and the messages that it could restore."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from context_time_machine.analysis.profile.losses import PREVIEW
from context_time_machine.common.wording import squeeze
from context_time_machine.history.edits import describe
from context_time_machine.providers import FAMILIES
from context_time_machine.replay.fork.draft import Draft, DraftLine, draft_lines
from context_time_machine.replay.launch.restart import has_command
from context_time_machine.reports.blocks import (
    ASIDE,
    CAUTION,
    CHANGE_MARKS,
    STRONG,
    STRUCK,
    Block,
    Clipped,
    Page,
    Title,
)
from context_time_machine.reports.timeline import TimelineScan

_LONGEST_LINE = 400


@dataclass(frozen=True, kw_only=True)
class DraftPanel:
    model: str | None
    message_count: int
    line_count: int
    # The lines that differ from the step's own.
    edited_lines: list[int]
    edits: list[str]
    has_command: bool
    # The API families that it could be sent through.
    families: list[str]
    # What starting it would do, or else the `problem` that stops it.
    plan: str | None
    problem: str | None
    # For another user's record: what it would run or send, which takes `trust`.
    distrust: str | None
    warnings: list[str]


@dataclass(frozen=True)
class LostMessage:
    """It was message `position` of `step`, and was gone or cut short at `left_at`."""

    step: int
    position: int
    left_at: int
    role: str
    tokens: int
    text: str


@dataclass(frozen=True)
class LostPage:
    messages: list[LostMessage]
    total: int
    is_whole: bool


def draft_panel(
    draft: Draft, warnings: list[str], *, plan: str | None, problem: str | None, distrust: str | None
) -> DraftPanel:
    lines = list(draft_lines(draft))
    return DraftPanel(
        model=draft.editor.overlay.model or draft.turn.context.model,
        message_count=len(draft.turn.messages),
        line_count=len(lines),
        edited_lines=[at for at, line in enumerate(lines) if line.change != "same"],
        edits=[squeeze(describe(edit.to_dict()), PREVIEW) for edit in draft.edits],
        has_command=has_command(draft.session.record.metadata),
        families=list(FAMILIES),
        plan=plan,
        problem=problem,
        distrust=distrust,
        warnings=warnings,
    )


def draft_report(draft: Draft) -> Iterator[Block]:
    """Messages keep their positions while others are inserted or dropped."""
    editor = draft.editor
    yield Title(f"Fork at step {draft.point.step} · {editor.overlay.model or draft.turn.model_id}")
    yield from (_row(message) for message in draft_lines(draft))
    yield from (
        Clipped([(f"set {path}", STRONG), f" = {value!r}"]) for path, value in editor.overlay.settings
    )
    yield from ([(note, CAUTION)] for note in draft.notes())


def _row(message: DraftLine) -> Block:
    return Clipped(
        [
            CHANGE_MARKS[message.change],
            (f"{'' if message.position is None else message.position:>4} ", ASIDE),
            (f"{message.role:<10}", message.role),
            (squeeze(message.text), STRUCK if message.change == "removed" else ""),
        ]
    )


def lines_of(draft: Draft, page: Page) -> list[DraftLine]:
    return [
        replace(line, text=squeeze(line.text, _LONGEST_LINE)) for line in page.of(list(draft_lines(draft)))
    ]


def lost_before(scan: TimelineScan, step: int, search: str, page: Page) -> LostPage:
    """What the step's agent had lost by then, oldest first."""
    is_whole, turn = scan.is_whole, scan.session.turn(step)
    if scan.previous is None:
        return LostPage([], 0, is_whole=False)
    words = search.casefold().split()

    def matches(at: int, position: int) -> bool:
        content = scan.session.turn(at).messages[position].content.casefold()
        return all(word in content for word in words)

    found = [
        LostMessage(lost.step, lost.position, loss.step, lost.role, lost.token_count, squeeze(lost.content))
        for loss in list(scan.losses)
        if loss.step <= step and loss.agent == turn.agent_name
        for lost in [*loss.removed, *loss.shortened]
        if lost.position is not None and (not words or matches(lost.step, lost.position))
    ]
    return LostPage(list(page.of(found)), len(found), is_whole)
