"""A run as Markdown that fits in a bug report. Recorded text is always code, so nothing in it renders."""

import re
from collections.abc import Iterable, Iterator

from context_time_machine._version import __version__
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.files.change import FileChange
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.wording import plural, safe, squeeze
from context_time_machine.reports.blocks import plain
from context_time_machine.reports.facts import FactEvent, FactPanel
from context_time_machine.reports.files import file_row, step_title
from context_time_machine.reports.profile import describe_loss
from context_time_machine.reports.record import run_fields
from context_time_machine.reports.steps import reply_problem, size_of
from context_time_machine.reports.timeline import Overview, TimelineScan, timeline_rows

# GitHub takes 65,536 characters in an issue, so each list has a share of those.
_MOST_STEPS, _MOST_LOSSES, _MOST_CHANGES, _MOST_CALLS = 60, 10, 12, 20
_CONTEXT_CHARACTERS, _LONGEST_MESSAGE, _LONGEST_REPLY = 30_000, 1500, 6000
_MOST_FILES, _DIFF_CHARACTERS, _LONGEST_DIFF = 30, 9000, 3000


def markdown_report(
    scan: TimelineScan, overview: Overview, facts: list[FactPanel], step: int | None, files: bool
) -> str:
    """It shows the context of one step, by default the first that failed, or else the last."""
    session = scan.session
    blocks = [
        *_summary(scan, overview),
        *(block for fact in facts for block in _fact(fact)),
        *_losses(scan),
        *_system_calls(scan.session),
        *(_files(session) if files else ()),
    ]
    if session.turns:
        failed = (turn for turn in session.turns if turn.status == "error")
        turn = next(failed, session.turns[-1]) if step is None else session.turn(step)
        blocks += [*_timeline(scan, overview, turn.turn_number), *_context(session, turn)]
    return "\n\n".join([*blocks, f"Made by Context Time Machine {__version__}."]) + "\n"


def _summary(scan: TimelineScan, overview: Overview) -> Iterator[str]:
    session, fields = scan.session, run_fields(scan.session)
    yield f"# Agent run {_code(fields.pop('name', ''))}"
    fields |= {"started": f"{session.created_at:%Y-%m-%d %H:%M:%S} UTC", "source": session.source_format}
    if session.turns:
        fields["largest context"] = plural(session.max_tokens, "token")
    yield "\n".join(f"- **{name.capitalize()}:** {_code(value, 600)}" for name, value in fields.items())
    if overview.cautions:
        yield _fenced("\n".join(caution.text for caution in overview.cautions), _LONGEST_MESSAGE)
    if overview.traceback:
        yield _fenced(overview.traceback[-_LONGEST_REPLY:], _LONGEST_REPLY)


def _fact(fact: FactPanel) -> Iterator[str]:
    yield f"## Fact {_code(fact.fact_text)}"
    yield _prose(fact.verdict)
    for lane in fact.lanes[:_MOST_CHANGES]:
        if len(fact.lanes) > 1:
            yield f"Agent {_code(lane.agent)}:"
        yield from _list([_event(event) for event in lane.events], _MOST_CHANGES)
    if fact.nearest:
        yield "The nearest passages:"
        yield from _list(list(map(_event, fact.nearest)), _MOST_CHANGES)
    yield from map(_prose, fact.notes)


def _event(event: FactEvent) -> str:
    quotes = (
        f"{_code(quote.passage.text)} ({quote.passage.place}, {_code(quote.where)})" for quote in event.quotes
    )
    details = [*quotes, *map(_code, event.remarks)]
    return "\n  - ".join([f"**Step {event.step}:** {_prose(event.text)}", *details])


def _losses(scan: TimelineScan) -> Iterator[str]:
    lines = []
    for loss in scan.losses:
        lost = [*loss.removed, *loss.shortened]
        first = f", the first being {_code(lost[0].content, 120)}" if lost else ""
        lines.append(f"**Step {loss.step}:** {describe_loss(loss)}{first}")
    if lines:
        yield "## What left the context"
        yield from _list(lines, _MOST_LOSSES)


def _system_calls(session: Session) -> Iterator[str]:
    lines, reads = [], 0
    for made, call in zip(session.system_calls, session.record.system_calls.values(), strict=True):
        if made.operation == "read":
            reads += 1
            continue
        step = session.index.event_steps[call.start.number - 1]
        when = "At the start" if step is None else f"Step {step}"
        tool = f" by {_code(made.tool, 40)}" if made.tool else ""
        outcome = f" → {_code(made.outcome, 60)}" if made.outcome else ""
        lines.append(f"**{when}:** {_code(str(made), 120)}{tool}{outcome}")
    if lines or reads:
        yield "## System calls"
        yield from _list(lines, _MOST_CALLS)
    if reads:
        yield f"This report leaves out {plural(reads, 'read')} of a file."


