"""Events: one line each, or one in full."""

import json
from typing import NamedTuple

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.analysis.session.tool_runs import ToolRun, show_value
from context_time_machine.analysis.session.turn import Turn, call_error
from context_time_machine.common.wording import plural, seconds, squeeze
from context_time_machine.providers.endpoints import path_and_query
from context_time_machine.providers.replies import read_response
from context_time_machine.records.format.event_types import (
    Event,
    RequestEvent,
    ResponseEvent,
    StoredHttpCall,
    StoredSystemCall,
    StoredToolRun,
    ToolStartEvent,
)
from context_time_machine.records.values.decoder import decode_value
from context_time_machine.reports.blocks import ASIDE, BAD, CAUTION, STRONG, Line, Phrase
from context_time_machine.reports.steps import call_of, ending_of, tokens_of

_AnyCall = StoredHttpCall | StoredToolRun | StoredSystemCall


class EventReply(NamedTuple):
    turn: Turn


def event_line(session: Session, event: Event) -> Line:
    step = session.index.event_steps[event.number - 1]
    call = _recorded_call(session, event)
    agent = call.start.agent if call else None
    place = " · ".join(
        filter(None, [f"event {event.number}", None if step is None else f"step {step}", agent])
    )
    return [(f"[{place}] ", ASIDE), *_summary(session, event, call)]


def subject_of(session: Session, event: Event) -> SystemCall | ToolRun | Turn | EventReply | str | None:
    """What to show for the event in full."""
    call, record = _recorded_call(session, event), session.record
    if call is None:
        return _text_of(event)
    if isinstance(call, StoredSystemCall):
        return SystemCall(record, call)
    if isinstance(call, StoredToolRun):
        return session.index.tool_run(event.call)
    if isinstance(event, RequestEvent) and event.step is not None:
        return session.turn(event.step)
    if (step := _answered_step(session, call)) is not None:
        return EventReply(session.turn(step))
    if isinstance(event, RequestEvent | ResponseEvent) and event.body_omitted:
        return "The body was a file or too large, and was not kept."
    body = record.request(call) if event.type == "request" else read_response(record, call)
    return body if body is None or isinstance(body, str) else json.dumps(body, indent=2, ensure_ascii=False)


def _recorded_call(session: Session, event: Event) -> _AnyCall | None:
    record = session.record
    return record.calls.get(event.call) or record.system_calls.get(event.call)


def _answered_step(session: Session, call: StoredHttpCall) -> int | None:
    step = call.start.polls if call.start.step is None else call.start.step
    if step is None or step not in session.record.attempts:
        return None
    return step if session.index.contexts.final_call(step).start == call.start else None


def _summary(session: Session, event: Event, call: _AnyCall | None) -> Line:
    if isinstance(call, StoredToolRun):
        return _tool_summary(session, event)
    if isinstance(call, StoredSystemCall):
        return _system_summary(SystemCall(session.record, call), event)
    if isinstance(event, RequestEvent):
        return _request_summary(session, event)
    if call and isinstance(event, ResponseEvent):
        return _response_summary(session, event, call)
    return [(f"{event.type} ", STRONG), (_text_of(event), CAUTION)]


def _text_of(event: Event) -> str:
    """A note has one, and an event of a later version may."""
    return str(event.fields.get("text", ""))


def _system_summary(call: SystemCall, event: Event) -> Line:
    place: Phrase = (f"  ↳ {call.tool}: " if call.tool else "system: ", ASIDE)
    if event.type == "system_call":
        return [place, (f"{call.operation} ", STRONG), call.subject]
    # The result comes first, since a long command would push it off the line.
    ending = ending_of(call)
    return [place, (call.operation, STRONG), " → " * bool(ending), *ending, (f" · {call.subject}", ASIDE)]


def _request_summary(session: Session, event: RequestEvent) -> Line:
    if event.step is None:
        return [("request ", STRONG), f"{event.method} {path_and_query(event.url)[0]}"]
    turn = session.turn(event.step)
    facts = [
        turn.context.model or "unknown model",
        plural(len(turn.messages), "message"),
        f"{tokens_of(turn)} tokens",
    ]
    if event.attempt:
        facts.append(f"attempt {event.attempt}")
    return [("request ", STRONG), " · ".join(facts)]


def _response_summary(session: Session, event: ResponseEvent, call: StoredHttpCall) -> Line:
    phrases: list[Phrase] = [
        ("response", STRONG),
        "" if event.untimed else f" {seconds(event.duration)}",
    ]
    if event.outcome in ("partial", "cancelled"):
        phrases.append((f" · {event.outcome}", CAUTION))
    if error := call_error(call, read_response(session.record, call)):
        return [*phrases, (f" · {squeeze(error)}", BAD)]
    if (step := _answered_step(session, call)) is not None:
        said = " ".join(message.content for message in session.turn(step).reply)
        return [*phrases, f" · {squeeze(said) or '(empty)'}"]
    return [*phrases, f" · HTTP {event.status}"]


def _tool_summary(session: Session, event: Event) -> Line:
    run = session.index.tool_run(event.call)
    if isinstance(event, ToolStartEvent):
        kind = "tool "
        if event.effect:
            kind = "kept for reruns: "
        elif event.protocol:
            kind = "MCP request " if event.framework == "mcp" else "framework call "
        return [(kind, STRONG), squeeze(call_of(run))]
    if event.type == "tool_yield":
        value = decode_value(session.record.value(event, "value"))
        return [("yield ", STRONG), f"{run.name} → {squeeze(show_value(value))}"]
    head: list[Phrase] = [
        ("result ", STRONG),
        f"{run.name} ",
        "" if run.duration is None else f"{seconds(run.duration)} ",
    ]
    if run.error:
        return [*head, (f"raised {squeeze(run.error)}", BAD)]
    return [
        *head,
        ("closed early", CAUTION) if run.status == "partial" else f"→ {squeeze(show_value(run.result))}",
    ]
