"""Events: one line each, or one in full."""

import json
from collections.abc import Iterator

from rich.text import Text

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.analysis.session.tool_runs import show_arguments, show_value
from context_time_machine.analysis.session.turn import call_error
from context_time_machine.cli.views.steps import reply_view, step_view, tokens_of, tool_run_view
from context_time_machine.cli.views.system_calls import call_pieces, result_pieces, system_calls_view
from context_time_machine.cli.views.text import BOLD, CHANGED, DIM, REMOVED, Piece, block, line
from context_time_machine.common.wording import plural, seconds, squeeze
from context_time_machine.providers.endpoints import path_and_query
from context_time_machine.providers.replies import read_response
from context_time_machine.records.format.events import Call, Event
from context_time_machine.records.values.decoder import decode_value


def event_line(session: Session, event: Event, width: int, marker: str = "") -> Text:
    step = session.index.event_steps[event.number - 1]
    call = _call_of(session, event)
    agent = call.start.fields.get("agent") if call else None
    place = " · ".join(
        filter(None, [f"event {event.number}", None if step is None else f"step {step}", agent])
    )
    return line(marker, (f"[{place}] ", DIM), *_summary(session, event, call), width=width)


def event_view(session: Session, event: Event, width: int) -> Iterator[Text]:
    yield event_line(session, event, width)
    call, record = _call_of(session, event), session.index.record
    if call is None:
        yield from block(str(event.fields.get("text", "")))
    elif call.start.type == "system_call":
        yield from system_calls_view([SystemCall(record, call)])
    elif call.start.type == "tool_start":
        yield from tool_run_view(session.index.tool_run(event.fields["call"]))
    elif event.type == "request" and "step" in event.fields:
        yield from step_view(session.turn(event.fields["step"]), width, full=True)
    elif (step := _answered_step(session, call)) is not None:
        yield from reply_view(session.turn(step), width, full=True)
    else:
        body = record.request(call) if event.type == "request" else read_response(record, call)
        if event.fields.get("body_omitted"):
            yield line(("The body was a file or too large, and was not kept.", DIM))
        elif body is not None:
            yield from block(
                body if isinstance(body, str) else json.dumps(body, indent=2, ensure_ascii=False)
            )


def _call_of(session: Session, event: Event) -> Call | None:
    record, number = session.index.record, event.fields.get("call", 0)
    return record.calls.get(number) or record.system_calls.get(number)


def _answered_step(session: Session, call: Call) -> int | None:
    fields, index = call.start.fields, session.index
    step: int = fields["step"] if "step" in fields else fields.get("polls", -1)
    is_final = step in index.record.attempts and index.contexts.final_call(step).start == call.start
    return step if is_final else None


def _summary(session: Session, event: Event, call: Call | None) -> list[Piece]:
    if call is None:
        return [(f"{event.type} ", BOLD), (str(event.fields.get("text", "")), CHANGED)]
    if call.start.type == "tool_start":
        return _tool_summary(session, event)
    if call.start.type == "system_call":
        return _system_summary(SystemCall(session.index.record, call), event)
    if event.type == "request":
        return _request_summary(session, event)
    return _response_summary(session, event, call)


def _system_summary(call: SystemCall, event: Event) -> list[Piece]:
    place: Piece = (f"  ↳ {call.tool}: " if call.tool else "system: ", DIM)
    if event.type == "system_call":
        return [place, *call_pieces(call)]
    # The result comes first, since a long command would push it off the line.
    return [place, (call.operation, BOLD), *result_pieces(call), (f" · {call.subject}", DIM)]


def _request_summary(session: Session, event: Event) -> list[Piece]:
    fields = event.fields
    if "step" not in fields:
        return [("request ", BOLD), f"{fields['method']} {path_and_query(fields['url'])[0]}"]
    turn = session.turn(fields["step"])
    facts = [
        turn.context.model or "unknown model",
        plural(len(turn.messages), "message"),
        f"{tokens_of(turn)} tokens",
    ]
    if "attempt" in fields:
        facts.append(f"attempt {fields['attempt']}")
    return [("request ", BOLD), " · ".join(facts)]


def _response_summary(session: Session, event: Event, call: Call) -> list[Piece]:
    fields = event.fields
    pieces: list[Piece] = [
        ("response", BOLD),
        "" if "untimed" in fields else f" {seconds(fields['duration'])}",
    ]
    if fields.get("outcome") in ("partial", "cancelled"):
        pieces.append((f" · {fields['outcome']}", CHANGED))
    if error := call_error(call, read_response(session.index.record, call)):
        return [*pieces, (f" · {squeeze(error)}", REMOVED)]
    if (step := _answered_step(session, call)) is not None:
        said = " ".join(message.content for message in session.turn(step).reply)
        return [*pieces, f" · {squeeze(said) or '(empty)'}"]
    return [*pieces, f" · HTTP {fields.get('status')}"]


def _tool_summary(session: Session, event: Event) -> list[Piece]:
    run = session.index.tool_run(event.fields["call"])
    if event.type == "tool_start":
        kind = "tool "
        if "effect" in event.fields:
            kind = "kept for reruns: "
        elif event.fields.get("protocol"):
            kind = "MCP request " if event.fields.get("framework") == "mcp" else "framework call "
        return [(kind, BOLD), squeeze(f"{run.name}({show_arguments(run.arguments)})")]
    if event.type == "tool_yield":
        value = decode_value(session.index.record.value(event, "value"))
        return [("yield ", BOLD), f"{run.name} → {squeeze(show_value(value))}"]
    head: list[Piece] = [
        ("result ", BOLD),
        f"{run.name} ",
        "" if run.duration is None else f"{seconds(run.duration)} ",
    ]
    if run.error:
        return [*head, (f"raised {squeeze(run.error)}", REMOVED)]
    return [
        *head,
        ("closed early", CHANGED) if run.status == "partial" else f"→ {squeeze(show_value(run.result))}",
    ]
