"""Small pieces of English. The agent's process uses them too, so this loads no terminal library."""

from collections.abc import Iterable
from itertools import groupby

from context_time_machine.records.metadata import Metadata
from context_time_machine.records.value_decoder import describe_exception


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.2f}" if cost >= 10 else f"${cost:.4f}"


def step_ranges(steps: Iterable[int], limit: int = 4) -> str:
    """As in "steps 2–7, 9"."""
    numbers = sorted(set(steps))
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    spelled = [str(run[0]) if len(run) == 1 else f"{run[0]}–{run[-1]}" for run in runs]
    if len(spelled) > limit:
        spelled[limit - 1 : -1] = ["…"]
    return f"step{'' if len(numbers) == 1 else 's'} {', '.join(spelled)}"


def cause_of_failure(metadata: Metadata) -> str:
    return describe_exception(metadata.error) if metadata.error else f"exit status {metadata.exit_code}"
