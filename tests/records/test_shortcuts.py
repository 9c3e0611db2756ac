"""The writer's shortcuts must store what its long way would."""

import base64
import json
import zlib
from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.providers.framing.sse import cut_events
from context_time_machine.records.format import payloads, writer
from tests.support.records import said, whole_session

PAGE = "A page of the report. " * 40
SECRET = "Zq81xwLm44pp09Kd7"


def stored_text(run):
    return "".join(path.read_text() for path in run.path.rglob("*.json*"))


@given(st.binary(max_size=40), st.integers(1, 600))
@example(b"x", 511)
@example(b"x", 512)
def test_a_streams_piece_of_any_size_is_zlib(unit, times):
    written = []
    writer.append_piece(SimpleNamespace(append_numbered=written.append), 7, unit * times)
    line = json.loads(b"{%b}" % written[0])
    assert zlib.decompress(base64.b64decode(line["zlib"], validate=True)) == unit * times


@given(st.lists(st.sampled_from([b"\n", b"\n\n", b"data: 1", b" "])).map(b"".join))
def test_events_are_cut_alike_with_and_without_a_carriage_return(body):
    opening = b"data: 0\r\n\r\n:"
    assert cut_events(opening + body) == [opening[:-1], *cut_events(b":" + body)]


def test_a_result_that_returns_as_a_message_is_hashed_once(chat, monkeypatch):
    hashed, digest = [], payloads.digest
    monkeypatch.setattr(payloads, "digest", lambda value: hashed.append(value) or digest(value))
    with tm.record() as run:
        chat([said("user", tm.tool(lambda: PAGE)())])
    assert sum(PAGE.encode() in value for value in hashed) == 1
    assert whole_session(run).turn(1).request["messages"] == [said("user", PAGE)]


@pytest.mark.parametrize(
    "message",
    [
        said("user", f'It said:"{PAGE}'),
        said("user", f"Before. {PAGE}"),
        said("user", [{"type": "text", "text": PAGE}]),
        {"role": "user", "name": "@payload:1", "content": PAGE},
        {"role": "user", "name": PAGE.upper(), "content": PAGE},
    ],
    ids=["after a quote", "after words", "in a block", "beside a marker", "beside another long string"],
)
def test_a_message_that_ends_in_the_latest_result_comes_back_as_sent(chat, message):
    with tm.record() as run:
        tm.tool(lambda: PAGE)()
        chat([message])
    assert whole_session(run).turn(1).request["messages"] == [message]


def test_a_key_beside_the_latest_result_is_masked(chat):
    key = "sk-proj-" + "aB3dE5" * 6
    with tm.record() as run:
        chat([{"role": "user", "name": key, "content": tm.tool(lambda: PAGE)()}])
    assert key not in stored_text(run)


@pytest.mark.parametrize("learned_from", ["environment", "pattern"])
def test_a_secret_learned_after_a_result_is_masked_in_its_message(chat, monkeypatch, learned_from):
    with tm.record() as run:
        chat()
        result = tm.tool(lambda: f"{PAGE} {SECRET}")()
        if learned_from == "environment":
            monkeypatch.setenv("SERVICE_API_KEY", SECRET)
        with tm.record(redact=[SECRET] if learned_from == "pattern" else []):
            chat([said("user", result)])
    [message] = whole_session(run).turn(2).request["messages"]
    assert message["content"].startswith(f"{PAGE} [masked:")
