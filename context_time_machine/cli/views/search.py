"""Search results."""

from collections.abc import Iterator
from itertools import groupby, islice

from rich.text import Text

from context_time_machine.analysis.session.search import Hit
from context_time_machine.cli.views.text import BOLD, DIM, line, role_tag
from context_time_machine.common.wording import step_ranges

_LEAD_CHARACTERS = 24
# More ranges at each end than `step_ranges` spells out.
_RANGES_READ = 5


def search_view(query: str, hits: list[Hit], width: int) -> Iterator[Text]:
    if not hits:
        yield line(f"No match for {query!r}.")
    for hit in hits:
        where = [(f" {_steps_of(hit)}", BOLD)] if hit.stays else []
        if hit.position is not None:
            where.append((f" · message {hit.position} of step {next(hit.steps())}", DIM))
        yield line(role_tag(hit.place), *where, width=width)
        start, end = hit.span
        lead = (
            hit.text[:start]
            if start <= _LEAD_CHARACTERS
            else f"…{hit.text[start - _LEAD_CHARACTERS : start]}"
        )
        yield line("    ", lead, (hit.text[start:end], "reverse"), hit.text[end : end + width], width=width)


def _steps_of(hit: Hit) -> str:
    """Without going through every step of a long stay, of which only the ends are shown."""
    (among, start, stop), *others = hit.stays
    if not others and 0 < among[stop - 1] - among[start] == stop - 1 - start:
        return f"steps {among[start]}–{among[stop - 1]}"
    return step_ranges([*_first_ranges(hit.steps(), 1), *_first_ranges(hit.steps(backwards=True), -1)])


def _first_ranges(steps: Iterator[int], direction: int) -> Iterator[int]:
    ranges = groupby(enumerate(steps), lambda pair: pair[1] - direction * pair[0])
    return (step for _, each in islice(ranges, _RANGES_READ) for _, step in each)
