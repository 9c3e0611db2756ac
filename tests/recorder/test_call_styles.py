"""Each way of calling an SDK behaves as it does unrecorded, and gives one whole step."""

import asyncio
import gzip
import json
import warnings
import zlib

import httpx
import openai
import pydantic
import pytest

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.provider import Response, streamed, whole
from tests.support.records import events_of, only_turn, reply_text, said, whole_session


def plain(calls, arguments):
    return calls.create(**arguments).model_dump()


def stream(calls, arguments):
    return [event.model_dump() for event in calls.create(**arguments, stream=True)]


def stream_helper(calls, arguments):
    with calls.stream(**arguments) as events:
        return [event.type for event in events]


def raw(calls, arguments):
    response = calls.with_raw_response.create(**arguments)
    return response.headers["x-request-id"], response.parse().model_dump()


def raw_stream(calls, arguments):
    response = calls.with_raw_response.create(**arguments, stream=True)
    return response.headers["x-request-id"], [event.model_dump() for event in response.parse()]


def streaming_response(calls, arguments):
    with calls.with_streaming_response.create(**arguments) as response:
        return response.headers["x-request-id"], response.parse().model_dump()


def streaming_response_stream(calls, arguments):
    with calls.with_streaming_response.create(**arguments, stream=True) as response:
        return response.headers["x-request-id"], [event.model_dump() for event in response.parse()]


async def settled(value):
    return await value if asyncio.iscoroutine(value) else value


async def async_plain(calls, arguments):
    return (await calls.create(**arguments)).model_dump()


async def async_stream(calls, arguments):
    return [event.model_dump() async for event in await calls.create(**arguments, stream=True)]


async def async_stream_helper(calls, arguments):
    async with calls.stream(**arguments) as events:
        return [event.type async for event in events]


async def async_raw(calls, arguments):
    response = await calls.with_raw_response.create(**arguments)
    return response.headers["x-request-id"], (await settled(response.parse())).model_dump()


async def async_raw_stream(calls, arguments):
    response = await calls.with_raw_response.create(**arguments, stream=True)
    return [event.model_dump() async for event in await settled(response.parse())]


async def async_streaming_response_stream(calls, arguments):
    async with calls.with_streaming_response.create(**arguments, stream=True) as response:
        return response.headers["x-request-id"], [
            event.model_dump() async for event in await response.parse()
        ]


STYLES = [plain, stream, stream_helper, raw, raw_stream, streaming_response, streaming_response_stream]
STYLES += [async_plain, async_stream, async_stream_helper, async_raw, async_raw_stream]
STYLES += [async_streaming_response_stream]


@pytest.mark.parametrize("style", STYLES)
def test_a_call_style_is_unchanged_and_recorded(api, provider, client, style):
    body = replies.body(api)
    provider.queue(
        *[lambda sent: streamed(replies.sse(api, body)) if sent.json.get("stream") else whole(body)] * 2
    )

    async def call_async():
        async with sdks.client(api, provider, is_async=True) as async_client:
            return await style(sdks.resource(api, async_client), sdks.arguments(api))

    def call():
        if style.__name__.startswith("async"):
            return asyncio.run(call_async())
        return style(sdks.resource(api, client), sdks.arguments(api))

    unrecorded = call()
    with tm.record() as run:
        assert call() == unrecorded

    first, second = provider.requests
    assert (first.raw, first.headers) == (second.raw, second.headers)
    turn = only_turn(run)
    assert json.dumps(turn.request) == json.dumps(second.json)
    assert (turn.api, turn.status, reply_text(turn)) == (api, "complete", sdks.GREETING)
    assert turn.usage[:3] == (replies.INPUT_TOKENS, replies.OUTPUT_TOKENS, replies.CACHED_TOKENS)
    assert (turn.total_tokens, turn.token_source) == (replies.INPUT_TOKENS, "reported")
    if second.json.get("stream"):
        assert 0 < turn.time_to_first_token <= turn.duration
    else:
        assert (turn.response, turn.time_to_first_token) == (body, None)


