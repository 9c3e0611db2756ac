"""Each example, unmodified, through the command line: record, rerun, fork."""

import json
import sys

import pytest

import context_time_machine as tm
from tests.support.agents import CountingModel
from tests.support.frameworks import PIRATE, agents_of, edited_steps, tools_of
from tests.support.provider import whole
from tests.support.records import ROOT, timemachine

EXAMPLES = ROOT / "examples" / "frameworks"
AGENT_NAMES = {
    "agents_sdk_agent": "counter",
    "langchain_agent": "counter",
    "langgraph_agent": "counter",
    "pydantic_ai_agent": "counter",
    "anthropic_runner_agent": "main",
    "openai_runner_agent": "main",
    "mcp_agent": "main",
}
CHATS = ["litellm_chat", "azure_chat", "bedrock_chat", "vertex_chat"]
CREDENTIALS = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AZURE_OPENAI_API_KEY"]
CREDENTIALS += ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]


def succeeded(*arguments):
    result = timemachine(*arguments)
    assert result.returncode == 0, result.stderr
    return result


def counted(result):
    return [line for line in result.stderr.splitlines() if line.startswith("Counting shelf")]


def record_and_rerun(example, provider, monkeypatch):
    recording = succeeded("record", "--", sys.executable, EXAMPLES / f"{example}.py")
    provider.requests.clear()
    with monkeypatch.context() as without:
        for name in CREDENTIALS:
            without.delenv(name, raising=False)
        rerun = succeeded("rerun", example)
    assert "Done." in recording.stdout and rerun.stdout.startswith(recording.stdout)
    assert (counted(rerun), provider.requests) == ([], [])
    return recording, tm.load(example)


def test_every_example_is_tested():
    assert {path.stem for path in EXAMPLES.glob("*.py")} == {*AGENT_NAMES, *CHATS, "shelves", "mcp_server"}


@pytest.mark.parametrize("example", AGENT_NAMES)
def test_an_agent_records_reruns_and_forks(example, counting, monkeypatch):
    recording, session = record_and_rerun(example, counting, monkeypatch)
    assert counted(recording) == ["Counting shelf 1", "Counting shelf 2"]
    assert tools_of(session) == [("count", {"shelf": 1}), ("count", {"shelf": 2})]
    assert (agents_of(session), session.metadata["gaps"]) == ([AGENT_NAMES[example]] * 3, 0)

    forking = succeeded("fork", example, "--step", 2, "--system", PIRATE, "--json")
    assert (counted(forking), len(counting.requests)) == (["Counting shelf 2"], 2)
    warnings = [line for line in forking.stderr.splitlines() if "warning" in line]
    # A fork starts the stdio server again, and says so.
    assert "Aye, done." in forking.stderr and all("mcp_server.py" in line for line in warnings)
    assert edited_steps(tm.load(json.loads(forking.stdout)["id"])) == [2, 3]


@pytest.fixture
def clouds(provider, monkeypatch, tmp_path):
    """All three at the loopback server, which also hands out Google's tokens."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    model = CountingModel(1)
    provider.model = lambda request: (
        whole({"access_token": "ya29.test-token", "expires_in": 3600})
        if request.path == "/token"
        else model(request)
    )
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "test@example.test", "project_id": "shop"}
    account |= {"private_key": key.decode(), "token_uri": f"{provider.url}/token"}
    (tmp_path / "account.json").write_text(json.dumps(account))
    settings = {
        "AZURE_OPENAI_ENDPOINT": provider.url,
        "AZURE_OPENAI_API_KEY": "0123456789abcdef0123456789abcdef",
        "ANTHROPIC_BEDROCK_BASE_URL": provider.url,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "test-key-id",
        "AWS_SECRET_ACCESS_KEY": "test-secret-key",
        "ANTHROPIC_VERTEX_BASE_URL": f"{provider.url}/v1",
        "ANTHROPIC_VERTEX_PROJECT_ID": "shop",
        "CLOUD_ML_REGION": "us-east5",
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "account.json"),
        "MODEL": "gpt-4o",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    return provider


@pytest.mark.parametrize("example", CHATS)
def test_a_client_records_reruns_and_forks(example, clouds, monkeypatch):
    assert record_and_rerun(example, clouds, monkeypatch)[1].turn_count == 2
    forking = timemachine("fork", example, "--step", 2, "--system", PIRATE, "--json")
    if example == "bedrock_chat":
        assert (forking.returncode, clouds.requests) == (2, [])
        assert "AWS signs a request before a fork can edit it" in forking.stderr
    else:
        assert forking.returncode == 0, forking.stderr
        assert edited_steps(tm.load(json.loads(forking.stdout)["id"])) == [2]
