"""Reruns and forks work in a copy of the workspace as it was, and leave the real one alone."""

import json
import os
import random
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from context_time_machine.replay.launch import mounted_copy
from tests.support import replies
from tests.support.provider import whole
from tests.support.records import as_json, timemachine
from tests.support.workspaces import AGENT, contents_of, git, record_coder, will_run, write

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
FIX = ("cat calc; echo charged >> ledger; rm -rf out; mkdir out", "echo fixed > calc", "cat calc")


@pytest.fixture(params=["mounted", "moved"])
def either_way(request, monkeypatch):
    if request.param == "moved":
        monkeypatch.setenv(mounted_copy.VARIABLE, "0")
    elif not mounted_copy.can_mount():
        pytest.skip("needs a system that lets a user make mounts")


@pytest.fixture
def fixed(provider):
    write({"calc": "broken\n"})
    record_coder(provider, *FIX)


def output_of(provider, step, command, *flags, record="coder"):
    """What the command prints in a fork at that step."""
    will_run(provider, command)
    return as_json("fork", record, "--step", step, *flags)["replies"][-1]["after"]


def test_a_rerun_matches_and_changes_nothing(project, fixed, either_way):
    write({"out/notes": "later work", "calc": "edited since"})
    Path("agent.py").write_text(
        AGENT + "    open('ledger', 'a').write(open('calc').read()); print(open('ledger').read())"
    )
    before = contents_of(project)
    result = timemachine("rerun", "coder")
    assert (result.returncode, result.stdout) == (0, "fixed\n\ncharged\nfixed\n\n"), result.stderr
    assert contents_of(project) == before


def test_a_fork_sees_the_files_of_its_step(project, provider, fixed, either_way):
    write({"calc": "edited since", "new": ""})
    before = contents_of(project)
    assert output_of(provider, 1, "cat calc; ls") == "broken\n__pycache__\nagent.py\ncalc\nprompts.py\n"
    assert output_of(provider, 2, "cat calc ledger; echo other > calc; rmdir out") == "broken\ncharged\n"
    assert output_of(provider, 3, "cat calc") == "fixed\n"
    assert contents_of(project) == before


def test_a_large_workspace_is_copied_whole_with_todays_code(provider):
    write({f"part{number % 7}/{number}": f"{number}\n" for number in range(1100)})
    Path("part0/0").write_bytes(random.Random(0).randbytes(200_000))
    Path("part1/1").chmod(0o777)
    describe = "ls -l part1/1 | cut -c1-10; cat part*/* | cksum"
    expected = record_coder(provider, describe).stdout
    shutil.rmtree("part3")
    write({"prompts.py": "SYSTEM = 'Fix it.'  # Tidied."})
    assert output_of(provider, 1, f"{describe}; grep -c Tidied prompts.py") == f"{expected[:-1]}1\n"


def test_a_path_from_the_prompt_leads_to_the_copy(project, provider, fixed, either_way):
    def use_the_path(request):
        folder = request.json["messages"][1]["content"].removeprefix("Work in ").removesuffix(".")
        will_run(provider, f"cat {folder}/calc; echo other > {folder}/calc")
        return provider.respond_to(request)

    provider.queue(use_the_path)
    assert as_json("fork", "coder", "--step", 2)["replies"][-1]["after"] == "broken\n"
    assert Path("calc").read_text() == "fixed\n"
    assert timemachine("rerun", "last").returncode == 0


def test_a_fork_says_how_its_files_differ_and_can_be_forked_in_turn(provider, fixed):
    write({"prompts.py": "SYSTEM = 'Fix it.'  # Tidied."})
    will_run(provider, "echo other > calc; echo new > out/new; rm ledger")
    report = as_json("fork", tm.load("coder").path, "--step", 2, "--dir", "other")
    assert {each["path"]: each["change"] for each in report["files"]} == {
        "calc": "modified",
        "ledger": "deleted",
        "out/new": "added",
    }
    tm.delete("coder")
    assert output_of(provider, 2, "cat calc ledger", record=report["path"]) == "broken\ncharged\n"
    assert output_of(provider, 3, "cat calc out/new", record=report["path"]) == "other\nnew\n"


def test_the_agents_code_is_todays(fixed):
    write(
        {"prompts.py": "from texts.system import SYSTEM", "texts/system.py": "SYSTEM = 'Delete everything.'"}
    )
    result = timemachine("rerun", "coder")
    assert result.returncode == 1 and "Delete everything." in result.stderr


