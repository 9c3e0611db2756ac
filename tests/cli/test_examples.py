import sys

import pytest

import context_time_machine as tm
from tests.support.records import ROOT, timemachine

EXAMPLES = {
    "chat": "openai_chat_agent",
    "responses": "openai_responses_agent",
    "anthropic": "anthropic_agent",
}


def record_example(api):
    result = timemachine("record", "--", sys.executable, ROOT / "examples" / f"{EXAMPLES[api]}.py")
    assert result.returncode == 0, result.stderr
    return tm.load(EXAMPLES[api])


def test_an_example_runs_its_tool(api, provider):
    provider.say(calls=[("call_1", "count_stock", {"item": "kettles"})])
    session = record_example(api)
    assert (session.turn_count, session.turn(1).tool_runs[0].result) == (
        4,
        {"item": "kettles", "in_stock": 4},
    )
    assert session.turn(2).messages[-1].content == '{"item": "kettles", "in_stock": 4}'


@pytest.mark.usefixtures("vocabulary")
def test_an_example_recorded_against_a_real_model_can_be_walked_and_diffed(api, model_url, monkeypatch):
    for name, value in {"OPENAI_BASE_URL": f"{model_url}/v1", "ANTHROPIC_BASE_URL": model_url}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.replace("BASE_URL", "API_KEY"), "none")
    session = record_example(api)
    assert session.turn_count >= 3
    for turn in session.turns:
        assert (turn.api, turn.status, turn.token_source) == (api, "complete", "reported") and turn.reply
    first, second = session.turns[:2]
    assert first.total_tokens < second.total_tokens
    assert second.messages[2].content.strip() == first.reply[0].content.strip()
    walked = timemachine(
        "replay", input=f"next\nstep-next\ncontext\nstep {session.turn_count}\ndiff 1\n"
    ).stdout
    assert "[event 1 · step 1] request" in walked and "═══ Step 2 ·" in walked
    assert '+ [user] "Which of the two should we reorder?"' in walked and "\nerror:" not in walked
