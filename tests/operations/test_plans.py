"""What holds for every operation: its plan, its consent, and its silence."""

import io
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.analysis.fleet.profile_question import ProfileQuestion
from context_time_machine.operations import blame, checkout, compare, fleet, fork, rerun, why
from context_time_machine.replay.callbacks import Callbacks, Quote
from context_time_machine.replay.experiments.sampling.checks import Check
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler
from context_time_machine.replay.experiments.sampling.spending import Budget
from context_time_machine.replay.experiments.sampling.step_sampler import StepSampler
from tests.support.records import as_json, timemachine
from tests.support.stories import FACT, QUESTION, record_eviction, record_steps, told

STEP = {"record": "run", "step": 2}
CHECK = STEP | {"check": Check(expect="eu-west-1")}
SPENDING = [
    (fork, fork.ForkRequest(**STEP)),
    (fork, fork.ForkRequest(**STEP, direct=True)),
    (compare, compare.CompareRequest(**CHECK, samples=1, fresh=True)),
    (why, why.WhyRequest(**CHECK, fact=FACT, samples=5, fresh=True)),
    (blame, blame.BlameRequest(**CHECK, samples=5, fresh=True)),
]
EVERY = [
    *SPENDING,
    (rerun, rerun.RerunRequest(record="run")),
    (checkout, checkout.CheckoutRequest(record="run", folder="copy")),
    (fleet, fleet.FleetRequest(question=ProfileQuestion(agent=None, price=None), jobs=1)),
]


def files_here():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_plan_is_quoted_and_sends_starts_and_changes_nothing(program, provider, monkeypatch):
    tm.why("run", 2, FACT, expect="eu-west-1", samples=1, yes=True)
    provider.requests.clear()
    monkeypatch.setenv("MARK", os.path.abspath("started"))
    before = files_here()
    quotes = [json.loads(json.dumps(operation.plan(request).quote.to_dict())) for operation, request in EVERY]
    assert (provider.requests, files_here()) == ([], before)
    assert [quote["calls"] for quote in quotes[:4]] == [1, 1, 1, 15]
    assert [quote["cost"] > 0 for quote in quotes] == [True] * 5 + [False] * 3
    assert "agent.py" in quotes[0]["effects"] and "agent.py" in quotes[5]["effects"]


def test_without_consent_nothing_is_spent_or_forgotten(program, provider, monkeypatch):
    tm.why("run", 2, FACT, expect="eu-west-1", samples=1, yes=True)
    provider.requests.clear()
    monkeypatch.setenv("MARK", os.path.abspath("started"))
    before = files_here()
    for operation, request in [*SPENDING, (rerun, rerun.RerunRequest(record="run", live_tools=True))]:
        plan, asked = operation.plan(request), []
        with pytest.raises(tm.TimeMachineError, match="declined"):
            operation.run(plan, Callbacks(consent=lambda quote, asked=asked: bool(asked.append(quote))))
        assert asked == [plan.quote]
        with pytest.raises(tm.TimeMachineError, match=r"nobody agreed .* yes=True"):
            operation.run(operation.plan(request), Callbacks())
    assert (provider.requests, files_here()) == ([], before)


def test_no_operation_touches_the_terminal(program, capfd, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("unread"))
    reading, writing = os.pipe()
    os.write(writing, b"unread")
    os.close(writing)
    own_stdin = os.dup(0)
    os.dup2(reading, 0)
    capfd.readouterr()
    notices, progress = [], []
    try:
        callbacks = Callbacks(consent=lambda _: True, notice=notices.append, progress=progress.append)
        results = [
            operation.run(operation.plan(request), callbacks).to_dict() for operation, request in EVERY
        ]
        assert (os.read(0, 100), sys.stdin.read()) == (b"unread", "unread")
    finally:
        os.dup2(own_stdin, 0)
        os.close(own_stdin)
        os.close(reading)
    assert capfd.readouterr() == ("", "")
    assert [result["live_steps"] for result in results[:2]] == [1, 1] and results[5]["matched"]
    assert [result["outcome"] for result in results[3:5]] == ["cause", "cause"]
    assert "tools run for real" in notices[0] and (15, 15) in [(told.done, told.total) for told in progress]


def test_a_plan_runs_only_once(provider):
    record_eviction(provider)
    for operation, request in SPENDING[1], SPENDING[3]:
        plan = operation.plan(request)
        operation.run(plan, Callbacks(consent=True))
        with pytest.raises(tm.TimeMachineError, match="run already"):
            operation.run(plan, Callbacks(consent=True))
    assert len(provider.requests) == 16


def test_trust_is_asked_for_once(program):
    path = tm.load("run").path / "metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"signature": "theirs"}))
    request, asked = fork.ForkRequest(**STEP), []
    with pytest.raises(tm.TimeMachineError, match="pass trust=True"):
        fork.plan(request)
    assert "pass --trust" in timemachine("fork", "run", "--step", 2).stderr
    fork.run(fork.plan(request, lambda what: not asked.append(what)), Callbacks(consent=True))
    assert len(asked) == 1 and "agent.py" in asked[0]


def test_samplers_of_several_steps_share_one_consent_and_one_cap(provider):
    record_eviction(provider)
    scheduler, asked = Scheduler(Budget(max_calls=5), None), []
    requests = [replace(SPENDING[4][1], step=step) for step in (1, 2)]
    first, second = (StepSampler(scheduler, request.draft(), request, None) for request in requests)
    with scheduler.running(Quote(what="both"), Callbacks(consent=lambda quote: not asked.append(quote))):
        assert first.sample([first.request_with()], 3) == [(3, 3)]
        with pytest.raises(Exception, match="limit of 5 calls"):
            second.sample([second.request_with()], 3)
    assert (len(asked), len(provider.requests)) == (1, 5)


def test_the_fact_and_the_good_run_may_be_arguments(provider):
    record_eviction(provider)
    good = record_steps(provider, [*told(f"{FACT}."), QUESTION], name="good")
    assert as_json("why", "run", FACT, "--step", 2) == as_json("why", "run", "--fact", FACT, "--step", 2)
    check = ("--step", 2, "--against-step", 1, "--expect", "eu-west-1", "--samples", 5, "--yes")
    assert as_json("blame", "run", "good", *check)["against"] == good.id
    assert "given twice" in timemachine("blame", "run", "good", "--against", "good", *check).stderr
    assert "the fact is missing" in timemachine("why", "run", "--step", 2).stderr
