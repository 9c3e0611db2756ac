"""Whatever the agent does to its history, each request comes back as it was sent."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.records import record_requests, said, whole_session

texts = st.text('ab"\\é\n@{}[],:', max_size=8) | st.sampled_from(["@payload:1", "long " * 60, "\ud83d"])
documents = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
items = st.lists(
    st.dictionaries(st.sampled_from(["role", "content", "type"]), documents) | documents, max_size=4
)
requests = st.dictionaries(
    st.sampled_from(["messages", "input", "tools", "system", "model"]) | texts, items | documents
)


def assert_rebuilt(bodies, api="chat"):
    session = whole_session(record_requests(bodies, api))
    assert [json.dumps(turn.request) for turn in session.turns] == [
        json.dumps(json.loads(body)) for body in bodies
    ]
    return session


@given(
    st.lists(requests, min_size=1, max_size=4),
    st.sampled_from([None, 1]),
    st.sampled_from(["chat", "responses"]),
)
def test_any_json_is_rebuilt_and_can_be_shown(bodies, indent, api):
    bodies = [json.dumps({"model": "m"} | body, indent=indent).encode() for body in bodies]
    for turn in assert_rebuilt(bodies * 2, api).turns:
        assert turn.to_dict()


def mutate(history, rng):
    position = rng.randrange(len(history) + 1)
    fresh = said("user", rng.choice(["ok", "é" * rng.randrange(400), str(rng.random())]))
    change = rng.choice(["append"] * 6 + ["insert", "edit", "drop", "slide", "repeat", "shuffle"])
    if change == "append":
        history += [fresh, said("assistant", str(rng.random()))]
    elif change in ("insert", "edit", "drop"):
        history[position : position + (change != "insert")] = [fresh] * (change != "drop")
    elif change == "slide":
        del history[1 : 1 + position // 3]
    elif change == "repeat":
        history += history[position:][:20]
    else:
        history[position:] = reversed(history[position:])


@pytest.mark.parametrize("seed", range(12))
def test_edited_and_interleaved_histories_are_rebuilt(seed):
    rng = random.Random(seed)
    histories = [[said("system", "shared")] for _ in range(rng.choice([1, 3, 20]))]
    bodies = []
    for _ in range(150):
        history = rng.choice(histories)
        mutate(history, rng)
        fields = [
            ("messages", history),
            ("tools", [{"name": name} for name in "abc"[: rng.choice([0, 3, 3])]]),
        ]
        fields.insert(rng.choice([0, 0, 2]), ("n", rng.choice([1, 1, 12])))
        spacing = rng.choice([(",", ":"), (",", ":"), (", ", ": ")])
        bodies.append(json.dumps(dict(fields), separators=spacing, ensure_ascii=False).encode())
    assert_rebuilt(bodies)


@pytest.mark.parametrize("seed", range(8))
def test_a_long_string_that_keeps_changing_is_rebuilt(seed):
    rng = random.Random(seed)
    text = "".join(rng.choices('abé😀"\\\n', k=5000))
    bodies = []
    for _ in range(40):
        start = rng.choice([0, len(text), rng.randrange(len(text))])
        text = (
            text[:start]
            + "".join(rng.choices("aèé😁", k=rng.randrange(50)))
            + text[start + rng.randrange(30) :]
        )
        bodies.append(json.dumps({"messages": [said("user", text)]}, ensure_ascii=False).encode())
    assert_rebuilt(bodies)


@pytest.mark.parametrize(
    "body", [b"{}", b"[1]", b'{"messages":[{"a":1}],"messages":2}', b'{"messages":[{},1],"n":1}']
)
def test_unusual_json_is_rebuilt(body):
    assert_rebuilt([body, body.replace(b"1]", b"12]"), body])


@pytest.mark.parametrize(
    "body", [b"words", b'{"messages":[{"a":1}', b'{"a":1} trailing', b'{"a":' + b"[" * 5000]
)
def test_a_body_that_is_not_json_is_kept_as_text(body):
    assert whole_session(record_requests([body])).turn(1).request == body.decode()
