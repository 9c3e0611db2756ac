"""Consent, limits, errors and resuming."""

import signal
import subprocess
import threading
import time
from email.utils import formatdate

import pytest

import context_time_machine as tm
from tests.support import replies
from tests.support.provider import DISCONNECT, failure, streamed, whole
from tests.support.records import TIMEMACHINE, as_json, timemachine
from tests.support.stories import FACT, Model, record_eviction, tallies

WHY = ["why", "run", "--step", "2", "--fact", FACT, "--expect", "eu-west-1", "--samples", "5"]
CLEAN = {"control": (0, 5), "restored": (5, 5), "moved": (5, 5)}


def why(**options):
    return tm.why("run", 2, FACT, **{"expect": "eu-west-1", "yes": True, "samples": 5} | options)


@pytest.mark.parametrize(("answer", "calls"), [("y\n", 15), ("n\n", 0), ("\n", 0), ("", 0)])
def test_it_shows_its_plan_and_asks(provider, answer, calls):
    record_eviction(provider)
    result = timemachine(*WHY, "--json", input=answer)
    assert "15 calls to gpt-4o" in result.stderr and "Estimated cost: $0.0" in result.stderr
    assert (result.returncode, len(provider.requests)) == (0 if calls else 2, calls)


def test_a_program_or_a_piped_shell_must_say_yes(provider):
    record_eviction(provider)
    with pytest.raises(tm.TimeMachineError, match="yes=True"):
        why(yes=False)
    shown = timemachine("replay", input=f"why {FACT} --step 2 --expect eu\ny\n").stdout
    assert "pass --yes" in shown and provider.requests == []


def test_max_calls_counts_retries_and_keeps_the_experiments_level(provider):
    record_eviction(provider)
    provider.queue(failure(429))
    report = why(max_calls=7, concurrency=1)
    assert (len(provider.requests), report.outcome, report.error) == (7, "stopped", None)
    assert [each.samples for each in report.experiments] == [2, 2, 2]
    assert (tallies(why()), len(provider.requests)) == (CLEAN, 16)


def test_max_cost_is_never_passed(provider):
    record_eviction(provider)
    # A call costs $0.0712, and must have room for a reply of 16 tokens.
    report = why(price=(10, 10_000), max_cost=1)
    assert report.cost == pytest.approx(0.0712 * len(provider.requests)) and 0.8 < report.cost <= 1
    assert "--max-cost" in report.conclusion
    report = why(price=(1000, 1000), max_cost=0.01, fresh=True)
    assert report.calls == 0 and "without --fresh" in report.conclusion


def test_max_cost_needs_a_price(provider):
    record_eviction(provider, "anthropic")
    with pytest.raises(tm.TimeMachineError, match="give --price"):
        why(max_cost=1)
    assert why().cost is None


@pytest.mark.parametrize("width", [1, 3])
def test_concurrency_is_bounded_and_used(provider, width):
    record_eviction(provider)
    together, model, under_way, counts = threading.Barrier(width), Model(), [], []

    def slowly(request):
        under_way.append(request)
        counts.append(len(under_way))
        together.wait(20)
        under_way.pop()
        return model(request)

    provider.model = slowly
    assert (tallies(why(concurrency=width)), max(counts)) == (CLEAN, width)


def test_errors_are_tried_again_and_never_fail_a_check(api, provider):
    record_eviction(provider, api, stream=True)
    chunks = replies.sse(api, replies.body(api, "To eu-west-1."))
    broken = [
        failure(500),
        failure(429),
        streamed([*chunks[:2], DISCONNECT]),
        streamed(chunks[:3]),
        whole({"error": "x"}),
    ]
    provider.queue(*(each for response in broken for each in (response, Model())))
    report = why(concurrency=1)
    assert tallies(report) == CLEAN and sum(each.errors for each in report.experiments) == 5


