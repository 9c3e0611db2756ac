import io
import json
import os
import shlex
import sys

import pytest

import context_time_machine as tm
from context_time_machine.demo.agent import DECISION
from tests.support.fleet import amend, assert_refused, run_of
from tests.support.logs import chat, shell, write_json
from tests.support.records import as_json, timemachine
from tests.support.shop import pasted, shop_run


@pytest.fixture
def logs():
    write_json("bad run.json", {"model": "gpt-4o", "messages": shop_run("A-2002")})
    write_json("good's run.json", shop_run())
    return "bad run.json", "good's run.json"


def last_command(result):
    label, command = result.stdout.splitlines()[-1].split(" ", 1)
    assert label == "Next:"
    return command


def test_the_demo_is_proved_by_pasting_each_next_command(demo):
    offline = timemachine("diagnose", "demo-bad", "--against", "demo-good")
    assert (offline.returncode, offline.stderr) == (0, "") and "cause" not in offline.stdout.lower()
    assert "Level 2 of 4" in offline.stdout and "1. Step 39: " in offline.stdout
    proved = pasted(last_command(offline), input="y\n")
    assert proved.returncode == 0 and proved.stderr.count("Plan: ") == 1, proved.stderr
    assert "Level 4 of 4" in proved.stdout and f'"{DECISION}"' in proved.stdout.partition("Cause: ")[2]
    assert len(proved.stdout.splitlines()) <= 23
    assert "fork    request_approval(" in pasted(last_command(proved)).stdout
    found = as_json("diagnose", "demo-bad", "--against", "demo-good", "--yes")
    assert (found["level"], found["outcome"], found["decisive_step"]) == (4, "cause", 39)
    assert [culprit["content"] for culprit in found["culprits"]] == [DECISION]


def test_offline_it_has_the_promised_keys_and_proves_nothing(logs, provider):
    found = as_json("diagnose", logs[0], "--against", logs[1])
    assert found.keys() >= {"outcome", "conclusion", "level", "next_command", "notes"}
    assert found["suspects"][0].keys() >= {"step", "agent", "kind", "summary", "evidence"}
    assert (found["suspects"][0]["step"], found["level"], found["outcome"]) == (2, 2, "suspects")
    assert (found["decisive_step"], found["culprits"], found["calls"], found["cost"]) == (None, [], 0, 0)
    assert found["next_command"].endswith("--prove") and provider.requests == []
    assert json.loads(json.dumps(tm.diagnose(logs[0], against=logs[1]).to_dict())) == found


def test_the_command_that_follows_a_comparison_asks_before_it_spends(demo):
    offline = timemachine("diagnose", "demo-bad", "--against", "demo-good")
    words = shlex.split(last_command(offline))[1:]
    declined = timemachine(*words, input="n\n")
    assert declined.returncode == 2 and "Go on?" in declined.stderr and "Level 2 of 4" in declined.stdout
    with pytest.raises(tm.TimeMachineError, match="pass yes=True"):
        tm.diagnose("demo-bad", against="demo-good", prove=True)


def test_a_clean_run_says_so_and_yes_alone_sends_nothing(provider):
    write_json("run.json", chat(3))
    result = timemachine("diagnose", "run.json", "--yes")
    assert (result.returncode, result.stderr, provider.requests) == (0, "", [])
    assert "\nNothing stands out.\n" in result.stdout and "Nothing was sent" in result.stdout
    assert pasted(last_command(result)).returncode == 0


def test_against_takes_one_or_several_of_whatever_load_takes(logs):
    bad, good = logs
    other = [*shop_run(), {"role": "user", "content": "Thanks."}, {"role": "assistant", "content": "Bye."}]
    ones = [good, tm.load(good), shop_run(), {"messages": shop_run()}, io.StringIO(json.dumps(shop_run()))]
    for one in ones:
        found = tm.diagnose(tm.load(bad), against=one)
        assert (len(found.against), found.suspects[0].step) == (1, 2)
    for several in ([good, other], (tm.load(good), other), iter([shop_run(), other]), [good, good, other]):
        assert len(tm.diagnose(bad, against=several).against) == 2
    assert tm.diagnose(io.StringIO(json.dumps(other))).steps == 4
    with pytest.raises(TypeError, match="colour"):
        tm.diagnose(bad, colour="red")


