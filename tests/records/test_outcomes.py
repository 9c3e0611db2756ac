"""How well a run did its task: stored, shown, chosen by, and set by a user."""

import sys
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.records.format.outcome import Outcome
from tests.support import replies, sdks
from tests.support.logs import chat as conversation
from tests.support.logs import shell, write_json
from tests.support.provider import whole
from tests.support.records import as_json, record_requests, timemachine, whole_session, write_script
from tests.support.server import refusal


def run_named(name, **parts):
    run = record_requests([conversation(1)], name=name)
    tm.outcome(run, **parts)
    return run


def test_the_command_sets_a_part_at_a_time_shows_and_clears():
    run = run_named("run")
    assert as_json("outcome", "run") == {"id": run.id, "outcome": None}
    assert "failed (score 0.25)" in timemachine("outcome", "run", "failed", "--score", 0.25).stdout
    expected = {"passed": False, "score": 0.25, "label": "timeout"}
    assert as_json("outcome", "run", "--label", "timeout")["outcome"] == expected
    assert as_json("sessions")[0]["outcome"] == as_json("show", "run")["outcome"] == expected
    assert (tm.load("run").outcome, tm.load("run").status) == (Outcome(**expected), "completed")
    for text in (timemachine("show", "run").stdout, shell(tm.load("run"), "info")):
        assert "failed (score 0.25, timeout)" in text
    assert tm.outcome("run", label="retried", clear=True) == Outcome(label="retried")
    assert as_json("outcome", "run", "--clear")["outcome"] is None
    assert as_json("delete", "run") == {"deleted": [run.id]}


@pytest.mark.parametrize(
    "parts", [{"passed": "no"}, {"passed": 0.5}, {"score": float("nan")}, {"score": "1"}, {"label": " "}]
)
def test_a_malformed_outcome_is_refused(parts):
    run_named("run", passed=True)
    with pytest.raises(tm.TimeMachineError):
        tm.outcome("run", **parts)
    assert tm.load("run").outcome == Outcome(passed=True)


def test_a_file_must_be_stored_first():
    path = write_json("run.json", conversation(1))
    for record in (path, str(path), tm.load(path)):
        with pytest.raises(tm.TimeMachineError, match="timemachine load"):
            tm.outcome(record, passed=True)


def test_records_are_chosen_by_verdict_or_label():
    run_named("good", passed=True, label="failed")
    run_named("bad", passed=False, label="Timeout")
    run_named("scored", score=0.5)
    run_named("bare")

    def chosen(*words):
        return {row.name for row in tm.sessions(outcome=words)}

    assert (chosen("passed"), chosen("failed"), chosen("timeout")) == ({"good"}, {"bad"}, {"bad"})
    assert chosen("unknown", "passed") == {"scored", "bare", "good"}
    assert "Outcomes: 1 passed, 1 failed, 2 unknown." in timemachine("sessions").stdout
    report = as_json("profile", "--all", "--outcome", "failed", "-j", 1)
    assert [row["name"] for row in report["results"][0]["rows"]] == ["bad"]
    assert "add --all" in timemachine("profile", "bad", "--outcome", "failed").stderr


def test_an_agent_judges_its_own_run_and_a_rerun_changes_nothing(chat):
    def agent(score):
        chat()
        return tm.outcome(passed=True, score=score, label=f"key {sdks.KEY}")

    assert agent(0).score == 0 and tm.sessions() == []
    with tm.record() as run:
        agent(1)
    outcome = whole_session(run).outcome
    assert (outcome.passed, outcome.score, outcome.label[:12]) == (True, 1, "key [masked:")
    with tm.rerun(run.id):
        agent(2)
        tm.outcome(run.id, passed=False)
    assert tm.load(run.id).outcome == outcome


def test_a_fork_has_its_own_outcome(provider):
    program = """
        import openai, context_time_machine as tm
        messages = [{"role": "user", "content": "Hi"}]
        tm.outcome(label=openai.OpenAI().chat.completions.create(model="m", messages=messages).id)
        """
    write_script(Path("agent.py"), program)
    provider.queue(*(whole(replies.body("chat") | {"id": id}) for id in ("first", "second")))
    assert timemachine("record", "--name", "run", "--", sys.executable, "agent.py").returncode == 0
    assert timemachine("rerun", "run").returncode == 0
    assert timemachine("fork", "run", "--step", 1).returncode == 0
    assert [row.outcome.label for row in tm.sessions()] == ["second", "first"]


def test_an_outcome_set_from_outside_outlasts_the_writer(chat):
    with tm.record() as run:
        chat()
        assert timemachine("outcome", run.id, "failed").returncode == 0
        chat()
    assert tm.load(run.id).outcome == Outcome(passed=False)


def test_a_damaged_outcome_is_unknown_and_the_record_opens():
    run = run_named("run", passed=True)
    (run.path / "given-outcome.json").write_text('{"passed": tr')
    assert (tm.load("run").outcome, tm.load("run").turn_count) == (None, 1)


def test_the_server_sets_lists_and_filters(serve):
    run_named("good", passed=True)
    run = run_named("bad")
    server, path = serve(), f"/api/session/{run.id}/outcome"
    outcome = {"passed": False, "score": 0, "label": None}
    assert server.owner.put(path, json=outcome).json() == {"session_id": run.id, "outcome": outcome}
    assert refusal(server.owner.put(path, json={"pased": True}))[0] == 400
    assert [row["outcome"] for row in server.get("/api/sessions", outcome="failed")["sessions"]] == [outcome]
    assert server.owner.put(path, json={}).json()["outcome"] is None


def test_it_survives_export_and_load():
    run_named("run", passed=False, label="for ACCT-7")
    path = tm.export("run", "run.json")
    (stored,) = tm.SessionLoader().store(path, dir="other")
    assert tm.load(stored.path).outcome == tm.load(path).outcome == Outcome(passed=False, label="for ACCT-7")


def test_an_export_brings_its_outcome_to_a_record_that_has_none():
    run = run_named("run")
    tm.SessionLoader().store(tm.export("run", "before.json"), dir="other")
    tm.outcome(run, passed=True)
    (stored,) = tm.SessionLoader().store(tm.export("run", "after.json"), dir="other")
    assert (stored.id, tm.load(stored.path).outcome) == (run.id, Outcome(passed=True))


def test_an_export_masks_a_label():
    run_named("run", label="for ACCT-7")
    assert "ACCT" not in tm.export("run", "run.json", redact=[r"ACCT-\d+"]).read_text()


def test_tau_bench_lists_its_failures_and_a_users_outcome_outlasts_a_load(public_data):
    first, *_ = tm.SessionLoader().store(public_data / "tau_bench")
    assert [len(tm.sessions(outcome=word)) for word in ("failed", "passed")] == [69, 31]
    tm.outcome(first, clear=True)
    again, *_ = tm.SessionLoader().store(public_data / "tau_bench")
    assert (again.id, again.is_new, again.outcome) == (first.id, False, None)
