"""A run that is loaded again as it grows is one run, and nothing is lost by that."""

import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.common.user_files import state_dir
from context_time_machine.records.format.outcome import Outcome
from tests.support.logs import call, chat, claude_line, contexts_of, result, write_json, write_lines
from tests.support.records import ROOT, as_json, said, timemachine

RECORDS = Path(".timemachine/records")


def store(*sources, **options):
    (row,) = tm.SessionLoader().store(*sources, **options)
    return row


def transcript(line_count, words="Ship", name="t.jsonl", session="s1"):
    return write_lines(
        name,
        [
            claude_line(
                f"u{at}",
                f"u{at - 1}" if at else None,
                ("user", "assistant")[at % 2],
                f"{words} {at}",
                timestamp=f"2026-03-14T12:00:{at:02}Z",
                sessionId=session,
            )
            for at in range(line_count)
        ],
    )


def turns(*seconds, session="s1", name="turns.json"):
    """One step at each time, as agents that work side by side make them."""
    listed = [{"timestamp": 1e9 + at, "messages": [said("user", f"at {at}")]} for at in seconds]
    return write_json(name, {"session_id": session, "turns": listed})


def listed():
    return sorted((row.id, row.steps) for row in tm.sessions())


def as_the_release_stored_it(row, **changes):
    """With no marks, and under the id of another reading."""
    metadata = json.loads((row.path / "metadata.json").read_text())
    metadata["source"] = {name: metadata["source"][name] for name in ("format", "path", "notes", "metadata")}
    (row.path / "metadata.json").write_text(json.dumps(metadata | changes))
    (row.path / "step-marks.txt").unlink()
    return row.path.rename(row.path.with_name(changes.get("id", row.id))).name


def test_it_keeps_its_id_and_counts_once():
    rows = [store(transcript(count)) for count in (2, 4, 5, 6, 6)]
    assert [(row.steps, row.is_new, row.is_updated) for row in rows] == [
        (1, True, False),
        (2, True, True),
        (2, True, True),
        (3, True, True),
        (3, False, False),
    ]
    assert listed() == [(rows[0].id, 3)] and os.listdir(RECORDS) == [rows[0].id]
    assert contexts_of(tm.load(rows[0].id)) == contexts_of(tm.load("t.jsonl"))
    (row,) = tm.profile_all(jobs=1).results[0].rows
    assert row.input_tokens == 3000
    assert timemachine("load", transcript(8)).stdout.startswith(f"Updated {rows[0].id}")


@pytest.mark.parametrize("seed", range(5))
def test_any_order_of_loads_leaves_the_longest(seed):
    """The conversation has no id and no times, and may be cut between the results of one reply's calls."""
    both = call("a") | {"tool_calls": [*call("a")["tool_calls"], *call("b")["tool_calls"]]}
    messages = [*chat(2), said("user", "Go"), both, result("a"), result("b"), *chat(2)[1:]]
    lengths = random.Random(seed).choices(range(2, len(messages) + 1), k=6)
    ids = {store(write_lines("chat.jsonl", messages[:length])).id for length in lengths}
    (id,) = ids
    assert contexts_of(tm.load(id)) == contexts_of(tm.load(messages[: max(lengths)]))
    assert len(tm.sessions(replaced=True)) == 1


def test_a_shorter_copy_from_elsewhere_changes_nothing():
    whole = store(transcript(6))
    again = store(transcript(4, name="backup/old.jsonl"))
    assert (again.id, again.steps, again.is_new) == (whole.id, 3, False)
    assert "more of this run" in again.notes[-1]


def test_copies_in_one_load_give_one_row():
    row = store(transcript(2, name="a"), transcript(6, name="b"), transcript(4, name="c"))
    assert row.steps == 3 and "/c hold the same run" in row.notes[-1]


def test_what_the_user_set_stays():
    first = store(transcript(2, "ACCT-1"), name="mine", redact=[r"ACCT-\d+"], model="gpt-4o")
    tm.outcome(first, passed=False)
    grown = store(transcript(6, "ACCT-1"))
    session = tm.load("mine")
    assert (grown.id, session.turn_count, session.outcome) == (first.id, 3, Outcome(passed=False))
    assert {turn.model_id for turn in session.turns} == {"gpt-4o"}
    assert not any("ACCT" in path.read_text() for path in RECORDS.rglob("*.*"))
    assert store("t.jsonl").is_new is False and len(tm.sessions(replaced=True)) == 1


