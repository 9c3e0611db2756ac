import asyncio
import socket

import pytest

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.provider import Response, failure, whole
from tests.support.records import events_of, only_turn, reply_text, whole_session


def test_retries_are_attempts_at_one_step(api, provider):
    provider.queue(failure(429), failure(500))
    client = sdks.client(api, provider, max_retries=2)
    with tm.record() as run:
        sdks.ask(api, client)
        sdks.ask(api, client)
    first, second = whole_session(run).turns
    assert (first.attempts, first.status, reply_text(first), second.attempts) == (
        3,
        "complete",
        sdks.GREETING,
        1,
    )
    assert [event["status"] for event in events_of(run) if event["type"] == "response"] == [
        429,
        500,
        200,
        200,
    ]


def test_the_agents_own_retry_is_a_new_step(api, provider, client):
    provider.queue(failure(429, "slow down"))
    with tm.record() as run:
        with pytest.raises(sdks.sdk_of(api).RateLimitError) as raised:
            sdks.ask(api, client)
        sdks.ask(api, client)
    failed, retried = whole_session(run).turns
    assert (failed.status, failed.error, retried.status) == ("error", "HTTP 429: slow down", "complete")
    assert failed.response == raised.value.response.json()
    assert failed.token_source != "reported"


def test_concurrent_identical_requests_keep_their_own_retries(provider):
    provider.queue(*[failure(429, **{"retry-after-ms": "300"})] * 4)

    async def agent():
        async with sdks.client("chat", provider, is_async=True, max_retries=3) as client, tm.record() as run:
            await asyncio.gather(*(sdks.ask("chat", client) for _ in range(4)))
        return run

    turns = whole_session(asyncio.run(agent())).turns
    assert [turn.status for turn in turns] == ["complete"] * 4
    assert sum(turn.attempts for turn in turns) == 8


def test_a_redirect_is_part_of_its_step(api, provider, client):
    provider.queue(Response([], status=307, headers={"location": "/elsewhere"}), whole(replies.body(api)))
    with tm.record() as run:
        sdks.ask(api, client)
    turn = only_turn(run)
    assert (turn.attempts, reply_text(turn), turn.request) == (2, sdks.GREETING, provider.requests[1].json)


def test_a_refused_connection_is_recorded(api, provider):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        client = sdks.client(api, provider, base_url=f"http://127.0.0.1:{unlistening.getsockname()[1]}")
        with tm.record() as run, pytest.raises(sdks.sdk_of(api).APIConnectionError):
            sdks.ask(api, client)
    assert only_turn(run).error.startswith("ConnectError")
    assert only_turn(run).messages[0].content == "Hi"


def test_a_timeout_is_recorded(api, provider, client):
    provider.queue(whole({}, hold=provider.gate()))
    with tm.record() as run, pytest.raises(sdks.sdk_of(api).APITimeoutError):
        sdks.ask(api, client, timeout=0.2)
    assert only_turn(run).error.startswith("ReadTimeout")


def test_cancellation_propagates_and_is_recorded(api, provider):
    provider.queue(*[whole({}, hold=provider.gate())] * 2)

    async def arrived(count):
        while len(provider.requests) < count:
            await asyncio.sleep(0.005)

    async def agent():
        async with sdks.client(api, provider, is_async=True) as client, tm.record() as run:
            cancelled = asyncio.ensure_future(sdks.ask(api, client, "cancel me"))
            await arrived(1)
            slow = asyncio.ensure_future(sdks.ask(api, client, "time me out"))
            await arrived(2)
            cancelled.cancel()
            calls = [cancelled, asyncio.wait_for(slow, 0.01), sdks.ask(api, client, "answer me")]
            return run, await asyncio.gather(*calls, return_exceptions=True)

    run, results = asyncio.run(agent())
    assert [type(result) for result in results[:2]] == [asyncio.CancelledError, TimeoutError]
    assert [turn.status for turn in whole_session(run).turns] == ["cancelled", "cancelled", "complete"]


def test_a_body_that_cannot_be_decompressed_fails_only_in_the_sdk(provider, chat):
    provider.queue(Response([b"not gzip"], headers={"content-encoding": "gzip"}))
    with tm.record() as run, pytest.raises(sdks.sdk_of("chat").APIConnectionError):
        chat()
    assert only_turn(run).error.startswith("DecodingError")
