"""Which agent of one run is which of the other."""

from collections import Counter
from itertools import product

from context_time_machine.analysis.divergence.run import Run, Step
from context_time_machine.analysis.divergence.similarity import shared, words_of
from context_time_machine.records.events import MAIN

_SAME_AGENT = 0.5


def pair_agents(a: Run, b: Run) -> dict[str, str]:
    """By name. An inferred name such as side-1 is only a count, so those go by their first contexts."""
    _rejoin(a, b)
    _rejoin(b, a)
    openings = [_doubtful_by_opening(each) for each in (a, b)]
    pairs = {name: openings[1][opening] for opening, name in openings[0].items() if opening in openings[1]}
    named = [name for name in a.agents if name in b.agents and not _is_side(name)]
    pairs |= {name: name for name in named if name not in pairs and name not in pairs.values()}
    if not pairs and a.agents and b.agents:
        pairs[lead_agent(a)] = lead_agent(b)
    ours, theirs = (
        {name: words_of(steps[0].messages) for name, steps in run.agents.items() if name not in taken}
        for run, taken in ((a, pairs.keys()), (b, pairs.values()))
    )
    likeness = {(x, y): shared(ours[x], theirs[y]) for x, y in product(ours, theirs)}
    for x, y in sorted(likeness, key=lambda pair: -likeness[pair]):
        if likeness[x, y] >= _SAME_AGENT and x in ours and y in theirs:
            pairs[x] = y
            del ours[x], theirs[y]
    return pairs


def lead_agent(run: Run) -> str:
    return max(run.agents, key=lambda name: (name == MAIN, len(run.agents[name])))


def _rejoin(run: Run, other: Run) -> None:
    """A drastic change makes one agent look like two, one after the other."""
    shared_openings = set(map(_opening, other.agents.values()))
    for name in [
        each for each in run.agents if _is_side(each) and MAIN in run.agents and MAIN in other.agents
    ]:
        main, part = run.agents[MAIN], run.agents[name]
        is_start = part[-1].number < main[0].number and _opening(part) == _opening(other.agents[MAIN])
        is_shared = _opening(part) in shared_openings
        if is_start or (part[0].number > main[-1].number and len(part) > 1 and not is_shared):
            run.agents[MAIN] = sorted(main + run.agents.pop(name), key=lambda step: step.number)


def _doubtful_by_opening(run: Run) -> dict[tuple[int, ...], str]:
    """Of two lone calls, either may have been named main."""
    doubtful = {
        name: steps
        for name, steps in run.agents.items()
        if _is_side(name) or (name == MAIN and len(steps) == 1)
    }
    counts = Counter(map(_opening, doubtful.values()))
    return {_opening(steps): name for name, steps in doubtful.items() if counts[_opening(steps)] == 1}


def _opening(steps: list[Step]) -> tuple[int, ...]:
    return tuple(said.key for said in steps[0].messages)


def _is_side(name: str) -> bool:
    return name.startswith("side-")