def test_a_run_whose_patterns_are_lost_is_not_stored_unmasked():
    first = store(transcript(2, "ACCT-1"), redact=[r"ACCT-\d+"])
    shutil.rmtree(state_dir() / "patterns")
    refused = store(transcript(6, "ACCT-1"))
    assert (refused.id, refused.steps, "give them again" in refused.notes[-1]) == (first.id, 1, True)
    assert (store("t.jsonl", redact=[r"ACCT-\d+"]).id, listed()) == (first.id, [(first.id, 3)])


def test_new_masks_make_a_record_that_stands_for_the_run():
    plain = store(transcript(2, "ACCT-1"))
    masked = store(transcript(4, "ACCT-1"), redact=[r"ACCT-\d+"])
    assert listed() == [(masked.id, 2)] and f"timemachine delete {plain.id}" in masked.notes[-1]
    assert store(transcript(2, "ACCT-1")).id == masked.id


def test_a_secret_that_is_given_away_later_does_not_hide_the_earlier_form():
    opening = [said("user", "Use hunter2hunter2"), said("assistant", "Yes")]
    first = store(write_json("chat.json", opening))
    login = [said("user", "Go"), call("c", "login", '{"password": "hunter2hunter2"}'), result("c")]
    assert store(write_json("chat.json", [*opening, *login])).id == first.id
    assert not any("hunter2" in path.read_text() for path in RECORDS.rglob("*.*"))


def test_steps_that_get_other_numbers_leave_the_earlier_record_whole_for_its_forks(provider):
    first = store(turns(1, 3), turns="snapshots", model="gpt-4o", name="mine")
    tm.outcome(first, passed=True)
    assert timemachine("fork", first.id, "--step", 1).returncode == 0
    later = store(turns(1, 2, 3), turns="snapshots")
    assert later.is_updated and later.id != first.id
    fork, run = sorted(tm.sessions(), key=lambda row: row.parent is None)
    assert (fork.parent, run.id, run.replaces) == (first.id, later.id, [first.id])
    assert (tm.load("mine").session_id, run.outcome) == (later.id, Outcome(passed=True))
    earlier = tm.load(first.id)
    assert contexts_of(earlier) == [["at 1"], ["at 3"]] and later.id in earlier.notes[0]
    assert f"└ {fork.id}" in timemachine("sessions").stdout
    assert {row["id"]: row["replaced_by"] for row in as_json("sessions", "--all")}[first.id] == later.id
    assert f"delete {first.id}" in timemachine("delete", later.id).stdout
    assert first.id in dict(listed())


def test_different_runs_that_share_an_id_or_an_opening_stay_apart():
    store(transcript(2, "Gold")), store(transcript(4, "Silver")), store(transcript(4, "Gold", session="s2"))
    for answer in ("Yes", "No"):
        store(write_json("same.json", [*chat(1), said("user", "Well?"), said("assistant", answer)]))
    for system, exchanges in (("Be brief", 1), ("Be kind", 2)):
        store(write_json("prompted.json", {"system": system, "messages": chat(exchanges)[1:]}))
    store(write_json("one.json", chat(3))), store(write_json("other.json", chat(4)))
    assert len(listed()) == 9


def test_the_runs_of_one_file_stay_apart_as_it_gains_more():
    def load(*sizes):
        rows = tm.SessionLoader().store(write_lines("set.jsonl", [{"messages": chat(n)} for n in sizes]))
        return [row.id for row in rows]

    (two,) = load(2)
    three, same, one = load(3, 2, 1)
    assert same == two and len({one, two, three}) == 3
    assert load(5, 2, 1) == [three, two, one] and dict(listed()) == {one: 1, two: 2, three: 5}


def test_a_pipe_with_no_id_is_known_by_its_name():
    first = store(chat(1), name="live")
    assert store(chat(2), name="live").id == first.id != store(chat(3)).id


def test_a_record_of_the_release_is_marked_when_it_is_loaded_again():
    id = as_the_release_stored_it(store(transcript(2)), name="t")
    again = store("t.jsonl")
    assert (again.id, again.is_new, again.name, tm.load("t").session_id) == (id, False, "Ship 0", id)
    assert store(transcript(4)).id == id


