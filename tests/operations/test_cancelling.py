"""Cancelling by callback, and in a job. The server never answers, so only a prompt stop ends a test."""

import os
import time
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.analysis.fleet.profile_question import ProfileQuestion
from context_time_machine.common.errors import Cancelled
from context_time_machine.operations import blame, checkout, compare, fleet, fork, rerun, why
from context_time_machine.operations.jobs import OperationJob
from context_time_machine.replay.callbacks import Callbacks
from tests.support.stories import FACT, record_eviction, tallies

WHY = {"record": "run", "step": 2, "fact": FACT, "expect": "eu-west-1", "samples": 5, "concurrency": 1}


def until(condition):
    return Callbacks(consent=True, is_cancelled=condition)


def ended(job):
    while (report := job.report()).state == "running":
        time.sleep(0.05)
    job.close()
    return report


def test_a_cancelled_experiment_keeps_its_samples(provider, stall):
    record_eviction(provider)
    report = why.run(why.plan(why.WhyRequest.from_keywords(**WHY)), until(stall(6).is_set))
    assert (report.outcome, report.error, len(provider.requests)) == ("stopped", None, 7)
    assert "cancelled" in report.conclusion and [each.samples for each in report.experiments] == [2, 2, 2]
    resumed = tm.why(**WHY, yes=True)
    assert (resumed.reused, resumed.calls, resumed.outcome) == (6, 9, "cause")


@pytest.mark.parametrize("direct", [False, True])
def test_a_cancelled_fork_keeps_its_record(program, provider, stall, direct):
    request = fork.ForkRequest(record="run", step=2 if direct else 1, direct=direct)
    result = fork.run(fork.plan(request), until(stall(0 if direct else 1).is_set))
    assert (result.stopped, result.error) == ("The fork stopped since it was cancelled.", None)
    assert [turn.status for turn in tm.load(result.id).turns] == ["complete", "cancelled"]
    assert (result.first_changed_step, len(provider.requests)) == (None, 1 if direct else 2)


@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_cancelled_comparison_counts_only_whole_samples_and_resumes(provider, stall, concurrency):
    record_eviction(provider)
    options = {"record": "run", "step": 2, "direct": True, "samples": 3, "concurrency": concurrency}
    is_waiting, done = stall(2), []
    callbacks = Callbacks(
        consent=True,
        progress=lambda progress: done.append(progress.done),
        is_cancelled=lambda: is_waiting.is_set() and 2 in done,
    )
    result = compare.run(compare.plan(compare.CompareRequest(**options)), callbacks)
    (row,) = result.variants
    assert ("cancelled" in result.stopped, result.error, row.samples, len(row.uncounted)) == (
        True,
        None,
        2,
        1,
    )
    resumed = tm.compare(**options, yes=True)
    assert (resumed.reused, resumed.calls, tm.compare(**options, yes=True).reused) == (2, 1, 0)


def test_work_with_no_partial_result_raises_and_leaves_nothing(program):
    stuck = f"touch {os.path.abspath('began')}; exec sleep 600"
    with pytest.raises(Cancelled):
        request = rerun.RerunRequest(record="run", setup=stuck, in_place=True)
        rerun.run(rerun.plan(request), until(Path("began").exists))
    before = sorted(os.listdir())
    for operation, request in [
        (fork, fork.ForkRequest(record="run", step=1)),
        (checkout, checkout.CheckoutRequest(record="run", folder="new/copy")),
        (fleet, fleet.FleetRequest(question=ProfileQuestion(agent=None, price=None), jobs=1)),
    ]:
        with pytest.raises(Cancelled):
            operation.run(operation.plan(request), until(lambda: True))
    assert (sorted(os.listdir()), len(tm.sessions())) == (before, 1)


def test_a_job_runs_an_experiment_with_progress_and_can_be_cancelled(provider, stall):
    record_eviction(provider)
    is_waiting, request = stall(3), why.WhyRequest.from_keywords(**WHY)
    job = OperationJob(request)
    try:
        assert is_waiting.wait(120), job.report()
        progress = job.report().progress
        assert (progress.done, progress.total) == (3, 15)
        job.cancel()
    finally:
        report = job.report()
        job.close()
    assert (report.state, report.result.outcome, report.output) == ("stopped", "stopped", "")
    report = ended(OperationJob(request))
    assert (report.state, report.result.reused, tallies(report.result)["restored"]) == ("done", 3, (5, 5))


def test_a_jobs_error_is_worded_for_its_front_end(provider):
    record_eviction(provider)
    report = ended(OperationJob(blame.BlameRequest(record="run", step=2)))
    assert report.state == "failed" and 'give "expect": TEXT' in report.error
    with pytest.raises(tm.TimeMachineError, match="cannot be sent to another process"):
        OperationJob(blame.BlameRequest.from_keywords(record="run", step=2, check=lambda reply: True))
