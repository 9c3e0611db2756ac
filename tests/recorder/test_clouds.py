"""The cloud clients, whose model is in the URL."""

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
from tests.support.records import only_turn, reply_text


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


@pytest.mark.parametrize("built_first", [True, False])
@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("make", [azure, bedrock, vertex])
def test_a_cloud_client_records(provider, make, is_streamed, built_first):
    api = "chat" if make is azure else "anthropic"
    if make is bedrock and is_streamed:
        frames = b"".join(map(aws_frame, replies.events(api, replies.body(api))))
        chunks = [frames[start : start + 50] for start in range(0, len(frames), 50)]
        provider.queue(Response(chunks, content_type="application/vnd.amazon.eventstream"))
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
