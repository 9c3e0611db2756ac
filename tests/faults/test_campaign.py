"""A few seeded cases of each part of benchmarks/faults.py."""

import pytest
from fault_cases import cutting, deleting, record_fuzz, recording, stream_fuzz

import context_time_machine as tm


def assert_no_fault(tally):
    assert tally.faults == [] and tally.checked


def test_every_finished_step_survives_kill_9(bench):
    assert_no_fault(recording.kill(bench, seed=0, kills=10))


def test_a_kill_while_the_record_is_made_leaves_none_or_one_that_opens(bench):
    (calls,) = bench.start(steps=0).wait().told["created"]
    # The last run is not killed.
    runs = [bench.start(steps=0, dies_while="creating", dies_at_call=n).wait() for n in range(calls + 1)]
    statuses = {each.status for run in runs for each in tm.sessions(dir=run.store)}
    assert statuses - {"incomplete"} == {"completed"}


@pytest.mark.parametrize("target", cutting.TARGETS)
def test_every_step_whose_data_survived_a_cut_opens(bench, target):
    assert_no_fault(cutting.cut(bench, seed=0, steps=6, cuts=12, targets=(target,)))


def test_the_agent_outlives_a_full_disk(bench):
    assert_no_fault(recording.fill_the_disk(bench, seed=0, runs=5))


def test_a_record_can_be_read_while_it_is_written(bench):
    assert_no_fault(recording.read_while_it_writes(bench, seed=0, steps=6))


@pytest.mark.parametrize("reader", deleting.READERS)
def test_a_reader_finishes_or_says_that_its_record_was_deleted(bench, reader):
    assert_no_fault(deleting.delete_while_it_reads(bench, seed=0, steps=5, each=3, readers=(reader,)))


def test_the_agent_outlives_the_deletion_of_its_record(bench):
    assert_no_fault(recording.delete_while_it_records(bench, seed=0, runs=1))


def test_a_mutated_record_gives_a_result_or_our_own_error(bench):
    assert_no_fault(record_fuzz.fuzz_records(bench, seed=0, cases=18, uses_each=4))


@pytest.mark.parametrize("kind", stream_fuzz.PATHS)
def test_chunks_never_change_a_mutated_stream(tmp_path, kind):
    assert_no_fault(stream_fuzz.fuzz_streams(tmp_path, seed=0, cases=20, kinds=(kind,)))