def _files(session: Session) -> Iterator[str]:
    history = session.file_history
    changes = [change for step in history.steps for change in history.changes(step)]
    yield "## Files"
    lines = list(map(_file_change, changes))
    yield from _list(lines, _MOST_FILES) if lines else ["No file changed."]
    yield from map(_prose, history.notes())
    room = _DIFF_CHARACTERS
    for at, change in enumerate(changes):
        if room <= 0:
            yield f"This report leaves out the diffs of {plural(len(changes) - at, 'later change')}."
            break
        if diff := change.diff:
            shown = _fenced(diff.removesuffix("\n"), _LONGEST_DIFF, "diff")
            yield from (f"{step_title(change.step)}:", shown)
            room -= len(shown)


def _file_change(change: FileChange) -> str:
    row = file_row(change)
    name, remarks = _code(row.path, 120), _code(row.remarks, 80)
    return f"**{step_title(change.step)}:** {change.change} {name} {remarks}".rstrip()


def _timeline(scan: TimelineScan, overview: Overview, step: int) -> Iterator[str]:
    turns = scan.session.turns
    end = min(len(turns), max(_MOST_STEPS, overview.steps.index(step) + _MOST_STEPS // 4))
    shown = turns[max(0, end - _MOST_STEPS) : end]
    marks = {loss.step: loss.kind.replace("_", " ") for loss in scan.losses}
    yield "## Timeline"
    if len(shown) < len(turns):
        yield f"Steps {shown[0].turn_number} to {shown[-1].turn_number}, of {len(turns):,}."
    rows = (
        [
            str(row.step),
            _code(row.agent, 30),
            row.size,
            ", ".join(filter(None, [marks.get(row.step), "error" * (row.step in overview.errors)])),
            _code(plain(row.reply), 90),
        ]
        for row in timeline_rows(scan.session, {turn.turn_number for turn in shown})
    )
    yield _table(
        [["Step", "Agent", "Tokens", "Marks", "Reply"], ["---:", "---", "---:", "---", "---"], *rows]
    )


def _context(session: Session, turn: Turn) -> Iterator[str]:
    yield f"## What the model saw at step {turn.turn_number}"
    yield f"{plain(size_of(turn))} · {turn.provenance}"
    if turn.warnings:
        yield _fenced("\n".join(turn.warnings), _LONGEST_MESSAGE)
    if turn.tools:
        yield f"Tools: {_code(', '.join(tool.name for tool in turn.tools), _LONGEST_MESSAGE)}"
    blocks = [_message(f"[{at}] ", message, _LONGEST_MESSAGE) for at, message in enumerate(turn.messages)]
    head, room, tail = blocks[:2], _CONTEXT_CHARACTERS, len(blocks)
    while tail > len(head) and (room := room - len(blocks[tail - 1])) > 0:
        tail -= 1
    left_out = [f"*Messages {len(head)} to {tail - 1} are left out of this report.*"] * (tail > len(head))
    yield from ["<details><summary>Messages</summary>", *head, *left_out, *blocks[tail:], "</details>"]
    yield "### Reply"
    yield from (_message("", message, _LONGEST_REPLY) for message in turn.reply[:2])
    if problem := reply_problem(session, turn):
        yield _fenced(problem, _LONGEST_MESSAGE)


def _message(label: str, message: Message, longest: int) -> str:
    title = f"**{label}{message.role.value}** · {plural(message.token_count, 'token')}"
    return f"{title}\n\n{_fenced(message.content, longest)}"


def _list(lines: list[str], most: int) -> Iterator[str]:
    if len(lines) > most:
        lines = [*lines[: most - 3], f"… {len(lines) - most + 1:,} more", *lines[-2:]]
    if lines:
        yield "\n".join(f"- {line}" for line in lines)


def _table(rows: Iterable[list[str]]) -> str:
    return "\n".join("| " + " | ".join(map(_cell, row)) + " |" for row in rows)


def _cell(text: str) -> str:
    # After a backslash of its own, a bar's escape would be read as escaped itself.
    return text.replace("\\|", "\\ |").replace("|", "\\|")


def _prose(text: str) -> str:
    """Our own sentence, which may quote a recorded name."""
    return re.sub(r"[\\`*_<>\[\]!#|&@~]|:(?=/)|(?<=www)\.", r"\\\g<0>", safe(squeeze(text, 1000)))


def _code(text: str, longest: int = 300) -> str:
    shown = safe(squeeze(text, longest))
    ticks = _ticks(shown, 1)
    return shown and (f"{ticks} {shown} {ticks}" if len(ticks) > 1 else f"`{shown}`")


def _fenced(text: str, longest: int, language: str = "text") -> str:
    more = f"\n… {len(text) - longest:,} more characters" if len(text) > longest else ""
    shown = safe(text[:longest]) + more
    return f"{_ticks(shown, 3)}{language}\n{shown}\n{_ticks(shown, 3)}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
