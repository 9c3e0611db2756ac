"""The whole run, one line a step."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from context_time_machine.analysis.changes.trace import align_steps
from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.session.turn import Turn
from context_time_machine.cli.views.steps import tokens_of
from context_time_machine.cli.views.text import BOLD, CHANGED, DIM, REMOVED, Piece, line
from context_time_machine.common.wording import plural, seconds, squeeze
from context_time_machine.reports.step_notes import gist_of

_BAR_WIDTH = 8
_EIGHTHS = " ▏▎▍▌▋▊▉█"


def timeline_view(session: Session, width: int, current: int | None) -> Iterator[Text]:
    if not session.turns:
        yield line("This record has no steps.")
        return
    peak = session.max_tokens or 1
    agents = Counter(turn.agent_name for turn in session.turns)
    agent_width = min(12, max(5, *map(len, agents))) if len(agents) > 1 else 0

    def agent_cell(name: str) -> str:
        return f"{squeeze(name, agent_width):<{agent_width}} " if agent_width else ""

    yield line((f"  step {agent_cell('agent')}{'tokens':>7} {'':{_BAR_WIDTH}} msgs left   time reply", BOLD))
    previous: dict[str, Turn] = {}
    for turn in session.turns:
        left = _left_since(previous.get(turn.agent_name), turn)
        if not turn.context.is_unlogged:
            previous[turn.agent_name] = turn
        yield line(
            (f"{'>' if turn.turn_number == current else ' '}{turn.turn_number:>5} ", BOLD),
            agent_cell(turn.agent_name),
            f"{tokens_of(turn):>7} ",
            (_bar(turn.total_tokens / peak), "blue"),
            f" {'?' if turn.context.is_unlogged else len(turn.messages):>4}",
            (f" {left:>4}", REMOVED),
            (f" {'' if turn.duration is None else seconds(turn.duration):>6} ", DIM),
            *_outcome(turn),
            width=width,
        )


def _left_since(earlier: Turn | None, turn: Turn) -> str:
    if turn.context.is_unlogged:
        return "?"
    lost = earlier and len(earlier.messages) - len(align_steps(earlier, turn))
    return "" if not lost else "?" if turn.has_unknown_history else f"-{lost}"


def _bar(share: float) -> str:
    whole, eighths = divmod(max(1, round(share * _BAR_WIDTH * 8)), 8)
    return ("█" * whole + _EIGHTHS[eighths]).ljust(_BAR_WIDTH)[:_BAR_WIDTH]


def _outcome(turn: Turn) -> list[Piece]:
    if turn.status == "error":
        return [(squeeze(turn.error or "error"), REMOVED)]
    pieces: list[Piece] = [] if turn.status == "complete" else [(f"({turn.status}) ", CHANGED)]
    # A log tells of commands that exit with an error too, and those raise nothing.
    ending = "failed" if turn.context.log else "raised"
    pieces += [(f"({run.name} {ending}) ", REMOVED) for run in turn.tool_runs if run.status == "error"]
    made = len(turn.system_calls) + sum(len(run.system_calls) for run in turn.tool_runs)
    if made:
        pieces.append((f"({plural(made, 'system call')}) ", DIM))
    return [*pieces, squeeze(gist_of(turn))]
