"""Whatever records also reruns: the same result, with no key, no server and no waiting."""

import asyncio
import gc
import gzip
import json
import os
import socket
import time

import httpx
import openai
import pytest

import context_time_machine as tm
from tests.recorder.test_call_styles import STYLES, City
from tests.recorder.test_clouds import aws_frame, azure, bedrock, vertex
from tests.recorder.test_real_traffic import send
from tests.recorder.test_streams import read_first_text, up_to_first_text
from tests.support import replies, sdks
from tests.support.provider import DISCONNECT, Response, failure, streamed, whole
from tests.support.records import mismatch_of, recorded, reruns_alike


def outcome(call):
    try:
        return call()
    except Exception as error:
        return type(error), str(error), getattr(error, "status_code", None), getattr(error, "body", None)


@pytest.mark.parametrize("style", STYLES)
def test_a_call_style_reruns(api, provider, client, style):
    async def call_async():
        async with sdks.client(api, provider, is_async=True) as async_client:
            return await style(sdks.resource(api, async_client), sdks.arguments(api))

    if style.__name__.startswith("async"):
        assert reruns_alike(provider, lambda: asyncio.run(call_async()))
    else:
        assert reruns_alike(provider, lambda: style(sdks.resource(api, client), sdks.arguments(api)))


def test_parse_gives_an_instance_of_the_model(provider):
    provider.say('{"name": "Porto"}')

    def agent():
        reply = openai.OpenAI().chat.completions.parse(**sdks.arguments("chat"), response_format=City)
        return reply.choices[0].message.parsed

    assert reruns_alike(provider, agent) == City(name="Porto")


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("make", [azure, bedrock, vertex])
def test_a_cloud_client_reruns(provider, make, is_streamed):
    api = "chat" if make is azure else "anthropic"
    if make is bedrock and is_streamed:
        frames = list(map(aws_frame, replies.events(api, replies.body(api))))
        provider.queue(Response(frames, content_type="application/vnd.amazon.eventstream"))

    def agent():
        reply = sdks.ask(api, make(provider.url), stream=is_streamed)
        return [event.model_dump() for event in reply] if is_streamed else reply.model_dump()

    assert "Hell" in str(reruns_alike(provider, agent))


def test_neither_the_key_nor_the_base_url_is_needed(api, provider, monkeypatch):
    sdk = sdks.sdk_of(api)

    def agent():
        return sdks.ask(api, (sdk.Anthropic if api == "anthropic" else sdk.OpenAI)()).id

    run, reply_id = recorded(agent)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name)
        monkeypatch.setenv(name.replace("API_KEY", "BASE_URL"), f"{provider.url}/elsewhere")
    with tm.rerun(run.id):
        assert agent() == reply_id
    assert len(provider.requests) == 1 and "OPENAI_API_KEY" not in os.environ


@pytest.mark.parametrize("body", [b"", b"plain words", b"\xff\x00binary", b'{"half": "\\ud83d"}'])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_body_comes_back_byte_for_byte_and_is_decoded_once(provider, body, is_compressed):
    headers = {"content-encoding": "gzip"} if is_compressed else {}
    provider.queue(Response([gzip.compress(body) if is_compressed else body], headers=headers))
    url = f"{provider.url}/chat/completions"
    assert reruns_alike(provider, lambda: httpx.post(url, json={"messages": []}).content) == body


def test_retries_are_served_with_no_wait(api, provider, monkeypatch):
    provider.queue(failure(429), Response([DISCONNECT]))
    client = sdks.client(api, provider, max_retries=2)
    run, reply = recorded(lambda: sdks.ask(api, client))
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail(f"slept for {seconds}"))
    with tm.rerun(run.id) as rerun:
        assert sdks.ask(api, client) == reply
    assert (len(provider.requests), rerun.report.steps) == (3, 1)


