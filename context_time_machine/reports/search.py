"""Search results."""

from collections.abc import Iterator
from itertools import groupby, islice

from context_time_machine.analysis.session.search import Hit
from context_time_machine.common.wording import step_ranges
from context_time_machine.reports.blocks import ASIDE, FOUND, STRONG, Line, role_tag

_LEAD_CHARACTERS, _TRAIL_CHARACTERS = 24, 400
# More ranges at each end than `step_ranges` spells out.
_RANGES_READ = 5


def search_report(query: str, hits: list[Hit]) -> Iterator[Line]:
    """Each line is meant to be cut to one row of the screen."""
    if not hits:
        yield [f"No match for {query!r}."]
    for hit in hits:
        where = [(f" {_steps_of(hit)}", STRONG)] if hit.stays else []
        if hit.position is not None:
            where.append((f" · message {hit.position} of step {next(hit.steps())}", ASIDE))
        yield [role_tag(hit.place), *where]
        start, end = hit.span
        lead = "…" * (start > _LEAD_CHARACTERS) + hit.text[max(0, start - _LEAD_CHARACTERS) : start]
        yield ["    ", lead, (hit.text[start:end], FOUND), hit.text[end : end + _TRAIL_CHARACTERS]]


def _steps_of(hit: Hit) -> str:
    """Without going through every step of a long stay, of which only the ends are shown."""
    (among, start, stop), *others = hit.stays
    if not others and 0 < among[stop - 1] - among[start] == stop - 1 - start:
        return f"steps {among[start]}–{among[stop - 1]}"
    return step_ranges([*_first_ranges(hit.steps(), 1), *_first_ranges(hit.steps(backwards=True), -1)])


def _first_ranges(steps: Iterator[int], direction: int) -> Iterator[int]:
    ranges = groupby(enumerate(steps), lambda pair: pair[1] - direction * pair[0])
    return (step for _, run in islice(ranges, _RANGES_READ) for _, step in run)
