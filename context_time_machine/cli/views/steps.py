"""One step: its context and its reply."""

from collections.abc import Iterator

from rich.text import Text

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.tool_runs import ToolRun, show_arguments, show_value
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.cli.views.system_calls import system_calls_view
from context_time_machine.cli.views.text import (
    BOLD,
    CHANGED,
    DIM,
    REMOVED,
    ROLE_STYLES,
    block,
    heading,
    limit_of,
    line,
)
from context_time_machine.common.errors import BadInput
from context_time_machine.common.wording import plural, seconds, squeeze
from context_time_machine.providers.shapes import as_text
from context_time_machine.reports.step_notes import STATUS_NOTES, limit_place, reply_facts


def tokens_of(turn: Turn) -> str:
    return f"{'~' if turn.token_source == 'estimated' else ''}{turn.total_tokens:,}"


def step_view(turn: Turn, width: int, *, full: bool) -> Iterator[Text]:
    """Every message whole, or one line each."""
    messages = turn.messages
    yield heading(f"Step {turn.turn_number} · {turn.context.model or 'unknown model'} · {turn.provenance}")
    cached = (
        f", {turn.usage.cached_tokens:,} cached"
        if turn.usage and turn.usage.cached_tokens and not turn.simulation
        else ""
    )
    unlogged = f", {turn.unlogged_tokens:,} unlogged" if turn.unlogged_tokens else ""
    yield line(
        f"{plural(len(messages), 'logged message' if turn.context.is_unlogged else 'message')} · ",
        f"{turn.total_tokens:,} tokens ({turn.token_source}{cached}{unlogged})",
        (f" · {turn.total_tokens / turn.window.tokens:.0%} of {limit_of(*turn.window)}", DIM),
    )
    yield line((f"Tokens per message are {turn.message_token_method}.", DIM))
    yield from (line((warning, CHANGED)) for warning in turn.warnings)
    parameters = [
        f"{name}={as_text(value) or 'null'}" for name, value in turn.parameters.items() if name != "model"
    ]
    if parameters:
        yield line(("Parameters: ", BOLD), ", ".join(parameters), width=None if full else width)
    if turn.tools:
        label = f"Tools ({plural(sum(tool.token_count for tool in turn.tools), 'token')}): "
        yield line((label, BOLD), ", ".join(tool.name for tool in turn.tools), width=None if full else width)
        if full:
            yield from (line((f"  {tool.text}", DIM)) for tool in turn.tools)
    yield from _messages(turn, width, full)
    if full:
        yield Text()
    if turn.context.counted_reply:
        yield line(
            ("─── Reply", BOLD), (" · the last message above, which the file counts in this turn", DIM)
        )
    else:
        yield from reply_view(turn, width, full=full)


def _messages(turn: Turn, width: int, full: bool) -> Iterator[Text]:
    """Evicted messages stand where they were, without numbers, and the limit is drawn after the last."""
    evicted = turn.simulation.evicted if turn.simulation else {}
    kept = iter(enumerate(turn.messages))
    limit_at = limit_place(turn)
    for place in range(len(turn.messages) + len(evicted)):
        if place == limit_at:
            yield _limit_line(turn, width)
        if place in evicted:
            row = _message_row("✗", evicted[place], width)
            row.stylize("dim strike", 5)
            yield row
            continue
        position, message = next(kept)
        if full:
            yield Text()
            yield from _whole_message(message, f"[{position}] ")
        else:
            yield _message_row(str(position), message, width)


def _limit_line(turn: Turn, width: int) -> Text:
    meaning = "messages marked ✗ are evicted (simulated)" if turn.simulation else "what follows does not fit"
    label = f"━━━ limit {turn.window.tokens:,} tokens: {meaning} "
    return line((label.ljust(min(width, 100), "━"), f"bold {REMOVED}"))


def message_view(turn: Turn, position: int) -> Iterator[Text]:
    messages = turn.messages
    if not 0 <= position < len(messages):
        extent = f"messages 0 to {len(messages) - 1}" if messages else "no messages"
        raise BadInput(f"message {position} is out of range: step {turn.turn_number} has {extent}")
    yield from _whole_message(messages[position], f"[{position}] ")


def reply_view(turn: Turn, width: int, *, full: bool) -> Iterator[Text]:
    yield line(("─── Reply", BOLD), *((f" · {fact}", DIM) for fact in reply_facts(turn)))
    for message in turn.reply:
        yield from _parts(message) if full else [_message_row("→", message, width)]
    if turn.status in STATUS_NOTES:
        yield line((STATUS_NOTES[turn.status], CHANGED))
    elif turn.error:
        yield line((turn.error, REMOVED))
    if full:
        for run in turn.tool_runs:
            yield from tool_run_view(run)
        if calls := turn.system_calls:
            yield line(("─── System calls outside tools", BOLD))
            yield from system_calls_view(calls)


def tool_run_view(run: ToolRun) -> Iterator[Text]:
    timing = run.status if run.duration is None else seconds(run.duration)
    yield line((f"─── Tool {run.name}", BOLD), (f" · {timing}", DIM))
    yield line(f"{run.name}({show_arguments(run.arguments)})")
    yield from system_calls_view(run.system_calls)
    for value in run.yielded:
        yield line(("yielded ", DIM), show_value(value))
    if run.error:
        yield from block(run.traceback.rstrip("\n"), DIM)
        yield line((run.error, REMOVED))
    elif run.status == "complete":
        result = run.result
        yield from block(f"→ {result if isinstance(result, str) else show_value(result)}")


def _message_row(label: str, message: Message, width: int) -> Text:
    return line(
        (f"{label:>4} ", DIM),
        (f"{message.role:<9}", ROLE_STYLES[message.role]),
        (f" {message.token_count:>6,} ", DIM),
        squeeze(message.content),
        width=width,
    )


def _whole_message(message: Message, label: str) -> Iterator[Text]:
    labels = [message.utterance.name, message.utterance.sent_role]
    facts = [*filter(None, labels), plural(message.token_count, "token"), *sorted(message.call_ids)]
    if any(part.is_error for part in message.parts):
        facts.append("error")
    yield line(
        (f"{label}{message.role}", f"bold {ROLE_STYLES[message.role]}"),
        *((f" · {fact}", DIM) for fact in facts),
    )
    yield from _parts(message)


def _parts(message: Message) -> Iterator[Text]:
    styles = {"thinking": "italic dim", "tool_call": BOLD, "media": DIM}
    for part in message.parts:
        yield from block(part.render(), styles.get(part.kind, ""))
