import json
import struct
import zipfile
import zlib
from dataclasses import astuple
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from context_time_machine.importers.input.compression import zstd
from tests.support.agent_formats import (
    agents_of,
    inspect_call,
    inspect_log,
    inspect_sample,
    pooled_sample,
    tool_runs,
    write_zip,
)
from tests.support.logs import chat, contexts_of
from tests.support.records import said

QUESTION = [said("user", "q")]
CONTEXTS = [
    ["long question"],
    ["go"],
    ["long question", 'look({"at": "long question"})', "Error: no such file"],
    ["long question", "summary"],
    ["grade it"],
]


def test_each_model_event_is_a_step_with_its_pooled_messages_and_attachments():
    session = tm.load(inspect_log(pooled_sample()))
    assert contexts_of(session) == CONTEXTS
    assert agents_of(session) == ["main", "scout", "main", "main", "scorer:judge"]
    assert [turn.turn_number for turn in session.turns if turn.context.log.follows_compaction] == [4]
    first = session.turns[0]
    assert (first.context.provenance, tuple(first.usage)) == ("recorded", (100, 5, 90, 0, 0))
    assert [first.request[name] for name in ("model", "tool_choice", "temperature")] == [
        "claude-sonnet-4-5",
        "required",
        0,
    ]
    assert (tool_runs(session), session.name) == ([("look", True)], "stock-1")


def test_an_archive_has_a_run_for_each_epoch_and_may_split_a_sample():
    whole = pooled_sample()
    numbered = json.loads(json.dumps(whole).replace("attachment://k", "attachment://0"))
    path = write_zip(
        "log.eval",
        {
            "_journal/start.json": inspect_log(),
            "samples/1_epoch_10/sample.json": inspect_sample(epoch=10),
            "samples/1_epoch_10/events/4.json": numbered["events"][4:],
            "samples/1_epoch_10/events/0.json": numbered["events"][:4],
            "samples/1_epoch_10/messages/0.json": numbered["events_data"]["messages"],
            "samples/1_epoch_10/attachments/0.json": ["long question"],
            "samples/1_epoch_2.json": whole | {"epoch": 2},
        },
    )
    sessions = tm.SessionLoader().load_all(path)
    assert [session.name for session in sessions] == ["stock-1-epoch-2", "stock-1-epoch-10"]
    assert list(map(contexts_of, sessions)) == [CONTEXTS] * 2


def test_a_zstd_member_may_have_several_frames():
    data = json.dumps(pooled_sample()).encode()
    packed = zstd.compress(data[:100]) + zstd.compress(data[100:])
    with zipfile.ZipFile("log.eval", "w") as archive:
        archive.writestr("samples/1_epoch_1.json", packed)
    stored = bytearray(Path("log.eval").read_bytes())
    # The member's method, checksum and sizes, in the archive's directory.
    entry = stored.rindex(b"PK\x01\x02")
    struct.pack_into("<H4xIII", stored, entry + 10, 93, zlib.crc32(data), len(packed), len(data))
    Path("log.eval").write_bytes(stored)
    assert contexts_of(tm.load("log.eval")) == CONTEXTS
    stored[entry + 16] ^= 1
    Path("log.eval").write_bytes(stored)
    with pytest.raises(BadInput, match="checksum is wrong"):
        tm.load("log.eval")


@pytest.mark.parametrize(
    ("value", "metric", "outcome"),
    [
        ("C", "mean", (True, 1, "C")),
        ("P", "mean", (False, 0.5, "P")),
        (False, "mean", (False, 0, "false")),
        (1, "accuracy", (True, 1, None)),
        (1, "mean", (None, 1, None)),
        ({"tone": 2}, "mean", (None, None, '{"tone": 2}')),
        (float("nan"), "mean", ()),
    ],
)
def test_the_score_is_the_outcome(value, metric, outcome):
    sample = inspect_sample(
        inspect_call(QUESTION, "a"), scores={"other": {"value": "I"}, "s": {"value": value}}
    )
    results = {"headline": {"scorer": "s"}, "scores": [{"scorer": "s", "metrics": {metric: {}}}]}
    found = tm.load(inspect_log(sample, results=results)).outcome
    assert (astuple(found) if found else ()) == outcome


def test_a_cached_reply_costs_nothing_and_a_failed_call_has_no_reply():
    events = inspect_call(QUESTION, "a", cache="read"), inspect_call(QUESTION, "", error="overloaded")
    session = tm.load(inspect_log(inspect_sample(*events, error={"message": "gave up"})))
    cached, failed = session.turns
    assert (cached.usage, cached.total_tokens, failed.reply) == (None, 100, [])
    assert session.record.metadata.error["message"] == "gave up"


def test_an_old_log_nests_events_and_marks_its_scorers_with_steps():
    events = [
        {"event": "tool", "function": "ask", "result": "x", "events": [inspect_call(QUESTION, "a")]},
        inspect_call(QUESTION, "a"),
        {"event": "step", "action": "begin", "type": "scorer", "name": "judge"},
        inspect_call(QUESTION, "C"),
    ]
    assert agents_of(tm.load(inspect_log(inspect_sample(*events)))) == ["ask", "main", "scorer:judge"]


def test_agents_that_a_solver_runs_side_by_side_have_a_context_each():
    def span(id, type, name, parent=None):
        return {"event": "span_begin", "id": id, "type": type, "name": name, "parent_id": parent}

    spans = [span("1", "solver", "react"), span("a", "agent", "react", "1"), span("2", "solver", "team")]
    spans += [span(id, "agent", "react", "2") for id in "bc"]
    calls = [inspect_call(QUESTION, "a", span_id=id) for id in "abc"]
    assert agents_of(tm.load(inspect_log(inspect_sample(*spans, *calls)))) == ["main", "react", "react-2"]


def test_a_sample_without_events_is_rebuilt_from_its_messages():
    session = tm.load(inspect_log(inspect_sample(messages=chat(2))))
    assert contexts_of(session) == [["rules", "q0"], ["rules", "q0", "a0", "q1"]]
    assert session.turns[0].context.provenance == "reconstructed"


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (inspect_call([said("oracle", "q")], "a"), "unknown role 'oracle'"),
        (inspect_call([said("user", [{"type": "smell"}])], "a"), "unknown content type 'smell'"),
        (inspect_call([said("user", "attachment://gone")], "a"), "attachment 'gone'"),
        (inspect_call([], "a", input_refs=[[0, 1]]), "messages that its sample lacks"),
        (inspect_call(QUESTION, "a", event="dream"), "unknown event 'dream'"),
    ],
)
def test_what_is_not_understood_is_refused(event, cause):
    with pytest.raises(BadInput, match=f"sample 1, event 1.* of this Inspect AI log .*{cause}"):
        tm.load(inspect_log(inspect_sample(event)))
