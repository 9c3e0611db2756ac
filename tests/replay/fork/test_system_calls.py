"""What a fork keeps of its parent's system calls, and what it warns of."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import context_time_machine as tm
from context_time_machine.replay.fork.cautions import about_running_again
from context_time_machine.replay.fork.draft import Draft
from tests.support.records import events_of, recorded, timemachine, whole_session, write_script


def made(run):
    return [(call.tool, str(call), call.result) for call in whole_session(run).system_calls]


def warnings_in_place(run):
    session = tm.load(run.path)
    return list(about_running_again(session, Draft(session, 1).point, in_place=True))


@tm.tool
def save(name):
    Path(name).write_text("")
    subprocess.run(["true", name])


@tm.tool(rerun="live")
def prepare():
    Path("workspace").write_text("")


def test_the_fork_copies_what_was_served_and_records_what_is_live(provider, chat, capsys):
    Path("settings").write_text("")

    def agent():
        Path("settings").read_text()
        Path("log").write_text("")
        chat("one")
        prepare(), save("early")
        chat("two")
        save("late")
        httpx.post(f"{provider.url}/notify")

    run, _ = recorded(agent)
    os.remove("early")
    with tm.fork(run.id, step=2, system="Be brief.") as branch:
        agent()
    assert made(branch) == made(run) and len(made(run)) == 8 and not Path("early").exists()
    calls = [each for each in events_of(branch) if each["type"] == "system_call"]
    assert ["served" in each for each in calls] == [True] * 5 + [False] * 3
    starts = [
        each["call"] for each in events_of(branch) if each["type"] in ("request", "tool_start", "system_call")
    ]
    assert len(starts) == len(set(starts))
    assert branch.report.warnings == [
        "From step 2 on, these side effects may happen again: "
        f"run true late (by save); http POST {provider.url}/notify.",
    ]
    assert branch.report.warnings[0] in capsys.readouterr().err


@pytest.mark.parametrize(
    ("allow_effects", "fate"), [(False, "so they are contained or blocked"), (True, "will happen again")]
)
def test_the_warning_says_what_becomes_of_an_effect_that_is_not_served(chat, allow_effects, fate):
    def agent():
        subprocess.run(["true", "early"])
        chat("one")
        subprocess.run(["true", "served"])
        Path("log").write_text("")
        chat("two")

    session = tm.load(recorded(agent)[0].path)
    point = Draft(session, 2).point
    (warning,) = about_running_again(session, point, allow_effects=allow_effects)
    assert fate in warning and warning.endswith(": run true early.")
    assert "before step 2: write log." in " ".join(about_running_again(session, point, in_place=True))


def test_a_tool_that_encloses_the_step_is_listed_once(chat):
    @tm.tool
    def delegate():
        Path("brief").write_text("")
        prepare(), save("inner")
        chat("two")

    def agent():
        chat("one")
        delegate()

    run, _ = recorded(agent)
    with tm.fork(run.id, step=2) as branch:
        agent()
    assert sorted(made(branch)) == sorted(made(run)) and len(made(run)) == 4
    assert len(branch.report.warnings) == 1


def test_a_long_warning_names_each_kind_and_counts(chat):
    @tm.tool
    def build():
        os.mkdir("out")
        for number in range(20):
            Path(f"out/{number}").write_text("")
        subprocess.run(["true", "x" * 500])
        shutil.rmtree("out")

    def agent():
        chat()
        build()

    run, _ = recorded(agent)
    (warning,) = warnings_in_place(run)
    assert "write out/0 (by build); run true xx" in warning and len(warning) < 350
    assert warning.endswith("rmtree out (by build); 23 in all.")


def test_a_warning_keeps_the_names_at_the_end_of_long_paths(provider, chat):
    deep = Path("a-folder-with-a-long-name/" * 5).absolute()
    deep.mkdir(parents=True)

    def agent():
        chat()
        subprocess.run([shutil.which("true"), deep / "server.py", "--quiet"])
        (deep / "report.txt").write_text("")
        httpx.post(f"{provider.url}/notify/{'and-more/' * 10}end")

    run, _ = recorded(agent)
    (warning,) = warnings_in_place(run)
    assert f"run …/true …/server.py --quiet; write …/report.txt; http POST {provider.url}/notify" in warning


@pytest.mark.parametrize("off_in", ["parent", "fork"])
def test_a_fork_can_have_none(chat, monkeypatch, off_in):
    def agent():
        save("early"), chat(), save("late")

    run, _ = recorded(agent, system_calls=off_in != "parent")
    if off_in == "fork":
        monkeypatch.setenv("TIMEMACHINE_SYSTEM_CALLS", "0")
    with tm.fork(run.id, step=1) as branch:
        agent()
    assert made(branch) == [] and len(whole_session(branch).tool_runs) == 2


def test_a_restarted_program_reruns_and_forks(provider, tmp_path):
    script = write_script(
        tmp_path / "agent.py",
        """
        import subprocess
        import openai
        import context_time_machine as tm

        @tm.tool
        def save(name):
            subprocess.run(["touch", name])

        open("log", "w").close()
        for name in ("early", "late"):
            openai.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": name}])
            save(name)
        open("report", "w").close()
        """,
    )
    assert timemachine("record", "--", sys.executable, script).returncode == 0
    parent = tm.load("last")
    os.remove("early"), os.remove("late")
    assert timemachine("rerun", "last").returncode == 0
    assert len(tm.sessions()) == 1 and not Path("late").exists()

    forked = timemachine("fork", "last", "--step", 2, "--system", "Be brief.")
    assert forked.returncode == 0 and "again: run touch late (by save)." in forked.stderr
    assert (Path("early").exists(), Path("late").exists()) == (False, False)
    assert tm.load("last").metadata["parent"] == parent.session_id
    assert made(tm.load("last")) == made(parent) and len(made(parent)) == 4
