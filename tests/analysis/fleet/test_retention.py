import shutil
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.analysis.fleet.curves import WHOLE, Cohort, Course, summary_of
from tests.support import replies
from tests.support.fleet import RULE, SYSTEM, amend, contexts, fact_all, profile_all, record_contexts, run_of
from tests.support.records import record_requests, said


def cohort_of(runs, *, with_shares=False):
    """Each run is its last step at risk, and whether it lost the fact there."""
    cohort = Cohort()
    for number, (last, is_lost) in enumerate(runs):
        row = SimpleNamespace(id=number, lost_at=last if is_lost else None, held_until=last - is_lost)
        shares = [WHOLE] * (last - 1) + [0 if is_lost else WHOLE]
        cohort.add(Course(row, range(1, last + 1), *([[1] * last, shares] if with_shares else [])))
    return cohort


def only_row(report):
    (result,) = report.results
    (row,) = result.rows
    return row


def test_the_curve_of_a_worked_example():
    losses, ends = [6, 6, 6, 7, 10, 13, 16, 22, 23], [6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35]
    curve = cohort_of([(each, True) for each in losses] + [(each, False) for each in ends]).curve()
    assert [(each.step, each.at_risk, round(each.retention, 3)) for each in curve if each.lost] == [
        (6, 21, 0.857), (7, 17, 0.807), (10, 15, 0.753), (13, 12, 0.69),
        (16, 11, 0.627), (22, 7, 0.538), (23, 6, 0.448),
    ]  # fmt: skip
    summary = summary_of([], curve)
    assert (summary.lower_quartile_step, summary.median_step, summary.upper_quartile_step) == (13, 23, None)


@given(st.lists(st.tuples(st.integers(1, 12), st.booleans()), min_size=1, max_size=30))
def test_any_curve_follows_the_definition_in_any_order(runs):
    curve, expected = cohort_of(runs).curve(), Fraction(1)
    for point in curve:
        at_risk = sum(last >= point.step for last, _ in runs)
        expected *= 1 - Fraction(runs.count((point.step, True)), at_risk)
        assert (point.at_risk, point.retention) == (at_risk, pytest.approx(float(expected), abs=1e-6))
    assert len(curve) == max(runs)[0] and cohort_of(runs[::-1]).curve() == curve
    by_share = cohort_of(runs, with_shares=True).curve()
    assert [each.retention for each in by_share] == pytest.approx(
        [each.retention for each in curve], abs=1e-6
    )


def test_a_short_run_is_no_loss_and_one_that_never_had_it_counts_apart():
    runs = [run_of(2), run_of(2), run_of(6, 3), run_of(6, 5), run_of(6), run_of(6, opening="Say hello.")]
    (result,) = fact_all().results
    assert [(each.id, each.outcome, each.held_until, each.lost_at) for each in result.rows[::-1]] == [
        (run.id, *fate)
        for run, fate in zip(
            runs,
            [("kept", 2, None)] * 2
            + [("lost", 2, 3), ("lost", 4, 5), ("kept", 6, None), ("never", None, None)],
            strict=True,
        )
    ]
    assert [each.at_risk for each in result.curve] == [5, 5, 3, 2, 2, 1]
    assert [round(each.retention, 2) for each in result.curve] == [1, 1, 0.67, 0.67, 0.33, 0.33]
    summary = result.summary
    assert (summary.median_step, summary.kept_share, summary.never) == (5, 0.6, 1)


def test_the_first_loss_counts_and_a_return_is_noted():
    record_contexts([*contexts(3, 3), list(contexts(4))[-1]])
    row = only_row(fact_all())
    assert (row.lost_at, row.reason, row.returned_at, row.steps_present) == (3, "dropped", 4, 3)


def test_what_is_unknown_is_neither_lost_nor_never_had():
    answers = [replies.body("responses") | {"id": id} for id in ("resp_A", "resp_B")]
    answers[1]["output"].append({"type": "compaction", "encrypted_content": "xyz"})
    links = [{}, {"previous_response_id": "resp_A"}, {"previous_response_id": "resp_B"}]
    requests = [
        {"model": "m", "input": text} | link for text, link in zip([RULE, "b", "c"], links, strict=True)
    ]
    record_requests(requests, "responses", "compacted", answers)
    record_requests(requests[2:], "responses")
    (result,) = fact_all().results
    assert [(each.outcome, each.held_until) for each in result.rows] == [("unknown", None), ("unknown", 2)]
    assert [(each.step, each.retention, each.censored) for each in result.curve] == [(1, 1, 0), (2, 1, 1)]
    (result,) = profile_all(name="compacted").results
    assert (result.rows[0].outcome, result.rows[0].opening_retained) == ("unknown", None)
    assert [each.retention for each in result.curve] == [1, 1]


def test_a_side_call_is_no_loss():
    first, second, third = contexts(3)
    record_contexts([first, second, [said("system", "Write a title."), said("user", "Be brief.")], third])
    assert only_row(fact_all()).held_until == only_row(profile_all()).held_until == 4
    assert only_row(fact_all(agent="side-1")).outcome == "never"
    run_of(2)
    assert profile_all(agent="side-1").left_out["no_agent"] == 1
    with pytest.raises(tm.TimeMachineError, match="no record has an agent 'nobody'"):
        fact_all(agent="nobody")


