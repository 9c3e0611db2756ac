"""`timemachine fork`, and `fork` in the shell."""

import json
import signal
import subprocess
import sys
import time

import pytest

import context_time_machine as tm
from tests.support.provider import failure, whole
from tests.support.records import ROOT, TIMEMACHINE, as_json, recorded, reply_text, timemachine, write_script


@pytest.mark.parametrize("by", ["command", "block"])
def test_ten_steps_forked_at_six_make_five_live_calls(record_agent, provider, by):
    parent = record_agent(by)
    result = timemachine("fork", "agent", "--step", 6, "--system", "You are a pirate.")
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
    assert (result.stdout.splitlines()[0], len(provider.requests)) == ("Aye, done. Ran [6, 7, 8, 9]", 5)
    assert "Step 10 changed:\n  parent  Done.\n  fork    Aye, done." in result.stdout
    assert "Steps: 5 served, 5 live\nTokens: 635 spent, 635 saved" in result.stdout
    assert [(each.name, each.parent, each.status) for each in tm.sessions()] == [
        ("agent@6", parent.session_id, "completed"),
        ("agent", None, "completed"),
    ]
    tm.delete("agent")
    assert timemachine("rerun", "last").returncode == 0
    again = as_json(
        "fork", "last", "--step", 9, "--tool-result", "call_8", "Empty.", "--set", "temperature=0"
    )
    assert (again["live_steps"], again["parent"], len(provider.requests)) == (
        2,
        tm.load("agent@6").session_id,
        7,
    )
    sent = provider.requests[-1].json
    assert (sent["messages"][0]["content"], sent["messages"][17]["content"], sent["temperature"]) == (
        "You are a pirate.",
        "Empty.",
        0,
    )


def test_every_edit_has_a_flag(record_agent, provider):
    record_agent()
    edits = [
        "--edit",
        1,
        "Count.",
        "--drop",
        2,
        "--drop",
        4,
        "--insert",
        2,
        "user",
        "Hurry.",
        "--model",
        "other",
    ]
    report = as_json(
        "fork", "agent", "--step", 4, *edits, "--max-steps", 1, "--header", "X-Team: blue", "--name", "try"
    )
    (sent,) = provider.requests
    assert [each["content"] for each in sent.json["messages"][1:4]] == ["Count.", "Hurry.", "Shelf 3 next."]
    assert (sent.json["model"], sent.headers["x-team"], tm.load("try").status) == (
        "other",
        "blue",
        "completed",
    )
    assert "limit of 1 live step" in report["stopped"] and len(report["edits"]) == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--step", 2], "out of range"),
        (["--step", 1, "--set", "temperature"], "PATH=JSON"),
        (["--step", 1, "--set", "temperature=warm"], "is not JSON"),
        (["--step", 1, "--provider", "gemini"], "unknown provider"),
        (["--step", 1, "--provider", "anthropic"], "name one with --model"),
        (["--step", 1, "--tools", "no_such_module"], "cannot import the tools"),
        (["--step", 1, "--header", "nonsense"], "NAME: VALUE"),
        (["--step", 1, "--direct", "--", "python"], "runs no command"),
        ([], "Missing option '--step'"),
    ],
)
def test_bad_input_is_one_line_and_spends_nothing(provider, chat, arguments, message):
    recorded(chat)
    result = timemachine("fork", "last", *arguments)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1) and message in result.stderr
    assert (len(provider.requests), len(tm.sessions())) == (1, 1)


def test_a_mismatch_before_the_step_exits_1_and_sends_nothing(record_agent, provider, monkeypatch):
    record_agent()
    monkeypatch.setenv("TASK", "Something else.")
    result = timemachine("fork", "agent", "--step", 3)
    assert result.returncode == 1 and "did not reach step 3" in result.stderr
    assert (provider.requests, len(tm.sessions())) == ([], 1)


def test_a_fork_whose_agent_has_no_key_names_the_variable(record_agent, provider, monkeypatch):
    record_agent()
    monkeypatch.delenv("OPENAI_API_KEY")
    result = timemachine("fork", "agent", "--step", 3)
    assert (result.returncode, provider.requests) == (1, [])
    assert "OPENAI_API_KEY is not set" in result.stderr