@pytest.mark.parametrize("fault", ["429", "timeout", "refused", "disconnect", "redirect", "bad gzip"])
def test_a_failure_enters_the_same_except_clause(api, provider, fault):
    responses = {
        "429": [failure(429, "slow down")],
        "timeout": [whole({}, hold=provider.gate())],
        "disconnect": [Response([b'{"id":', DISCONNECT])],
        "redirect": [Response([], status=307, headers={"location": "/elsewhere"}), failure(404)],
        "bad gzip": [Response([b"not gzip"], headers={"content-encoding": "gzip"})],
    }
    provider.queue(*responses.get(fault, []))
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        elsewhere = {"base_url": f"http://127.0.0.1:{unlistening.getsockname()[1]}"}
        client = sdks.client(api, provider, **elsewhere if fault == "refused" else {})
        timeout = 0.2 if fault == "timeout" else 20
        kind, *_ = reruns_alike(provider, lambda: outcome(lambda: sdks.ask(api, client, timeout=timeout)))
    assert issubclass(kind, sdks.sdk_of(api).APIError)


def test_a_disconnect_comes_at_the_same_chunk(api, provider, client):
    provider.queue(streamed([*up_to_first_text(api)[0], DISCONNECT]))

    def agent():
        seen = []
        return outcome(lambda: seen.extend(map(sdks.text_of, sdks.ask(api, client, stream=True)))), seen

    ending, seen = reruns_alike(provider, agent)
    assert ending is not None and "".join(seen) == "Hell"


@pytest.mark.parametrize("ending", ["break", "close", "with", "drop", "never read"])
def test_a_stream_ended_early_reruns_its_prefix(api, provider, client, ending):
    head, tail = up_to_first_text(api)
    provider.queue(streamed([*head, provider.gate(), *tail]))

    def agent():
        stream = sdks.ask(api, client, stream=True)
        text = "" if ending == "never read" else read_first_text(stream)
        if ending in ("close", "with"):
            stream.close() if ending == "close" else stream.__exit__(None, None, None)
        elif ending == "drop":
            del stream
            gc.collect()
        return text, sdks.ask(api, client, "And then?").id

    assert reruns_alike(provider, agent)[0] == ("" if ending == "never read" else "Hell")


def test_reading_past_a_partial_stream_is_a_mismatch(provider, chat):
    head, tail = up_to_first_text("chat")
    provider.queue(streamed([*head, provider.gate(), *tail]))
    run, _ = recorded(lambda: read_first_text(chat(stream=True)))
    assert "read more of step 1" in str(mismatch_of(run, lambda: list(chat(stream=True))))


def test_embeddings_uploads_and_token_counts_are_served(provider, chat):
    vector = {
        "object": "list",
        "model": "e",
        "data": [{"embedding": [0.5], "index": 0, "object": "embedding"}],
    }
    provider.queue(whole(vector), whole({"input_tokens": 3}), whole({"id": "file-1"}))

    def agent():
        client = openai.OpenAI()
        found = client.embeddings.create(model="e", input="Hi", encoding_format="float").data[0].embedding
        counted = sdks.client("anthropic", provider).messages.count_tokens(model="m", messages=[])
        file = client.files.create(file=("a.txt", b"an upload"), purpose="batch")
        return found, counted.input_tokens, file.id, chat(str(found)).id

    assert reruns_alike(provider, agent)[:3] == ([0.5], 3, "file-1")


def test_a_record_that_ends_inside_a_call_says_so(provider, chat):
    run, _ = recorded(lambda: [chat("one"), chat("two")])
    events = run.path / "events.jsonl"
    events.write_text("".join(events.read_text().splitlines(keepends=True)[:-1]))
    report = mismatch_of(run, lambda: [chat("one"), chat("two")])
    assert "The record ends before step 2 did" in str(report) and len(provider.requests) == 2


def test_all_407_real_exchanges_rerun_with_no_server(public_data, provider):
    clients = {api: sdks.client(api, provider, base_url=provider.url) for api in ("chat", "anthropic")}
    runs = []
    for cassette in sorted((public_data / "http").glob("*.json")):
        exchanges = json.loads(cassette.read_text())["exchanges"]
        for each in exchanges:
            provider.queue(
                Response([each["response_body"].encode()], each["status"], content_type=each["content_type"])
            )
        with tm.record() as run:
            for each in exchanges:
                send(clients, each)
        runs.append((run, exchanges))
    provider.stop()
    for run, exchanges in runs:
        with tm.rerun(run.id):
            served = [send(clients, each) for each in exchanges]
        assert [(each.status_code, each.text) for each in served] == [
            (each["status"], each["response_body"]) for each in exchanges
        ]
    assert sum(len(exchanges) for _, exchanges in runs) == len(provider.requests) == 407