def test_strategies_are_compared_and_agree_with_one_record():
    run = run_of(14)
    report = fact_all(limit=120, strategy=["oldest", "local-global"])
    for result in report.results:
        alone = tm.FactTracker(embedding_model="none").track(
            tm.load(run.id, limit=120, strategy=result.strategy), RULE
        )
        assert result.rows[0].lost_at == alone.disappeared_at_turn
    assert [(each.strategy, each.is_best, each.rows[0].simulated) for each in report.results] == [
        ("oldest-first", False, True),
        ("local-global", True, False),
    ]


def test_a_loss_of_the_agents_own_is_not_put_down_to_the_simulation():
    run_of(14, 12)
    for ask in (fact_all, profile_all):
        row = only_row(ask(limit=120, strategy="local-global"))
        assert (row.lost_at, row.simulated) == (12, False)


def test_a_strategy_that_evicts_it_on_arrival_has_lost_it():
    record_contexts([[SYSTEM, said("user", RULE), said("user", "Go on. " * 30)]])
    for ask in (fact_all, profile_all):
        row = only_row(ask(limit=70))
        assert (row.outcome, row.first_step, row.lost_at, row.simulated) == ("lost", 1, 1, True)


def test_the_profile_follows_the_openings_tokens_beside_the_contexts_size():
    short, long = run_of(2), run_of(4, 3)
    (result,) = profile_all().results
    profiles = [tm.TokenAnalyzer().analyze_session(tm.load(each.id)) for each in (long, short)]
    system, rule = (each.token_count for each in tm.load(long.id).turn(1).messages)
    left = pytest.approx(system / (system + rule), abs=1e-6)
    assert [(each.retention, each.intact, each.runs) for each in result.curve] == [
        (1, 1, 2), (1, 1, 2), (left, 0, 1), (left, 0, 1),
    ]  # fmt: skip
    assert [each.context_tokens for each in result.curve] == [
        each.total_tokens for each in profiles[0].per_turn_stats
    ]
    for row, profile, evicted in zip(result.rows, profiles, (3, None), strict=True):
        assert (row.input_tokens, row.first_eviction) == (profile.input_tokens, evicted)
        assert row.cost == pytest.approx(profile.total_cost)


def test_an_edited_prompt_is_kept_and_a_shortened_one_is_not():
    rules = " ".join(f"Rule {number} must be followed." for number in range(30))
    prompts = [f"{rules} It is 10:0{minute}." for minute in range(3)] + [rules[:200]]
    record_contexts(
        [said("system", prompt), *rest[1:]] for prompt, rest in zip(prompts, contexts(4), strict=True)
    )
    row = only_row(profile_all())
    assert row.lost_at == 4 and 0.2 < row.opening_retained < 0.4


def test_which_records_count():
    plain, fork = run_of(2), amend(run_of(2), parent="gone", fork_step=1)
    child = amend(run_of(2), spawned_by=plain.id)
    amend(run_of(2), spawned_by=fork.id)
    amend(run_of(2), parent=plain.id, sample={"group": "g"})
    run_of(0)
    report = fact_all()
    assert [each.id for each in report.results[0].rows] == [child.id, plain.id]
    assert report.left_out == {"forks": 3, "no_steps": 1, "no_agent": 0}
    assert fact_all(forks=True).results[0].summary.runs == 5


def test_a_run_that_is_still_recording_counts_as_far_as_it_has_got(chat):
    with tm.record():
        chat([said("user", RULE)])
        row = only_row(fact_all())
    assert (row.status, row.outcome, row.held_until) == ("recording", "kept", 1)


def test_damaged_and_deleted_records_are_reported_and_skipped():
    sound, *others = (run_of(2) for _ in range(5))
    (others[0].path / "metadata.json").write_text("{")
    (others[1].path / "events.jsonl").write_text("nonsense\n" * 500)
    (others[2].path / "contexts" / "step-002.json").unlink()

    class Deleting(ThreadPoolExecutor):
        def submit(self, job):
            shutil.rmtree(others[3].path, ignore_errors=True)
            return super().submit(job)

    with Deleting(1) as executor:
        report = tm.profile_all(name="run", executor=executor)
    assert only_row(report).id == sound.id
    assert [each.id for each in report.skipped if each.id != others[0].id] == [
        each.id for each in others[:0:-1]
    ]
    problems = {each.id: each.problem for each in report.skipped}
    for run, word in zip(others, ("metadata.json", "events.jsonl", "step-002.json", "deleted"), strict=True):
        assert word in problems[run.id]


def test_a_run_stops_counting_when_it_ends_though_the_others_agent_is_idle():
    cohort = Cohort()
    for number, (steps, size) in enumerate([([1, 2], 900), ([1, 9], 100)]):
        row = SimpleNamespace(id=number, lost_at=None, held_until=steps[-1])
        cohort.add(Course(row, steps, [size] * 2, [WHOLE] * 2))
    points = [(each.step, each.runs, each.context_tokens) for each in cohort.curve()]
    assert points == [(1, 2, 500), (2, 2, 500), (3, 1, 100), (9, 1, 100)]
