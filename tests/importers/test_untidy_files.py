"""A file gives the clean file's result, or says what is wrong and where."""

import json
from pathlib import Path

import pytest

import context_time_machine as tm
from tests.support.logs import chat, contexts_of, walk
from tests.support.records import said

MESSAGES = [said("user", "Grüße 🙂\u2028", timestamp="2026-03-14T12:00:00Z"), *chat(2)[2:]]
LINES = [json.dumps(message, ensure_ascii=False) for message in MESSAGES]
CLEAN = "\n".join(LINES) + "\n"


def load(data):
    Path("log").write_bytes(data if isinstance(data, bytes) else data.encode())
    return tm.load(Path("log"))


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n \n")),
        CLEAN.rstrip(),
        CLEAN.replace('"user"', '"USER"').replace('"assistant"', '" Assistant"').replace('"role"', '"Role"'),
        json.dumps(MESSAGES, indent=2),
    ],
)
def test_other_encodings_give_the_same_record(data):
    session = load(data)
    assert (session.session_id, session.notes) == (load(CLEAN).session_id, [])


@pytest.mark.parametrize(
    "time",
    [
        *("2026-03-14 12:00:00", "2026-03-14T13:00:00+01:00", "2026/03/14 12:00", "14.03.2026 12:00"),
        *("Sat, 14 Mar 2026 12:00:00 GMT", "March 14, 2026 12:00 PM", "20260314120000"),
        *(1773489600, "1773489600.0", 1773489600_000, 1773489600_000_000_000),
    ],
)
def test_other_spellings_of_a_time(time):
    session = tm.load([said("user", "Hi", timestamp=time)])
    assert (session.turn(1).timestamp.isoformat(), session.notes) == ("2026-03-14T12:00:00+00:00", [])


@pytest.mark.parametrize(
    ("time", "reason"), [("01/02/2026", "either way round"), ("soon", "cannot be read"), (-5, "range")]
)
def test_a_doubtful_time_is_not_guessed(time, reason):
    (note,) = load(CLEAN + json.dumps(said("user", "Hi", timestamp=time))).notes
    assert "line 5" in note and reason in note


def test_null_content_is_an_empty_message():
    assert contexts_of(tm.load([said("user", None), said("assistant", None), said("user", "Hi")]))[1] == [
        "",
        "",
        "Hi",
    ]


def test_a_last_line_cut_at_any_byte_is_named():
    last = LINES[0].encode()
    for length in range(1, len(last)):
        session = load(CLEAN.encode() + last[:length])
        assert (session.turn_count, session.notes) == (
            2,
            ["Line 5 of log is cut off or is not JSON, and is left out."],
        )


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        ("\n".join([LINES[0], LINES[1][:-1], *LINES[2:]]), "line 2 is cut off or is not JSON"),
        ("\n".join([LINES[0], "", "null", *LINES[2:]]), "line 3 is null"),
        (json.dumps(MESSAGES, indent=1)[:-12], "line 17 is cut off"),
        ('{"messages": [\n{},\n]}', "line [23] is not JSON"),
        (("\n" + CLEAN).encode("cp1252", "ignore"), "line 2 is not UTF-8"),
        (" \n", "is empty"),
        ('{"turns": []}', "holds no model call"),
        ("[" * 201 + "]" * 201, "nested more than 200"),
        ("[" * 1_000_000, "nested more than 200"),
        ("[" + "9" * 5000 + "]", "number too long"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_its_cause(data, complaint):
    with pytest.raises(tm.TimeMachineError, match=complaint):
        load(data)


def test_a_file_over_the_limit_is_refused_unread():
    with Path("huge.json").open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(tm.TimeMachineError, match="limit of 512 MiB"):
        tm.load("huge.json")


def test_the_deepest_file_that_is_allowed_can_be_stored_and_walked():
    deep = json.loads("[" * 196 + "]" * 196)
    (stored,) = tm.SessionLoader().store({"metadata": {"deep": deep}, "messages": [said("user", deep)]})
    assert "[[[[" in walk(tm.load(stored.id))
