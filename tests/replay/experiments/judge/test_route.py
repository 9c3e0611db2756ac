"""Where the judge's calls go, and with which key. Nothing here is sent anywhere."""

import json
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from context_time_machine.replay.experiments.judge.options import JudgeOptions
from context_time_machine.replay.experiments.judge.route import judge_target
from context_time_machine.replay.options import RouteOptions
from tests.support import sdks
from tests.support.provider import Provider
from tests.support.records import said

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com"
GATEWAY, OTHER = "http://gateway.test/v1", "http://other.test/v1"
OWN = {"api_key_env": "OWN_KEY", "headers": {"x-team": "a"}}


@pytest.fixture
def target(provider, monkeypatch):
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name)
    for name in ("OWN_KEY", "JUDGE_KEY"):
        monkeypatch.setenv(name, f"value-of-{name}")

    def find(record, model, route=None, **judge):
        options = JudgeOptions(model=model, **judge)
        found = judge_target(tm.load(record), options, RouteOptions(**route or {}), None)
        return found.api, found.base_url, found.key_variable, *found.headers

    return find


@pytest.fixture
def run(chat):
    with tm.record() as recording:
        chat()
    return recording.id


@pytest.fixture
def log():
    Path("log.json").write_text(json.dumps([said("user", "Hi"), said("assistant", "Hello")]))
    return "log.json"


def test_the_name_alone_finds_the_server(target, run, log, provider, monkeypatch):
    recorded = ("chat", f"{provider.url}/v1", "OPENAI_API_KEY")
    assert target(run, "llama3") == target(run, "gpt-4o-mini") == recorded
    assert target(run, "claude-x") == target(log, "claude-x") == ("anthropic", ANTHROPIC, "ANTHROPIC_API_KEY")
    assert target(log, "gpt-4o") == ("chat", OPENAI, "OPENAI_API_KEY")
    with pytest.raises(BadInput, match="give judge_base_url=URL"):
        target(log, "llama3")
    monkeypatch.setenv("OPENAI_BASE_URL", GATEWAY)
    assert target(run, "llama3") == target(log, "llama3") == ("chat", GATEWAY, "OPENAI_API_KEY")
    assert target(run, "claude-x")[1] == ANTHROPIC


def test_it_follows_the_commands_own_route(target, run, log):
    assert target(run, "claude-x", {"base_url": GATEWAY, **OWN}) == ("chat", GATEWAY, "OWN_KEY", "x-team")
    assert target(log, "llama3", {"base_url": GATEWAY}) == ("chat", GATEWAY, None)
    assert target(run, "new", {"provider": "anthropic", **OWN}) == (
        "anthropic",
        ANTHROPIC,
        "OWN_KEY",
        "x-team",
    )
    assert target(run, "llama3", {"provider": "responses"})[0] == "responses"


def test_a_judge_that_lives_elsewhere_gets_no_key_of_the_agents(target, run):
    route = {"base_url": GATEWAY, **OWN}
    assert target(run, "llama3", route, base_url=OTHER) == ("chat", OTHER, None)
    assert target(run, "llama3", route, base_url=OTHER, api_key_env="JUDGE_KEY")[2:] == ("JUDGE_KEY",)
    assert target(run, "claude-x", OWN) == ("anthropic", ANTHROPIC, "ANTHROPIC_API_KEY")
    assert target(run, "claude-x", route, provider="anthropic") == (
        "anthropic",
        ANTHROPIC,
        "ANTHROPIC_API_KEY",
    )
    assert target(run, "claude-x", {"base_url": OPENAI, **OWN})[1:] == (ANTHROPIC, "ANTHROPIC_API_KEY")
    assert "OWN_KEY" not in target(run, "gpt-4o", {"provider": "anthropic", **OWN})


def test_the_commands_key_is_not_guessed_to_be_for_one_of_several_servers(target, run, chat):
    assert target(run, "llama3", OWN)[2:] == ("OWN_KEY", "x-team")
    second = Provider()
    try:
        with tm.record() as both, sdks.client("chat", second) as client:
            chat()
            sdks.ask("chat", client, model="llama3")
    finally:
        second.stop()
    assert target(both.id, "llama3", OWN) == ("chat", f"{second.url}/v1", "OPENAI_API_KEY")


def test_a_missing_key_names_the_judges_flag(target, log, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(BadInput, match=r"for the judge, there is no key .* judge_api_key_env=NAME"):
        target(log, "claude-x")


def test_the_server_of_somebody_elses_record_needs_trust(target, run):
    events = tm.load(run).path / "events.jsonl"
    events.write_text(events.read_text().replace("127.0.0.1", "elsewhere.test"))
    with pytest.raises(BadInput, match=r"elsewhere\.test"):
        target(run, "llama3")
