from fractions import Fraction
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_time_machine.replay.experiments.sampling.statistics import (
    PassCount,
    p_better,
    p_different,
    significant,
)

tallies = st.integers(0, 6).flatmap(
    lambda samples: st.builds(PassCount, st.integers(0, samples), st.just(samples))
)


@given(tallies, tallies)
def test_the_exact_test_counts_every_way_to_deal_the_passes(one, other):
    deals = list(combinations(range(one.samples + other.samples), one.passes + other.passes))
    as_good = sum(sum(each < one.samples for each in deal) >= one.passes for deal in deals)
    assert p_better(one, other) == pytest.approx(Fraction(as_good, len(deals)))


def test_known_values():
    assert PassCount(7, 10).interval == (0.3968, 0.8922) and PassCount().interval is None
    assert p_different(PassCount(0, 10), PassCount(7, 10)) == pytest.approx(0.003096, abs=1e-6)
    assert significant([0.03, 0.001]) == [True, True] and significant([0.03, 0.5]) == [False, False]
