"""A run's token profile."""

from collections.abc import Iterator

from rich.text import Text

from context_time_machine.analysis.profile.analyzer import TokenProfile
from context_time_machine.cli.views.text import BOLD, DIM, REMOVED, heading, lay_out, line
from context_time_machine.common.wording import plural
from context_time_machine.reports.profile import profile_findings, profile_table, profile_totals

# The columns that a narrow terminal does without.
_FIRST_TO_GO = ("added", "cost", "limit", "current")


def profile_view(profile: TokenProfile, width: int, *, full: bool, how_to_unfold: str) -> Iterator[Text]:
    if not (count := len(profile.per_turn_stats)):
        yield line("This record has no steps.")
        return
    yield heading(f"Tokens: {plural(count, 'step')}")
    steps = profile_table(profile, full=full)
    sizes = {name: max(map(len, [name, *cells])) for name, cells in steps.columns.items()}
    for name in _FIRST_TO_GO:
        if sum(sizes.values()) + len(sizes) > width - max(map(len, steps.losses)):
            sizes.pop(name, None)
    yield line((" ".join(name.rjust(size) for name, size in sizes.items()), BOLD))
    for at, loss in enumerate(steps.losses):
        cells = " ".join(steps.columns[name][at].rjust(size) for name, size in sizes.items())
        yield line(cells, (loss and f" {loss}", REMOVED))
    if (shown := len(steps.losses)) < count:
        yield line((f"{shown} of {count:,} steps; {how_to_unfold} shows them all", DIM), width=width)
    yield Text()
    yield from lay_out(profile_totals(profile), width)
    yield from lay_out(profile_findings(profile, None if full else how_to_unfold), width)
