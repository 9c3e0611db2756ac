"""Pair two agents' steps, so that an extra step shifts nothing after it."""

from collections import Counter
from dataclasses import dataclass, field

from rapidfuzz.distance import Indel

from context_time_machine.analysis.divergence.judge import Gap, Judge
from context_time_machine.analysis.divergence.run import Said, Step
from context_time_machine.analysis.divergence.similarity import shared, words_of

# How many steps ahead a step's counterpart is looked for while the runs still agree.
_REACH = 8
# A run that keeps repeating itself is going wrong, whatever it repeats.
_MOST_REPEATS = 5
# A longer stretch with nothing in common is paired in order, since weighing it costs this product.
_MOST_WEIGHED = 100 * 100


@dataclass
class _Side:
    # Those not yet paired, in order.
    steps: list[Step]
    # Exchanges that this run went through twice in a row, and the other once.
    repeats: list[list[int]] = field(default_factory=list)
    repeated_at: list[int] = field(default_factory=list)

    def without_repeats(self, step: Step) -> list[tuple[int, Said]]:
        placed = list(enumerate(step.messages))
        for repeat in self.repeats:
            keys, doubled = [said.key for _, said in placed], 2 * repeat
            starts = (at for at in reversed(range(len(keys))) if keys[at] == repeat[0])
            if (
                at := next((at for at in starts if keys[at : at + len(doubled)] == doubled), None)
            ) is not None:
                del placed[at : at + len(repeat)]
        return placed


class Lineup:
    """`pairs` are in A's order. `parting` is the first whose contexts differ materially."""

    def __init__(self, a: list[Step], b: list[Step], judge: Judge) -> None:
        self._judge = judge
        self.a, self.b = _Side(a[:]), _Side(b[:])
        self.pairs: list[tuple[Step, Step]] = []
        self.parting = self._walk_together()
        if self.parting:
            later = [each for each in self.b.steps if each.number > self.parting[1].number]
            self.pairs += [self.parting, *_aligned(self.a.steps, later)]

    def gap(self, a: Step, b: Step) -> Gap:
        if self.a.repeats or self.b.repeats:
            ours, theirs = (
                [said for _, said in side.without_repeats(step)] for side, step in ((self.a, a), (self.b, b))
            )
        elif a.length != b.length:
            return Gap.MATERIAL
        else:
            ours, theirs = a.messages, b.messages
        return self._judge.settings(a, b) or self._judge.lists(ours, theirs)

    def _agree(self, a: Step, b: Step) -> bool:
        return self.gap(a, b) < Gap.MATERIAL

    def _walk_together(self) -> tuple[Step, Step] | None:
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

    def _set_aside_repeat(self, a: Step, b: Step) -> bool:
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

    def _closest(self, a: Step, ahead: list[Step]) -> tuple[Step, Step]:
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


def _distance(a: Step, b: Step) -> int:
    return Indel.distance(*([said.key for said in step.messages] for step in (a, b)))


def _differ_in_one_message(a: Step, b: Step) -> bool:
    return a.length == b.length > 2 and _distance(a, b) <= 2


def _is_discarded(step: Step, following: Step) -> bool:
    return bool(step.fresh) and step.fresh[-1] in following.lost


def _aligned(a: list[Step], b: list[Step]) -> list[tuple[Step, Step]]:
    """Once the contexts differ, steps are known by what is new in them."""
    ours, theirs = (
        [hash(tuple(said.actions or said.key for said in step.fresh)) for step in each] for each in (a, b)
    )
    pairs, done_a, done_b = list[tuple[Step, Step]](), 0, 0
    for start_a, start_b, size in Indel.opcodes(ours, theirs).as_matching_blocks():
        pairs += _most_alike(a[done_a:start_a], b[done_b:start_b])
        done_a, done_b = start_a + size, start_b + size
        pairs += zip(a[start_a:done_a], b[start_b:done_b], strict=True)
    return pairs


def _most_alike(a: list[Step], b: list[Step]) -> list[tuple[Step, Step]]:
    """Every step of the shorter stretch gets a partner, in order."""
    if len(a) > len(b):
        return [(x, y) for y, x in _most_alike(b, a)]
    if len(a) in (0, len(b)) or len(a) * (len(b) - len(a)) > _MOST_WEIGHED:
        return list(zip(a, b, strict=False))
    words: dict[Step, Counter[str]] = {step: words_of(step.fresh) for step in a + b}
    # By how many of the longer stretch's steps have been passed over: the best total, and its choices.
    best: list[tuple[float, tuple[Step, ...]]] = [(0, ())] * (len(b) - len(a) + 1)
    for at, step in enumerate(a):
        leader = best[0]
        for passed, earlier in enumerate(best):
            leader = earlier if earlier[0] > leader[0] else leader
            best[passed] = (
                leader[0] + shared(words[step], words[b[at + passed]]),
                (*leader[1], b[at + passed]),
            )
    return list(zip(a, max(best, key=lambda each: each[0])[1], strict=True))
