"""A run stays one run when its log is rewritten, completed by other files, or read with other options."""

import itertools
import json
import os
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.importers.naming import is_unique
from context_time_machine.records.format.outcome import Outcome
from tests.importers.formats.test_claude_code_contexts import exchange
from tests.importers.formats.test_claude_code_forks import OWN, SHARED, at, saved
from tests.importers.storing.test_grown_runs import RECORDS, listed, store
from tests.support.logs import chat, contexts_of, write_json, write_lines
from tests.support.records import said

ONE, TWO = "7c1e94b2-5d3a-4f60-9a8e-2b6d0c47f1a3", "0e5b7a19-c2d4-48f3-b6a1-93f8e2d05c7b"
TRACE = ONE.replace("-", "")


def load(*sources, **options):
    return tm.SessionLoader().store(*sources, **options)


def steps_by_name():
    return sorted((row.name, row.steps) for row in tm.sessions())


def store_holds(text):
    return any(text in path.read_text() for path in RECORDS.rglob("*.*"))


def label(path, secret):
    tm.outcome(store(path, name="mine", redact=[secret]), passed=False)


def assert_labelled(secret, steps):
    assert [(row.name, row.steps, row.outcome) for row in tm.sessions()] == [
        ("mine", steps, Outcome(passed=False))
    ]
    assert not store_holds(secret)


def attributes(named):
    return [{"key": f"gen_ai.{name}", "value": {"stringValue": value}} for name, value in named.items()]


def span(number, trace=TRACE):
    about = {"operation.name": "chat", "request.model": "gpt-4o", "usage.input_tokens": "700"}
    times = {
        "startTimeUnixNano": f"17000000{number}0000000000",
        "endTimeUnixNano": f"17000000{number}2000000000",
    }
    logged = {"traceId": trace, "spanId": f"{number:016}", "name": "chat", "attributes": attributes(about)}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [logged | times]}]}]}