@pytest.mark.parametrize("direct", [[], ["--direct"]])
@pytest.mark.parametrize("fault", ["error", "Ctrl-C"])
def test_an_error_or_ctrl_c_leaves_a_valid_partial_record(record_agent, provider, direct, fault):
    record_agent()
    provider.queue(provider.model, failure(400) if fault == "error" else whole({}, hold=provider.gate()))
    command = [*TIMEMACHINE, "fork", "agent", "--step", "3", "--json", *direct]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
    while fault == "Ctrl-C" and len(provider.requests) < 2 and process.poll() is None:
        time.sleep(0.01)
    if fault == "Ctrl-C":
        process.send_signal(signal.SIGINT)
    report = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, report["status"]) == (1 if fault == "error" else 130, "failed")
    statuses = [turn.status for turn in tm.load(report["id"]).turns]
    assert statuses == [*["complete"] * 3, "error" if fault == "error" else "cancelled"]


def test_a_record_made_in_a_server_forks_directly(provider, tmp_path):
    source = """
        import http.server, threading, urllib.request, openai
        import context_time_machine as tm

        class Handler(http.server.BaseHTTPRequestHandler):
            @tm.record("served")
            def do_GET(self):
                openai.OpenAI().responses.create(model="m", input="Hi")
                self.send_response(200), self.end_headers()

        print("The server started.")
        server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.handle_request).start()
        urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}")
    """
    subprocess.run([sys.executable, write_script(tmp_path / "server.py", source)], check=True)
    result = timemachine("fork", "served", "--step", 1)
    assert result.returncode == 0 and "server started" not in result.stdout and len(provider.requests) == 2


def test_a_child_started_by_the_live_part_gets_its_own_record(provider, tmp_path):
    source = """
        import subprocess, sys, openai

        openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])
        if not sys.argv[1:]:
            subprocess.run([sys.executable, __file__, "child"], check=True)
    """
    timemachine("record", "--", sys.executable, write_script(tmp_path / "a.py", source))
    report = as_json("fork", tm.sessions()[-1].id, "--step", 1)
    assert (tm.sessions()[0].spawned_by, report["status"], len(provider.requests)) == (
        report["id"],
        "completed",
        4,
    )


def test_the_shell_edits_undoes_and_continues(record_agent, provider):
    parent = record_agent()
    commands = """
        step 3
        fork
        drop 99
        drop 2
        show
        undo
        set context.system_prompt "You are a pirate.\\nBe brief."
        set temperature 0.5
        edit 1 'Count.'
        insert 2 user Hurry.
        append Carry on.
        tool-result call_2 Empty.
        show 1
        continue --max-steps 2
        info
        fork
        cancel
    """
    shown = timemachine("replay", input=commands).stdout
    assert shown.count("error:") == 1 and "Message 3 is dropped too" in shown
    assert "-   2 assistant Shelf 1 next." in shown and "(fork) show 1\nCount.\n" in shown
    assert f"fork of  {parent.session_id}, at step 3" in shown and shown.endswith("Nothing was sent.\n")
    first, second = (sent.json for sent in provider.requests)
    assert [message["content"] for message in first["messages"]] == [
        *("You are a pirate.\nBe brief.", "Count.", "Hurry."),
        *("Shelf 1 next.", "Shelf 1 holds 11 boxes.", "Shelf 2 next.", "Empty.", "Carry on."),
    ]
    assert (second["messages"][:8], second["temperature"]) == (first["messages"], 0.5)


@pytest.mark.parametrize("front_end", ["command line", "shell", "direct"])
def test_restoring_an_evicted_fact_changes_a_real_models_answer(model_url, monkeypatch, front_end):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model_url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    assert (
        timemachine("record", "--", sys.executable, ROOT / "examples" / "forgetful_agent.py").returncode == 0
    )
    parent = tm.load("forgetful_agent")
    fact, last = parent.turn(1).messages[1].content, parent.turns[-1]
    assert "4172" in fact and not any("4172" in message.content for message in last.messages)
    assert "4172" not in reply_text(last)

    if front_end == "shell":
        shown = timemachine("replay", input=f"step {last.turn_number}\nfork\nrestore 1:1\ncontinue\n").stdout
    else:
        flags = ["--restore", "1:1", *["--direct"] * (front_end == "direct")]
        shown = timemachine("fork", "last", "--step", last.turn_number, *flags).stdout
    assert "4172" in reply_text(tm.load("last").turns[-1]) and f"Step {last.turn_number} changed" in shown
    control = as_json("fork", parent.session_id, "--step", last.turn_number)
    assert "4172" not in control["replies"][0]["after"]
