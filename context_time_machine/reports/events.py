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
from context_time_machine.records.format.events import Call, Event
from context_time_machine.records.values.decoder import decode_value
from context_time_machine.reports.blocks import ASIDE, BAD, CAUTION, STRONG, Line, Phrase
from context_time_machine.reports.steps import call_of, ending_of, tokens_of


class EventReply(NamedTuple):
    turn: Turn


def event_line(session: Session, event: Event) -> Line:
    step = session.index.event_steps[event.number - 1]
    call = _recorded_call(session, event)
    agent = call.start.fields.get("agent") if call else None
    place = " · ".join(
        filter(None, [f"event {event.number}", None if step is None else f"step {step}", agent])
    )
    return [(f"[{place}] ", ASIDE), *_summary(session, event, call)]


def subject_of(session: Session, event: Event) -> SystemCall | ToolRun | Turn | EventReply | str | None:
    """What to show for the event in full."""
    call, record = _recorded_call(session, event), session.index.record
    if call is None:
        return str(event.fields.get("text", ""))
    if call.start.type == "system_call":
        return SystemCall(record, call)
    if call.start.type == "tool_start":
        return session.index.tool_run(event.fields["call"])
    if event.type == "request" and "step" in event.fields:
        return session.turn(event.fields["step"])
    if (step := _answered_step(session, call)) is not None:
        return EventReply(session.turn(step))
    if event.fields.get("body_omitted"):
        return "The body was a file or too large, and was not kept."
    body = record.request(call) if event.type == "request" else read_response(record, call)
    return body if body is None or isinstance(body, str) else json.dumps(body, indent=2, ensure_ascii=False)


def _recorded_call(session: Session, event: Event) -> Call | None:
    record, number = session.index.record, event.fields.get("call", 0)
    return record.calls.get(number) or record.system_calls.get(number)


def _answered_step(session: Session, call: Call) -> int | None:
    fields, index = call.start.fields, session.index
    step: int = fields["step"] if "step" in fields else fields.get("polls", -1)
    is_final = step in index.record.attempts and index.contexts.final_call(step).start == call.start
    return step if is_final else None


def _summary(session: Session, event: Event, call: Call | None) -> Line:
    if call is None:
        return [(f"{event.type} ", STRONG), (str(event.fields.get("text", "")), CAUTION)]
    if call.start.type == "tool_start":
        return _tool_summary(session, event)
    if call.start.type == "system_call":
        return _system_summary(SystemCall(session.index.record, call), event)
    if event.type == "request":
        return _request_summary(session, event)
    return _response_summary(session, event, call)


def _system_summary(call: SystemCall, event: Event) -> Line:
    place: Phrase = (f"  ↳ {call.tool}: " if call.tool else "system: ", ASIDE)
    if event.type == "system_call":
        return [place, (f"{call.operation} ", STRONG), call.subject]
    # The result comes first, since a long command would push it off the line.
    ending = ending_of(call)
    return [place, (call.operation, STRONG), " → " * bool(ending), *ending, (f" · {call.subject}", ASIDE)]


def _request_summary(session: Session, event: Event) -> Line:
    fields = event.fields
    if "step" not in fields:
        return [("request ", STRONG), f"{fields['method']} {path_and_query(fields['url'])[0]}"]
    turn = session.turn(fields["step"])
    facts = [
        turn.context.model or "unknown model",
        plural(len(turn.messages), "message"),
        f"{tokens_of(turn)} tokens",
    ]
    if "attempt" in fields:
        facts.append(f"attempt {fields['attempt']}")
    return [("request ", STRONG), " · ".join(facts)]


def _response_summary(session: Session, event: Event, call: Call) -> Line:
    fields = event.fields
    phrases: list[Phrase] = [
        ("response", STRONG),
        "" if "untimed" in fields else f" {seconds(fields['duration'])}",
    ]
    if fields.get("outcome") in ("partial", "cancelled"):
        phrases.append((f" · {fields['outcome']}", CAUTION))
    if error := call_error(call, read_response(session.index.record, call)):
        return [*phrases, (f" · {squeeze(error)}", BAD)]
    if (step := _answered_step(session, call)) is not None:
        said = " ".join(message.content for message in session.turn(step).reply)
        return [*phrases, f" · {squeeze(said) or '(empty)'}"]
    return [*phrases, f" · HTTP {fields.get('status')}"]


def _tool_summary(session: Session, event: Event) -> Line:
    run = session.index.tool_run(event.fields["call"])
    if event.type == "tool_start":
        kind = "tool "
        if "effect" in event.fields:
            kind = "kept for reruns: "
        elif event.fields.get("protocol"):
            kind = "MCP request " if event.fields.get("framework") == "mcp" else "framework call "
        return [(kind, STRONG), squeeze(call_of(run))]
    if event.type == "tool_yield":
        value = decode_value(session.index.record.value(event, "value"))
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
