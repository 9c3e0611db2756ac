"""The whole run, one line a step."""

from collections.abc import Iterator

from rich.text import Text

from context_time_machine.analysis.session.session import Session
from context_time_machine.cli.views.text import BOLD, DIM, REMOVED, line
from context_time_machine.common.wording import squeeze
from context_time_machine.reports.timeline import timeline_rows

_BAR_WIDTH = 8
_EIGHTHS = " ▏▎▍▌▋▊▉█"


def timeline_view(session: Session, width: int, current: int | None) -> Iterator[Text]:
    if not (rows := list(timeline_rows(session))):
        yield line("This record has no steps.")
        return
    peak, agents = max(row.tokens for row in rows) or 1, {row.agent for row in rows}
    agent_width = min(12, max(5, *map(len, agents))) if len(agents) > 1 else 0

    def agent_cell(name: str) -> str:
        return f"{squeeze(name, agent_width):<{agent_width}} " if agent_width else ""

    yield line((f"  step {agent_cell('agent')}{'tokens':>7} {'':{_BAR_WIDTH}} msgs left   time reply", BOLD))
    for row in rows:
        yield line(
            (f"{'>' if row.step == current else ' '}{row.step:>5} ", BOLD),
            f"{agent_cell(row.agent)}{row.size:>7} ",
            (_bar(row.tokens / peak), "blue"),
            f" {row.messages:>4}",
            (f" {row.left:>4}", REMOVED),
            (f" {row.duration:>6} ", DIM),
            *row.reply,
            width=width,
        )


def _bar(share: float) -> str:
    whole, eighths = divmod(max(1, round(share * _BAR_WIDTH * 8)), 8)
    return ("█" * whole + _EIGHTHS[eighths]).ljust(_BAR_WIDTH)[:_BAR_WIDTH]
