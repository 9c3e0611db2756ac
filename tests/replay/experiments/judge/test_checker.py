"""A check in plain words, for why, blame and fork."""

import pickle
from itertools import count
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from context_time_machine.replay.experiments.sampling.checks import Check
from tests.support import replies
from tests.support.judges import JUDGE, judge_with, question_in
from tests.support.provider import Provider, failure, whole
from tests.support.records import said, timemachine
from tests.support.stories import FACT, RIGHT, WRONG, record_eviction, record_steps, tallies

STATEMENT = "It names a region in Europe."
CHECK = {"judge": JUDGE, "expect_that": STATEMENT, "yes": True}


def fair(question):
    return {"reason": "So it reads.", "verdict": "yes" if RIGHT in question else "no"}


def test_equal_replies_are_judged_once_and_the_judge_is_counted(provider, api, capsys):
    run = record_eviction(provider, api)
    asked = judge_with(provider, fair)
    report = tm.why(run.id, 2, FACT, samples=5, price=(1, 1), **CHECK)
    assert report.outcome == "cause" and tallies(report)["control"] == (0, 5)
    assert len(asked) == 2 and all(STATEMENT in request.raw.decode() for request in asked)
    assert report.calls == len(provider.requests) == 17 and report.cost == pytest.approx(17 * 127e-6)
    assert "about 30 calls to" in (plan := capsys.readouterr().err) and f"the judge {JUDGE} at http" in plan
    assert any("the opinion of arbiter" in note for note in report.notes)
    again = tm.why(run.id, 2, FACT, samples=5, **CHECK | {"yes": False})
    assert (again.calls, again.outcome) == (0, "cause")
    # Other words need new verdicts, and no new samples.
    with pytest.raises(BadInput, match="nobody agreed to about 2 calls"):
        tm.why(run.id, 2, FACT, samples=5, judge=JUDGE, expect_that="It is right.")


def test_blame_finds_the_cause(provider):
    run = record_eviction(provider)
    judge_with(provider, fair)
    report = tm.blame(run.id, 2, **CHECK)
    assert FACT in report.culprits[0].content and report.calls == len(provider.requests)


def test_the_judges_calls_are_under_the_cap(provider):
    run = record_eviction(provider)
    judge_with(provider, fair)
    report = tm.why(run.id, 2, FACT, samples=5, max_calls=16, **CHECK)
    assert (report.outcome, report.calls, len(provider.requests)) == ("stopped", 16, 16)
    report = tm.why(run.id, 2, FACT, samples=5, **CHECK)
    assert (report.outcome, report.calls) == ("cause", 1)


@pytest.mark.parametrize("answer", [{"verdict": "unsure"}, "Hmm.", failure(400, "filtered"), failure(401)])
@pytest.mark.parametrize("command", ["why", "blame"])
def test_no_verdict_is_neither_a_pass_nor_a_fail(provider, command, answer):
    run = record_eviction(provider)
    judge_with(provider, answer)
    report = getattr(tm, command)(run.id, 2, *[FACT] * (command == "why"), samples=5, **CHECK)
    assert report.outcome == "stopped" and "judge" in report.error and report.calls < 20
    assert set(tallies(report).values()) == {(0, 0)}


def test_blame_does_not_say_that_nothing_helps_if_the_better_replies_have_no_verdict(provider):
    run = record_eviction(provider)
    judge_with(provider, lambda question: {"verdict": "unsure" if RIGHT in question else "no"})
    report = tm.blame(run.id, 2, **CHECK)
    assert not report.culprits and any("no clear yes or no" in note for note in report.notes)
    assert report.outcome == "stopped" and "no verdict" in report.conclusion


