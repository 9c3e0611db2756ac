"""Requests match by content, and one that matches nothing never goes live."""

import asyncio
import re
import threading
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC

import aiohttp
import httpx
import openai
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.records.format.metadata import Metadata
from context_time_machine.replay.player.matching.comparison import ValueComparison
from context_time_machine.replay.player.matching.ignore import IgnoreRules
from context_time_machine.replay.player.matching.masks import MaskMatcher
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets
from tests.support import sdks
from tests.support.agents import Agent, CountingModel
from tests.support.records import mismatch_of, record_requests, recorded, reruns_alike, said

SECRET, OTHER_SECRET = "sk-live-4f9a8b7c6d5e4f3a2b1c", "sk-live-0a1b2c3d4e5f6a7b8c9d"


def test_two_independent_calls_may_swap(provider, chat):
    run, (one, two) = recorded(lambda: [chat("one").id, chat("two").id])
    with tm.rerun(run.id):
        assert [chat("two").id, chat("one").id] == [two, one]


def test_identical_requests_get_their_answers_in_order(provider, chat):
    assert len(set(reruns_alike(provider, lambda: [chat("again").id for _ in range(12)]))) == 12


def test_two_agents_that_ask_the_same_each_get_their_own_answer(provider, chat):
    def ask(*names):
        return {name: tm.agent(name)(chat)().id for name in names}

    run, answers = recorded(lambda: ask("a", "b"))
    with tm.rerun(run.id):
        assert ask("b", "a") == answers


def test_key_order_and_spacing_do_not_count():
    run = record_requests(
        [b'{ "model": "m", "messages": [{"role": "user", "content": "\\u00e9"}], "n": 1.0 }']
    )
    with tm.rerun(run.id):
        body = {"n": 1, "messages": [{"content": "é", "role": "user"}], "model": "m"}
        assert httpx.post("http://model.test/v1/chat/completions", json=body).status_code == 200


def test_one_changed_word_fails_with_the_nearest_step_and_the_difference(api, provider, client):
    provider.model = CountingModel(4)
    agent = Agent(api, client)
    run, _ = recorded(agent)
    result = agent.result
    agent.result = lambda id, text: result(id, text.replace("22 boxes", "22 crates"))
    report = mismatch_of(run, agent)
    (mismatch,) = report.mismatches
    (difference,) = mismatch["differences"]
    assert (mismatch["step"], mismatch["nearest"], mismatch["ignore"]) == (3, "step 3", [])
    paths = {
        "chat": "messages[5].content",
        "responses": "input[6].output",
        "anthropic": "messages[4].content[0].content",
    }
    assert difference == {
        "path": f"$.{paths[api]}",
        "recorded": '"Shelf 2 holds 22 boxes."',
        "actual": '"Shelf 2 holds 22 crates."',
    }
    assert (report.steps, report.unused_steps, len(provider.requests), agent.runs) == (2, [3, 4], 4, [])


def test_an_added_message_is_one_difference(provider, chat):
    history = [said("user", str(number)) for number in range(6)]
    run, _ = recorded(lambda: chat(history))
    report = mismatch_of(run, lambda: chat([*history[:2], said("user", "new"), *history[2:]]))
    assert [(each["path"], each["recorded"]) for each in report.mismatches[0]["differences"]] == [
        ("$.messages[2]", "(absent)")
    ]


def test_a_swallowed_mismatch_still_fails_and_is_not_retried_live(api, provider):
    client = sdks.client(api, provider, max_retries=3)
    run, _ = recorded(lambda: sdks.ask(api, client))

    def agent():
        with suppress(Exception):
            sdks.ask(api, client, "something new")
        sdks.ask(api, client)

    report = mismatch_of(run, agent)
    assert (len(report.mismatches), report.unused_steps, len(provider.requests)) == (1, [], 1)


def test_an_agent_that_retries_for_ever_is_stopped(provider, chat):
    def agent():
        while True:
            with suppress(Exception):
                return chat("something new")

    assert not mismatch_of(recorded(chat)[0], agent).matched


def test_extra_unused_and_unknown_calls_are_reported(provider, chat):
    run, _ = recorded(lambda: [chat("one"), chat("two")])
    assert "Unused: step 2." in str(mismatch_of(run, lambda: chat("one")))
    assert "once more than" in str(mismatch_of(run, lambda: [chat("one"), chat("one")]))
    assert "after the record's last" in str(
        mismatch_of(run, lambda: [chat("one"), chat("two"), chat("three")])
    )
    assert "/v1/models, and the record holds none" in str(mismatch_of(run, openai.OpenAI().models.list))
    gemini = f"{provider.url}/v1beta/models/gemini:generateContent"
    assert "Gemini's own API" in str(mismatch_of(run, lambda: httpx.post(gemini, json={}), allow_hosts="*"))
    assert len(provider.requests) == 2


