"""The search alone, with a function in place of the model."""

import random
from statistics import median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_time_machine.replay.experiments.blame.confirmation import Confirmer
from context_time_machine.replay.experiments.blame.search import search
from context_time_machine.replay.experiments.blame.sets import Candidates, guesses_among
from context_time_machine.replay.experiments.sampling.statistics import PassCount


class Trials:
    def __init__(self, rate_of, seed=0):
        self.rate_of, self.rng, self.calls = rate_of, random.Random(seed), 0

    def sample_afresh(self, changes, count):
        self.calls += count
        return PassCount(sum(self.rng.random() < self.rate_of(set(changes)) for _ in range(count)), count)

    def sample(self, changes):
        return self.sample_afresh(changes, 1)

    def sample_control(self, count):
        return self.sample_afresh([], count)

    def named(self, **candidates):
        confirmer = Confirmer(self, None)
        found = not confirmer.control_passes() and search(
            guesses_among(Candidates(**candidates)), self, confirmer
        )
        return set(found.changes) if found else set()


@settings(max_examples=12)
@given(st.sets(st.integers(0, 199), min_size=1, max_size=4))
def test_without_noise_the_search_finds_exactly_the_needed_set(needed):
    assert Trials(lambda made: needed <= made).named(departed=list(range(200))) == needed


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5, 0.7])
def test_among_changes_that_do_nothing_the_search_ends_and_seldom_confirms(rate):
    every = [Trials(lambda made: rate, seed) for seed in range(100)]
    assert sum(bool(trials.named(departed=list(range(50)))) for trials in every) <= 4
    assert max(trials.calls for trials in every) <= 400


@pytest.mark.parametrize("samples", [None, 5, 10])
@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5])
def test_the_bound_holds_however_many_useless_sets_share_one_control(rate, samples):
    def accuses(seed):
        confirmer = Confirmer(Trials(lambda made: rate, seed), samples)
        return not confirmer.control_passes() and any(confirmer.test([each]).holds for each in range(6))

    assert sum(map(accuses, range(500))) <= 20


@pytest.mark.parametrize("needed_too", [0, 1])
def test_one_cause_among_50_takes_a_median_of_at_most_40_calls(needed_too):
    def calls(seed):
        harmful, *needed = random.Random(seed).sample(range(50), 1 + needed_too)
        trials = Trials(lambda made: 0.9 if harmful in made and made.isdisjoint(needed) else 0.1, seed)
        return trials.calls if trials.named(body=list(range(50))) == {harmful} else 150

    assert median(map(calls, range(100))) <= 40


def test_one_harmful_message_is_told_from_three_needed_ones():
    def trial(seed):
        harmful, *needed = random.Random(seed).sample(range(30), 4)
        trials = Trials(lambda made: 0.9 if harmful in made and made.isdisjoint(needed) else 0.1, seed)
        return trials.named(body=list(range(30))) == {harmful} and trials.calls <= 150

    assert sum(map(trial, range(100))) >= 95


def test_a_weak_fix_seldom_has_an_innocent_change_named_with_it():
    named = [
        Trials(lambda made: 0.5 * (7 in made), seed).named(departed=list(range(16))) for seed in range(40)
    ]
    assert sum(each == {7} for each in named) >= 30 and sum(bool(each - {7}) for each in named) <= 2


def test_a_repair_that_fails_costs_little_and_one_that_works_saves_the_search():
    def calls(**repairs):
        every = [Trials(lambda made: 0.9 if made & {31, "fix"} else 0.1, seed) for seed in range(30)]
        assert all(trials.named(departed=list(range(50)), **repairs) for trials in every)
        return median(trials.calls for trials in every)

    assert calls(repairs=["fix"]) + 8 <= calls() and calls(repairs=["useless"]) <= calls() + 6