def log_record(number, trace=TRACE):
    def messages(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    told = {
        "input.messages": messages("user", f"ACCT {number}"),
        "output.messages": messages("assistant", "Yes"),
    }
    return {
        "traceId": trace,
        "spanId": f"{number:016}",
        "timeUnixNano": f"17000000{number}2000000000",
        "eventName": "gen_ai.client.inference.operation.details",
        "attributes": attributes(told),
    }


def gemini(*exchanges, session=ONE, name="session.json"):
    """Each exchange is a minute and what the user said then."""
    messages = [
        {
            "id": f"{kind}{minute}",
            "type": kind,
            "timestamp": f"2026-03-14T12:{minute:02}:00Z",
            "content": text,
        }
        for minute, asked in exchanges
        for kind, text in (("user", asked), ("gemini", f"Done at {minute}"))
    ]
    about = {"sessionId": session, "projectHash": "p", "startTime": "2026-03-14T12:00:00Z"}
    return write_json(name, about | {"messages": messages})


def rollout(id, minute, text, **about):
    def message(role, kind):
        return {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}

    rows = [
        ("session_meta", {"id": id} | about),
        ("response_item", message("user", "input_text")),
        ("response_item", message("assistant", "output_text")),
    ]
    first = 3 * bool(about)
    return write_lines(
        f"codex/rollout-{id}.jsonl",
        [
            {
                "timestamp": f"2026-03-14T12:{minute:02}:0{at}Z",
                "ordinal": first + at,
                "type": kind,
                "payload": payload,
            }
            for at, (kind, payload) in enumerate(rows)
        ],
    )


def codex_fork():
    return rollout(TWO, 5, "Go on", history_base={"thread_id": ONE, "end_ordinal_exclusive": 3})


@pytest.mark.parametrize(
    ("id", "expected"),
    [
        *(
            (id, True)
            for id in (ONE, TRACE, f"{ONE}/agent", "ses_4f9aK2mQx7Lp0RtZ", "mHqTzLkWbRnXcVdPsGfYjA")
        ),
        *((id, False) for id in ("s1", "task-7", "0" * 32, "20260314120000000", "RefundFlowSecondTrial")),
        ("00000000-0000-4000-8000-000000000001", False),
    ],
)
def test_only_a_random_id_is_unique(id, expected):
    assert is_unique(id) is expected


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_spans_and_log_records_in_any_order_leave_the_fullest(order):
    forms = [[span(1)], [log_record(1)], [span(1), log_record(1)]]
    label(write_lines("t.jsonl", forms[order[0]]), "ACCT")
    for form in order[1:]:
        store(write_lines("t.jsonl", forms[form]))
    assert_labelled("ACCT", 1)
    (turn,) = tm.load("mine").turns
    assert (turn.total_tokens, turn.has_unknown_history) == (700, False)


def test_files_that_share_a_trace_are_read_as_one():
    other = TWO.replace("-", "")
    write_lines("otel/backup.jsonl", [log_record(1)])
    write_lines("otel/logs.jsonl", [log_record(1), log_record(2)])
    write_lines("otel/traces.jsonl", [span(1), span(2), span(3, other)])
    rows = load("otel")
    assert sorted(row.steps for row in rows) == [1, 2]
    assert [entry.kind for entry in rows.passed_over] == ["part_of_a_run"] * 2
    whole, lone = (tm.load(row.id) for row in sorted(rows, key=lambda row: -row.steps))
    assert contexts_of(whole) == [["ACCT 1"], ["ACCT 2"]] and whole.turn(2).total_tokens == 700
    assert Path(lone.record.metadata.source["path"]).name == "traces.jsonl"
    for again in ("otel", "otel/logs.jsonl", "otel/traces.jsonl", [span(1), span(2), log_record(1)]):
        assert not any(row.is_new for row in load(again))


def test_parts_of_a_trace_with_no_call_in_common_both_count_and_share_their_masks():
    first = store(write_lines("t.jsonl", [span(1), log_record(1)]), redact=["ACCT"])
    second = store(write_lines("t.jsonl", [span(2), log_record(2)]))
    assert dict(listed()) == {first.id: 1, second.id: 1} and first.id in second.notes[-1]
    store([span(1), log_record(1), span(2), log_record(2)])
    assert [steps for _, steps in listed()] == [2] and not store_holds("ACCT")


@pytest.mark.parametrize("session", [ONE, "s1"])
@pytest.mark.parametrize(
    "later",
    [
        [(1, "ACCT"), (2, "masked"), (3, "c"), (4, "d")],
        [(1, "ACCT"), (2, "masked"), (3, "c")],
        [(1, "ACCT"), (4, "after a rewind")],
    ],
)
def test_a_session_that_is_rewritten_in_place_is_replaced(session, later):
    earlier = [(1, "ACCT"), (2, "b"), (3, "c")]
    label(gemini(*earlier, session=session), "ACCT")
    ((first, _),) = listed()
    row = store(gemini(*later, session=session))
    assert store(gemini(*earlier, session=session)).id == row.id != first
    assert_labelled("ACCT", len(later))
    assert tm.load(first).turn_count == 3
    assert ("Calls that only it has: 2." in row.notes[-1]) is (len(later) == 2)


def test_a_rewind_to_the_start_is_the_same_run_and_an_older_copy_does_not_undo_it():
    label(gemini((1, "ACCT"), (2, "b")), "ACCT")
    store(gemini((5, "ACCT again"), (6, "f")))
    row = store(gemini((5, "ACCT again"), (7, "g"), name="moved.json"))
    assert store(gemini((5, "ACCT again"), (6, "f"), (6, "h"), name="older.json")).id == row.id
    assert_labelled("ACCT", 2)


def test_runs_in_other_files_with_an_id_that_is_not_unique_stay_apart():
    for number, asked in enumerate(("b", "c")):
        store(gemini((1, "a"), (2, asked), session="s1", name=f"{number}.json"))
    store(gemini((3, "a"), session="s1", name="0.json"))
    assert len(listed()) == 3


def test_a_codex_fork_is_one_run_with_its_base_and_without():
    label(codex_fork(), "ACCT")
    base = rollout(ONE, 1, "ACCT")
    whole = store(codex_fork())
    assert [len(context) for context in contexts_of(tm.load("mine"))] == [3]
    base.unlink()
    assert store(codex_fork()).id == whole.id
    assert_labelled("ACCT", 1)


def test_a_codex_fork_gets_the_masks_of_its_base():
    store(rollout(ONE, 1, "ACCT"), redact=["ACCT"])
    store(codex_fork())
    assert len(listed()) == 2 and not store_holds("ACCT")


@pytest.mark.parametrize("ids", [("s1", "s2"), ("s2", "s1"), (ONE, TWO)])
def test_a_stored_session_keeps_the_calls_that_a_copy_shares(ids):
    original, copy = ids
    label(saved(original, SHARED, "p"), "q1")
    for own in ([], OWN):
        saved(copy, [*SHARED, *own], "p")
        load("p")
    assert store(saved(original, [*SHARED, *at(9, exchange(4, "a2"))], "p")).steps == 3
    load("p")
    assert sorted(steps for _, steps in listed()) == [1, 3] and ("mine", 3) in steps_by_name()
    assert not store_holds('"q1"')


def test_a_copy_stops_counting_its_originals_calls_once_that_turns_up():
    queued = at(0, [{"type": "queue-operation", "operation": "enqueue"}])
    assert store(saved(TWO, [*SHARED, *OWN], "p"), name="copy").steps == 3
    original = saved(ONE, [*queued, *SHARED], "p")
    load("p")
    assert steps_by_name() == [("copy", 1), ("q1", 2)]
    os.unlink(original)
    store(saved(TWO, [*SHARED, *OWN, *at(6, exchange(4, "a3"))], "p"))
    assert steps_by_name() == [("copy", 2), ("q1", 2)]


def test_a_file_that_is_read_with_other_turns_is_one_run():
    path = write_json("t.json", {"turns": [{"messages": [said("user", text)]} for text in ("ACCT", "b")]})
    label(path, "ACCT")
    for turns, size in (("snapshots", 1), (None, 1), ("deltas", 2), ("snapshots", 1)):
        store(path, turns=turns)
        assert len(contexts_of(tm.load("mine"))[1]) == size
        assert_labelled("ACCT", 2)


def test_a_file_that_has_grown_is_one_run_whatever_turns_it_is_given():
    def turns(*texts):
        return write_json("t.json", {"turns": [{"messages": [said("user", text)]} for text in texts]})

    tm.outcome(store(turns("ACCT", "b"), turns="snapshots", name="mine", redact=["ACCT"]), passed=False)
    store(turns("ACCT", "b", "c", "d"))
    store(turns("ACCT", "b", "c"), turns="snapshots")
    assert_labelled("ACCT", 4)


def test_a_file_that_another_format_reads_as_more_runs_or_fewer_counts_once():
    path = write_lines(
        "set.jsonl", [{"turn": at, "messages": [*chat(at), said("user", "ACCT")]} for at in (1, 2)]
    )
    load(path, format="generic_json", redact=["ACCT"])
    for format, count in (("raw_conversation", 2), ("generic_json", 1)):
        rows = load(path, format=format)
        assert len(rows) == count and dict(listed()).keys() == {row.id for row in rows}
    assert not store_holds("ACCT")
