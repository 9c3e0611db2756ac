"""--verify judges each sample by a command that runs among its files."""

import signal
import subprocess
import threading
from pathlib import Path

import pytest

import context_time_machine as tm
from tests.support.editing_agent import asking_for, contents_of, record_edits
from tests.support.records import TIMEMACHINE, timemachine

FIXED = "grep -q right answer"
VARIANTS = [{"system": "Fix"}, {"system": "Idle"}]


@pytest.fixture
def run(provider):
    session = record_edits(provider, "touch seen", files={"answer": "wrong\n"})
    fix = "echo right > answer; echo true > check; chmod +x check"
    provider.model = asking_for([], Fix=["", fix], Idle=["", "true"])
    return session


def passes(comparison):
    return [(row.passes, row.samples) for row in comparison.variants]


def test_samples_run_together_and_each_is_judged_by_its_own_files(run, provider):
    model, all_begun, before = provider.model, threading.Barrier(4, timeout=60), contents_of("project")
    provider.model = lambda request: (all_begun.wait(), model(request))[1]
    comparison = tm.compare("last", 2, VARIANTS, samples=2, verify=FIXED, yes=True)
    assert passes(comparison) == [(2, 2), (0, 2)] and comparison.check == ["--verify", FIXED]
    assert contents_of("project") == before
    good, bad = (row.records[0] for row in comparison.variants)
    assert (good.verified["exit_code"], bad.verified["exit_code"], bad.files) == (0, 1, [])
    assert {"path": "answer", "change": "modified"} in good.files
    tm.checkout(good.path, "out")
    assert Path("out/answer").read_text() == "right\n"


def test_the_plan_begins_with_the_effects_and_the_table_leads_to_the_files(run):
    flags = ["--system", "Fix", "--system", "Idle", "--verify", "test -f seen # first", "--verify", "./check"]
    result = timemachine("fork", "last", "--step", 2, *flags, input="y\n")
    assert result.stderr.startswith("From step 2 on, each sample runs tools for real in a private copy")
    assert [line.split()[:2] for line in result.stdout.splitlines()[2:4]] == [["Fix", "1/1"], ["Idle", "0/1"]]
    assert "--verify failed in 1 sample, first with exit status 127" in result.stdout
    assert result.returncode == 0 and "timemachine checkout " in result.stdout


def test_it_must_pass_together_with_the_other_checks(run):
    assert passes(tm.compare("last", 2, VARIANTS, verify=FIXED, expect="Done", yes=True)) == [(1, 1), (0, 1)]
    assert passes(tm.compare("last", 2, VARIANTS[:1], verify=FIXED, expect="Sorry", yes=True)) == [(0, 1)]


def test_a_command_that_starts_in_no_sample_is_an_error(run):
    comparison = tm.compare("last", 2, VARIANTS, verify="./chekc", yes=True)
    assert "could not be started" in comparison.error and passes(comparison) == [(0, 0), (0, 0)]


def test_only_samples_that_met_the_same_command_are_resumed(run):
    def stopped(verify):
        return tm.compare("last", 2, VARIANTS[:1], samples=5, max_calls=2, verify=verify, yes=True)

    first, other, again = stopped(FIXED), stopped("false"), stopped(FIXED)
    assert [each.reused for each in (first, other, again)] == [0, 0, 1]
    assert (passes(other), passes(again)) == ([(0, 1)], [(2, 2)])


def test_what_cannot_work_is_refused_before_anything_is_spent(run, provider, serve):
    for command, cause in [
        (["fork", "--verify", "true", "--direct"], "a direct fork starts no program"),
        (["fork", "--verify", "no-such-program -q"], "no program 'no-such-program'"),
        (["fork", "--verify", "echo 'open"], "cannot read the --verify command"),
        (["fork", "--verify", " "], "--verify needs some text"),
        (["fork", "--samples", 2, "--in-place", "--concurrency", 2], "all samples use one folder"),
        (["why", "--fact", "x", "--verify", "true"], "no files to judge"),
        (["blame", "--verify", "true"], "no files to judge"),
    ]:
        result = timemachine(command[0], "last", "--step", 2, "--yes", *command[1:])
        assert result.returncode == 2 and cause in result.stderr, result.stderr
    assert serve().owner.post("/api/session/last/fork", json={"step": 2, "verify": "true"}).status_code == 400
    assert provider.requests == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_samples_that_run_together_spend_no_more_once_the_command_is_stopped(run, provider, number):
    begun, gate, model = threading.Barrier(3, timeout=60), provider.gate(), asking_for(["true"] * 9)

    def held(request):
        if not gate.is_set():
            begun.wait()
            gate.wait(60)
        return model(request)

    provider.model = held
    command = [*TIMEMACHINE, "fork", "last", "--step", "2", "--samples", "2", "--yes"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        begun.wait()
        process.send_signal(number)
        next(line for line in process.stderr if "waiting for" in line)
        gate.set()
        # The samples hold this pipe too.
        process.stderr.read()
    assert len(provider.requests) == 2
