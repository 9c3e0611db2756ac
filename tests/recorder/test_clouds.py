"""The cloud clients, whose model is in the URL."""

import asyncio
import base64
import json
import struct
import zlib

import anthropic
import openai
import pytest

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.provider import Response
from tests.support.records import only_turn, recorded, reply_text, timemachine


def aws_frame(event):
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    labels = {b":event-type": b"chunk", b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(
        bytes([len(name)]) + name + b"\x07" + struct.pack(">H", len(value)) + value
        for name, value in labels.items()
    )
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def azure(url):
    return openai.AzureOpenAI(azure_endpoint=url, api_key=sdks.KEY, api_version="2024-10-21")


def bedrock(url):
    keys = {"aws_access_key": "test", "aws_secret_key": "test"}
    return anthropic.AnthropicBedrock(base_url=url, aws_region="us-east-1", **keys)


def vertex(url):
    return anthropic.AnthropicVertex(base_url=url, region="us-east5", project_id="p", access_token=sdks.KEY)


def queue_bedrock_stream(provider):
    frames = b"".join(map(aws_frame, replies.events("anthropic", replies.body("anthropic"))))
    chunks = [frames[start : start + 50] for start in range(0, len(frames), 50)]
    provider.queue(Response(chunks, content_type="application/vnd.amazon.eventstream"))


@pytest.mark.parametrize("built_first", [True, False])
@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("make", [azure, bedrock, vertex])
def test_a_cloud_client_records(provider, make, is_streamed, built_first):
    api = "chat" if make is azure else "anthropic"
    if make is bedrock and is_streamed:
        queue_bedrock_stream(provider)
    early = make(provider.url)
    with tm.record() as run:
        reply = sdks.ask(api, early if built_first else make(provider.url), stream=is_streamed)
        assert not is_streamed or "".join(map(sdks.text_of, reply)) == sdks.GREETING
    turn = only_turn(run)
    assert (turn.model_id, turn.request) == (sdks.arguments(api)["model"], provider.requests[0].json)
    assert (reply_text(turn), turn.total_tokens, turn.status) == (
        sdks.GREETING,
        replies.INPUT_TOKENS,
        "complete",
    )


@pytest.mark.parametrize("make", [azure, bedrock, vertex])
def test_a_stream_reruns(provider, make):
    def agent():
        api = "chat" if make is azure else "anthropic"
        return "".join(map(sdks.text_of, sdks.ask(api, make(provider.url), stream=True)))

    if make is bedrock:
        queue_bedrock_stream(provider)
    run, _ = recorded(agent)
    with tm.rerun(run.id):
        assert (agent(), len(provider.requests)) == (sdks.GREETING, 1)


class GoogleCredentials:
    """The user's own, which count how often they are read."""

    expired = False

    def __init__(self, fetch):
        self._fetch = fetch

    @property
    def token(self):
        return self._fetch()


def with_azure_tokens(url, fetch, prefix):
    options = {"azure_endpoint": url, "api_version": "2024-10-21", "azure_ad_token_provider": fetch}
    return "chat", getattr(openai, f"{prefix}AzureOpenAI")(**options)


def with_key_provider(url, fetch, prefix):
    async def fetch_async():
        return fetch()

    return "chat", getattr(openai, f"{prefix}OpenAI")(base_url=url, api_key=fetch_async if prefix else fetch)


def with_google_tokens(url, fetch, prefix):
    options = {"region": "us-east5", "project_id": "p", "credentials": GoogleCredentials(fetch)}
    return "anthropic", getattr(anthropic, f"{prefix}AnthropicVertex")(base_url=url, **options)


@pytest.mark.parametrize("prefix", ["", "Async"])
@pytest.mark.parametrize("make", [with_azure_tokens, with_key_provider, with_google_tokens])
def test_a_rerun_fetches_no_token_and_a_fork_does(provider, make, prefix):
    fetched = []

    def agent():
        api, client = make(provider.url, lambda: fetched.append(1) or "token-0123456789abcdef", prefix)
        reply = sdks.ask(api, client)
        return (asyncio.run(reply) if prefix else reply).id

    run, id = recorded(agent)
    fetched.clear()
    with tm.rerun(run.id):
        assert (agent(), fetched) == (id, [])
    with tm.fork(run.id, step=1, system="Be brief."):
        agent()
    sent = provider.requests[1]
    assert sent.headers["authorization"] == "Bearer token-0123456789abcdef" and b"Be brief." in sent.raw


def test_a_rerun_may_name_another_project_and_region(provider):
    run, reply = recorded(lambda: sdks.ask("anthropic", vertex(provider.url)))
    elsewhere = anthropic.AnthropicVertex(
        base_url=provider.url, region="europe-west1", project_id="q", access_token=sdks.KEY
    )
    with tm.rerun(run.id):
        assert sdks.ask("anthropic", elsewhere).id == reply.id


@pytest.mark.parametrize("make", [bedrock, vertex])
def test_a_direct_fork_says_that_it_cannot_sign(provider, make):
    run, _ = recorded(lambda: sdks.ask("anthropic", make(provider.url)))
    result = timemachine("fork", run.id, "--step", 1, "--direct")
    assert (result.returncode, len(provider.requests)) == (2, 1)
    assert "only its own client can sign" in result.stderr