@pytest.mark.parametrize(
    "use", [lambda s: list(s.text_stream), lambda s: s.get_final_message(), lambda s: s.until_done()]
)
def test_each_way_of_draining_an_anthropic_stream_records_the_whole_reply(provider, use):
    with (
        tm.record() as run,
        sdks.client("anthropic", provider).messages.stream(**sdks.arguments("anthropic")) as s,
    ):
        use(s)
    assert (reply_text(only_turn(run)), only_turn(run).status) == (sdks.GREETING, "complete")


class City(pydantic.BaseModel):
    name: str


def test_parse_returns_the_model_and_warns_of_nothing(api, provider, client):
    provider.say('{"name": "Porto"}')
    keyword = {"chat": "response_format", "responses": "text_format", "anthropic": "output_format"}[api]
    calls = sdks.resource(api, client)
    with tm.record() as run, warnings.catch_warnings():
        warnings.simplefilter("error")
        if hasattr(calls, "parse"):
            reply = calls.parse(**sdks.arguments(api), **{keyword: City}, metadata=sdks.sdk_of(api).NOT_GIVEN)
            parsed = (
                reply.choices[0].message.parsed if api == "chat" else getattr(reply, "output_parsed", None)
            )
            assert (parsed or reply.parsed_output) == City(name="Porto")
        else:
            # The oldest anthropic has no parse().
            calls.create(**sdks.arguments(api), metadata=sdks.sdk_of(api).NOT_GIVEN)
    assert only_turn(run).request == provider.requests[0].json


def test_the_beta_namespace_records_with_its_headers(provider):
    with tm.record() as run:
        sdks.client("anthropic", provider).beta.messages.create(
            **sdks.arguments("anthropic"), betas=["a-beta"]
        )
    headers = events_of(run)[0]["headers"]
    assert (headers["anthropic-beta"], reply_text(only_turn(run))) == ("a-beta", sdks.GREETING)
    assert headers["anthropic-version"] == provider.requests[0].headers["anthropic-version"]


def test_generators_reach_the_server_whole(provider, chat):
    def call():
        content = (part for part in [{"type": "text", "text": "Hi"}])
        tools = (tool for tool in [{"type": "function", "function": {"name": "f"}}])
        chat((message for message in [said("user", content)]), tools=tools)

    call()
    with tm.record() as run:
        call()
    assert provider.requests[0].json == provider.requests[1].json == only_turn(run).request
    assert only_turn(run).messages[0].content == "Hi"


def test_sdk_objects_in_the_history_read_alike_in_every_family(api, provider, client):
    provider.say("Let me look.", [("call_1", "weather", {"city": "Porto"})])
    system = {"chat": {}, "responses": {"instructions": "Be brief."}, "anthropic": {"system": "Be brief."}}[
        api
    ]
    history = [said("system", "Be brief.")] * (api == "chat") + [said("user", "Weather?")]
    with tm.record() as run:
        reply = sdks.ask(api, client, history, **system)
        if api == "chat":
            history += [reply.choices[0].message, said("tool", "Sunny", tool_call_id="call_1")]
        elif api == "responses":
            history += [
                *reply.output,
                {"type": "function_call_output", "call_id": "call_1", "output": "Sunny"},
            ]
        else:
            result = {"type": "tool_result", "tool_use_id": "call_1", "content": "Sunny"}
            history += [said("assistant", reply.content), said("user", [result])]
        sdks.ask(api, client, history, **system)
    first, second = whole_session(run).turns
    assert second.request == provider.requests[1].json
    assert [(message.role, message.content) for message in second.messages] == [
        ("system", "Be brief."),
        ("user", "Weather?"),
        ("assistant", 'Let me look.\nweather({"city": "Porto"})'),
        ("tool", "Sunny"),
    ]
    assert first.reply[0].parts == second.messages[2].parts


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_compressed_replies_are_stored_decoded(api, provider, client, encoding, compress, is_streamed):
    body = replies.body(api)
    packed = compress(b"".join(replies.sse(api, body)) if is_streamed else json.dumps(body).encode())
    chunks = [packed[start : start + 20] for start in range(0, len(packed), 20)]
    provider.queue((streamed if is_streamed else Response)(chunks, headers={"content-encoding": encoding}))
    with tm.record() as run:
        reply = sdks.ask(api, client, stream=is_streamed)
        assert not is_streamed or "".join(map(sdks.text_of, reply)) == sdks.GREETING
    assert reply_text(only_turn(run)) == sdks.GREETING
    assert "content-encoding" not in events_of(run)[1]["headers"]


