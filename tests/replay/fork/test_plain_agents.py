"""A fork of an agent with no decorator repeats nothing before its step, and records what comes after."""

import json
import subprocess
import sys

import pytest
import requests

import context_time_machine as tm
from tests.support import sdks
from tests.support.plain_agents import loop, will_call
from tests.support.provider import whole
from tests.support.records import recorded, timemachine, whole_session, write_script


def charges(provider):
    return [request.json["amount"] for request in provider.requests if request.path == "/charge"]


@pytest.mark.parametrize("how", ["frozen", "entered", "inline"])
def test_only_what_follows_the_step_happens(provider, how):
    def post(amount):
        return requests.post(f"{provider.url}/charge", json={"amount": amount}).status_code

    def agent():
        paid = []

        def frozen(amount):
            return post(amount)

        def entered(amount):
            paid.append(amount)
            return post(amount), paid

        tools = {"frozen": frozen, "entered": entered}
        with sdks.client("chat", provider) as client:
            return loop(client, lambda name, arguments: tools.get(name, post)(**arguments))

    def will_charge(*amounts):
        for amount in amounts:
            provider.say(calls=[("call_1", how, {"amount": amount})])
            provider.queue(whole({}))
        provider.say("Done.")

    will_charge(1, 2, 3)
    run, _ = recorded(agent)
    will_charge(1)
    with tm.fork(run.id, step=3) as branch:
        result = agent()
    assert charges(provider) == [1, 2, 3, 1]
    assert how != "entered" or result[-1] == "(200, [1, 2, 1])"
    assert len(whole_session(branch).tool_runs) == (0 if how == "inline" else 3)
    assert [warning[:14] for warning in branch.report.warnings] == ["From step 3 on"]
    with tm.rerun(branch.id):
        assert agent() == result
    assert len(charges(provider)) == 4


def test_a_restarted_program_and_its_child(provider, tmp_path):
    write_script(
        tmp_path / "agent.py",
        """
        import json, subprocess, sys, openai

        def bash(cmd):
            return subprocess.getoutput(cmd)

        said = "Hi"
        for _ in range(2):
            reply = openai.chat.completions.create(model="m", messages=[{"role": "user", "content": said}])
            for call in reply.choices[0].message.tool_calls or ():
                said = bash(**json.loads(call.function.arguments)) + subprocess.getoutput("echo $$")
        if "child" not in sys.argv:
            subprocess.run([sys.executable, "agent.py", "child"], check=True)
            openai.chat.completions.create(model="m", messages=[{"role": "user", "content": said}])
        """,
    )
    for _ in range(2):
        will_call(provider, ("bash", {"cmd": "echo $$"}))
    assert timemachine("record", "--", sys.executable, "agent.py").returncode == 0
    rerun = timemachine("rerun", "last", "--json")
    report = json.loads(rerun.stdout)
    assert (report["matched"], report["tools"], report["unused_requests"]) == (True, 1, []), rerun.stderr
    assert [(child["steps"], child["tools"]) for child in report["children"]] == [(2, 1)]
    forked = timemachine("fork", "last", "--step", 3)
    assert forked.returncode == 0, forked.stderr
    assert len(provider.requests) == 6 and provider.requests[-1].json == provider.requests[-2].json


def test_a_marked_test_repeats_nothing_and_keeps_no_path(provider, tmp_path):
    write_script(
        tmp_path / "project" / "test_agent.py",
        """
        import os, subprocess, sys, openai, pytest

        def ask():
            openai.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])

        @pytest.mark.timemachine
        def test_agent(tmp_path):
            ask()
            code = "import os, sys; open('ledger', 'a').write('x'); print(os.getcwd(), sys.argv[1])"
            said = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
            assert said.split() == [os.getcwd(), str(tmp_path)]
            with pytest.raises(FileNotFoundError):
                subprocess.run([tmp_path / "absent"])
            ask()
        """,
    )
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", "-p", "timemachine"]
    for flags in (["--timemachine-record"], []):
        done = subprocess.run([*command, *flags], cwd="project", capture_output=True, text=True)
        assert "1 passed" in done.stdout, done.stdout
    assert (tmp_path / "project" / "ledger").read_text() == "x"
    kept = "".join(path.read_text() for path in tmp_path.glob("project/timemachine_records/**/*.json*"))
    assert "{cwd}" in kept and not any(path in kept for path in ("pytest-of", str(tmp_path), sys.prefix))


def test_a_command_may_name_the_real_folder_in_a_private_copy(chat, tmp_path):
    def agent():
        chat("one")
        chat(subprocess.getoutput(f"echo $$ >> {tmp_path}/ledger; echo $$"))
        chat("three")

    run, _ = recorded(agent)
    with tm.fork(run.id, step=3):
        agent()
    assert len((tmp_path / "ledger").read_text().split()) == 1
