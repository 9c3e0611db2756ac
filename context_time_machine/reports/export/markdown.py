"""A run as Markdown that fits in a bug report. Recorded text is always code, so nothing in it renders."""

import re
from collections.abc import Iterable, Iterator

from context_time_machine._version import __version__
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.facts.results import Passage
from context_time_machine.analysis.files.change import FileChange
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.cli.views.files import name_of, remarks_on, step_title
from context_time_machine.common.wording import plural, safe, seconds, squeeze
from context_time_machine.reports.fact_story import where
from context_time_machine.reports.panels.facts import FactEvent, FactPanel
from context_time_machine.reports.panels.timeline import Overview, TimelineScan, step_rows
from context_time_machine.reports.step_notes import STATUS_NOTES

# GitHub takes 65,536 characters in an issue, so each list has a share of those.
_MOST_STEPS, _MOST_LOSSES, _MOST_CHANGES, _MOST_CALLS = 60, 10, 12, 20
_CONTEXT_CHARACTERS, _LONGEST_MESSAGE, _LONGEST_REPLY = 30_000, 1500, 6000
_MOST_FILES, _DIFF_CHARACTERS, _LONGEST_DIFF = 30, 9000, 3000


def markdown_report(
    survey: TimelineScan, overview: Overview, facts: list[FactPanel], step: int | None, files: bool
) -> str:
    """It shows the context of one step, by default the first that failed, or else the last."""
    session = survey.session
    blocks = [
        *_summary(survey, overview),
        *(block for fact in facts for block in _fact(fact)),
        *_losses(survey),
        *_system_calls(survey.session),
        *(_files(session) if files else ()),
    ]
    if session.turns:
        failed = (turn for turn in session.turns if turn.status == "error")
        turn = next(failed, session.turns[-1]) if step is None else session.turn(step)
        blocks += [*_timeline(survey, overview, turn.turn_number), *_context(turn)]
    return "\n\n".join([*blocks, f"Made by Context Time Machine {__version__}."]) + "\n"


def _summary(survey: TimelineScan, overview: Overview) -> Iterator[str]:
    session, row = survey.session, overview.session
    yield f"# Agent run {_code(row.name)}"
    models = dict.fromkeys(filter(None, (turn.context.model for turn in session.turns)))
    fields = {
        "Record": _code(row.session_id),
        "Intent": row.intent and _code(row.intent),
        "Status": row.status,
        "Outcome": row.outcome and _code(str(row.outcome)),
        "Started": f"{session.created_at:%Y-%m-%d %H:%M:%S} UTC",
        "Duration": row.duration and seconds(row.duration),
        "Source": _code(row.source_format),
        "Steps": f"{session.turn_count:,}",
        "Models": ", ".join(map(_code, list(models)[:_MOST_CHANGES])),
        "Largest context": session.turns and plural(session.max_tokens, "token"),
        "Fork of": row.parent and f"{_code(row.parent)} at step {row.fork_step}",
        "Edits": "; ".join(map(_code, overview.edits[:_MOST_CHANGES])),
    }
    yield "\n".join(f"- **{name}:** {value}" for name, value in fields.items() if value)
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
        yield from _list([_event(each) for each in fact.nearest], _MOST_CHANGES)
    yield from map(_prose, fact.notes)


def _event(event: FactEvent) -> str:
    details = [*(_quotation(quote.passage) for quote in event.quotes), *map(_code, event.remarks)]
    return "\n  - ".join([f"**Step {event.step}:** {_prose(event.text)}", *details])


def _quotation(passage: Passage) -> str:
    place = where(passage) if passage.position is not None else _code(where(passage))
    return f"{_code(passage.text)} ({passage.place}, {place} of step {passage.step})"


def _losses(survey: TimelineScan) -> Iterator[str]:
    lines = []
    for loss in survey.losses:
        lost = [*loss.removed, *loss.shortened]
        first = f", the first being {_code(lost[0].content, 120)}" if lost else ""
        kind = loss.kind.replace("_", " ") + " (simulated)" * loss.simulated
        size = f"{plural(loss.tokens_removed, 'token')} in {plural(len(lost), 'message')}"
        lines.append(f"**Step {loss.step}:** {kind} of {size}{first}")
    if lines:
        yield "## What left the context"
        yield from _list(lines, _MOST_LOSSES)


def _system_calls(session: Session) -> Iterator[str]:
    lines, reads = [], 0
    for made, call in zip(session.system_calls, session.index.record.system_calls.values(), strict=True):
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
    for at, each in enumerate(changes):
        if room <= 0:
            yield f"This report leaves out the diffs of {plural(len(changes) - at, 'later change')}."
            break
        if diff := each.diff:
            shown = _fenced(diff.removesuffix("\n"), _LONGEST_DIFF, "diff")
            yield from (f"{step_title(each.step)}:", shown)
            room -= len(shown)


def _file_change(change: FileChange) -> str:
    name, remarks = _code(name_of(change), 120), _code(remarks_on(change), 80)
    return f"**{step_title(change.step)}:** {change.change} {name} {remarks}".rstrip()


def _timeline(survey: TimelineScan, overview: Overview, step: int) -> Iterator[str]:
    turns = survey.session.turns
    end = min(len(turns), max(_MOST_STEPS, overview.steps.index(step) + _MOST_STEPS // 4))
    shown = turns[max(0, end - _MOST_STEPS) : end]
    marks = {loss.step: loss.kind.replace("_", " ") for loss in survey.losses}
    yield "## Timeline"
    if len(shown) < len(turns):
        yield f"Steps {shown[0].turn_number} to {shown[-1].turn_number}, of {len(turns):,}."
    rows = (
        [
            str(row.step),
            _code(turn.agent_name, 30),
            "~" * row.is_estimate + f"{row.tokens:,}",
            ", ".join(filter(None, [marks.get(row.step), "error" * (row.step in overview.errors)])),
            _code(row.gist, 90),
        ]
        for turn, row in zip(shown, step_rows(survey.session, shown), strict=True)
    )
    yield _table(
        [["Step", "Agent", "Tokens", "Marks", "Reply"], ["---:", "---", "---:", "---", "---"], *rows]
    )


def _context(turn: Turn) -> Iterator[str]:
    yield f"## What the model saw at step {turn.turn_number}"
    yield (
        f"{plural(len(turn.messages), 'message')}, {turn.provenance}. {turn.total_tokens:,} tokens "
        f"({turn.token_source}), of a limit of {turn.window.tokens:,} ({turn.window.source})."
    )
    if turn.warnings:
        yield _fenced("\n".join(turn.warnings), _LONGEST_MESSAGE)
    if turn.tools:
        yield f"Tools: {_code(', '.join(tool.name for tool in turn.tools), _LONGEST_MESSAGE)}"
    blocks = [_message(f"[{at}] ", each, _LONGEST_MESSAGE) for at, each in enumerate(turn.messages)]
    head, room, tail = blocks[:2], _CONTEXT_CHARACTERS, len(blocks)
    while tail > len(head) and (room := room - len(blocks[tail - 1])) > 0:
        tail -= 1
    left_out = [f"*Messages {len(head)} to {tail - 1} are left out of this report.*"] * (tail > len(head))
    yield from ["<details><summary>Messages</summary>", *head, *left_out, *blocks[tail:], "</details>"]
    yield "### Reply"
    yield from (_message("", each, _LONGEST_REPLY) for each in turn.reply[:2])
    if problem := STATUS_NOTES.get(turn.status, turn.error):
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
    return "\n".join("| " + " | ".join(_cell(each) for each in row) + " |" for row in rows)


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
