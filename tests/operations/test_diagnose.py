import json
import sys

import pytest

import context_time_machine as tm
from context_time_machine.common import command_lines
from context_time_machine.operations.diagnose import DiagnoseRequest, plan, run
from context_time_machine.operations.jobs import OperationJob
from context_time_machine.replay.callbacks import Callbacks
from tests.operations.test_cancelling import ended
from tests.support import replies
from tests.support.judges import JUDGE, judge_with
from tests.support.logs import write_json
from tests.support.provider import failure, whole
from tests.support.records import timemachine
from tests.support.shop import pasted, shop_run
from tests.support.stories import FACT, WRONG, record_eviction

PROPOSAL = {"step": 2, "reason": "The region is wrong.", "quotes": [WRONG], "check": {"expect": "eu-west-1"}}
CHECK = {"expect": "eu-west-1", "direct": True}


@pytest.fixture
def asked(provider):
    """Records `run`, which loses a fact by step 2. The list holds the judge's requests."""
    record_eviction(provider)
    return judge_with(provider, PROPOSAL)


def test_one_consent_and_one_budget_cover_the_judge_and_the_experiments(provider, asked):
    planned, quotes = plan(DiagnoseRequest.from_keywords(record="run", judge=JUDGE, **CHECK)), []
    assert provider.requests == [] and JUDGE in planned.quote.where and ", and then " in planned.quote.what
    found = run(planned, Callbacks(consent=lambda quote: not quotes.append(quote)))
    assert (quotes, len(asked), found.calls) == ([planned.quote], 1, len(provider.requests))
    assert (found.level, found.outcome, found.decisive_step) == (4, "cause", 2)
    assert [FACT in culprit.content for culprit in found.culprits] == [True]
    assert json.loads(json.dumps(found.to_dict()))["reading"]["answered"] == 1
    with pytest.raises(tm.TimeMachineError, match="run already"):
        run(planned, Callbacks(consent=True))


def test_a_cap_stops_it_at_the_level_reached_and_the_next_command_resumes(provider, asked):
    found = tm.diagnose("run", judge=JUDGE, **CHECK, max_calls=1, yes=True)
    assert (found.level, found.outcome, found.error, len(provider.requests)) == (3, "stopped", None, 1)
    assert "--max-calls" in found.stopped and (found.decisive_step, found.culprits) == (None, [])
    assert found.suspects[0].kind == "judge"
    resumed = json.loads(pasted(found.next_command.replace("calls 1", "calls 200"), "--json").stdout)
    assert (resumed["decisive_step"], len(asked)) == (2, 1)


def test_the_judges_check_is_offered_and_never_run(provider, asked):
    found = tm.diagnose("run", judge=JUDGE, yes=True)
    assert (found.level, found.outcome, found.decisive_step, found.proof) == (3, "suspects", None, None)
    assert len(provider.requests) == 1 and "--yes" not in found.next_command
    assert found.next_command == f"timemachine blame {found.id} --step 2 --expect eu-west-1"
    assert FACT in pasted(found.next_command, "--yes").stdout


@pytest.mark.parametrize(("answer", "said"), [("", "nobody agreed"), ("n\n", "declined")])
@pytest.mark.parametrize("flags", [("--judge", JUDGE), ("--expect", "eu-west-1")])
def test_without_consent_the_offline_findings_are_still_shown(provider, asked, flags, answer, said):
    result = timemachine("diagnose", "run", *flags, "--json", input=answer)
    found = json.loads(result.stdout)
    assert (result.returncode, provider.requests, result.stderr.count("Go on?")) == (2, [], 1)
    assert said in result.stderr and said in found["stopped"] and found["level"] == 1
    assert found["suspects"] == tm.diagnose("run").to_dict()["suspects"]
    assert found["next_command"].endswith("--yes") and " ".join(flags) in found["next_command"]


def test_in_python_the_refusal_carries_the_report(provider, asked):
    with pytest.raises(tm.TimeMachineError, match="pass yes=True") as raised:
        tm.diagnose("run", **CHECK)
    assert (raised.value.report.level, raised.value.report.calls, provider.requests) == (1, 0, [])


