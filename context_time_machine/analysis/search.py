"""Find text anywhere in a session."""

import re
from dataclasses import dataclass, field

from context_time_machine.analysis.session import Session
from context_time_machine.analysis.tool_runs import show_arguments, show_value
from context_time_machine.errors import BadInput


@dataclass(slots=True)
class Hit:
    """`place` is a role, or a label such as "reply". `position` is the message's at its first step."""

    place: str
    text: str
    span: tuple[int, int]
    position: int | None = None
    steps: list[int] = field(default_factory=list)


def compiled(pattern: str | re.Pattern[str], flags: int = 0) -> re.Pattern[str]:
    try:
        return re.compile(pattern, flags)
    except (re.error, TypeError, OverflowError, RecursionError) as error:
        raise BadInput(f"{pattern!r} is not a regular expression: {error}") from None


def search(session: Session, query: str) -> list[Hit]:
    """Each distinct text that holds `query`, ignoring case and spacing, in order of appearance."""
    pattern = re.compile(r"\s+".join(map(re.escape, query.split())), re.IGNORECASE)
    found: dict[tuple[str, str], Hit | None] = {}

    def look(place: str, text: str, step: int | None, position: int | None = None) -> None:
        if (place, text) not in found:
            match = pattern.search(text)
            found[place, text] = Hit(place, text, match.span(), position) if match else None
        if (hit := found[place, text]) and step is not None and hit.steps[-1:] != [step]:
            hit.steps.append(step)

    for turn in session.turns:
        for tool in turn.tools:
            look("tool definition", tool.text, turn.turn_number)
        for position, message in enumerate(turn.messages):
            look(message.role.value, message.content, turn.turn_number, position)
        for message in turn.reply:
            look("reply", message.content, turn.turn_number)
        look("error", turn.error or "", turn.turn_number)
    for run in session.tool_runs:
        outcome = run.error or show_value(run.yielded or run.result)
        look("tool run", f"{run.name}({show_arguments(run.arguments)}) → {outcome}", run.step)
    for made, call in zip(session.system_calls, session.index.record.system_calls.values(), strict=True):
        text = f"{made} → {made.outcome}" if made.outcome else str(made)
        step = session.index.event_steps[call.start.number - 1]
        look("system call", f"{made.tool}: {text}" if made.tool else text, step)
    for event in session.index.record.events:
        if event.fields.get("kind") == "logged":
            look("note", event.fields["text"], session.index.event_steps[event.number - 1])
    return sorted(filter(None, found.values()), key=lambda hit: hit.steps[:1])