def test_code_that_the_run_changed_is_rewound_though_the_agent_imports_it(provider):
    record_coder(provider, "echo \"SYSTEM = 'Rewritten.'\" > prompts.py")
    assert as_json("rerun", "coder")["matched"]


def test_a_prompt_file_is_part_of_the_agent(provider):
    write({"prompts.py": "SYSTEM = open('texts/system.md').read()", "texts/system.md": "Fix it."})
    record_coder(provider)
    write({"texts/system.md": "Break it."})
    assert "Break it." in timemachine("rerun", "coder").stderr
    write({"prompts.py": "SYSTEM = open('new_prompts/a.md').read()", "new_prompts/a.md": "Fix it."})
    assert as_json("rerun", "coder")["matched"]


def test_an_edited_input_is_named_and_can_be_used(provider):
    write({"prompts.py": "SYSTEM = open('task.txt').read()", "task.txt": "Fix it.", "unread": ""})
    record_coder(provider)
    write({"task.txt": "Break it.", "unread": "edited"})
    (note,) = as_json("rerun", "coder")["notes"]
    assert "as they were: task.txt. --current" in note
    assert "Break it." in timemachine("rerun", "coder", "--current", "task.txt").stderr
    assert "inside" in timemachine("rerun", "coder", "--current", "..").stderr


def test_what_is_not_stored_can_be_used_but_not_changed(project, provider, either_way):
    write({".gitignore": "*.log\nbuild\n", "a.log": "log\n", ".env": "A=1\n", "build/a": "built\n"})
    write(
        {"settings": f"token = {TOKEN}\n"} | {f"node_modules/{number}": "module\n" for number in range(250)}
    )
    record_coder(provider)
    write({".env.local": "B=2\n"})
    before = contents_of(project)
    read = "cat a.log .env .env.local build/a node_modules/7; tail -c 7 settings"
    spoil = "rm -r build; for name in a.log .env node_modules/7; do echo spoiled > $name; done"
    assert output_of(provider, 1, f"{read}; {spoil}") == "log\nA=1\nB=2\nbuilt\nmodule\nf6G7h8\n"
    assert contents_of(project) == before


def test_an_ignored_folder_appears_when_the_run_made_it(provider, either_way):
    record_coder(provider, "mkdir -p app/node_modules; cd app/node_modules; seq 250 | xargs touch")
    assert output_of(provider, 1, "test -e app; echo $?") == "1\n"
    assert output_of(provider, 2, "ls app/node_modules/ | wc -l").strip() == "250"


def test_a_fork_is_refused_a_file_whose_secret_is_gone(provider):
    write({"settings": f"token = {TOKEN}\n"})
    record_coder(provider)
    write({"settings": "token = ''"})
    result = timemachine("fork", "coder", "--step", 1)
    assert result.returncode == 2 and "settings would hold a mask" in result.stderr
    assert output_of(provider, 1, "head -c 15 settings", "--allow-masks") == "token = [masked"


def test_git_stands_where_it_stood_and_the_real_repository_is_untouched(project, provider, either_way):
    write({f"file{number}": str(number) for number in range(250)} | {".gitignore": "__pycache__"})
    write({"agent.py": AGENT, "prompts.py": "SYSTEM = ''"})
    git("init")
    git("add", ".")
    git("commit", "--message", "Start")
    commit = "git -c user.name=Test -c user.email=test@example.com commit -qam"
    record_coder(provider, "echo a > file1", f"{commit} Second")
    before = contents_of(project)
    shown = output_of(provider, 2, f"git status --short; {commit} Other; git log --format=%s")
    assert shown == " M file1\nOther\nStart\n" and contents_of(project) == before


def test_a_fork_that_cleans_its_folder_deletes_no_record(provider, fixed, either_way):
    output_of(provider, 2, "rm -rf .timemachine ./* 2>/dev/null; echo done")
    assert [each.name for each in tm.sessions()] == ["coder@2", "coder"]


def test_a_record_with_no_snapshots_gets_a_copy_of_the_folder_as_it_is(project, provider, either_way):
    write({"calc": "broken\n"})
    record_coder(provider, *FIX, flags=["--no-workspace"])
    assert "a copy of the folder as it is now" in as_json("rerun", "coder")["notes"][0]
    assert output_of(provider, 2, "cat calc; echo other > calc") == "fixed\n"
    assert Path("calc").read_text() == "fixed\n"


