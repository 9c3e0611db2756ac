"""Real exchanges with real providers, served again from loopback."""

import json
from urllib.parse import urlsplit

import pytest

import context_time_machine as tm
from context_time_machine.cli.views.step_tables import timeline_view
from context_time_machine.cli.views.steps import event_view
from tests.support import sdks
from tests.support.provider import Response
from tests.support.records import whole_session

_STEP_PATHS = ("/chat/completions", "/responses", "/messages")


def send(clients, exchange):
    url = urlsplit(exchange["url"])
    api = "anthropic" if "/messages" in url.path else "chat"
    path = url.path + (url.query and f"?{url.query}")
    body = {"body": exchange["request_body"]} if exchange["method"] == "POST" else {}
    try:
        return getattr(clients[api], exchange["method"].lower())(
            path, cast_to=sdks.http_library(api).Response, **body
        )
    except sdks.sdk_of(api).APIStatusError as error:
        assert error.status_code == exchange["status"]
        return error.response


def providers_usage(exchange):
    """(input with cached tokens, output), worked out independently of the package."""
    text = exchange["response_body"]
    if "event-stream" in exchange["content_type"]:
        documents = [json.loads(line[5:]) for line in text.splitlines() if line.startswith("data: {")]
    else:
        documents = [json.loads(text)]
    usage = {}
    for document in documents:
        for holder in (document, *(document.get(name) for name in ("message", "response", "x_groq"))):
            usage |= (holder.get("usage") if isinstance(holder, dict) else None) or {}
    if "prompt_tokens" in usage:
        return usage["prompt_tokens"], usage["completion_tokens"]
    passes = [each for each in usage.get("iterations") or [] if each["type"] == "message"] or [usage]
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return (sum(passes[-1].get(name) or 0 for name in names), usage["output_tokens"]) if usage else None


@pytest.mark.usefixtures("vocabulary")
def test_all_407_exchanges_record_and_open(public_data, provider):
    clients = {api: sdks.client(api, provider, base_url=provider.url) for api in ("chat", "anthropic")}
    checked = with_usage = compacted = 0
    for cassette in sorted((public_data / "http").glob("*.json")):
        exchanges = json.loads(cassette.read_text())["exchanges"]
        provider.requests.clear()
        with tm.record(cassette.stem) as run:
            for exchange in exchanges:
                body = exchange["response_body"].encode()
                chunks = [body[start : start + 997] for start in range(0, len(body), 997)]
                provider.queue(Response(chunks, exchange["status"], content_type=exchange["content_type"]))
                send(clients, exchange)
        session = whole_session(run)
        record = session.record
        for exchange, sent, call in zip(exchanges, provider.requests, record.calls.values(), strict=True):
            assert json.dumps(record.request(call)) == json.dumps(sent.json if sent.raw else None), (
                cassette.name
            )
            assert record.response_body(call).decode() == exchange["response_body"], cassette.name
            is_step = exchange["method"] == "POST" and urlsplit(exchange["url"]).path.endswith(_STEP_PATHS)
            assert is_step == ("step" in call.start.fields)
            checked += 1
            step = call.start.fields.get("step") or call.start.fields.get("polls")
            if step and session.index.contexts.final_call(step) == call:
                turn = session.turn(step)
                assert (turn.usage and turn.usage[:2]) == providers_usage(exchange), cassette.name
                assert turn.reply or turn.error or turn.finish_reason == "content_filter", cassette.name
                assert turn.status in ("complete", "error"), cassette.name
                with_usage += bool(turn.usage)
        for turn in session.turns:
            assert json.dumps(turn.to_dict(), allow_nan=False)
            assert json.dumps(tm.diff(session, 1, turn.turn_number).to_dict())
        assert all(list(event_view(session, event, 80)) for event in record.events)
        assert list(timeline_view(session, 80, None))
        profile = tm.TokenAnalyzer().analyze_session(session)
        assert profile.truncations == [], cassette.name
        compacted += bool(profile.compaction_turns)
        assert all(session.turn(orphan.step).error for orphan in profile.orphans), cassette.name
    assert checked == 407
    assert with_usage > 340
    assert compacted == 5
