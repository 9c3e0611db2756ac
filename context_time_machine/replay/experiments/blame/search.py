"""Find the few changes that fix a reply, among many, when every answer may be wrong.

It samples whichever set is likeliest to pass until one does, narrows that set, and has the rest confirmed.
Each reply only shifts the odds, so one at a time is enough, and a set that looked bad may get another turn.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Generic, TypeVar

from context_time_machine.replay.experiments.blame.belief import Probe, SetBelief
from context_time_machine.replay.experiments.blame.confirmation import Confirmation, Confirmer, Trials
from context_time_machine.replay.experiments.blame.sets import Guess, parts_of
from context_time_machine.replay.experiments.sampling.statistics import PassCount

T = TypeVar("T")

# What is done with a set, by the odds that it passes.
_GIVE_UP, _NARROW, _CONFIRM = 0.019, 3.0, 20.0
_MOST_TESTS = 2


class TooLarge(Exception):
    """A set cannot be sent, though its parts perhaps can."""


class _Lead(Generic[T]):
    """A guess, and what has been learnt about it."""

    def __init__(self, guess: Guess[T]) -> None:
        self.guess, self.belief = guess, SetBelief(len(guess.changes))
        self._odds: tuple[PassCount, float] | None = None

    def odds(self, control: PassCount) -> float:
        if self._odds is None or self._odds[0] != control:
            self._odds = control, self.guess.odds * self.belief.support(control)
        return self._odds[1]

    def changes_in(self, probe: Probe) -> list[T]:
        changes = self.guess.changes
        return [*changes[: probe.length], *(changes[at] for at in reversed(probe.found))]

    def learn(self, probe: Probe, tally: PassCount) -> None:
        self.belief.learn(probe, tally)
        self._odds = None


def search(guesses: Sequence[Guess[T]], trials: Trials[T], confirmer: Confirmer[T]) -> Confirmation[T] | None:
    leads, tests = [_Lead(guess) for guess in guesses], Counter[frozenset[T]]()
    while leads:
        lead = max(leads, key=lambda each: each.odds(confirmer.control))
        odds = lead.odds(confirmer.control)
        if odds < _GIVE_UP:
            break
        probe, is_answer = (
            lead.belief.next_probe(confirmer.control) if odds >= _NARROW else (lead.belief.whole, False)
        )
        changes = lead.changes_in(probe)
        try:
            if not is_answer or odds < _CONFIRM:
                tally = trials.sample(changes)
            elif tests[frozenset(changes)] == _MOST_TESTS:
                tally = PassCount()
            elif (result := confirmer.test(changes)).holds:
                return result
            else:
                tests[frozenset(changes)] += 1
                tally = result.fixed
        except TooLarge:
            at = leads.index(lead)
            leads[at : at + 1] = [
                _Lead(Guess(half, lead.guess.odds)) for half in parts_of(lead.guess.changes, 2)
            ]
            continue
        # A failed confirmation is evidence like any other. A set that gives none is a dead end.
        lead.learn(probe, tally)
        if not tally.samples or lead.belief.is_worn_out:
            leads.remove(lead)
    return None
