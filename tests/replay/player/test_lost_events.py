"""A record that lacks events says so, and no rerun matches it."""

import pytest

import context_time_machine as tm
from context_time_machine.common import user_patterns
from tests.support.fleet import amend
from tests.support.records import mismatch_of, recorded, timemachine


def cut(run, kept):
    path = run.path / "events.jsonl"
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[: 2 * kept]))


@pytest.mark.parametrize("kept", [0, 1])
def test_a_record_that_was_cut_does_not_match(chat, kept):
    run, _ = recorded(lambda: [chat(), chat()], system_calls=False)
    cut(run, kept)
    (mismatch,) = mismatch_of(run, lambda: [chat() for _ in range(kept)]).mismatches
    assert mismatch["kind"] == "damaged" and f"has lost {4 - 2 * kept} events" in mismatch["message"]


@pytest.mark.parametrize("events", [b"", b"garbage\n"])
def test_nor_does_one_whose_child_lost_its_events(chat, events):
    (run, _), (child, _) = recorded(chat), recorded(chat)
    amend(child, spawned_by=run.id)
    (child.path / "events.jsonl").write_bytes(events)
    assert child.id in mismatch_of(run, chat).mismatches[0]["message"]


def test_a_record_with_gaps_is_marked_and_does_not_match(chat, monkeypatch):
    monkeypatch.setattr(user_patterns, "SPARE_SECONDS", 0.05)
    parent, _ = recorded(chat)
    with tm.record(redact=["(a|aa)+$"]) as run:
        chat("a" * 60 + "!")
    assert "has gaps, so no rerun can match it" in str(mismatch_of(run, lambda: None))
    amend(run, spawned_by=parent.id)
    listed = timemachine("sessions").stdout
    assert listed.count("completed*") == listed.count("has gaps") == 2
    assert all(each.gaps for each in tm.sessions())
