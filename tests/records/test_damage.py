"""A damaged record gives one clear error, never a traceback."""

import json
import random
import shutil

import pytest

import context_time_machine as tm
from context_time_machine.cli.shell.commands import REPLAY
from context_time_machine.cli.shell.cursor import Cursor
from context_time_machine.cli.shell.registry import ShellState
from tests.support.records import ROOT

FIXTURE = ROOT / "tests" / "fixtures" / "format-1"
FILES = sorted(str(path.relative_to(FIXTURE)) for path in FIXTURE.rglob("*.json*"))


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / ".timemachine" / "records" / "copy")


def read_everything(folder):
    session = tm.load(folder)
    state = ShellState(Cursor(session), None)
    commands = ["info", "timeline", "list all", "search a"]
    commands += [each for event in state.cursor.events for each in (f"goto {event.number}", "show")]
    for command in commands:
        REPLAY.dispatch(state, command)
    for turn in session.turns:
        tm.diff(session, session.turns[0].turn_number, turn.turn_number).to_dict()
    return [turn.to_dict() for turn in session.turns]


def assert_opens_or_is_refused(folder):
    assert len(tm.sessions()) == 1
    try:
        read_everything(folder)
    except tm.TimeMachineError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_is_named(copy, name):
    (copy / name).unlink()
    with pytest.raises(tm.TimeMachineError, match=f"copy is damaged: {name} is missing"):
        read_everything(copy)


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith(".jsonl")])
def test_a_garbled_line_is_named(copy, name):
    lines = (copy / name).read_bytes().splitlines(keepends=True)
    (copy / name).write_bytes(b"".join([lines[0][:30] + b"\n", *lines[1:]]))
    with pytest.raises(tm.TimeMachineError, match=f"{name} line 1 is"):
        read_everything(copy)


def test_a_lost_line_does_not_shift_messages_silently(copy):
    lines = (copy / "messages.jsonl").read_bytes().splitlines(keepends=True)
    (copy / "messages.jsonl").write_bytes(b"".join(lines[1:]))
    with pytest.raises(tm.TimeMachineError, match=r"messages\.jsonl"):
        assert tm.load(copy).turn(1).messages


def rewrite_events(folder, change):
    path = folder / "events.jsonl"
    events = [json.loads(line) for line in path.read_text().splitlines()]
    change(events)
    path.write_text("".join(json.dumps(event) + "\n" for event in events))


def first(events, kind):
    return next(event for event in events if event["type"] == kind)


@pytest.mark.parametrize(
    "change",
    [
        lambda events: first(events, "request").pop("url"),
        lambda events: first(events, "response").pop("duration"),
        lambda events: first(events, "response").update(status="200"),
        lambda events: first(events, "response").update(reply_id=None),
        lambda events: first(events, "tool_start").update(live="no"),
    ],
)
def test_an_event_that_does_not_fit_its_type_is_named(copy, change):
    rewrite_events(copy, change)
    with pytest.raises(tm.TimeMachineError, match=r"events\.jsonl line \d+ is not an event"):
        read_everything(copy)


def test_a_tools_end_cannot_pass_for_a_response(copy):
    rewrite_events(
        copy, lambda events: first(events, "tool_end").update(call=first(events, "request")["call"])
    )
    with pytest.raises(tm.TimeMachineError, match="has the number of another kind of call"):
        read_everything(copy)


def test_the_fields_and_events_of_a_later_version_change_nothing(copy):
    def add(events):
        for event in events:
            event.update(region="eu", number="x", fields=None, place=1)
        events.append({"type": "heartbeat", "time": events[-1]["time"], "text": "alive"})

    rewrite_events(copy, add)
    assert read_everything(copy) == read_everything(FIXTURE)


def test_line_endings_changed_by_a_checkout_or_an_editor_change_nothing(copy):
    for name in FILES:
        (copy / name).write_bytes((copy / name).read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert read_everything(copy) == read_everything(FIXTURE)


@pytest.mark.parametrize("seed", range(150))
def test_random_damage_is_never_a_crash(copy, seed):
    rng = random.Random(seed)
    path = copy / rng.choice([*FILES, "events.jsonl", "events.jsonl", "metadata.json"])
    text = path.read_text()
    if seed % 3 == 0:
        start = rng.randrange(len(text))
        path.write_text(
            text[:start] + rng.choice(["", "9", '"', "\n"]) + text[start + rng.choice([1, 10**6]) :]
        )
    else:
        documents = [json.loads(each) for each in (text.splitlines() if path.suffix == ".jsonl" else [text])]
        holder = rng.choice(documents)
        key = rng.choice(list(holder))
        while holder[key] and isinstance(holder[key], dict | list) and rng.random() < 0.7:
            holder = holder[key]
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        holder[key] = rng.choice([None, -1, 0, 2, 10**18, 1.5, "x", "http://[", [], [[]], {}, {"$": 1}, True])
        if rng.random() < 0.2:
            del holder[key]
        path.write_text("".join(json.dumps(each, separators=(",", ":")) + "\n" for each in documents))
    assert_opens_or_is_refused(copy)
