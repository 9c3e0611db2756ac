"""Pair two agents' steps, so that an extra step shifts nothing after it."""

from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter

from rapidfuzz.distance import Indel

from context_time_machine.analysis.divergence.judge import Gap, SamenessJudge
from context_time_machine.analysis.divergence.run import ComparedStep, ContextElement
from context_time_machine.analysis.divergence.similarity import shared, words_of
from context_time_machine.history.shared_list import SharedList

# How many steps ahead a step's counterpart is looked for while the runs still agree.
_REACH = 8
# A run that keeps repeating itself is going wrong, whatever it repeats.
_MOST_REPEATS = 5
# A longer stretch with nothing in common is paired in order, since weighing it costs this product.
_MOST_WEIGHED = 100 * 100
_MOST_WORDS_KEPT = 1024

_KEY = attrgetter("key")


@dataclass
class _Side:
    # Those not yet paired, in order.
    steps: list[ComparedStep]
    # Exchanges that this run went through twice in a row, and the other once.
    repeats: list[list[int]] = field(default_factory=list)
    repeated_at: list[int] = field(default_factory=list)
    # The context that was last rid of its repeats, how many there then were, and what was left.
    _trimmed: tuple[SharedList[ContextElement], int, SharedList[ContextElement]] = field(
        default_factory=lambda: (SharedList(), 0, SharedList())
    )

    def trimmed(self, step: ComparedStep) -> SharedList[ContextElement]:
        """The messages of `without_repeats`."""
        if not self.repeats:
            return step.messages
        earlier, count, left = self._trimmed
        added, ends = step.messages[len(earlier) :], {repeat[-1] for repeat in self.repeats}
        # What a context gains changes nothing before it, unless it ends another repeat.
        has_grown = count == len(self.repeats) and step.messages.begins_with(earlier)
        if has_grown and ends.isdisjoint(added.column(_KEY)):
            return left + added
        left = step.messages.selected([at for at, _ in self.without_repeats(step)])
        self._trimmed = step.messages, len(self.repeats), left
        return left

    def without_repeats(self, step: ComparedStep) -> list[tuple[int, ContextElement]]:
        placed = list(enumerate(step.messages))
        for repeat in self.repeats:
            keys, doubled = [said.key for _, said in placed], 2 * repeat
            starts = (at for at in reversed(range(len(keys))) if keys[at] == repeat[0])
            if (
                at := next((at for at in starts if keys[at : at + len(doubled)] == doubled), None)
            ) is not None:
                del placed[at : at + len(repeat)]
        return placed


class StepPairing:
    """`pairs` are in A's order. `parting` is the first whose contexts differ materially."""

    def __init__(self, a: list[ComparedStep], b: list[ComparedStep], judge: SamenessJudge) -> None:
        self._judge = judge
        # The two contexts that were compared last, and their gap.
        self._compared = SharedList[ContextElement](), SharedList[ContextElement](), Gap.NONE
        self.a, self.b = _Side(a[:]), _Side(b[:])
        self.pairs: list[tuple[ComparedStep, ComparedStep]] = []
        self.parting = self._walk_together()
        if self.parting:
            later = [step for step in self.b.steps if step.number > self.parting[1].number]
            self.pairs += [self.parting, *_aligned(self.a.steps, later)]

    def gap(self, a: ComparedStep, b: ComparedStep) -> Gap:
        ours, theirs = self.a.trimmed(a), self.b.trimmed(b)
        if len(ours) != len(theirs) and not (self.a.repeats or self.b.repeats):
            return Gap.MATERIAL
        return self._judge.settings(a, b) or self._gap_between(ours, theirs)

    def _gap_between(self, ours: SharedList[ContextElement], theirs: SharedList[ContextElement]) -> Gap:
        """If both contexts only grew since the last two, only what they gained is judged."""
        if len(ours) != len(theirs):
            return Gap.MATERIAL
        our_last, their_last, gap = self._compared
        done = len(our_last)
        if not (ours.begins_with(our_last) and theirs.begins_with(their_last)):
            done, gap = 0, Gap.NONE
        if gap is not Gap.MATERIAL:
            gap = max(gap, self._judge.lists(ours[done:].to_list(), theirs[done:].to_list()))
        self._compared = ours, theirs, gap
        return gap

    def _agree(self, a: ComparedStep, b: ComparedStep) -> bool:
        return self.gap(a, b) < Gap.MATERIAL

    def _walk_together(self) -> tuple[ComparedStep, ComparedStep] | None:
        ours, theirs, reached = self.a.steps, self.b.steps, -1
        while ours:
            # Steps that were passed over stay in reach for a while, as parallel calls start in any order.
            while len(theirs) > _REACH and theirs[_REACH].number < reached:
                del theirs[0]
            a, near = ours[0], theirs[: 2 * _REACH + 1]
            if match := next((b for b in near if self._agree(a, b)), None):
                self.pairs.append((ours.pop(0), match))
                theirs.remove(match)
                reached = max(reached, match.number)
                continue
            ahead = [b for b in near if b.number > reached]
            if ahead and self._set_aside_repeat(a, ahead[0]):
                continue
            del ours[0]
            unclaimed = [b for b in near if not any(self._agree(later, b) for later in ours[:_REACH])]
            if twin := next((b for b in unclaimed if _differ_in_one_message(a, b)), None):
                return a, twin
            if ahead and ahead[0] in unclaimed:
                return self._closest(a, ahead)
        return None

    def _set_aside_repeat(self, a: ComparedStep, b: ComparedStep) -> bool:
        """One repeat adds nothing to a context. A second is a loop, which does."""
        for side, step, other in ((self.a, a, b), (self.b, b, a)):
            keys = [said.key for said in step.fresh] if len(side.repeats) < _MOST_REPEATS else []
            is_repeat = (
                step.previous
                and not step.lost
                and keys
                and keys == [said.key for said in step.previous.fresh]
            )
            if (
                is_repeat
                and keys[:1] != [said.key for said in other.fresh[:1]]
                and keys not in side.repeats[-1:]
            ):
                side.repeats.append(keys)
                side.repeated_at.append(step.number)
                side.steps.remove(step)
                return True
        return False

    def _closest(self, a: ComparedStep, ahead: list[ComparedStep]) -> tuple[ComparedStep, ComparedStep]:
        """The step just before the change may be an extra one, whose messages the run then dropped."""
        options = [(a, ahead[0])]
        if self.a.steps and _is_discarded(a, self.a.steps[0]):
            options.append((self.a.steps[0], ahead[0]))
        if len(ahead) > 1 and _is_discarded(*ahead[:2]):
            options.append((a, ahead[1]))
        closest = min(options, key=lambda pair: _distance(*pair))
        if closest[0] is not a:
            del self.a.steps[0]
        return closest


