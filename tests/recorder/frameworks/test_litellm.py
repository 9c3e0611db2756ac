import asyncio

import litellm
import pytest

import context_time_machine as tm
from tests.support import sdks
from tests.support.agents import SYSTEM, TASK
from tests.support.frameworks import PIRATE, edited_steps
from tests.support.records import recorded, whole_session


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("model", ["openai/gpt-4o", "anthropic/claude-test"])
def test_a_call_records_reruns_and_forks(counting, monkeypatch, model, is_async, stream):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TASK}]
    asked = {"model": model, "messages": messages, "stream": stream}

    async def ask_async():
        reply = await litellm.acompletion(**asked)
        return [chunk async for chunk in reply] if stream else reply

    def agent():
        reply = asyncio.run(ask_async()) if is_async else litellm.completion(**asked)
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in reply if chunk.choices)
        return reply.choices[0].message.content

    run, answer = recorded(agent)
    assert (answer, whole_session(run).turn(1).status) == ("Done.", "complete")
    with tm.fork(run.id, step=1, system=PIRATE) as branch:
        assert agent() == "Aye, done."
    assert edited_steps(whole_session(branch)) == [1]
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name)
    with tm.rerun(run.id):
        assert agent() == "Done."
    assert len(counting.requests) == 2


def test_a_call_from_native_code_warns_and_is_refused_on_a_rerun(provider, chat, capsys):
    def agent():
        chat()
        asked = sdks.arguments("anthropic") | {"model": "anthropic/claude-test", "api_base": provider.url}
        return asyncio.run(litellm.anthropic.messages.acreate(**asked))

    run, _ = recorded(agent)
    assert "calls that litellm sends from native code are not recorded" in capsys.readouterr().err
    with pytest.raises(tm.RerunMismatch, match="A model call was refused"), tm.rerun(run.id):
        agent()
    assert len(provider.requests) == 2
