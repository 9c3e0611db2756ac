"""A fork: its draft, and what came of it."""

from collections.abc import Iterator

from rich.text import Text

from context_time_machine.cli.views.text import (
    ADDED,
    BOLD,
    CHANGED,
    DIM,
    REMOVED,
    block,
    heading,
    line,
    style_of,
)
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.history.edits import describe
from context_time_machine.records.format.store_commands import command_for
from context_time_machine.replay.fork.draft import Draft, DraftLine, draft_lines
from context_time_machine.replay.fork.result import ForkResult, ReplyPair
from context_time_machine.reports.blocks import role_tag
from context_time_machine.reports.files import changed_files_line

_MARKS = {"added": ("+", ADDED), "removed": ("-", REMOVED), "changed": ("~", CHANGED), "same": (" ", "")}
_LISTED = 6


def draft_view(draft: Draft, width: int) -> Iterator[Text]:
    """Messages keep their positions while others are inserted or dropped."""
    editor = draft.editor
    yield heading(f"Fork at step {draft.point.step} · {editor.overlay.model or draft.turn.model_id}")
    yield from (_row(message, width) for message in draft_lines(draft))
    yield from (
        line((f"set {path}", BOLD), f" = {value!r}", width=width) for path, value in editor.overlay.settings
    )
    yield from (line((note, CHANGED)) for note in draft.notes())


def fork_view(report: ForkResult, width: int) -> Iterator[Text]:
    yield heading(f"Fork {report.id} of {report.parent} at step {report.step}")
    for edit in report.edits:
        yield line(("Edit: ", BOLD), describe(edit), width=width)
    for change in report.context[:_LISTED]:
        mark, style = _MARKS[change["change"]]
        text = squeeze(change["after"] if change["after"] is not None else change["before"])
        yield line((f"{mark} ", style), role_tag(change["role"]), f' "{text}"', width=width)
    if len(report.context) > _LISTED:
        yield line((f"and {plural(len(report.context) - _LISTED, 'more change')} to the context", DIM))
    yield from _replies(report, width)
    if report.files:
        changes = [(file["path"], file["change"]) for file in report.files]
        yield line(*changed_files_line("Files, against the parent's: ", changes))
        command = command_for(report.path.parents[1], "checkout", report.id, "DIR")
        yield line((f"To get them: {command}", DIM))
    if report.stopped:
        yield line((report.stopped, CHANGED))
    if report.error:
        yield line((f"The fork failed: {squeeze(report.error)}", REMOVED))
    for note in report.notes:
        yield from block(note, DIM)
    yield line(f"Steps: {report.served_steps:,} served, {report.live_steps:,} live")
    yield line(f"Tokens: {report.tokens_spent:,} spent, {report.tokens_saved:,} saved")


def _replies(report: ForkResult, width: int) -> Iterator[Text]:
    both = [reply for reply in report.replies if None not in (reply["step"], reply["parent_step"])]
    changed = [reply for reply in both if reply["changed"]]
    if both and not changed and (len(both) == len(report.replies) or both[-1] is not report.replies[-1]):
        yield line(
            ("The reply is" if len(both) == 1 else f"All {len(both):,} replies are") + " as in the parent."
        )
    # Last replies of runs that took different numbers of steps are shown below.
    listed = (
        changed
        if len(both) == len(report.replies)
        else [reply for reply in changed if reply is not report.replies[-1]]
    )
    for each in listed[: _LISTED // 2]:
        yield from _pair(f"Step {each['step']} changed:", each, each, width)
    ours = [reply for reply in report.replies if reply["step"] is not None]
    theirs = [reply for reply in report.replies if reply["parent_step"] is not None]
    if ours and (len(ours) != len(theirs) or len(changed) > _LISTED // 2):
        title = f"The last reply, after {plural(len(ours), 'step')} here and {len(theirs):,} in the parent:"
        yield from _pair(title, theirs[-1], ours[-1], width)


def _pair(title: str, theirs: ReplyPair, ours: ReplyPair, width: int) -> Iterator[Text]:
    yield line((title, BOLD))
    yield line(("  parent  ", DIM), (squeeze(theirs["before"] or "", 3 * width) or "(empty)", REMOVED))
    yield line(("  fork    ", DIM), (squeeze(ours["after"] or "", 3 * width) or "(empty)", ADDED))


def _row(message: DraftLine, width: int) -> Text:
    return line(
        _MARKS[message.change],
        (f"{'' if message.position is None else message.position:>4} ", DIM),
        (f"{message.role:<10}", style_of(message.role)),
        (squeeze(message.text), "strike" if message.change == "removed" else ""),
        width=width,
    )