@pytest.mark.parametrize("body", [b"", b"plain words", b"\xff\x00binary"])
def test_bodies_that_are_not_json_come_back_byte_for_byte(provider, body):
    provider.queue(Response([body], content_type="text/plain"))
    with tm.record() as run:
        assert httpx.post(f"{provider.url}/chat/completions", json={"messages": []}).content == body
    record = whole_session(run).record
    assert record.response_body(record.attempts[1][0]) == body


def test_a_reply_from_a_mock_transport_is_recorded(api, provider):
    library = sdks.http_library(api)
    transport = library.MockTransport(lambda request: library.Response(200, json=replies.body(api)))
    with tm.record() as run:
        sdks.ask(api, sdks.client(api, provider, http_client=library.Client(transport=transport)))
    assert reply_text(only_turn(run)) == sdks.GREETING


def test_the_legacy_http_client_is_recorded(provider):
    with tm.record() as run:
        sdks.ask("chat", sdks.client("chat", provider, http_client=httpx.Client()))
    assert reply_text(only_turn(run)) == sdks.GREETING


def test_other_provider_calls_are_events_and_other_services_are_ignored(provider, chat):
    embedding = {
        "object": "list",
        "model": "e",
        "data": [{"embedding": [0.5], "index": 0, "object": "embedding"}],
    }
    provider.queue(
        whole(embedding), whole({"input_tokens": 3}), whole({"id": "file-1"}), whole({}), whole({})
    )
    with tm.record() as run:
        openai.OpenAI().embeddings.create(model="e", input="Hi", encoding_format="float")
        sdks.client("anthropic", provider).messages.count_tokens(model="m", messages=[said("user", "Hi")])
        openai.OpenAI().files.create(file=("a.txt", b"private upload"), purpose="batch")
        httpx.post(f"{provider.url}/channels/1/messages", json={"content": "a chat service"})
        httpx.post(f"{provider.url}/oauth/token", json={"secret": "s"})
        chat()
    session = whole_session(run)
    record = session.record
    calls = list(record.calls.values())
    paths = [call.start.fields["url"].removeprefix(f"{provider.url}/v1") for call in calls]
    assert paths == ["/embeddings", "/messages/count_tokens", "/files", "/chat/completions"]
    assert [record.request(call) for call in calls[:2]] == [sent.json for sent in provider.requests[:2]]
    assert json.loads(record.response_body(calls[0])) == embedding
    assert calls[2].start.fields["body_omitted"] and b"private upload" in provider.requests[2].raw
    assert [turn.turn_number for turn in session.turns] == [1]


def test_a_background_reply_belongs_to_the_step_that_asked_for_it(provider):
    done = replies.body("responses")
    queued = done | {"status": "queued", "output": [], "usage": None}
    provider.queue(whole(queued), whole(queued), whole(done), whole(done))
    client = openai.OpenAI()
    with tm.record() as run:
        started = sdks.ask("responses", client, background=True)
        for _ in range(3):
            client.responses.retrieve(started.id)
    assert (reply_text(only_turn(run)), only_turn(run).total_tokens) == (sdks.GREETING, replies.INPUT_TOKENS)
    assert whole_session(run).metadata["totals"]["input_tokens"] == replies.INPUT_TOKENS