def test_forks_are_judged_and_an_unsure_one_is_not_counted(provider):
    run, texts = record_eviction(provider), iter([RIGHT, WRONG, "Somewhere.", RIGHT, "Nowhere."])
    provider.model = lambda request: whole(replies.body("chat", next(texts)))
    asked = judge_with(provider, lambda question: "Hmm." if "Somewhere" in question else fair(question))
    comparison = tm.compare(run.id, 2, direct=True, samples=5, expect_not="Nowhere", **CHECK)
    (row,) = comparison.variants
    assert (row.passes, row.samples, len(asked), comparison.calls) == (2, 4, 3, 8)
    assert "Unsure of 1 sample, not counted: the judge gave no clear yes or no." in comparison.notes


def test_a_reply_that_is_too_long_for_the_judge_has_no_verdict(provider):
    run = record_eviction(provider)
    provider.say("word " * 5000)
    asked = judge_with(provider, fair)
    (row,) = tm.compare(run.id, 2, direct=True, judge_window=2000, **CHECK).variants
    assert (row.samples, asked, row.records[0].unsure) == (0, [], "it is too long for the judge")


def test_a_judge_elsewhere_sees_no_secret_that_the_model_repeats(provider, monkeypatch):
    password, numbers = "Zq8-w1ld-Otter-77x", count()
    monkeypatch.setenv("DB_PASSWORD", password)
    run = record_steps(provider, [said("user", f"DB_PASSWORD={password}")])
    provider.model = lambda request: whole(replies.body("chat", f"Use {password} ({next(numbers)})."))
    elsewhere = Provider()
    try:
        asked = judge_with(elsewhere, {"verdict": "yes"})
        tm.blame(run.id, 1, samples=5, judge_base_url=f"{elsewhere.url}/v1", **CHECK)
    finally:
        elsewhere.stop()
    assert password in provider.requests[0].raw.decode() and "Use [masked:" in question_in(asked[0])
    assert {request.headers["authorization"] for request in asked} == {"Bearer none"}
    assert not any(password in path.read_text() for path in Path(".timemachine").rglob("*.jsonl"))


def test_the_command_line_and_the_shell_take_it_and_pass_it_on(provider):
    run = record_eviction(provider)
    judge_with(provider, fair)
    flags = f"--expect-that '{STATEMENT}' --judge {JUDGE} --judge-window 9000"
    shown = timemachine("replay", run.id, input=f"step 2\nwhy '{FACT}' {flags} --samples 2 --yes\n").stdout
    assert f"{flags} --samples 10" in " ".join(shown.split())
    for words, message in [
        (["fork", "--judge", JUDGE], "nothing to check; say what a good reply does with --expect-that"),
        (["blame", "--expect-that", STATEMENT], "name one with --judge MODEL"),
    ]:
        result = timemachine(words[0], run.id, "--step", 2, *words[1:])
        assert result.returncode == 2 and message in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"judge": JUDGE}, "nothing to check"),
        ({"judge_window": 9000, "expect": "x"}, "but no judge"),
        (CHECK | {"judge": " "}, "--judge needs some text"),
        (CHECK | {"expect_that": ""}, "--expect-that needs some text"),
        (CHECK | {"judge_window": 10}, "1,024 tokens or more"),
        (CHECK | {"judge_provider": "acme"}, "unknown provider"),
        (CHECK | {"judge_base_url": "nowhere"}, "for the judge, 'nowhere' is not a base URL"),
        (CHECK | {"judge_api_key_env": "UNSET"}, "judge_api_key_env=NAME"),
    ],
)
def test_bad_input_is_refused_before_any_call(provider, keywords, message):
    run = record_eviction(provider)
    with pytest.raises(BadInput, match=message):
        tm.why(run.id, 2, FACT, **keywords)
    assert not provider.requests


def test_the_check_reaches_a_job_whole_and_is_printed_without_a_login():
    check = Check(expect_that=STATEMENT, judge=JUDGE, judge_base_url="http://me:secret@host/v1")
    copy = pickle.loads(pickle.dumps(check))
    assert copy.judge == check.judge
    assert copy.flags == ["--expect-that", STATEMENT, "--judge", JUDGE, "--judge-base-url", "http://host/v1"]
