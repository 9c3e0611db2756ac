"""Search results."""

from collections.abc import Iterator

from rich.text import Text

from context_time_machine.analysis.search import Hit
from context_time_machine.replay.views.text import BOLD, DIM, line, role_tag
from context_time_machine.replay.wording import step_ranges

_LEAD_CHARACTERS = 24


def search_view(query: str, hits: list[Hit], width: int) -> Iterator[Text]:
    if not hits:
        yield line(f"No match for {query!r}.")
    for hit in hits:
        where = [(f" {step_ranges(hit.steps)}", BOLD)] if hit.steps else []
        if hit.position is not None:
            where.append((f" · message {hit.position} of step {hit.steps[0]}", DIM))
        yield line(role_tag(hit.place), *where, width=width)
        start, end = hit.span
        lead = (
            hit.text[:start]
            if start <= _LEAD_CHARACTERS
            else f"…{hit.text[start - _LEAD_CHARACTERS : start]}"
        )
        yield line("    ", lead, (hit.text[start:end], "reverse"), hit.text[end : end + width], width=width)