def test_the_agents_own_exception_is_not_hidden_by_unused_steps(provider, chat):
    run, _ = recorded(chat)
    with pytest.raises(KeyError) as raised, tm.rerun(run.id):
        raise KeyError("its own")
    assert "Unused: step 1" in raised.value.__notes__[0]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("2026-03-14", "2026-12-25"),
        ("2026-03-14T10:00:01.5+00:00", "2026-12-25T23:59:00.123456+00:00"),
        ("Saturday, March 14, 2026", "Friday, December 25, 2026"),
        (uuid.UUID(int=7), uuid.UUID(int=2**127)),
        (uuid.UUID(int=7).hex, uuid.UUID(int=2**127 + 11).hex),
        (1773482400.5, 1798156800.25),
    ],
)
def test_a_date_or_an_id_fails_and_the_suggested_rule_lets_it_pass(provider, chat, before, after):
    run, _ = recorded(lambda: chat(f"It is {before}. Order 12 is late."))
    report = mismatch_of(run, lambda: chat(f"It is {after}. Order 12 is late."))
    (rule,) = report.mismatches[0]["ignore"]
    assert f"--ignore '{rule}'" in str(report)
    with tm.rerun(run.id, ignore=rule) as rerun:
        chat(f"It is {after}. Order 12 is late.")
    ignored = {
        "rule": rule,
        "path": "$.messages[0].content",
        "recorded": f'"{before}"',
        "actual": f'"{after}"',
    }
    assert rerun.report.ignored == [ignored | {"steps": [1]}]
    assert mismatch_of(run, lambda: chat(f"It is {after}. Order 13 is late."), ignore=rule).mismatches


@pytest.mark.parametrize(
    "rule",
    ["$.messages[0].name", "$.messages[-2]", "$.messages[*].name", "$..name", re.compile("ANN|BOB", re.I)],
)
def test_a_rule_may_be_a_path_or_a_compiled_pattern(provider, chat, rule):
    def agent(name, question="Hi"):
        chat([said("user", "Hello", name=name), said("user", question)])

    run, _ = recorded(lambda: agent("ann"))
    with tm.rerun(run.id, ignore=[rule]) as rerun:
        agent("bob")
    assert len(rerun.report.ignored) == 1
    assert mismatch_of(run, lambda: agent("bob", "Bye"), ignore=[rule]).mismatches


@pytest.mark.parametrize("rule", ["(", "$.a[", "$.", 5])
def test_a_malformed_rule_is_named(provider, chat, rule):
    run, _ = recorded(chat)
    with pytest.raises(tm.TimeMachineError, match="is not a"):
        tm.rerun(run.id, ignore=[rule])


def test_the_time_and_other_values_can_be_captured(provider, chat):
    new_id = tm.tool(uuid.uuid4)

    def agent():
        values = tm.now(), tm.now(UTC), new_id()
        return values, chat(str(values)).id

    (local, utc, _), _ = reruns_alike(provider, agent)
    assert (local.tzinfo, utc.tzinfo) == (None, UTC) and tm.now(UTC) > utc


@pytest.mark.parametrize(("secret", "other"), [(SECRET, OTHER_SECRET), ("ACCT 1234", "ACCT 9876")])
def test_a_secret_matches_its_mask_and_another_secret_does_not(provider, chat, secret, other):
    run, _ = recorded(lambda: chat(f"Use {secret} twice: {secret}"), redact=[r"ACCT \d+"])
    with tm.rerun(run.id):
        chat(f"Use {secret} twice: {secret}")
    report = str(mismatch_of(run, lambda: chat(f"Use {other} twice: {other}")))
    assert report.count("[masked:") == 4 and other not in report


