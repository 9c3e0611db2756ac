"""A skimmed stream must be written exactly as one whose every event was parsed."""

import json
from itertools import zip_longest

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from context_time_machine.providers import FAMILIES
from context_time_machine.providers.framing.sse import split_events
from context_time_machine.providers.streams.skimming import SkimmedStream
from context_time_machine.providers.streams.stream_log import StreamLog
from context_time_machine.records.masking.redaction import Redactor
from tests.support import replies, sdks

KEY = "sk-proj-" + "aB3dE5" * 6
LEARNED = "Zq81/xw+Lm44_pp09Kd7"
texts = st.lists(
    st.sampled_from([KEY, LEARNED, "words", '"error"', "[DONE]", 'usage":{', "é\n\n", "\\"]), max_size=4
).map(" ".join)
cuts = st.none() | st.integers(1, 400)


def new_redactor():
    redactor = Redactor(b"key")
    redactor.learn(LEARNED)
    return redactor


def check(api, events, cut, checkpoint=None):
    family, wire = FAMILIES[api], b"".join(events)
    parsed = StreamLog(family.assembler(), new_redactor())
    parsed.add(split_events(wire))
    skimmed, written = SkimmedStream(family.assembler, new_redactor(), in_full=False), b""
    chunks = [wire[start : start + cut] for start in range(0, len(wire), cut)] if cut else events
    for index, chunk in enumerate(chunks):
        if not skimmed.holds(chunk):
            skimmed.feed(chunk)
        if skimmed.assembler.answered or index == checkpoint:
            written += skimmed.take(everything=skimmed.assembler.answered)
    skimmed.end()
    written += skimmed.take(everything=True)

    def learned(log):
        reply = log.assembler.summary()
        return log.assembler.answered, log.assembler.done, reply.get("id"), reply.get("usage")

    assert written == parsed.take(everything=True)
    assert learned(skimmed) == learned(parsed)
    assert (skimmed.text_began is not None) == parsed.has_text
    stored = json.dumps(family.assembler().add_all(split_events(written)))
    assert KEY not in stored and LEARNED not in stored


@given(
    st.sampled_from(sdks.APIS), texts, texts, st.integers(1, 9), cuts, st.integers(0, 99), st.integers(0, 3)
)
def test_any_reply_cut_anywhere(api, text, argument, size, cut, checkpoint, lost):
    events = replies.sse(api, replies.body(api, text, [("call_1", "tool", {"a": argument})]), size)
    check(api, events[: len(events) - lost], cut, checkpoint)


PLACES = [
    lambda piece: {"index": 0, "delta": {"content": piece}},
    lambda piece: {"index": 0, "delta": {"reasoning": piece}},
    lambda piece: {"index": 1, "delta": {"content": piece}},
    lambda piece: {"index": 0, "delta": {"tool_calls": [{"index": 0, "function": {"arguments": piece}}]}},
    lambda piece: {"index": 0, "delta": {"tool_calls": [{"index": 1, "function": {"arguments": piece}}]}},
]


@given(st.dictionaries(st.sampled_from(PLACES), texts, min_size=2), st.integers(1, 5), cuts)
@example({PLACES[0]: "a", PLACES[2]: KEY}, 1, None)
def test_texts_and_choices_that_take_turns(text_by_place, size, cut):
    runs = [
        [place(text[start : start + size]) for start in range(0, len(text), size)]
        for place, text in text_by_place.items()
    ]
    choices = [choice for turn in zip_longest(*runs) for choice in turn if choice]
    for index in sorted({choice["index"] for choice in choices}):
        last = max(at for at, choice in enumerate(choices) if choice["index"] == index)
        choices.insert(last + 1, {"index": index, "delta": {}, "finish_reason": "stop"})
    check("chat", [replies.encode({"id": "reply", "choices": [choice]}) for choice in choices], cut)


@pytest.mark.parametrize("has_last_event", [True, False])
def test_usage_that_is_held_after_the_answer_is_read_and_written(has_last_event):
    answer = replies.encode({"choices": [{"index": 0, "delta": {"content": "a"}, "finish_reason": "stop"}]})
    usage = replies.encode({"choices": [], "usage": {"prompt_tokens": 7}})
    last = b"data: [DONE]\n\n" if has_last_event else b""
    skimmed = SkimmedStream(FAMILIES["chat"].assembler, new_redactor(), in_full=False)
    skimmed.feed(answer)
    assert skimmed.take(everything=True) == answer
    assert skimmed.holds(usage) and not skimmed.holds(last)
    skimmed.feed(last) if has_last_event else skimmed.end()
    assert skimmed.assembler.summary()["usage"] == {"prompt_tokens": 7}
    assert skimmed.take(everything=True) == usage + last