def test_the_next_command_works_from_another_folder_and_store(tmp_path, logs):
    write_json("-failed $run.json", shop_run(fails=True))
    os.mkdir("elsewhere")
    by_path = pasted(last_command(timemachine("diagnose", "./-failed $run.json")), cwd="elsewhere")
    timemachine("load", "./-failed $run.json", "--name", "my run", "--dir", "my store")
    stored = pasted(last_command(timemachine("--dir", "my store", "diagnose", "my run")))
    assert (by_path.returncode, stored.returncode) == (0, 0) and "cancel_order" in stored.stdout


def test_a_run_that_no_path_opens_is_first_stored():
    write_json("runs.json", [{"messages": shop_run(fails=True)}, {"messages": chat(2)}])
    assert_refused(timemachine("diagnose", "runs.json"), "holds 2 runs", "timemachine load")
    found = tm.diagnose(tm.SessionLoader().load_all("runs.json")[0])
    assert pasted(found.next_command).returncode == 0 and found.id in found.advice
    assert as_json("diagnose", found.id)["suspects"] == found.to_dict()["suspects"]
    piped = json.loads(timemachine("diagnose", "-", "--json", input=json.dumps(shop_run())).stdout)
    assert piped["next_command"] is None and "timemachine load" in piped["advice"]


def test_a_good_run_that_is_no_good_is_left_out_with_a_word(logs, provider):
    bad, good = logs
    (stored,) = tm.SessionLoader().store(good)
    tm.outcome(stored.id, passed=False)
    with tm.record("empty"):
        pass
    for reference, why in ((bad, "being diagnosed"), (stored.id, "marked as failed"), ("empty", "no steps")):
        found = tm.diagnose(bad, against=reference, yes=True)
        assert (found.level, found.against) == (1, []) and why in found.warnings[0]
    assert provider.requests == []


def test_an_empty_a_cut_and_a_damaged_record_get_a_clear_word():
    timemachine("record", "--name", "empty", "--", sys.executable, "-c", "raise ValueError('no key')")
    empty = timemachine("diagnose", "empty", "--expect", "done", "--yes")
    assert empty.returncode == 0 and "holds no model call" in empty.stdout and "no key" in empty.stdout
    assert "Nothing stands out" not in empty.stdout and pasted(last_command(empty)).returncode == 0
    run = amend(run_of(2, name="cut"), status="incomplete")
    assert "The record is incomplete" in timemachine("diagnose", "cut").stdout
    (run.path / "events.jsonl").unlink()
    assert_refused(timemachine("diagnose", run.id), run.id)


def test_a_second_record_is_never_taken_for_a_program(logs):
    assert_refused(timemachine("diagnose", *logs, "--yes"), "--against")


def test_the_shell_gives_commands_of_its_own(logs):
    shown = shell(tm.load(logs[0]), "limit 20", f'diagnose --against "{logs[1]}"')
    assert "simulated limit is set aside" in shown
    assert "1. Step 2: " in shown and shown.splitlines()[-1].startswith("Next: diagnose --against ")
    write_json("failed.json", shop_run(fails=True))
    assert shell(tm.load("failed.json"), "diagnose").splitlines()[-1].startswith("Next: step ")


@pytest.mark.parametrize("words", [("why", "my run", "a fact"), ("blame", "my run", "--expect", "done")])
def test_commands_that_need_a_step_point_to_diagnose(words):
    assert_refused(timemachine(*words), "--step", "`timemachine diagnose 'my run'`")


def test_loading_a_failed_run_points_to_diagnose():
    write_json("runs.json", [{"task_id": 1, "trial": 0, "reward": 0.0, "traj": shop_run(fails=True)}])
    command = timemachine("load", "runs.json").stdout.partition("went wrong with: ")[2].splitlines()[0]
    assert "(3 steps, failed)" in pasted(command).stdout


def test_the_help_leads_with_diagnose():
    shown = timemachine("--help").stdout
    listed = [row.split()[0] for row in shown.partition("Commands:\n")[2].partition("\n\n")[0].splitlines()]
    assert "timemachine diagnose REC" in shown and listed[:4] == ["demo", "record", "load", "diagnose"]
