"""A tool-using agent that knows nothing of this package is attached for some of its steps."""

import sys

import pytest

import context_time_machine as tm
from tests.recorder.attach.puppets import attach, stop, without_standby_notice
from tests.support.agents import SYSTEM, TASK, TOOLS, CountingModel
from tests.support.records import as_json, timemachine, write_script

STEPS = 6

COMMON = f"""
    import asyncio, json, os, select, openai

    messages = [{{"role": "system", "content": {SYSTEM!r}}}, {{"role": "user", "content": {TASK!r}}}]
    request = dict(model="m", messages=messages, tools={TOOLS["chat"]!r})

    def count(shelf):
        return f"Shelf {{shelf}} holds {{shelf * 11}} boxes."

    def may_go_on(patience):
        return select.select([0], [], [], patience)[0] and [os.read(0, 1)]

    def take(message):
        messages.append({{"role": "assistant", "content": message.content}})
        for call in message.tool_calls or []:
            function = {{"name": call.function.name, "arguments": call.function.arguments}}
            messages[-1]["tool_calls"] = [{{"id": call.id, "type": "function", "function": function}}]
            result = count(**json.loads(call.function.arguments))
            messages.append({{"role": "tool", "tool_call_id": call.id, "content": result}})
        print(message.content, flush=True)
        return message.tool_calls
"""
SYNC = """
    if __name__ == "__main__":
        client = openai.OpenAI()
        while not may_go_on(0.01) or take(client.chat.completions.create(**request).choices[0].message):
            pass
"""
ASYNC_AND_STREAMED = """
    async def step(client):
        while not may_go_on(0):
            await asyncio.sleep(0.01)
        chunks = await client.chat.completions.create(**request, stream=True)
        state = ChatCompletionStreamState()
        async for chunk in chunks:
            state.handle_chunk(chunk)
        return take(state.get_final_completion().choices[0].message)

    async def main():
        async with openai.AsyncOpenAI() as client:
            while await asyncio.create_task(step(client)):
                pass

    if __name__ == "__main__":
        from openai.lib.streaming.chat import ChatCompletionStreamState
        asyncio.run(main())
"""
OUTPUT = "".join(f"Shelf {shelf} next.\n" for shelf in range(1, STEPS)) + "Done.\n"


@pytest.fixture(params=[SYNC, ASYNC_AND_STREAMED], ids=["sync", "asyncio"])
def agent(request, tmp_path, provider):
    provider.model = CountingModel(STEPS)
    return write_script(tmp_path / "agent.py", COMMON + request.param)


def take_steps(process, steps):
    print("." * steps, end="", file=process.stdin, flush=True)
    return "".join(process.stdout.readline() for _ in range(steps))


def test_only_the_steps_in_between_are_recorded_and_they_fork_directly(python, agent, spawn, provider):
    process = spawn(*python, agent)
    output = take_steps(process, 2)
    assert tm.sessions() == []
    record = attach(process, "--name", "middle")
    output += take_steps(process, 2)
    assert [(each.id, each.status) for each in tm.sessions()] == [(record, "recording")]
    assert stop(process).splitlines() == [
        f"timemachine: recorded {record} (2 steps, completed)",
        f"timemachine: open it with: timemachine replay {record}",
    ]
    output += take_steps(process, 2)
    rest, errors = process.communicate(timeout=60)
    assert (process.returncode, output + rest, without_standby_notice(errors)) == (0, OUTPUT, "")

    session = tm.load("middle")
    assert (session.status, session.metadata["gaps"]) == ("completed", 0)
    assert [turn.request for turn in session.turns] == [each.json for each in provider.requests[2:4]]
    assert [turn.reply[0].parts[0].text for turn in session.turns] == ["Shelf 3 next.", "Shelf 4 next."]

    rerun = timemachine("rerun", record)
    assert rerun.returncode == 2 and "a running process" in rerun.stderr
    assert len(provider.requests) == STEPS

    fork = tm.load(as_json("fork", record, "--step", 2, "--system", "Be a pirate.", "--tools", agent)["id"])
    assert (fork.metadata["made_by"], fork.metadata["parent"]) == ("direct", record)
    assert fork.turns[-1].reply[0].content == "Aye, done."
    assert [each.json["messages"][0]["content"] for each in provider.requests[STEPS:]] == ["Be a pirate."] * 3


def test_another_python_version_records_reruns_and_forks_without_the_package(python_314, agent, provider):
    assert timemachine("record", "--", python_314, agent).stdout == OUTPUT
    session = tm.load("last")
    assert (session.status, session.turn_count, session.metadata["gaps"]) == ("completed", STEPS, 0)
    assert [turn.request for turn in session.turns] == [each.json for each in provider.requests]
    # With orjson as well as without.
    for command in ([], ["--", sys.executable, agent]):
        rerun = timemachine("rerun", session.session_id, *command)
        assert (rerun.returncode, rerun.stdout, len(provider.requests)) == (0, OUTPUT, STEPS), rerun.stderr
    fork = timemachine("fork", session.session_id, "--step", 5, "--system", "Be a pirate.")
    assert "Aye, done." in fork.stdout and len(provider.requests) == STEPS + 2, fork.stderr