@pytest.mark.parametrize("as_date", [False, True])
def test_every_call_waits_as_long_as_the_server_asks(provider, as_date):
    record_eviction(provider)
    model, times = Model(), []

    def limited(request):
        times.append(time.time())
        wait = formatdate(int(times[0]) + 2, usegmt=True) if as_date else "1"
        return model(request) if len(times) > 1 else whole({}, status=429, headers={"retry-after": wait})

    provider.model = limited
    assert tallies(why(concurrency=1)) == CLEAN and times[1] >= times[0] + 0.99


@pytest.mark.parametrize(
    ("response", "words", "calls"),
    [
        (failure(401, "bad key sk-test-0123456789abcdefKEY"), "HTTP 401: bad key [masked", 1),
        (failure(429, "You exceeded your current quota"), "quota", 1),
        (failure(429, **{"retry-after-ms": "3600000"}), "wait 3,600 seconds", 1),
        (failure(400, "unknown parameter"), "unknown parameter", 3),
        (failure(503, "down"), "down", 6),
    ],
)
def test_a_server_that_only_fails_gives_no_result(provider, response, words, calls):
    record_eviction(provider)
    provider.model = lambda request: response
    result = timemachine(*WHY, "--yes", "--concurrency", 1)
    assert result.returncode == 1 and words in result.stdout and "Nothing helps" not in result.stdout
    assert "0/0" in result.stdout and len(provider.requests) == calls


def test_one_experiment_that_is_refused_does_not_stop_the_others(provider):
    record_eviction(provider)
    provider.model = lambda request: failure(400, "no") if b"Reminder" in request.raw else Model()(request)
    report = why()
    assert tallies(report) == CLEAN | {"moved": (0, 0)}
    assert (report.outcome, report.experiments[2].error) == ("cause", "HTTP 400: no")


@pytest.mark.parametrize(("how", "paid_twice"), [(signal.SIGINT, 0), (signal.SIGKILL, 1)])
def test_an_interrupted_experiment_resumes(provider, how, paid_twice):
    record_eviction(provider)
    model, reached, gate = Model(), threading.Event(), provider.gate()

    def held(request):
        reached.set()
        gate.wait(20)
        return model(request)

    provider.queue(*[model] * 6, held)
    with subprocess.Popen(
        [*TIMEMACHINE, *WHY, "--yes", "--concurrency", "1"],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert reached.wait(60)
        process.send_signal(how)
        assert any("waiting for 1 call" in line for line in process.stderr) == (how == signal.SIGINT)
        gate.set()
        process.stderr.read()
    assert process.returncode == (130 if how == signal.SIGINT else -how)
    report = as_json(*WHY, "--yes")
    assert (report["outcome"], report["reused"]) == ("cause", 7 - paid_twice)
    assert len(provider.requests) == 15 + paid_twice


def test_kept_replies_serve_another_check_and_more_samples_until_fresh(provider):
    record_eviction(provider)
    why()
    assert tallies(why(expect="us-east", yes=False))["control"] == (5, 5)
    assert [why(**each).calls for each in ({"samples": 6}, {"fresh": True}, {}, {"model": "o3"})] == [
        3,
        15,
        0,
        15,
    ]


def test_a_damaged_line_loses_only_its_own_reply(provider, tmp_path):
    record_eviction(provider)
    why()
    (ledger,) = (tmp_path / ".timemachine/experiments").glob("*.jsonl")
    assert ledger.stat().st_mode & 0o077 == 0
    ledger.write_bytes(b'[1]\n{"key": {}, "entry": {}}\n\xff\n' + ledger.read_bytes()[:-20])
    assert [why().calls, why().calls] == [1, 0]


def test_another_users_replies_are_not_believed(provider, tmp_path, monkeypatch):
    record_eviction(provider)
    why()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other"))
    assert why().reused == 0


@pytest.mark.parametrize("command", [["delete", "run"], ["clear", "--yes"]])
def test_replies_go_with_their_record(provider, tmp_path, command):
    record_eviction(provider)
    why()
    if command[0] == "clear":
        file = tm.load([{"role": "user", "content": "Hi"}], model="gpt-4o")
        assert tm.why(file, 1, FACT, expect="x", yes=True).calls
    assert timemachine(*command).returncode == 0
    assert not list((tmp_path / ".timemachine").rglob("*.jsonl"))
