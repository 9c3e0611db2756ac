"""What is shown for one step, in order. It opens no other step, so it is quick in a long run."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.contexts.token_sums import tokens_in
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.system_calls import SystemCall, loose_calls
from context_time_machine.analysis.session.tool_runs import ToolRun
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.history.shared_list import SharedList
from context_time_machine.reports.steps import reply_facts, reply_problem, timing_of

RowKind = Literal[
    "tools", "messages", "changed", "left", "evicted", "limit", "reply", "tool_run", "system_calls"
]


@dataclass(slots=True)
class OutlineLine:
    """A row before its texts have been read. It stands before the message at `place`."""

    kind: RowKind
    place: int
    position: int | None = None
    messages: SharedList[Message] = field(default_factory=SharedList)
    run: ToolRun | None = None
    calls: list[SystemCall] = field(default_factory=list)
    label: str = ""
    # Why the reply is missing or not whole.
    problem: str | None = None
    is_error: bool = False


def step_lines(session: Session, turn: Turn) -> list[OutlineLine]:
    messages = turn.context.shared_list
    others = [*opening_lines(session, turn), *limit_lines(turn), *reply_lines(session, turn)]
    bounds = pairwise(sorted({0, *(line.place for line in others)}))
    own = [OutlineLine("messages", start, start, messages[start:stop]) for start, stop in bounds]
    return sorted([*others, *own], key=lambda line: line.place)


def opening_lines(session: Session, turn: Turn) -> Iterator[OutlineLine]:
    if turn is session.turns[0]:
        yield from _system_lines(0, loose_calls(session.record, None), "before the first step")
    if turn.tools:
        yield OutlineLine("tools", 0)


def limit_lines(turn: Turn) -> Iterator[OutlineLine]:
    """Evicted messages stand where they were, and the limit comes after the last."""
    if simulation := turn.simulation:
        bounds = pairwise([-1, *simulation.spared, simulation.stays_from])
        evicted = [
            OutlineLine("evicted", place, None, simulation.whole[spared + 1 : next_kept])
            for place, (spared, next_kept) in enumerate(bounds)
            if spared + 1 < next_kept
        ]
        yield from [*evicted, OutlineLine("limit", evicted[-1].place)]
    elif (limit_at := _limit_place(turn)) is not None:
        yield OutlineLine("limit", limit_at)


def reply_lines(session: Session, turn: Turn) -> Iterator[OutlineLine]:
    """The reply, and what the agent then did."""
    end, reply = len(turn.context.shared_list), [] if turn.context.counted_reply else turn.reply
    yield OutlineLine(
        "reply",
        end,
        messages=SharedList.of(reply),
        label=" · ".join(reply_facts(turn)),
        problem=reply_problem(session, turn),
        is_error=turn.status == "error",
    )
    for run in turn.tool_runs:
        yield OutlineLine("tool_run", end, run=run, label=timing_of(run), is_error=run.status == "error")
        yield from _system_lines(end, run.system_calls, f"by {run.name}", run)
    yield from _system_lines(end, turn.system_calls, "outside tools")


def _system_lines(
    place: int, calls: list[SystemCall], when: str, run: ToolRun | None = None
) -> list[OutlineLine]:
    return [OutlineLine("system_calls", place, run=run, calls=calls, label=when)] if calls else []


def _limit_place(turn: Turn) -> int | None:
    """How many messages fit, unless all do."""
    over, messages = turn.total_tokens - turn.window.tokens, turn.context.shared_list
    if over <= 0 or not messages:
        return None
    # The latest position from which the messages add up to the excess.
    return bisect_left(range(1, len(messages)), True, key=lambda at: tokens_in(messages[at:]) < over)
