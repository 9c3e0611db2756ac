"""Tool calls that went wrong across a run: orphans and loops."""

from collections.abc import Iterator
from dataclasses import dataclass

from context_time_machine.analysis.profile.losses import PREVIEW
from context_time_machine.analysis.session.turn import Turn, pairing_of
from context_time_machine.history.pairing import ToolPairing
from context_time_machine.providers.content import canonical_arguments

_LEAST_REPEATS, _LONGEST_CYCLE = 3, 4

_Call = tuple[str, str]


@dataclass(frozen=True, kw_only=True)
class Orphan:
    """A `call` with no result, or a `result` with no call. `step` is the first to have sent it."""

    kind: str
    call_id: str
    name: str | None
    step: int
    position: int
    steps: list[int]


@dataclass(frozen=True, kw_only=True)
class Loop:
    """The same call, `count` times: one after another, or in a cycle with the same few others."""

    agent: str
    name: str
    arguments: str
    count: int
    steps: list[int]


class OrphanWatch:
    """Show it each step, in order."""

    def __init__(self) -> None:
        self._orphans: dict[tuple[str, str], Orphan] = {}
        self._pairings: dict[str, ToolPairing] = {}

    def see(self, turn: Turn) -> None:
        step, agent = turn.turn_number, turn.agent_name
        pairing = self._pairings[agent] = pairing_of(turn, self._pairings.get(agent))
        for kind, call_id, name, position in pairing.unpaired:
            first = Orphan(kind=kind, call_id=call_id, name=name, step=step, position=position, steps=[])
            steps = self._orphans.setdefault((kind, call_id), first).steps
            steps += [] if steps[-1:] == [step] else [step]

    def orphans(self) -> list[Orphan]:
        return list(self._orphans.values())


class LoopWatch:
    """Show it each step, in order."""

    def __init__(self) -> None:
        self._calls: dict[str, list[tuple[int, list[_Call]]]] = {}

    def see(self, turn: Turn) -> None:
        parts = (part for message in turn.reply for part in message.parts if part.kind == "tool_call")
        made = {(part.name or "", canonical_arguments(part.text)) for part in parts if not part.is_hosted}
        self._calls.setdefault(turn.agent_name, []).append((turn.turn_number, sorted(made)))

    def loops(self) -> list[Loop]:
        found = (loop for agent, steps in self._calls.items() for loop in _loops_of(agent, steps))
        return sorted(found, key=lambda loop: loop.steps)


def _loops_of(agent: str, steps: list[tuple[int, list[_Call]]]) -> Iterator[Loop]:
    """Running the tests after each new edit is no loop, so all between two repeats must repeat too."""
    places: dict[_Call, list[int]] = {}
    for place, (_, made) in enumerate(steps):
        for call in made:
            places.setdefault(call, []).append(place)
    for call, seen in places.items():
        run, last_between = seen[:1], None
        for place in [*seen[1:], len(steps) + _LONGEST_CYCLE]:
            is_near = place - run[-1] <= _LONGEST_CYCLE
            between = [made for _, made in steps[run[-1] + 1 : place] if made] if is_near else None
            if not is_near or last_between not in (None, between):
                if len(run) >= _LEAST_REPEATS:
                    numbers = [steps[at][0] for at in run]
                    yield Loop(
                        agent=agent, name=call[0], arguments=call[1][:PREVIEW], count=len(run), steps=numbers
                    )
                run = run[-1:] if is_near else []
            run.append(place)
            last_between = between
