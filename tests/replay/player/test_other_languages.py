"""Which commands are seen to call a model. None of them is run."""

import pytest

from context_time_machine.recorder.processes.other_languages import able_to_call_a_model, calls_a_model

FILES = {
    "ask.mjs": "import OpenAI from 'openai';",
    "sub/fetch.js": "fetch(`${base}/v1/messages`)",
    "sum.js": "console.log(1 + 1)",
    "ask.sh": '#!/bin/sh\n# It\'s simple.\ncurl -s \\\n  "$BASE/chat/completions" -d "$1"\n',
    "loop.sh": "sh loop.sh",
    "asked.json": '{"model": "m", "prompt": "Hi"}',
}


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "sub").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)


@pytest.mark.parametrize(
    "command",
    [
        ["curl", "http://localhost:1/v1/messages", "-d", "@-"],
        ["curl", "localhost:1/api/chat", "-d", '{"model": "m"}'],
        "curl $GATEWAY/run -d @asked.json | jq .",
        ["bash", "-c", "ls && KEY=1 timeout 5 node ask.mjs"],
        "cd sub; node fetch.js",
        ["./ask.mjs"],
        ["node", "-e", "require('@anthropic-ai/sdk')"],
        ["sh", "ask.sh"],
        "ls\nclaude -p hello",
    ],
)
def test_a_plain_model_call_is_seen(command, tmp_path):
    assert calls_a_model(command, tmp_path) and able_to_call_a_model(command, str(tmp_path))


@pytest.mark.parametrize(
    "command",
    [
        ["grep", "-r", "/chat/completions", "ask.mjs"],
        "cat ask.mjs | wc",
        "echo 'curl $BASE/chat/completions'",
        "cat > run.sh <<'END'\ncurl $BASE/chat/completions\nEND\nls",
        ["curl", "http://localhost:1/rooms/1/messages", "-d", '{"text": "Hi"}'],
        ["node", "sum.js"],
        ["node", "missing.js"],
        ["node", "--check", "ask.mjs"],
        ["python", "agent.py", "ask.mjs"],
        "claude --version",
        "sh loop.sh",
        "echo 'left open",
        [],
    ],
)
def test_a_command_that_only_mentions_one_is_not(command, tmp_path):
    assert not calls_a_model(command, tmp_path)
