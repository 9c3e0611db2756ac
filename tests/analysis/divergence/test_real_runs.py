from itertools import combinations

import divergence_cases
import pytest
from public_runs import TAU_BENCH, runs_in

import context_time_machine as tm
from context_time_machine.cli.views.divergence import divergence_view

pytestmark = pytest.mark.usefixtures("public_data", "embeddings")


def test_a_change_planted_in_a_real_run_is_located_and_noise_alone_is_none():
    finder, cases = tm.DivergenceFinder(), list(divergence_cases.cases(seed=1, every=9))
    assert len(cases) > 100
    for case in cases:
        found = finder.find(case.a, case.b)
        assert (found.divergence_turn, found.divergence_turn_b, found.cause) == (
            case.expected or (None,) * 3
        ), case.kind


def test_real_trials_of_one_task_differ_in_wording_no_later_than_they_part():
    finder = tm.DivergenceFinder()
    for task in range(0, 25, 3):
        for a, b in combinations(runs_in(TAU_BENCH)[task::25], 2):
            found = finder.find(a, b)
            assert found.first_literal_difference.step_a <= found.divergence_turn
            assert found.cause in ("user_input", "model_reply")
            lines = list(divergence_view(found, a, b, 80, full=False, how_to_unfold="--full"))
            assert all(line.cell_len <= 80 for line in lines if " │ " in line.plain)
