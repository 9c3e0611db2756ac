import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_time_machine.providers import FAMILIES
from context_time_machine.providers.framing.sse import EventSplitter, split_events
from tests.support import replies, sdks

calls = st.lists(st.dictionaries(st.text("ab", max_size=2), st.text(max_size=5) | st.integers()), max_size=3)
junk = st.recursive(
    st.none()
    | st.integers(0, 2)
    | st.sampled_from(["", "text", "content_block_delta", "response.output_text.delta"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(
                ["type", "choices", "delta", "index", "content", "tool_calls", "usage", "item", "response"]
            ),
            inner,
        )
    ),
)


def assemble(api, wire):
    return FAMILIES[api].assembler().add_all(split_events(wire))


def said_by(api, body):
    return [part for each in FAMILIES[api].read_reply(body).utterances for part in each.parts]


@given(st.lists(st.text(max_size=5), max_size=5), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 30))
def test_events_split_the_same_wherever_the_bytes_are_cut(texts, newline, size):
    wire = "".join(f": ping\nevent: e\ndata: [\ndata: {json.dumps(text)}]\n\n" for text in texts)
    wire = wire.replace("\n", newline).encode()
    splitter = EventSplitter()
    pieces = [splitter.whole_events(wire[start : start + size]) for start in range(0, len(wire), size)]
    events = [event for piece in [*pieces, splitter.rest()] for event in split_events(piece)]
    assert b"".join(event.raw for event in events) == wire
    assert [event.data for event in events if event.data] == [[text] for text in texts]


@given(st.sampled_from(sdks.APIS), st.text(max_size=30), calls, st.integers(1, 9), st.booleans())
def test_a_stream_assembles_into_the_unstreamed_reply(api, text, arguments, size, loses_its_end):
    body = replies.body(api, text, [(f"call_{n}", "tool", each) for n, each in enumerate(arguments)])
    chunks = replies.sse(api, body, size)
    assembled = assemble(api, b"".join(chunks[:-1] if loses_its_end else chunks))
    assert said_by(api, assembled) == said_by(api, body)
    assert loses_its_end or FAMILIES[api].read_usage(assembled) == FAMILIES[api].read_usage(body)


@given(st.sampled_from(sdks.APIS), st.lists(junk, max_size=6))
def test_malformed_events_never_raise(api, events):
    body = assemble(api, b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in events))
    assert json.dumps(body) and FAMILIES[api].read_reply(body) and FAMILIES[api].read_usage(body) is None


def function(name, arguments, **labels):
    return {"tool_calls": [{**labels, "function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize(
    ("deltas", "expected"),
    [
        ([function("a", "{}", index=0, id="1"), function("b", "{}", index=0, id="2")], ["a({})", "b({})"]),
        ([function("a", "{", id="1"), function(None, "}"), function("b", "{}", id="2")], ["a({})", "b({})"]),
        ([function("a", "{", index=0, id="1"), function("a", "}", index=0, id="")], ["a({})"]),
        ([function("a", "{}", id=""), function("b", "{}", id="")], ["a({})", "b({})"]),
        ([function("get_", "", index=0), function("time", "{}", index=0)], ["get_time({})"]),
        (
            [{"reasoning": "Hm", "role": "assistant"}, {"reasoning": "m", "content": "Yes"}],
            ["[thinking] Hmm", "Yes"],
        ),
        ([{"content": "\ud83d"}, {"content": "\ude00"}], ["😀"]),
        (
            [{"content": ""}]
            + [
                {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": each}]}]}
                for each in "Hm"
            ]
            + [{"content": "Y"}, {"content": "es"}],
            ["[thinking] Hm", "Yes"],
        ),
    ],
)
def test_the_habits_of_compatible_servers(deltas, expected):
    wire = b"".join(replies.encode({"choices": [{"delta": delta}]}) for delta in deltas)
    assert [part.render() for part in said_by("chat", assemble("chat", wire))] == expected
