"""What every front end says about a step, beyond the step's own fields."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.analysis.session.tool_runs import ToolRun, show_arguments, show_value
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.common.errors import BadInput
from context_time_machine.common.wording import plural, seconds
from context_time_machine.reports.blocks import ASIDE, BAD, STRONG, Line

_STATUS_NOTES = {
    "partial": "partial: the stream ended before the reply did",
    "cancelled": "cancelled",
    "unfinished": "unfinished: the record has no end for this call",
    "unanswered": "unanswered: the file has no reply here",
}


@dataclass(frozen=True)
class RawExchange:
    request: str
    response: str
    note: str


def raw_exchange(turn: Turn) -> RawExchange:
    """As JSON text, since a browser's own parser would round long integers."""
    request, response = (
        json.dumps(body, indent=2, ensure_ascii=False) for body in (turn.request, turn.response)
    )
    note = "Made from the imported file." if turn.context.log else "As it was sent, apart from masks."
    return RawExchange(request, response, note)


def tokens_of(turn: Turn) -> str:
    return f"{'~' * (turn.token_source == 'estimated')}{turn.total_tokens:,}"


def limit_of(tokens: int, source: str) -> str:
    return f"an assumed limit of {tokens:,}" if source == "assumed" else f"the limit of {tokens:,}"


def size_of(turn: Turn) -> Line:
    noun = "logged message" if turn.context.is_unlogged else "message"
    parts = {"cached": cached_tokens(turn), "unlogged": turn.unlogged_tokens}
    notes = "".join(f", {tokens:,} {name}" for name, tokens in parts.items() if tokens)
    return [
        f"{plural(len(turn.context.shared_list), noun)} · ",
        f"{turn.total_tokens:,} tokens ({turn.token_source}{notes})",
        (f" · {turn.total_tokens / turn.window.tokens:.0%} of {limit_of(*turn.window)}", ASIDE),
    ]


def cached_tokens(turn: Turn) -> int:
    return turn.usage.cached_tokens if turn.usage and not turn.simulation else 0


def is_pending(session: Session, turn: Turn) -> bool:
    return turn.status == "unfinished" and session.status == "recording"


def reply_problem(session: Session, turn: Turn) -> str | None:
    """Why the reply is missing or not whole."""
    if turn.context.counted_reply:
        return None
    return (
        "waiting for the reply" if is_pending(session, turn) else _STATUS_NOTES.get(turn.status, turn.error)
    )


def gist_of(session: Session, turn: Turn) -> str:
    """What the model did says more than what it said or thought."""
    parts = [part for message in turn.reply for part in message.parts]
    calls, words = ([part for part in parts if part.kind == kind] for kind in ("tool_call", "text"))
    if gist := turn.error or " ".join(part.render() for part in calls or words or parts):
        return gist
    # Many logs hold no replies, and then the newest message tells the steps apart.
    if turn.status == "unanswered" and (messages := turn.context.shared_list):
        return messages[len(messages) - 1].content
    return reply_problem(session, turn) or ""


def reply_facts(turn: Turn) -> list[str]:
    if turn.context.counted_reply:
        return ["the last message above, which the file counts in this turn"]
    facts = [
        turn.finish_reason,
        turn.usage and plural(turn.usage.output_tokens, "token"),
        turn.duration is not None and seconds(turn.duration),
        turn.time_to_first_token is not None and f"first token {seconds(turn.time_to_first_token)}",
        turn.attempts > 1 and f"{turn.attempts} attempts",
    ]
    return [fact for fact in facts if isinstance(fact, str) and fact]


def message_at(turn: Turn, position: int) -> Message:
    messages = turn.context.shared_list
    if not 0 <= position < len(messages):
        extent = f"messages 0 to {len(messages) - 1}" if messages else "no messages"
        raise BadInput(f"message {position} is out of range: step {turn.turn_number} has {extent}")
    return messages[position]


def message_facts(message: Message) -> list[str]:
    labels = filter(None, [message.utterance.name, message.utterance.sent_role])
    error = ["error"] * any(part.is_error for part in message.parts)
    return [*labels, plural(message.token_count, "token"), *sorted(message.call_ids), *error]


def timing_of(run: ToolRun) -> str:
    return run.status if run.duration is None else seconds(run.duration)


def call_of(run: ToolRun) -> str:
    return f"{run.name}({show_arguments(run.arguments)})"


def results_of(run: ToolRun) -> Iterator[tuple[Literal["yielded", "raised", "returned"], str]]:
    for value in run.yielded:
        yield "yielded", f"yielded {show_value(value)}"
    if run.error:
        traceback = run.traceback.strip()
        yield "raised", traceback if run.error in traceback else f"{traceback}\n{run.error}".lstrip()
    elif run.status == "complete":
        result = run.result
        yield "returned", result if isinstance(result, str) else show_value(result)


def ending_of(call: SystemCall) -> Line:
    timing = "" if call.duration is None else f" · {seconds(call.duration)}"
    return [(call.outcome, BAD * call.has_failed), (timing, ASIDE)] if call.outcome else []


def system_call_line(call: SystemCall) -> Line:
    ending = ending_of(call)
    return [(f"{call.operation} ", STRONG), call.subject, " → " * bool(ending), *ending]