@pytest.mark.parametrize("name", ["t.jsonl", "moved/t.jsonl"])
def test_records_of_another_reading_are_replaced(name):
    old = []
    for count in (2, 4):
        row = store(transcript(count), dir=f"store-{count}")
        old.append(as_the_release_stored_it(row, id=f"import-{count:012}"))
        shutil.copytree(row.path.with_name(old[-1]), RECORDS / old[-1])
    other = store(transcript(4, "Other", name=name, session="s2"))
    assert store(transcript(2, name=name)).id == old[1]
    grown = store(transcript(6, name=name))
    assert dict(listed()) == {grown.id: 3, other.id: 2}
    assert [tm.load(id).turn_count for id in old] == [1, 2]


def test_a_reading_that_counts_fewer_of_the_first_calls_is_no_shorter_copy():
    def replies(*seconds):
        asked = {"messages": [said("user", "Go")]}
        listed = [
            asked | {"timestamp": 1e9 + at, "response": said("assistant", f"at {at}")} for at in seconds
        ]
        return write_json("fork.json", {"turns": listed})

    as_the_release_stored_it(store(replies(1, 2, 3), turns="snapshots"))
    assert store(replies(1, 2), turns="snapshots").is_new is False
    own = store(replies(2, 3), turns="snapshots")
    assert listed() == [(own.id, 2)]


def test_an_unchanged_file_is_one_run_however_it_was_misread():
    path = transcript(4)
    misread = store([said("user", "Nothing like it")])
    source = {"format": "raw_conversation", "path": str(path.absolute()), "notes": [], "metadata": {}}
    as_the_release_stored_it(misread, source=source)
    row = store(path)
    assert listed() == [(row.id, 2)]


def test_a_released_record_stays_when_another_run_is_loaded():
    shutil.copytree(ROOT / "tests/fixtures/format-1-transcript", RECORDS / "import-f9d8e0bd071e")
    store(transcript(6))
    assert len(listed()) == 2


def test_exports_from_before_and_after_it_grew_are_one_run():
    early = tm.export(store(transcript(2)).id, "early.json")
    late = tm.export(store(transcript(6)).id, "late.json")
    for name, order in (("forwards", (early, late)), ("backwards", (late, early))):
        for path in order:
            store(path, dir=name)
        assert [row.steps for row in tm.sessions(dir=name)] == [3]


def test_an_export_is_replaced_by_the_grown_transcript():
    store(tm.export(store(transcript(2), name="mine").id, "early.json"), dir="other")
    store(transcript(6), dir="other")
    assert [(row.name, row.steps) for row in tm.sessions(dir="other")] == [("mine", 3)]


def test_an_open_session_never_mixes_the_two_forms():
    session = tm.load(store(transcript(4)).id)
    store(transcript(8))
    with pytest.raises(tm.TimeMachineError, match="open it again"):
        session.turn(2).to_dict()


def test_a_file_of_the_users_in_the_record_stays():
    first = store(transcript(2))
    (first.path / "notes.txt").write_text("mine")
    grown = store(transcript(4))
    assert listed() == [(grown.id, 2)] and (first.path / "notes.txt").read_text() == "mine"


def test_a_failure_between_the_two_moves_keeps_the_record(monkeypatch):
    first, rename = store(transcript(2), name="mine"), os.rename

    def failing(source, target):
        if source.name == target.name and target == first.path:
            raise OSError("no room")
        rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no room"):
        patch.setattr(os, "rename", failing)
        store(transcript(4))
    assert listed() == [(first.id, 1)]
    (RECORDS / ".importing-killed").mkdir()
    first.path.rename(RECORDS / ".importing-killed" / f".outgrown-{first.id}")
    assert (store("t.jsonl").name, listed()) == ("mine", [(first.id, 2)])


def test_loads_at_the_same_time_give_one_run():
    paths = [transcript(count, name=f"{count}.jsonl") for count in (2, 8, 4, 6)]
    with ThreadPoolExecutor(4) as pool:
        assert all(run.returncode == 0 for run in pool.map(lambda path: timemachine("load", path), paths))
    assert [steps for _, steps in listed()] == [4]
