"""The search for the decisive step, with simulated forks."""

from statistics import median

import planted_slips
import pytest

from context_time_machine.replay.experiments.diagnose.bisection import SEARCH, Bisection
from context_time_machine.replay.experiments.sampling.statistics import PassCount


def cases_of(kind, count):
    cases = [planted_slips.Case(kind, seed, 40) for seed in range(count)]
    return cases, list(map(planted_slips.simulate, cases))


def search_with(slip, steps=40, unforkable=(), suspicion=None):
    asked = []

    def fork(points, count, pool):
        asked.extend((step, pool) for step in points for _ in range(count))
        return [
            PassCount() if step in unforkable else PassCount(count * bool(step and step <= slip), count)
            for step in points
        ]

    search = Bisection({step: steps + 1 - step for step in range(1, steps + 1)}, suspicion or {}, fork)
    return search, search.run(), asked


@pytest.mark.parametrize("kind", ["slip", "misled"])
def test_it_names_the_step_with_a_quarter_of_the_forks_and_calls(kind):
    cases, results = cases_of(kind, 40)
    assert sum(result.named == case.slip for case, result in zip(cases, results, strict=True)) >= 38
    assert median(result.forks for result in results) <= 400 / 4
    assert median(result.calls for result in results) <= 8200 / 4


def test_the_later_rate_need_not_be_zero():
    cases, results = cases_of("from 90% to 30%", 15)
    assert sum(result.named == case.slip for case, result in zip(cases, results, strict=True)) >= 12


@pytest.mark.parametrize("kind", planted_slips.NO_SLIP)
def test_it_accuses_no_step_where_there_is_none(kind):
    assert [result.named for result in cases_of(kind, 4)[1]] == [None] * 4


@pytest.mark.parametrize(
    ("slip", "steps", "following"), [(1, 40, 2), (40, 40, None), (1, 1, None), (7000, 10_000, 7001)]
)
def test_a_slip_may_be_anywhere(slip, steps, following):
    search, ending, _ = search_with(slip, steps)
    assert (ending, *search.drops[-1][:2]) == ("drop", slip, following)


def test_a_confirmation_counts_only_its_own_samples():
    search, _, asked = search_with(17)
    drop = search.drops[-1]
    assert drop.pool != SEARCH and drop.contrast.better.samples == asked.count((17, drop.pool)) >= 5


def test_a_good_suspect_saves_forks():
    assert len(search_with(9, suspicion={9: 1})[2]) < len(search_with(9)[2])


def test_steps_that_cannot_be_forked_widen_the_answer():
    search, ending, _ = search_with(17, unforkable={17, 18})
    assert (ending, *search.drops[-1][:2]) == ("drop", 16, 19)
    assert search.likely_range()[1] >= 18
    assert search_with(17, steps=3, unforkable={1, 2, 3})[1] == "no_forks"