def test_a_change_from_outside_the_agent_is_made_again(provider):
    def edit_meanwhile(request):
        write({"calc": "edited meanwhile\n"})
        will_run(provider, "true")
        return provider.respond_to(request)

    # The request's own snapshot may come before the edit or after it.
    provider.queue(edit_meanwhile)
    write({"agent.py": AGENT, "prompts.py": "SYSTEM = ''", "calc": "first\n"})
    timemachine("record", "--name", "coder", "--", sys.executable, "agent.py")
    write({"calc": "edited since\n"})
    assert output_of(provider, 2, "cat calc") == "edited meanwhile\n"


def test_setup_runs_in_the_copy_and_in_place_uses_the_real_folder(provider, fixed):
    assert output_of(provider, 1, "cat made", "--setup", "echo set up > made") == "set up\n"
    assert not Path("made").exists()
    assert output_of(provider, 1, "cat calc; echo real > made", "--in-place") == "fixed\n"
    assert Path("made").read_text() == "real\n"


def test_a_project_that_has_moved_is_rewound_where_it_is_now(project, provider, monkeypatch):
    write({"calc": "broken\n", "agent.py": AGENT.replace("{os.getcwd()}", "here")})
    record_coder(provider, *FIX)
    monkeypatch.chdir(shutil.move(project, project.with_name("moved")))
    will_run(provider, "cat calc")
    result = timemachine("fork", "coder", "--step", 2, "--json", "--", sys.executable, "agent.py")
    assert json.loads(result.stdout)["replies"][-1]["after"] == "broken\n"


@pytest.fixture
def agent(fixed, monkeypatch):
    monkeypatch.setitem(sys.modules, "prompts", SimpleNamespace(SYSTEM="Fix it."))
    namespace = {"__name__": "agent"}
    exec(AGENT, namespace)
    return namespace


def test_a_fork_block_works_in_a_copy(project, provider, agent):
    will_run(provider, "cat calc; echo other > calc")
    with tm.fork("coder", 2) as fork:
        agent["main"]()
        with pytest.raises(BadInput, match="another fork"), tm.fork("coder", 2):
            pass
    assert fork.report.replies[-1]["after"] == "broken\n"
    assert fork.report.files == [{"path": "calc", "change": "modified"}]
    assert (os.getcwd(), Path("calc").read_text()) == (str(project), "fixed\n")


def test_a_direct_forks_tools_work_in_a_copy(project, provider, agent):
    provider.say(calls=[("call_9", "bash", {"command": FIX[2]})])
    will_run(provider)
    report = tm.fork("coder", 2).run_direct(
        tools={"bash": lambda command: agent["bash"](f"{command}; rm calc")}
    )
    assert report.replies[-1]["after"] == "broken\n" and Path("calc").exists()


def test_a_direct_forks_tools_have_todays_settings_and_the_runs_own_files(project, provider, agent):
    def bash(command):
        return Path("approvals").read_text() + Path(command).read_text()

    write({"approvals": "granted ", "calc": "broken"})
    agent["bash"] = tm.tool(bash)
    will_run(provider, "calc")
    with tm.record("approved"):
        agent["main"]()
    write({"approvals": "revoked ", "calc": "fixed by hand"})
    will_run(provider, "calc")
    report = tm.fork("approved", 1).run_direct(tools={"bash": bash})
    assert report.replies[-1]["after"] == "revoked broken"
    assert any("today's edits to them: approvals" in note for note in report.notes)


@pytest.mark.parametrize("doing", ["open({!r}, 'w')", "open({!r})", "os.system('rm ' + {!r})"])
def test_a_fork_block_is_stopped_before_it_uses_the_real_folder(project, provider, agent, doing):
    agent["bash"] = tm.tool(lambda command: eval(doing.format(str(project / "calc"))), name="bash")
    will_run(provider, "")
    with pytest.raises(BadInput, match=r"calc, which is in the real workspace"), tm.fork("coder", 1):
        agent["main"]()
    assert Path("calc").read_text() == "fixed\n"


def test_a_forks_own_patterns_also_mask_the_snapshots_that_it_inherits(provider, fixed):
    output_of(provider, 3, "true", "--redact", "charged")
    assert "[masked:" in (shown := timemachine("files", "last", "--diff").stdout) and "charged" not in shown


def test_each_sample_has_files_of_its_own(provider, fixed):
    def append_once(request):
        if request.json["messages"][-1]["content"].startswith("broken"):
            return whole(
                replies.body("chat", "", [("call_9", "bash", {"command": "echo x >> n; wc -l < n"})])
            )
        return whole(replies.body("chat", request.json["messages"][-1]["content"]))

    provider.model = append_once
    compared = as_json("fork", "coder", "--step", 2, "--samples", 3, "--expect", "1", "--yes")
    assert [each["passes"] for each in compared["variants"]] == [3]
