"""`timemachine rerun`."""

import json
import os
import subprocess
import sys

import pytest

import context_time_machine as tm
from tests.support.records import recorded, timemachine, write_script

ASK = """
    import os, subprocess, sys, openai
    import context_time_machine as tm

    def ask(text):
        messages = [{"role": "user", "content": text}]
        return openai.OpenAI().chat.completions.create(model="m", messages=messages).id
"""


def program(tmp_path, source):
    return write_script(tmp_path / "program.py", ASK + source)


def run(script):
    return subprocess.run([sys.executable, script], check=True, capture_output=True, text=True).stdout


def record(script):
    return timemachine("record", "--", sys.executable, script)


@pytest.mark.parametrize("by", ["command", "block", "both"])
def test_a_program_reruns_from_anywhere_with_no_key(record_agent, provider, monkeypatch, tmp_path, by):
    session = record_agent(by)
    monkeypatch.delenv("OPENAI_API_KEY")
    result = timemachine("rerun", session.path, cwd=tmp_path.parent)
    assert (result.returncode, result.stdout) == (0, "Done. Ran []\n"), result.stderr
    assert "matched: 10 steps and 9 tool calls" in result.stderr
    assert (provider.requests, len(tm.sessions())) == ([], 1)


def test_a_mismatch_exits_1_and_its_suggested_rule_passes(record_agent, provider, monkeypatch):
    monkeypatch.setenv("TASK", "Count on 2026-03-14.")
    record_agent()
    monkeypatch.setenv("TASK", "Count on 2026-12-25.")
    result = timemachine("rerun", "agent", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["matched"], report["unused_steps"]) == (1, False, list(range(1, 11)))
    assert "$.messages[1].content" in result.stderr and "That looks like a date" in result.stderr
    result = timemachine("rerun", "agent", "--ignore", *report["mismatches"][0]["ignore"], "--live-tools")
    assert (result.returncode, result.stdout) == (0, f"Done. Ran {list(range(1, 10))}\n")
    assert 'Ignored "2026-03-14" → "2026-12-25" at $.messages[1].content in steps 1–10' in result.stderr
    assert not provider.requests


def test_a_swallowed_mismatch_survives_even_an_abrupt_exit(provider, tmp_path):
    source = """
    try:
        ask(os.environ.get("TEXT", "Hi"))
    except Exception:
        pass
    os._exit(0)
    """
    record(program(tmp_path, source))
    assert timemachine("rerun", "last").returncode == 0
    assert timemachine("rerun", "last", env=os.environ | {"TEXT": "Bye"}).returncode == 1
    assert len(provider.requests) == 1


def test_a_failed_run_matches_if_it_fails_again(provider, tmp_path):
    record(program(tmp_path, "\n    ask('Hi')\n    sys.exit(int(os.environ.get('STATUS', 3)))"))
    assert timemachine("rerun", "last").returncode == 0
    result = timemachine("rerun", "last", env=os.environ | {"STATUS": "0"})
    assert result.returncode == 1 and "exit status is 0; in the record it is 3" in result.stderr


def test_the_block_that_made_the_record_is_the_one_that_joins(provider, tmp_path):
    source = """
    for text in ("first", "second", "third"):
        with tm.record("task") as run:
            print(ask(text))
    """
    printed = run(program(tmp_path, source))
    third, second, first = tm.sessions()
    result = timemachine("rerun", second.id)
    assert (result.returncode, result.stdout) == (0, printed), result.stderr
    forked = timemachine("fork", second.id, "--step", 1, "--edit", 0, "2nd")
    assert forked.returncode == 0 and provider.requests[-1].json["messages"][0]["content"] == "2nd"
    tm.delete(first.id)
    result = timemachine("rerun", third.id)
    assert result.returncode == 1 and "outside the `tm.record` block" in result.stderr
    assert len(provider.requests) == 4


def test_a_model_call_outside_the_block_is_refused(provider, tmp_path):
    source = """
    if sys.argv[1:]:
        ask("in a child")
    else:
        with tm.record():
            ask("inside")
            subprocess.run([sys.executable, __file__, "child"])
        ask("outside")
    """
    script = program(tmp_path, source)
    run(script)
    report = json.loads(timemachine("rerun", "last", "--json").stdout)
    assert (report["steps"], {each["kind"] for each in report["mismatches"]}) == (1, {"outside"})
    record(script)
    parent = next(each for each in tm.sessions() if not each.spawned_by)
    assert timemachine("rerun", parent.id).returncode == 0
    assert len(provider.requests) == 6


def test_a_record_with_no_command_reruns_with_one_that_is_given(provider, chat, tmp_path):
    recorded(lambda: chat("Hi", model="m"))
    result = timemachine("rerun", "last")
    assert result.returncode == 2 and "give one after `--`" in result.stderr
    assert timemachine("rerun", "last", "--", program(tmp_path, "\n    ask('Hi')")).returncode == 0


def test_somebody_elses_command_is_not_run_unasked(provider, tmp_path):
    script = program(tmp_path, "\n    ask('Hi')")
    record(script)
    path = tm.load("last").path / "metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"command": ["touch", "planted"]}))
    for command in (["rerun", "last"], ["fork", "last", "--step", 1]):
        result = timemachine(*command, input="y\n")
        assert result.returncode == 2 and "would run `touch planted`" in result.stderr
    assert not (tmp_path / "planted").exists()
    assert timemachine("rerun", "last", "--", sys.executable, script).returncode == 0
    result = timemachine("rerun", "last", "--trust", "--in-place")
    assert (tmp_path / "planted").exists() and "no Python process started" in result.stderr


def test_a_python_that_would_miss_the_hooks_is_not_started(provider, tmp_path):
    script = program(tmp_path, "\n    ask('Hi')")
    record(script)
    assert "without the hooks" in timemachine("rerun", "last", "--", sys.executable, "-I", script).stderr
    assert len(provider.requests) == 1


def test_a_changed_workspace_is_named_and_setup_can_restore_it(provider, tmp_path):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.run(
            ["git", *identity, *arguments], check=True, capture_output=True, text=True
        ).stdout

    script = program(tmp_path, "\n    ask(open('notes').read())")
    (tmp_path / "notes").write_text("first")
    (tmp_path / ".gitignore").write_text("home\n")
    git("init"), git("add", "."), git("commit", "-m", "Start"), git("pack-refs", "--all")
    record(script)
    assert tm.load("last").metadata["git_commit"] == git("rev-parse", "HEAD").strip()
    (tmp_path / "notes").write_text("second")
    result = timemachine("rerun", "last")
    assert result.returncode == 0 and "as they were: notes." in result.stderr
    assert timemachine("rerun", "last", "--in-place").returncode == 1
    assert timemachine("rerun", "last", "--in-place", "--setup", "git checkout notes").returncode == 0
    assert "--setup command failed" in timemachine("rerun", "last", "--setup", "false").stderr


def test_a_rerun_loads_no_more_libraries_than_recording(provider, tmp_path):
    source = """
        import sys
        print(sorted(sys.modules.keys() & {"rich", "click", "tiktoken", "rapidfuzz", "prompt_toolkit"}))
    """
    record(write_script(tmp_path / "bare.py", source))
    assert timemachine("rerun", "last").stdout == "[]\n"


def test_sets_are_walked_in_the_recorded_order(provider, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    record(program(tmp_path, "\n    ask(' '.join(set('abcdefghijklmnop')))"))
    assert timemachine("rerun", "last").returncode == 0
