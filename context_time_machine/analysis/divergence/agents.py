"""Which agent of one run is which of the other."""

from collections import Counter

from context_time_machine.analysis.divergence.look_alikes import pair_look_alikes
from context_time_machine.analysis.divergence.run import ComparedRun, ComparedStep
from context_time_machine.records.format.events import MAIN


def pair_agents(a: ComparedRun, b: ComparedRun) -> dict[str, str]:
    """By name. An inferred name such as side-1 is only a count, so those go by their first contexts."""
    _rejoin(a, b)
    _rejoin(b, a)
    openings = [_doubtful_by_opening(run) for run in (a, b)]
    pairs = {name: openings[1][opening] for opening, name in openings[0].items() if opening in openings[1]}
    partners = set(pairs.values())
    named = [name for name in a.agents if name in b.agents and not _is_side(name)]
    pairs |= {name: name for name in named if name not in pairs and name not in partners}
    if not pairs and a.agents and b.agents:
        pairs[lead_agent(a)] = lead_agent(b)
    ours, theirs = (
        {name: steps[0].messages for name, steps in run.agents.items() if name not in taken}
        for run, taken in ((a, set(pairs)), (b, set(pairs.values())))
    )
    return pairs | pair_look_alikes(ours, theirs)


def lead_agent(run: ComparedRun) -> str:
    return max(run.agents, key=lambda name: (name == MAIN, len(run.agents[name])))


def _rejoin(run: ComparedRun, other: ComparedRun) -> None:
    """A drastic change makes one agent look like two, one after the other."""
    if MAIN not in run.agents or MAIN not in other.agents:
        return
    main, their_opening = run.agents[MAIN], _opening(other.agents[MAIN])
    shared_openings = set(map(_opening, other.agents.values()))
    for name in list(filter(_is_side, run.agents)):
        part = run.agents[name]
        if part[-1].number < main[0].number and _opening(part) == their_opening:
            main[:0] = run.agents.pop(name)
        elif part[0].number > main[-1].number and len(part) > 1 and _opening(part) not in shared_openings:
            main += run.agents.pop(name)


def _doubtful_by_opening(run: ComparedRun) -> dict[tuple[int, ...], str]:
    """Of two lone calls, either may have been named main."""
    doubtful = {
        name: steps
        for name, steps in run.agents.items()
        if _is_side(name) or (name == MAIN and len(steps) == 1)
    }
    counts = Counter(map(_opening, doubtful.values()))
    return {_opening(steps): name for name, steps in doubtful.items() if counts[_opening(steps)] == 1}


def _opening(steps: list[ComparedStep]) -> tuple[int, ...]:
    return tuple(said.key for said in steps[0].messages)


def _is_side(name: str) -> bool:
    return name.startswith("side-")
