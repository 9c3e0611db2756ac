"""One step's context and reply, and one event."""

from collections.abc import Iterator

from rich.text import Text

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.analysis.session.tool_runs import ToolRun
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.cli.views.text import Shown, heading, line, style_of
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.format.event_types import Event
from context_time_machine.reports.blocks import ASIDE, BAD, CAUTION, STRONG, lines_in
from context_time_machine.reports.events import EventReply, event_line, subject_of
from context_time_machine.reports.step_lines import OutlineLine, reply_lines, step_lines
from context_time_machine.reports.steps import (
    call_of,
    message_facts,
    results_of,
    size_of,
    system_call_line,
    timing_of,
)

_PART_STYLES = {"thinking": "italic dim", "tool_call": STRONG, "media": ASIDE}
_MOST_SYSTEM_CALLS = 40


def step_view(session: Session, turn: Turn, width: int, *, full: bool) -> Iterator[Shown]:
    """Every message whole, or one line each."""
    yield heading(f"Step {turn.turn_number} · {turn.context.model or 'unknown model'} · {turn.provenance}")
    yield line(*size_of(turn))
    yield line((f"Tokens per message are {turn.message_token_method}.", ASIDE))
    yield from (line((warning, CAUTION)) for warning in turn.warnings)
    parameters = [
        f"{name}={as_text(value) or 'null'}" for name, value in turn.parameters.items() if name != "model"
    ]
    if parameters:
        yield line(("Parameters: ", STRONG), ", ".join(parameters), width=None if full else width)
    for entry in step_lines(session, turn):
        yield from [Text()] * (full and entry.kind == "reply")
        yield from _outline_line(entry, turn, width, full)


def message_view(message: Message, position: int) -> Iterator[Shown]:
    title = (f"[{position}] {message.role}", f"bold {style_of(message.role)}")
    yield line(title, *((f" · {fact}", ASIDE) for fact in message_facts(message)))
    yield from _parts(message)


def event_view(session: Session, event: Event, width: int) -> Iterator[Shown]:
    yield line(*event_line(session, event), width=width)
    match subject := subject_of(session, event):
        case SystemCall():
            yield from _system_calls([subject])
        case ToolRun():
            yield from _tool_run(subject)
        case Turn():
            yield from step_view(session, subject, width, full=True)
        case EventReply(turn):
            for entry in reply_lines(session, turn):
                yield from _outline_line(entry, turn, width, True)
        case str():
            yield from lines_in(subject)


def _outline_line(entry: OutlineLine, turn: Turn, width: int, full: bool) -> Iterator[Shown]:
    if entry.kind == "messages":
        for position, message in enumerate(entry.messages, entry.place):
            yield from (
                [Text(), *message_view(message, position)] if full else [_row(position, message, width)]
            )
    elif entry.kind == "evicted":
        for message in entry.messages:
            row = _row("✗", message, width)
            row.stylize("dim strike", 5)
            yield row
    elif entry.kind == "tools":
        label = f"Tools ({plural(sum(tool.token_count for tool in turn.tools), 'token')}): "
        yield line(
            (label, STRONG), ", ".join(tool.name for tool in turn.tools), width=None if full else width
        )
        yield from (line((f"  {tool.text}", ASIDE)) for tool in turn.tools if full)
    elif entry.kind == "limit":
        meaning = (
            "messages marked ✗ are evicted (simulated)" if turn.simulation else "what follows does not fit"
        )
        label = f"━━━ limit {turn.window.tokens:,} tokens: {meaning} "
        yield line((label.ljust(min(width, 100), "━"), f"bold {style_of(BAD)}"))
    elif entry.kind == "reply":
        yield line(("─── Reply", STRONG), (entry.label and f" · {entry.label}", ASIDE))
        for message in entry.messages:
            yield from _parts(message) if full else [_row("→", message, width)]
        if entry.problem:
            yield line((entry.problem, BAD if entry.is_error else CAUTION))
    elif full and entry.run and entry.kind == "tool_run":
        yield from _tool_run(entry.run)
    elif full and entry.calls and not entry.run:
        yield line((f"─── System calls {entry.label}", STRONG))
        yield from _system_calls(entry.calls)


def _tool_run(run: ToolRun) -> Iterator[Shown]:
    yield line((f"─── Tool {run.name}", STRONG), (f" · {timing_of(run)}", ASIDE))
    yield line(call_of(run))
    yield from _system_calls(run.system_calls)
    for how, text in results_of(run):
        yield from lines_in("→ " * (how == "returned") + text, BAD * (how == "raised"))


def _system_calls(calls: list[SystemCall]) -> Iterator[Shown]:
    yield from (line(("  ↳ ", ASIDE), *system_call_line(call)) for call in calls[:_MOST_SYSTEM_CALLS])
    if len(calls) > _MOST_SYSTEM_CALLS:
        more = plural(len(calls) - _MOST_SYSTEM_CALLS, "more system call")
        yield line((f"  … {more}; the shell's `list all` and `show --json` have them", ASIDE))


def _row(label: int | str, message: Message, width: int) -> Text:
    return line(
        (f"{label:>4} ", ASIDE),
        (f"{message.role:<9}", message.role),
        (f" {message.token_count:>6,} ", ASIDE),
        squeeze(message.content),
        width=width,
    )


def _parts(message: Message) -> Iterator[Shown]:
    for part in message.parts:
        yield from lines_in(part.render(), _PART_STYLES.get(part.kind, ""))
