"""What came of a fork."""

from collections.abc import Iterator

from context_time_machine.common.wording import plural, squeeze
from context_time_machine.history.edits import describe
from context_time_machine.records.format.store_commands import command_for
from context_time_machine.replay.fork.result import ForkResult, ReplyPair
from context_time_machine.reports.blocks import (
    ASIDE,
    BAD,
    CAUTION,
    CHANGE_MARKS,
    GOOD,
    STRONG,
    Abridged,
    Block,
    Clipped,
    Title,
    lines_in,
    role_tag,
)
from context_time_machine.reports.files import changed_files_line

_LISTED = 6


def fork_report(report: ForkResult) -> Iterator[Block]:
    yield Title(f"Fork {report.id} of {report.parent} at step {report.step}")
    for edit in report.edits:
        yield Clipped([("Edit: ", STRONG), describe(edit)])
    for change in report.context[:_LISTED]:
        mark, style = CHANGE_MARKS[change["change"]]
        text = squeeze(change["after"] if change["after"] is not None else change["before"])
        yield Clipped([(f"{mark} ", style), role_tag(change["role"]), f' "{text}"'])
    if len(report.context) > _LISTED:
        yield [(f"and {plural(len(report.context) - _LISTED, 'more change')} to the context", ASIDE)]
    yield from _replies(report)
    if report.files:
        changes = [(file["path"], file["change"]) for file in report.files]
        yield changed_files_line("Files, against the parent's: ", changes)
        command = command_for(report.path.parents[1], "checkout", report.id, "DIR")
        yield [(f"To get them: {command}", ASIDE)]
    if report.stopped:
        yield [(report.stopped, CAUTION)]
    if report.error:
        yield [(f"The fork failed: {squeeze(report.error)}", BAD)]
    for note in report.notes:
        yield from lines_in(note, ASIDE)
    yield [f"Steps: {report.served_steps:,} served, {report.live_steps:,} live"]
    yield [f"Tokens: {report.tokens_spent:,} spent, {report.tokens_saved:,} saved"]


def _replies(report: ForkResult) -> Iterator[Block]:
    both = [reply for reply in report.replies if None not in (reply["step"], reply["parent_step"])]
    changed = [reply for reply in both if reply["changed"]]
    if both and not changed and (len(both) == len(report.replies) or both[-1] is not report.replies[-1]):
        yield [
            ("The reply is" if len(both) == 1 else f"All {len(both):,} replies are") + " as in the parent."
        ]
    # Last replies of runs that took different numbers of steps are shown below.
    listed = (
        changed
        if len(both) == len(report.replies)
        else [reply for reply in changed if reply is not report.replies[-1]]
    )
    for reply in listed[: _LISTED // 2]:
        yield from _pair(f"Step {reply['step']} changed:", reply, reply)
    ours = [reply for reply in report.replies if reply["step"] is not None]
    theirs = [reply for reply in report.replies if reply["parent_step"] is not None]
    if ours and (len(ours) != len(theirs) or len(changed) > _LISTED // 2):
        title = f"The last reply, after {plural(len(ours), 'step')} here and {len(theirs):,} in the parent:"
        yield from _pair(title, theirs[-1], ours[-1])


def _pair(title: str, theirs: ReplyPair, ours: ReplyPair) -> Iterator[Block]:
    yield [(title, STRONG)]
    for label, reply, tone in (("parent", theirs["before"], BAD), ("fork", ours["after"], GOOD)):
        yield Abridged([(f"  {label:<8}", ASIDE)], squeeze(reply or "") or "(empty)", [], rows=3, tone=tone)
