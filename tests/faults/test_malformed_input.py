"""Inputs that random mutation seldom reaches."""

import shutil
import struct

import pytest
from fault_cases.mutation import bounded
from fault_cases.stream_fuzz import recorded_steps

import context_time_machine as tm
from context_time_machine.providers import FAMILIES
from context_time_machine.providers.framing import aws_events
from context_time_machine.providers.framing.sse import split_events
from context_time_machine.records.values.decoder import Lost, decode_value
from tests.support import replies, sdks
from tests.support.records import ROOT

ENDLESS = {"$": "range", "items": [10**18]}


def frames_of(chunks):
    return aws_events.AWS_EVENTS.chunks(b"".join(chunks))


@pytest.mark.parametrize(
    "frame",
    [
        struct.pack(">III", 0, 0, 0) + b"{}....",
        struct.pack(">III", 18, 99, 0) + b"{}....",
        struct.pack(">III", 18, 0, 0) + b"{[....",
        struct.pack(">III", 27, 0, 0) + b'{"bytes":1}....',
    ],
    ids=["no length", "long headers", "not JSON", "not base64"],
)
def test_a_malformed_frame_keeps_what_came_before_it(tmp_path, frame):
    frames = [*frames_of(replies.sse("anthropic", replies.body("anthropic"))[:-2]), frame]
    with bounded():
        steps = recorded_steps(tmp_path, "bedrock", [frames, [b"".join(frames)]])
    assert [(step["status"], step["error"], step["reply"][0]["content"]) for step in steps] == [
        ("error", "the stream has a malformed frame", sdks.GREETING)
    ] * 2


def test_events_after_the_last_do_not_count_by_sharing_its_chunk(tmp_path):
    *start, delta, stop = replies.sse("anthropic", replies.body("anthropic"))
    chunks = [*start, stop, delta]
    apart, together = recorded_steps(tmp_path, "anthropic", [chunks, [b"".join(chunks)]])
    assert apart["usage"] == together["usage"]


def test_a_block_may_start_with_arguments_of_the_wrong_type(tmp_path):
    block = {"type": "tool_use", "name": "f", "partial_json": {"a": 1}}
    start = replies.encode({"type": "content_block_start", "index": 0, "content_block": block})
    (step,) = recorded_steps(tmp_path, "anthropic", [[start]])
    assert step["response"]["content"][0]["input"] == {"a": 1}


def test_a_new_index_is_not_compared_with_every_earlier_one():
    class Counted(int):
        comparisons = 0

        def __eq__(self, other):
            Counted.comparisons += isinstance(other, int)
            return super().__eq__(other)

    def comparisons_for(calls):
        Counted.comparisons = 0
        events = split_events(b"data: {}\n\n" * calls)
        for number, event in enumerate(events):
            event.data = {"choices": [{"delta": {"tool_calls": [{"index": Counted(10**18 + number)}]}}]}
        assert (
            len(FAMILIES["chat"].assembler().add_all(events)["choices"][0]["message"]["tool_calls"]) == calls
        )
        return Counted.comparisons

    assert comparisons_for(800) < 3 * comparisons_for(400)


@pytest.mark.parametrize("tag", ["set", "tuple", "deque", "complex", "Counter"])
def test_a_range_is_never_gone_through_to_decode_a_value(tag):
    with bounded():
        assert isinstance(decode_value({"$": tag, "items": ENDLESS, "value": ENDLESS, "maxlen": None}), Lost)


@pytest.fixture
def record(tmp_path):
    return shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / "copy")


def test_a_record_that_lacks_a_count_can_be_exported_with_more_masks(record):
    events = record / "events.jsonl"
    events.write_text(events.read_text().replace('"output_tokens"', '"other_tokens"'))
    exported = tm.load(tm.export(record, "out.json", redact=["nothing"]))
    assert {turn.usage.output_tokens for turn in exported.turns if turn.usage} == {0}
