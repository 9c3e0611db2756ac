"""Which call of one run is which call of another, in whatever order they were made."""

from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from itertools import islice

from context_time_machine.analysis.actions.arguments import parse_arguments
from context_time_machine.analysis.actions.calls import ToolAction, actions_of
from context_time_machine.analysis.divergence.departures.consequence import Consequence, consequence_of
from context_time_machine.analysis.divergence.departures.sameness import CallSameness, Values, compared_values
from context_time_machine.analysis.divergence.results import ArgumentDifference
from context_time_machine.analysis.session.session import Session

# A call with no exact twin is tried against so many of its tool's, or against one once that keeps failing.
_TRIED, _MOST_MISSES = 24, 50
_FREQUENT = 5


class ActingRun:
    """A run's calls, or one agent's. `clean` takes the user's own kinds of noise out of a text."""

    def __init__(
        self, session: Session, agent: str | None = None, clean: Callable[[str], str] | None = None
    ) -> None:
        self.session, self._clean = session, clean
        self.turns = session.turns_of(agent)
        # What it did after the end of its record is unknown.
        self.is_cut_short = session.status in ("incomplete", "recording")
        self.actions = [a for a in actions_of(session) if agent in (None, a.agent) and not a.was_discarded]
        self._values: dict[tuple[str, str], Values] = {}

    def values(self, action: ToolAction) -> Values:
        key = action.name, action.text
        if key not in self._values:
            self._values[key] = self.values_of(action.text)
        return self._values[key]

    def values_of(self, text: str, *, is_result: bool = False) -> Values:
        return compared_values(
            parse_arguments(self._clean(text) if self._clean else text), is_result=is_result
        )

    def consequence(self, action: ToolAction) -> Consequence:
        return consequence_of(action, is_frequent=self._calls_by_tool[action.name] >= _FREQUENT)

    @cached_property
    def _calls_by_tool(self) -> Counter[str]:
        return Counter(action.name for action in self.actions)

    @cached_property
    def may_lack_calls(self) -> bool:
        logs = (turn.context.log for turn in self.turns)
        return bool(self.session.missed_calls) or any(log and log.lacks_reply for log in logs)


class CallMatching:
    """Pairs the calls that did the same. A call that failed is paired only with one that failed too."""

    def __init__(self, ours: ActingRun, theirs: ActingRun) -> None:
        self.ours, self.theirs = ours, theirs
        self.sameness = CallSameness((ours.session, theirs.session))
        # Our calls to theirs, in our order.
        self.partners: dict[ToolAction, ToolAction] = {}
        self._free: dict[str, OrderedDict[ToolAction, None]] = {}
        self._by_text: dict[Hashable, deque[ToolAction]] = {}
        self._misses = Counter[str]()
        for action in theirs.actions:
            self._free.setdefault(action.name, OrderedDict())[action] = None
            self._by_text.setdefault((action.name, action.text), deque()).append(action)
        self._wanted = Counter((action.name, action.text) for action in ours.actions)
        for action in ours.actions:
            self._wanted[action.name, action.text] -= 1
            if self._free.get(action.name) and (partner := self._partner_for(action)):
                del self._free[action.name][partner]
                self.partners[action] = partner
                self.sameness.ids.learn(action, partner)

    @cached_property
    def taken(self) -> dict[ToolAction, ToolAction]:
        """Their calls to ours."""
        return {theirs: ours for ours, theirs in self.partners.items()}

    def differences(self, a: ToolAction, b: ToolAction) -> Iterator[ArgumentDifference]:
        return self.sameness.differences(self.ours.values(a), self.theirs.values(b), (a.step, b.step))

    def is_same(self, a: ToolAction, b: ToolAction) -> bool:
        return a.name == b.name and next(self.differences(a, b), None) is None

    def _partner_for(self, action: ToolAction) -> ToolAction | None:
        if twin := self._twin(action, self._by_text.get((action.name, action.text))):
            return twin
        if twin := self._twin(action, self._by_values.get(_key(action, self.ours))):
            return twin
        most = _TRIED if self._misses[action.name] < _MOST_MISSES else 1
        for other in islice(self._free[action.name], most):
            # A later call of ours is its exact twin.
            is_spoken_for = self._wanted[other.name, other.text] > 0
            if not is_spoken_for and self.is_same(action, other) and _ended_alike(action, other):
                self._misses[action.name] = 0
                return other
        self._misses[action.name] += 1
        return None

    def _twin(self, action: ToolAction, queue: deque[ToolAction] | None) -> ToolAction | None:
        free = self._free[action.name]
        while queue and queue[0] not in free:
            queue.popleft()
        nearest = islice(queue or (), _TRIED)
        return next((other for other in nearest if other in free and _ended_alike(action, other)), None)

    @cached_property
    def _by_values(self) -> dict[Hashable, deque[ToolAction]]:
        found: dict[Hashable, deque[ToolAction]] = {}
        for action in (action for free in self._free.values() for action in free):
            found.setdefault(_key(action, self.theirs), deque()).append(action)
        return found


def _key(action: ToolAction, run: ActingRun) -> Hashable:
    return action.name, frozenset((path, type(value), value) for path, value in run.values(action).items())


def _ended_alike(a: ToolAction, b: ToolAction) -> bool:
    """Equal results settle it without reading the tools' runs."""
    one, other = a.shown_result, b.shown_result
    if one and other and (one.text, one.is_error) == (other.text, other.is_error):
        return True
    return a.failed == b.failed
