"""The whole run, one line a step: the timeline, and the token profile."""

from collections.abc import Iterator

from rich.text import Text

from context_time_machine.analysis.profile.analyzer import TokenProfile
from context_time_machine.analysis.session.session import Session
from context_time_machine.cli.views.text import Shown, heading, line
from context_time_machine.common.wording import plural, squeeze
from context_time_machine.reports.blocks import ASIDE, BAD, CHART, STRONG
from context_time_machine.reports.profile import profile_findings, profile_table, profile_totals
from context_time_machine.reports.timeline import timeline_rows

# The columns that a narrow terminal does without.
_FIRST_TO_GO = ("added", "cost", "limit", "current")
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

    yield line(
        (f"  step {agent_cell('agent')}{'tokens':>7} {'':{_BAR_WIDTH}} msgs left   time reply", STRONG)
    )
    for row in rows:
        yield line(
            (f"{'>' if row.step == current else ' '}{row.step:>5} ", STRONG),
            f"{agent_cell(row.agent)}{row.size:>7} ",
            (_bar(row.tokens / peak), CHART),
            f" {row.messages:>4}",
            (f" {row.left:>4}", BAD),
            (f" {row.duration:>6} ", ASIDE),
            *row.reply,
            width=width,
        )


def _bar(share: float) -> str:
    whole, eighths = divmod(max(1, round(share * _BAR_WIDTH * 8)), 8)
    return ("█" * whole + _EIGHTHS[eighths]).ljust(_BAR_WIDTH)[:_BAR_WIDTH]


def profile_view(profile: TokenProfile, width: int, *, full: bool, how_to_unfold: str) -> Iterator[Shown]:
    if not (count := len(profile.per_turn_stats)):
        yield line("This record has no steps.")
        return
    yield heading(f"Tokens: {plural(count, 'step')}")
    steps = profile_table(profile, full=full)
    sizes = {name: max(map(len, [name, *cells])) for name, cells in steps.columns.items()}
    for name in _FIRST_TO_GO:
        if sum(sizes.values()) + len(sizes) > width - max(map(len, steps.losses)):
            sizes.pop(name, None)
    yield line((" ".join(name.rjust(size) for name, size in sizes.items()), STRONG))
    for at, loss in enumerate(steps.losses):
        cells = " ".join(steps.columns[name][at].rjust(size) for name, size in sizes.items())
        yield line(cells, (loss and f" {loss}", BAD))
    if (shown := len(steps.losses)) < count:
        yield line((f"{shown} of {count:,} steps; {how_to_unfold} shows them all", ASIDE), width=width)
    yield Text()
    yield from profile_totals(profile)
    yield from profile_findings(profile, None if full else how_to_unfold)