def test_an_experiment_that_cannot_run_says_why_and_keeps_the_suspects(provider):
    write_json("bad.json", shop_run("A-2002"))
    found = tm.diagnose("bad.json", against=shop_run(), verify="true", yes=True)
    assert (found.level, found.outcome, found.suspects[0].step) == (2, "stopped", 2)
    assert "--verify" in found.error and " show " in found.next_command
    result = timemachine("diagnose", "bad.json", "--verify", "true", "--yes")
    assert (result.returncode, provider.requests) == (2, []) and "Level 1 of 4" in result.stdout


def test_a_log_that_names_no_model_is_proved_once_it_is_given_one(provider):
    def careful_unless_told_of_two(request):
        order = "A-2002" if "I have orders" in request.raw.decode() else "A-1001"
        return whole(replies.body("chat", "", [("c9", "cancel_order", {"order_id": order})]))

    provider.model = careful_unless_told_of_two
    runs = {
        "record": write_json("bad.json", shop_run("A-2002")),
        "against": write_json("good.json", shop_run()),
    }
    offline = tm.diagnose(**runs)
    assert "--model NAME --prove" in offline.advice and pasted(offline.next_command).returncode == 0
    found = tm.diagnose(**runs, model="gpt-4o", base_url=f"{provider.url}/v1", yes=True)
    assert (found.decisive_step, {request.json["model"] for request in provider.requests}) == (2, {"gpt-4o"})
    assert "--model gpt-4o" in found.next_command and pasted(found.next_command).returncode == 0


def test_a_recorded_run_keeps_its_own_model(asked):
    with pytest.raises(tm.TimeMachineError, match="another model"):
        tm.diagnose("run", model="gpt-4o-mini", **CHECK, yes=True)


def test_an_agent_is_not_silently_ignored(asked):
    with pytest.raises(tm.TimeMachineError, match="no check"):
        tm.diagnose("run", agent="main")
    with pytest.raises(tm.TimeMachineError, match="no agent 'other'"):
        tm.diagnose("run", agent="other", **CHECK)


def test_blame_points_to_diagnose_at_a_step_whose_control_passes(asked):
    result = timemachine("blame", "run", "--step", "1", "--expect", "eu-west-1", "--yes")
    assert "nothing to blame" in result.stdout and "`diagnose` finds it" in result.stdout


def test_the_judge_still_reads_when_no_experiment_can_run(provider, asked):
    found = tm.diagnose("run", judge=JUDGE, verify="true", direct=True, yes=True)
    assert (found.level, found.outcome, len(provider.requests)) == (3, "stopped", 1)
    assert found.stopped.startswith("No experiment could run: --verify")


def test_a_server_that_refuses_ends_with_status_1_and_no_level_4(provider, asked):
    provider.model = lambda _: failure(401, "bad key")
    result = timemachine("diagnose", "run", "--expect", "eu-west-1", "--direct", "--yes")
    assert result.returncode == 1 and "bad key" in result.stdout and "Level 1 of 4" in result.stdout


def test_the_next_command_keeps_every_option_and_no_secret(program, provider):
    flags = ["--expect", "eu-west-1", "--max-steps", "3", "--setup", "echo a b", "--max-cost", "2"]
    header, command = ("--header", "Authorization: Bearer hunter2"), ("--", sys.executable, "agent.py")
    found = json.loads(timemachine("diagnose", "run", *flags, *header, "--json", *command).stdout)
    words = command_lines.split(found["next_command"])
    assert set(flags) < set(words) and tuple(words[-3:]) == command and provider.requests == []
    assert "hunter2" not in json.dumps(found) and "lacks the header Authorization" in " ".join(found["notes"])


def test_ctrl_c_keeps_what_the_judge_found_and_what_was_spent(provider, asked):
    def interrupt(progress):
        if asked and len(provider.requests) > 1:
            raise KeyboardInterrupt

    planned = plan(DiagnoseRequest.from_keywords(record="run", judge=JUDGE, concurrency=1, **CHECK))
    with pytest.raises(KeyboardInterrupt):
        run(planned, Callbacks(consent=True, progress=interrupt))
    found = planned.partial_result
    assert (found.level, found.outcome, found.calls) == (3, "stopped", len(provider.requests))
    assert found.suspects[0].kind == "judge" and "--yes" in found.next_command


def test_a_job_runs_it(provider, asked):
    report = ended(OperationJob(DiagnoseRequest.from_keywords(record="run", judge=JUDGE, **CHECK)))
    assert (report.state, report.result.decisive_step, report.result.level) == ("done", 2, 4), report