def _distance(a: ComparedStep, b: ComparedStep) -> int:
    return Indel.distance(*(step.messages.column(_KEY) for step in (a, b)))


def _differ_in_one_message(a: ComparedStep, b: ComparedStep) -> bool:
    return len(a.messages) == len(b.messages) > 2 and _distance(a, b) <= 2


def _is_discarded(step: ComparedStep, following: ComparedStep) -> bool:
    return bool(step.fresh) and step.fresh[-1] in following.lost


def _aligned(a: list[ComparedStep], b: list[ComparedStep]) -> list[tuple[ComparedStep, ComparedStep]]:
    """Once the contexts differ, steps are known by what is new in them."""
    ours, theirs = (
        [hash(tuple(said.actions or said.key for said in step.fresh)) for step in side] for side in (a, b)
    )
    pairs, done_a, done_b = list[tuple[ComparedStep, ComparedStep]](), 0, 0
    for start_a, start_b, size in Indel.opcodes(ours, theirs).as_matching_blocks():
        pairs += _most_alike(a[done_a:start_a], b[done_b:start_b])
        done_a, done_b = start_a + size, start_b + size
        pairs += zip(a[start_a:done_a], b[start_b:done_b], strict=True)
    return pairs


def _most_alike(a: list[ComparedStep], b: list[ComparedStep]) -> list[tuple[ComparedStep, ComparedStep]]:
    """Every step of the shorter stretch gets a partner, in order."""
    if len(a) > len(b):
        return [(x, y) for y, x in _most_alike(b, a)]
    if len(a) in (0, len(b)) or len(a) * (len(b) - len(a)) > _MOST_WEIGHED:
        return list(zip(a, b, strict=False))
    spare = len(b) - len(a)
    words = lru_cache(maxsize=min(spare + 4, _MOST_WORDS_KEPT))(lambda step: words_of(step.fresh))
    # By how many of the longer stretch's steps have been passed over: the best total, and for each of
    # the shorter one's steps how many had been passed over at the step before.
    totals, routes = [0.0] * (spare + 1), []
    for at, step in enumerate(a):
        own, leader, route = words_of(step.fresh), (totals[0], 0), []
        for passed, total in enumerate(totals):
            leader = (total, passed) if total > leader[0] else leader
            totals[passed] = leader[0] + shared(own, words(b[at + passed]))
            route.append(leader[1])
        routes.append(route)
    pairs, passed = [], totals.index(max(totals))
    for at in reversed(range(len(a))):
        pairs.append((a[at], b[at + passed]))
        passed = routes[at][passed]
    return pairs[::-1]
