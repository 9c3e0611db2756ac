import json

import pytest

import context_time_machine as tm
from tests.support.logs import LIVECONTEXT, chat, contexts_of, texts, write_database

NUMBERED = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE snapshots (snapshot_id, session_id, turn_number, timestamp, model_id, total_tokens);
    CREATE TABLE snapshot_messages (snapshot_id, role, content, token_count);
"""


def snapshot(number, ids, session="s", **more):
    fields = {"id": f"{session}{number}", "session_id": session, "timestamp": f"2026-03-14T12:00:0{number}"}
    return fields | {"message_ids": json.dumps(ids), "max_tokens": 64, "total_tokens": 999} | more


def proxied(session, with_originals):
    messages, snapshots = [], []
    for number in (1, 2):
        for message in (sent := chat(number)):
            has_original = with_originals and message is not sent[-1]
            labels = {"metadata": json.dumps({"original": message})} if has_original else {}
            messages.append({"id": f"{session}m{len(messages)}", "session_id": session} | message | labels)
        snapshots.append(snapshot(number, [each["id"] for each in messages], session))
    return messages, snapshots[::-1]


@pytest.mark.parametrize("with_originals", [True, False])
def test_the_proxys_snapshots_are_read_as_the_requests_that_they_repeat(with_originals):
    one, two = proxied("one", with_originals), proxied("two", with_originals)
    sessions = [{"id": id, "model_name": "gpt-4o"} for id in ("one", "two", "empty")]
    path = write_database(
        "a.db", LIVECONTEXT, sessions=sessions, messages=one[0] + two[0], snapshots=one[1] + two[1]
    )
    first, second = tm.SessionLoader().load_all(path)
    assert (first.session_id, second.session_id, first.source_format) == ("one", "two", "livecontext")
    assert contexts_of(first) == [["rules", "q0"], ["rules", "q0", "a0", "q1"]]
    assert [(turn.turn_number, texts(turn.reply)) for turn in first.turns] == [(0, ["a0"]), (1, ["a1"])]
    context = tm.ContextReconstructor().reconstruct(first, 1)
    assert (context.model_limit, context.total_tokens < 20) == (128_000, True)
    assert "no model call are left out: 1 of 3" in first.notes[0]


def test_evictions_leave_the_context():
    messages = [{"id": f"m{n}", "session_id": "s"} | each for n, each in enumerate(chat(2))]
    snapshots = [snapshot(1, ["m0", "m1", "m2"]), snapshot(2, ["m0", "m1", "m2", "m3"], eviction_ids='["e"]')]
    evictions = [{"id": "e", "message_id": "m1"}]
    session = tm.load(
        write_database("a.db", LIVECONTEXT, messages=messages, snapshots=snapshots, evictions=evictions)
    )
    assert contexts_of(session) == [["rules", "q0", "a0"], ["rules", "a0", "q1"]]
    assert tm.TokenAnalyzer().analyze_session(session).eviction_turns == [1]
    assert "no snapshot holds them: 1" in session.notes[0]


def test_the_numbered_schema_opens_without_touching_the_folder(tmp_path):
    snapshots = [{"snapshot_id": n, "session_id": "s", "turn_number": n, "model_id": "gpt-4"} for n in (4, 3)]
    messages = [{"snapshot_id": n, "token_count": 7} | each for n in (3, 4) for each in chat(n - 2)]
    path = write_database("odd #1?.sqlite", NUMBERED, snapshots=snapshots, snapshot_messages=messages)
    before = path.read_bytes()
    session = tm.SessionLoader().load(path)
    assert (session.session_id, session.model_id) == ("s", "gpt-4")
    assert [(turn.turn_number, turn.total_tokens) for turn in session.turns] == [(3, 21), (4, 35)]
    assert ([each.name for each in tmp_path.iterdir()], path.read_bytes()) == ([path.name], before)


def test_another_database_and_a_cut_one_are_refused():
    with pytest.raises(ValueError, match="lacks LiveContext's tables"):
        tm.load(write_database("other.db", "CREATE TABLE shoes (size);"))
    path = write_database("cut.db", LIVECONTEXT)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="cannot read the database"):
        tm.load(path)
