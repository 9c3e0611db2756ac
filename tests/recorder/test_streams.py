import asyncio
import gc
import json

import pytest

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.provider import DISCONNECT, streamed
from tests.support.records import events_of, only_turn, reply_text, whole_session


def up_to_first_text(api):
    """A stream's chunks, split after the one that says "Hell"."""
    chunks = replies.sse(api, replies.body(api))
    cut = 1 + next(index for index, chunk in enumerate(chunks) if b'"Hell"' in chunk)
    return chunks[:cut], chunks[cut:]


def read_first_text(stream):
    return next(text for text in map(sdks.text_of, stream) if text)


def test_chunks_reach_the_agent_as_they_arrive(api, provider, client):
    (head, tail), gate = up_to_first_text(api), provider.gate()
    provider.queue(streamed([*head, gate, *tail]))
    with tm.record() as run:
        seen = []
        for event in sdks.ask(api, client, stream=True, timeout=5):
            seen.append(sdks.text_of(event))
            if seen[-1]:
                gate.set()
    assert "".join(seen) == reply_text(only_turn(run)) == sdks.GREETING


@pytest.mark.parametrize("ending", ["break", "close", "with", "drop", "never read"])
def test_a_stream_ended_early_is_one_partial_step(api, provider, client, ending):
    head, tail = up_to_first_text(api)
    provider.queue(streamed([*head, provider.gate(), *tail]))
    with tm.record() as run:
        stream = sdks.ask(api, client, stream=True)
        if ending == "with":
            with stream:
                read_first_text(stream)
        elif ending != "never read":
            read_first_text(stream)
        if ending == "close":
            stream.close()
        elif ending == "drop":
            del stream
            gc.collect()
            assert only_turn(run).status == "partial"
    turn = only_turn(run)
    assert (turn.status, reply_text(turn)) == ("partial", "" if ending == "never read" else "Hell")
    assert [event["type"] for event in events_of(run)] == ["request", "response"]


@pytest.mark.parametrize("closes", [True, False])
def test_an_async_stream_ended_early_is_partial_and_logs_nothing(api, provider, closes, caplog):
    head, tail = up_to_first_text(api)
    provider.queue(streamed([*head, provider.gate(), *tail]))

    async def agent():
        async with sdks.client(api, provider, is_async=True) as client, tm.record() as run:
            stream = await sdks.ask(api, client, stream=True)
            async for event in stream:
                if sdks.text_of(event):
                    break
            if closes:
                await stream.close()
        return run

    turn = only_turn(asyncio.run(agent()))
    assert (turn.status, reply_text(turn)) == ("partial", "Hell")
    assert "context_time_machine" not in caplog.text


def test_a_stream_outlives_its_recording(api, provider, client, capsys):
    with tm.record() as run:
        stream = sdks.ask(api, client, stream=True)
    assert "".join(map(sdks.text_of, stream)) == sdks.GREETING
    assert only_turn(run).status == "partial"
    assert capsys.readouterr().err.count("its rest is not recorded") == 1


def test_a_disconnect_raises_as_it_would_unrecorded_and_keeps_the_prefix(api, provider, client):
    provider.queue(*[streamed([*up_to_first_text(api)[0], DISCONNECT])] * 2)

    def failure():
        try:
            list(sdks.ask(api, client, stream=True))
        except Exception as error:
            return type(error), str(error)

    unrecorded = failure()
    with tm.record() as run:
        assert failure() == unrecorded is not None
    turn = only_turn(run)
    assert (turn.status, reply_text(turn)) == ("error", "Hell")
    assert turn.error.startswith("RemoteProtocolError")


def test_a_stream_that_just_stops_is_partial(api, provider, client):
    provider.queue(streamed(up_to_first_text(api)[0]))
    with tm.record() as run:
        list(sdks.ask(api, client, stream=True))
    assert only_turn(run).status == "partial"


def test_an_error_inside_a_200_stream_is_the_steps_error(provider, chat):
    error = replies.encode({"error": {"message": "overloaded"}})
    provider.queue(streamed([*up_to_first_text("chat")[0], error]))
    with tm.record() as run, pytest.raises(Exception, match="overloaded"):
        list(chat(stream=True))
    turn = only_turn(run)
    assert (turn.status, turn.error, reply_text(turn)) == ("error", "overloaded", "Hell")


def test_three_interleaved_tool_calls_stay_apart(api, provider, client):
    calls = [
        (f"call_{city}", "weather", {"city": city, "days": [1, 2]}) for city in ("Porto", "Oslo", "Kyiv")
    ]
    provider.say(calls=calls)
    with tm.record() as run:
        list(sdks.ask(api, client, stream=True))
    (message,) = only_turn(run).reply
    assert [(part.call_id, part.name, json.loads(part.text)) for part in message.parts] == calls


def test_the_stored_stream_is_the_bytes_that_were_sent(api, provider, client):
    chunks = replies.sse(api, replies.body(api, "half an emoji \ud83d here"))
    provider.queue(streamed(chunks))
    with tm.record() as run:
        list(sdks.ask(api, client, stream=True))
    record = whole_session(run).record
    assert record.response_body(record.attempts[1][0]) == b"".join(chunks)
    assert reply_text(only_turn(run)) == "half an emoji \ud83d here"


def test_a_whole_reply_is_on_disk_before_the_agent_sees_its_end(provider, chat):
    with tm.record() as run:
        stream = chat(stream=True)
        for event in stream:
            if event.choices and event.choices[0].finish_reason:
                assert reply_text(only_turn(run)) == sdks.GREETING
    assert only_turn(run).finish_reason == "stop"