def test_under_another_users_key_masks_only_have_to_be_consistent(provider, chat, monkeypatch, tmp_path):
    run, _ = recorded(lambda: chat(f"{SECRET} and {SECRET}, not {OTHER_SECRET}"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    with tm.rerun(run.id) as rerun:
        chat(f"{SECRET} and {SECRET}, not {OTHER_SECRET}")
    assert "2 masked values could not be checked" in str(rerun.report)
    for text in (f"{SECRET} and {OTHER_SECRET}, not x", f"{SECRET} and {SECRET}, not {OTHER_SECRET} or more"):
        assert mismatch_of(run, lambda text=text: chat(text)).mismatches


def test_a_secret_from_a_tool_comes_back_as_a_mask_that_still_matches(provider, chat):
    @tm.tool
    def account():
        return {"token": SECRET, "password": "hunter"}

    run, _ = recorded(lambda: chat(str(account())))
    with tm.rerun(run.id):
        found = account()
        chat(str(found))
    assert "[masked:" in found["token"]


async def _with_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        return response.status


FETCHERS = {
    "httpx": lambda url: httpx.get(url).status_code,
    "requests": lambda url: requests.get(url).status_code,
    "urllib": lambda url: urllib.request.urlopen(url).status,
    "aiohttp": lambda url: asyncio.run(_with_aiohttp(url)),
}


@pytest.mark.parametrize("library", FETCHERS)
def test_other_http_is_refused_by_name_unless_allowed(provider, chat, library):
    def agent():
        return FETCHERS[library](f"{provider.url}/weather"), chat().id

    run, result = recorded(agent)
    report = mismatch_of(run, agent)
    assert f"127.0.0.1:{provider.server_port} was refused" in str(report) and len(provider.requests) == 2
    with tm.rerun(run.id, allow_hosts=["127.0.0.1"]):
        assert agent() == result
    assert [sent.path for sent in provider.requests[2:]] == ["/weather"]


def test_a_websocket_is_refused(provider, chat):
    client = openai.OpenAI(websocket_base_url=f"{provider.url.replace('http', 'ws')}/v1")

    def agent():
        with suppress(Exception), client.realtime.connect(model="gpt-realtime"):
            pass

    assert "WebSocket" in str(mismatch_of(recorded(chat)[0], agent, allow_hosts="*"))
    assert len(provider.requests) == 1


def test_a_missing_private_hook_refuses_the_rerun(provider, chat, monkeypatch):
    run, _ = recorded(chat)
    monkeypatch.delattr(sdks.http_library("chat").AsyncClient, "_transport_for_url")
    with pytest.raises(tm.TimeMachineError, match="would go live"), tm.rerun(run.id):
        pytest.fail("the agent ran")


def test_no_thread_goes_live_whether_it_began_before_the_block_or_outlives_it(provider, chat):
    run, _ = recorded(chat)
    go, ended, errors = threading.Event(), threading.Event(), []

    def ask_after(event):
        event.wait()
        try:
            chat("something new")
        except Exception as error:
            errors.append(error)

    stranger = threading.Thread(target=ask_after, args=(go,))
    stranger.start()
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(tm.RerunMismatch), tm.rerun(run.id):
            pool.submit(ask_after, ended)
            go.set()
            stranger.join()
        ended.set()
    assert (len(errors), len(provider.requests)) == (2, 1)
    assert chat("live again").id and len(provider.requests) == 2


def test_a_recording_block_joins_the_rerun(provider, chat):
    @tm.record("inner")
    def agent():
        return chat().id

    reply_id = agent()
    with tm.rerun("inner"):
        assert agent() == reply_id
    assert len(tm.sessions()) == len(provider.requests) == 1


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.text("ab", max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=1), inner, max_size=3),
)


def strictly(value):
    if isinstance(value, dict):
        return {name: strictly(each) for name, each in value.items()}
    return [strictly(each) for each in value] if isinstance(value, list) else (type(value), value)


@given(JSON, JSON)
def test_two_values_match_exactly_when_they_are_equal(one, other):
    masks = MaskMatcher(KnownSecrets(), Metadata(id="", name="", started_at=""))
    assert ValueComparison(one, one, IgnoreRules(), masks).matches()
    assert ValueComparison(one, other, IgnoreRules(), masks).matches() == (strictly(one) == strictly(other))


@given(
    st.lists(
        st.text("ab -", max_size=3) | st.text("01 ", min_size=1, max_size=4).map("<{}>".format), max_size=6
    )
)
def test_any_masked_text_matches_its_original_with_no_pattern_known(pieces):
    text, writer = "".join(pieces), KnownSecrets(["<[01 ]+>"])
    masks = MaskMatcher(
        KnownSecrets(), Metadata(id="", name="", started_at="", mask_key=writer.fingerprint(""))
    )
    assert ValueComparison(writer.mask(text), text, IgnoreRules(), masks).matches()
    changed = text.replace("0", "1")
    assert ValueComparison(writer.mask(text), changed, IgnoreRules(), masks).matches() == (changed == text)
