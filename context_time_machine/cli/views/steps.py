"""One step's context and reply, and one event."""

from collections.abc import Iterator

from rich.text import Text

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.analysis.session.tool_runs import ToolRun
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.cli.views.text import BOLD, CHANGED, DIM, REMOVED, block, heading, line, style_of
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.format.events import Event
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

_PART_STYLES = {"thinking": "italic dim", "tool_call": BOLD, "media": DIM}
_MOST_SYSTEM_CALLS = 40


def step_view(session: Session, turn: Turn, width: int, *, full: bool) -> Iterator[Text]:
    """Every message whole, or one line each."""
    yield heading(f"Step {turn.turn_number} · {turn.context.model or 'unknown model'} · {turn.provenance}")
    yield line(*size_of(turn))
    yield line((f"Tokens per message are {turn.message_token_method}.", DIM))
    yield from (line((warning, CHANGED)) for warning in turn.warnings)
    parameters = [
        f"{name}={as_text(value) or 'null'}" for name, value in turn.parameters.items() if name != "model"
    ]
    if parameters:
        yield line(("Parameters: ", BOLD), ", ".join(parameters), width=None if full else width)
    for entry in step_lines(session, turn):
        yield from [Text()] * (full and entry.kind == "reply")
        yield from _outline_line(entry, turn, width, full)


def message_view(message: Message, position: int) -> Iterator[Text]:
    title = (f"[{position}] {message.role}", f"bold {style_of(message.role)}")
    yield line(title, *((f" · {fact}", DIM) for fact in message_facts(message)))
    yield from _parts(message)


def event_view(session: Session, event: Event, width: int) -> Iterator[Text]:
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
            yield from block(subject)


def _outline_line(entry: OutlineLine, turn: Turn, width: int, full: bool) -> Iterator[Text]:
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
        yield line((label, BOLD), ", ".join(tool.name for tool in turn.tools), width=None if full else width)
        yield from (line((f"  {tool.text}", DIM)) for tool in turn.tools if full)
    elif entry.kind == "limit":
        meaning = (
            "messages marked ✗ are evicted (simulated)" if turn.simulation else "what follows does not fit"
        )
        label = f"━━━ limit {turn.window.tokens:,} tokens: {meaning} "
        yield line((label.ljust(min(width, 100), "━"), f"bold {REMOVED}"))
    elif entry.kind == "reply":
        yield line(("─── Reply", BOLD), (entry.label and f" · {entry.label}", DIM))
        for message in entry.messages:
            yield from _parts(message) if full else [_row("→", message, width)]
        if entry.problem:
            yield line((entry.problem, REMOVED if entry.is_error else CHANGED))
    elif full and entry.run and entry.kind == "tool_run":
        yield from _tool_run(entry.run)
    elif full and entry.calls and not entry.run:
        yield line((f"─── System calls {entry.label}", BOLD))
        yield from _system_calls(entry.calls)


def _tool_run(run: ToolRun) -> Iterator[Text]:
    yield line((f"─── Tool {run.name}", BOLD), (f" · {timing_of(run)}", DIM))
    yield line(call_of(run))
    yield from _system_calls(run.system_calls)
    for how, text in results_of(run):
        yield from block("→ " * (how == "returned") + text, REMOVED * (how == "raised"))


def _system_calls(calls: list[SystemCall]) -> Iterator[Text]:
    yield from (line(("  ↳ ", DIM), *system_call_line(call)) for call in calls[:_MOST_SYSTEM_CALLS])
    if len(calls) > _MOST_SYSTEM_CALLS:
        more = plural(len(calls) - _MOST_SYSTEM_CALLS, "more system call")
        yield line((f"  … {more}; the shell's `list all` and `show --json` have them", DIM))


def _row(label: int | str, message: Message, width: int) -> Text:
    return line(
        (f"{label:>4} ", DIM),
        (f"{message.role:<9}", message.role),
        (f" {message.token_count:>6,} ", DIM),
        squeeze(message.content),
        width=width,
    )


def _parts(message: Message) -> Iterator[Text]:
    for part in message.parts:
        yield from block(part.render(), _PART_STYLES.get(part.kind, ""))
