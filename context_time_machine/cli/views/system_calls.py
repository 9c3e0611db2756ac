"""System calls, a line each."""

from collections.abc import Iterator

from rich.text import Text

from context_time_machine.analysis.session.system_calls import SystemCall
from context_time_machine.cli.views.text import BOLD, DIM, REMOVED, Piece, line
from context_time_machine.common.wording import plural, seconds

_MOST_SHOWN = 40


def call_pieces(call: SystemCall) -> list[Piece]:
    return [(f"{call.operation} ", BOLD), call.subject]


def result_pieces(call: SystemCall) -> list[Piece]:
    timing = "" if call.duration is None else f" · {seconds(call.duration)}"
    return [(f" → {call.outcome}", REMOVED if call.has_failed else ""), (timing, DIM)] if call.outcome else []


def system_calls_view(calls: list[SystemCall]) -> Iterator[Text]:
    for call in calls[:_MOST_SHOWN]:
        yield line(("  ↳ ", DIM), *call_pieces(call), *result_pieces(call))
    if len(calls) > _MOST_SHOWN:
        more = plural(len(calls) - _MOST_SHOWN, "more system call")
        yield line((f"  … {more}; the shell's `list all` and `show --json` have them", DIM))
