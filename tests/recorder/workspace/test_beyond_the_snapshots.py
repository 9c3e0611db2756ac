"""What lies around the workspace, is not stored, or is held open, must not give a wrong answer unnoticed."""

import os
from pathlib import Path

import pytest

from context_time_machine.replay.launch import mounted_copy
from tests.support.records import as_json, timemachine
from tests.support.workspaces import AGENT, contents_of, git, record_coder, will_run, write


def fork_running(provider, step, *commands):
    will_run(provider, *commands)
    report = as_json("fork", "coder", "--step", step)
    return report["replies"][-1]["after"], "\n".join(report["warnings"]), report["files"]


def agent_with_tool(before, body):
    start, end = AGENT.index("@tm.tool"), AGENT.index("def main")
    return f"{AGENT[:start]}{before}\ndef bash(command):\n    {body}\n{AGENT[end:]}"


@pytest.mark.skipif(not mounted_copy.can_mount(), reason="needs a system that lets a user make mounts")
def test_a_fork_inside_a_repository_leaves_the_rest_of_it_alone(project, provider, monkeypatch):
    write({"top": "committed\n", "agent/.keep": ""})
    git("init")
    git("add", ".")
    git("commit", "--message", "Start")
    monkeypatch.chdir("agent")
    record_coder(provider)
    write({"../top": "later work\n"})
    before = contents_of(project)
    output, warnings, _ = fork_running(provider, 1, "git reset -q --hard; cat ../top")
    assert output == "committed\n" and f"--workspace {project}" in warnings
    assert contents_of(project) == before


def test_a_fork_names_the_files_that_are_not_as_they_were(tmp_path, provider):
    write({".gitignore": "*.db", "early.db": "", "late.db": "", "gone.db": ""})
    write({"agent.py": agent_with_tool("", "return str(open(command, 'w').write('changed'))")})
    record_coder(provider, "early.db", "late.db", str(tmp_path / "outside"))
    os.unlink("gone.db")
    write({"prompts.py": "SYSTEM = 'Fix it.'  # Tidied."})
    warnings = fork_running(provider, 2)[1]
    assert "as they were: gone.db, late.db." in warnings and "today's edits to them: prompts.py." in warnings
    assert f"changes are real: {tmp_path / 'outside'}." in warnings


def test_an_edit_to_a_sub_agents_prompt_file_is_named(provider):
    ask = "openai.OpenAI().chat.completions.create(model='m', messages=[dict(role='user', content=text)])"
    write(
        {
            "sub.txt": "Edit.",
            "agent.py": agent_with_tool("", f"text = open('sub.txt').read(); return {ask}.id"),
        }
    )
    provider.say(calls=[("call_1", "bash", {"command": "go"})])
    record_coder(provider)
    write({"sub.txt": "Delete everything."})
    assert "as they were: sub.txt." in timemachine("rerun", "coder").stderr


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("log = open('log', 'w')", "log.write(command); command == 'c' and log.flush()"),
        ("log = open('log', 'w')\n@tm.tool", "log.write(command); log.flush()"),
    ],
)
def test_a_file_that_the_agent_holds_open_goes_on_where_it_was(provider, before, body):
    write({"agent.py": agent_with_tool(before, f"{body}; return open('log').read()")})
    record_coder(provider, "a", "b")
    assert fork_running(provider, 3, "c")[0] == "abc"


@pytest.mark.parametrize(
    ("mode", "ending"), [("wal", "db.commit()"), ("delete", "db.commit()"), ("delete", "0")]
)
def test_an_open_database_has_the_rows_of_the_forks_step(provider, mode, ending):
    before = f"import sqlite3\ndb = sqlite3.connect('db')\ndb.execute('pragma journal_mode={mode}')\n"
    body = f"db.execute('insert into t values (?)', [command]); {ending}; "
    rows = "return db.execute('select group_concat(a) from t').fetchone()[0]"
    write({"agent.py": agent_with_tool(before + "db.execute('create table t (a)')", body + rows)})
    record_coder(provider, "a", "b", "later")
    assert fork_running(provider, 3, "c")[0] == "a,b,c"


def test_an_absolute_link_leads_into_a_copy_that_has_moved(provider, monkeypatch):
    monkeypatch.setenv(mounted_copy.VARIABLE, "0")
    write({"v1/file": "first\n"})
    record_coder(provider, 'ln -s "$PWD/v1" latest')
    write({"v1/file": "later work\n"})
    output, _, files = fork_running(provider, 2, "cat latest/file; echo fork > latest/file")
    assert (output, files) == ("first\n", [{"path": "v1/file", "change": "modified"}])
    assert Path("v1/file").read_text() == "later work\n"
