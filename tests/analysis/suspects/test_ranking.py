import pytest
from labelled_failures import cases, hits, tau_bench_counts

import context_time_machine as tm
from context_time_machine.analysis.suspects.findings import Evidence, Finding
from context_time_machine.analysis.suspects.ranking import rank
from context_time_machine.demo.story import record_both_runs
from tests.support.logs import chat
from tests.support.suspect_runs import findings_in, suspects_in


def ranked(*findings):
    made = [
        Finding(step=step, kind=kind, summary="Seen.", evidence=[Evidence(step, "it", "q")], weight=weight)
        for step, kind, weight in findings
    ]
    return rank(tm.load(chat(5)), made)


def test_a_finding_from_good_runs_leads_any_number_of_signs():
    signs = [(1, kind, 0.8) for kind in "abcdef"]
    suspects = ranked(*signs, (5, "sign", 0.2), (5, "departure", 0.95), (3, "judged", 0.85))
    assert [(suspect.step, suspect.kind) for suspect in suspects] == [
        (5, "departure"),
        (3, "judged"),
        (1, "a"),
    ]


def test_weak_signs_add_up_but_never_stand_out():
    suspects = ranked((1, "a", 0.4), (2, "b", 0.4), (2, "c", 0.4), (2, "d", 0.4), (3, "e", 0.5))
    assert [(suspect.step, suspect.stands_out) for suspect in suspects] == [(3, True), (2, False), (1, False)]


def test_an_ordinary_sign_counts_for_less_each_time():
    suspects = ranked((1, "a", 0.3), (2, "a", 0.3), (2, "a", 0.3), (3, "b", 0.2))
    assert [suspect.step for suspect in suspects] == [1, 3, 2]


def test_nothing_stands_out_in_the_good_demo(tmp_path):
    good, bad = (suspects_in(tm.load(demo.run.path)) for demo in record_both_runs(tmp_path))
    assert {(suspect.kind, suspect.stands_out) for suspect in good} == {("state_change", False)}
    assert [suspect.step for suspect in bad if suspect.stands_out] == [39]


@pytest.mark.usefixtures("public_data")
def test_the_labelled_step_is_ranked_high():
    tuned_on = list(cases(with_held_out=False))
    assert hits(tuned_on, 1).rate >= 0.3 and hits(tuned_on, 3).rate >= 0.55


@pytest.mark.usefixtures("public_data")
def test_little_stands_out_in_passing_runs():
    counts = tau_bench_counts(passed=True)
    assert counts["runs"] == 31 and counts["runs with one that does"] <= 4


def test_quotes_from_real_logs_are_in_their_records(public_data):
    patterns = ("claude_code/[15]*", "codex/*editing*", "mini_swe_agent/astropy*", "failures/*/00[13].json")
    paths = [path for pattern in patterns for path in public_data.glob(pattern)]
    assert len({finding.kind for path in paths for finding in findings_in(tm.load(path))}) > 10
