"""A tool that holds model calls is entered, so that a rerun checks them."""

import asyncio
import subprocess
import sys
import time

import pytest

import context_time_machine as tm
from tests.support import sdks
from tests.support.records import mismatch_of, recorded, write_script


def team(chat, prompt="Edit the code.", steps=1):
    @tm.tool
    def coder(task):
        said = [chat(f"{prompt} {task} {step}").choices[0].message.content for step in range(steps)]
        return f"{said} at {time.time_ns()}"

    @tm.tool
    def manager(task):
        return coder(task)

    return lambda: chat(manager("Fix add.")).choices[0].message.content


def test_the_steps_in_a_tool_are_served_and_it_returns_what_it_did(provider, chat):
    run, result = recorded(team(chat))
    with tm.rerun(run.id) as rerun:
        assert team(chat)() == result
    assert (rerun.report.steps, rerun.report.skipped_steps, len(provider.requests)) == (2, [], 2)
    assert [each["tool"] for each in rerun.report.changed] == ["coder"]


def test_a_changed_prompt_in_a_tool_is_a_mismatch(provider, chat):
    run, _ = recorded(team(chat))
    report = mismatch_of(run, team(chat, "Delete everything."))
    assert "Delete everything." in report.mismatches[0]["differences"][0]["actual"]
    assert len(provider.requests) == 2


def test_a_step_that_the_tool_no_longer_makes_is_unused(chat):
    run, _ = recorded(team(chat, steps=2))
    assert mismatch_of(run, team(chat, steps=1)).unused_steps == [2]


@pytest.mark.parametrize("kind", ["coroutine", "generator", "async generator"])
def test_each_kind_of_function_is_entered(provider, chat, kind):
    def agent(prompt):
        async def ask():
            async with sdks.client("chat", provider, is_async=True) as client:
                return (await sdks.ask("chat", client, prompt)).id

        def generate():
            yield chat(prompt).id

        async def generate_async():
            yield await ask()

        async def collect():
            return [each async for each in tm.tool(generate_async)()]

        if kind == "generator":
            return list(tm.tool(generate)())
        return asyncio.run(tm.tool(ask)() if kind == "coroutine" else collect())

    run, result = recorded(lambda: agent("a"))
    with tm.rerun(run.id):
        assert agent("a") == result
    assert mismatch_of(run, lambda: agent("b")).mismatches[0]["kind"] == "request"


_CHILD = """
    import openai
    print(openai.OpenAI().chat.completions.create(model="m", messages=[dict(role="user", content={!r})]).id)
"""


def test_the_steps_of_a_child_that_a_tool_starts_are_checked(provider, chat, tmp_path):
    @tm.tool
    def delegate():
        return subprocess.run([sys.executable, "child.py"], capture_output=True, text=True).stdout

    def agent():
        chat()
        return chat(delegate()).id

    write_script(tmp_path / "child.py", _CHILD.format("Edit."))
    run, result = recorded(agent)
    with tm.rerun(run.id) as rerun:
        assert agent() == result
    assert [child["steps"] for child in rerun.report.children] == [1]
    write_script(tmp_path / "child.py", _CHILD.format("Delete everything."))
    assert "In a child process" in mismatch_of(run, agent).mismatches[0]["message"]
    assert len(provider.requests) == 3


def test_a_step_that_cannot_be_checked_is_no_match(provider, chat, tmp_path):
    """The server is older than the tool, which stays frozen."""
    waiting = "\n    import sys\n    print(flush=True)\n    sys.stdin.readline() or sys.exit()"
    write_script(tmp_path / "server.py", waiting + _CHILD.format("Hi"))

    def agent():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "server.py"], **pipes) as server:
            server.stdout.readline()
            return chat(tm.tool(lambda: server.communicate("go\n")[0], name="remote")()).id

    run, _ = recorded(agent)
    assert "Not checked: step 1 of the child" in str(mismatch_of(run, agent))
