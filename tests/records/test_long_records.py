"""One step of a long record is read without the rest. These count lines and bytes, never seconds."""

import gc
import io
import random

import pytest

import context_time_machine as tm
from context_time_machine.cli.shell.commands import REPLAY
from context_time_machine.cli.shell.cursor import Cursor
from context_time_machine.cli.shell.registry import ShellState
from context_time_machine.history.edits import (
    RestoreMessage,
)
from context_time_machine.records.format import content_readers, events, numbered_lines
from context_time_machine.records.format.content_readers import StreamReader
from context_time_machine.records.format.lines import LineWriter
from context_time_machine.records.format.numbered_lines import NumberedLines
from context_time_machine.records.format.writer import append_piece
from context_time_machine.replay.fork.draft import Draft
from context_time_machine.replay.player.recorded_calls import RecordedCall
from tests.support.records import record_requests, said


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(numbered_lines, "BLOCK_BYTES", 128)
    monkeypatch.setattr(numbered_lines, "_BYTES_KEPT", 1000)


def written(path, rng, count):
    lines = LineWriter(path)
    fields = [b'"value":"%b"' % (b"x" * rng.choice([0, 3, 40, 107, 108, 109, 900])) for _ in range(count)]
    for each in fields:
        lines.append_numbered(each)
    lines.close()
    return dict(enumerate(fields, 1))


@pytest.mark.parametrize("seed", range(20))
def test_every_whole_line_is_found_wherever_the_file_ends(tmp_path, small_blocks, seed):
    rng, path = random.Random(seed), tmp_path / "payloads.jsonl"
    expected = written(path, rng, rng.randint(1, 200))
    kept = path.read_bytes()[: rng.choice([None, rng.randrange(path.stat().st_size)])]
    path.write_bytes(kept)
    whole = kept.count(b"}")
    lines = NumberedLines(path)
    for number in rng.choices(range(len(expected) + 2), k=400):
        if 1 <= number <= whole:
            assert lines.fields(number) == expected[number]
        else:
            with pytest.raises(tm.TimeMachineError, match=f"line {number}"):
                lines.fields(number)


@pytest.mark.parametrize("seed", range(10))
def test_a_lost_or_garbled_line_costs_only_itself(tmp_path, small_blocks, seed):
    rng, path = random.Random(seed), tmp_path / "payloads.jsonl"
    expected = written(path, rng, 200)
    harmed = {
        number: rng.choice([b"", b"\n", b"\0" * 500 + b"\n"]) for number in rng.sample(range(1, 201), 30)
    }
    stored = enumerate(path.read_bytes().splitlines(keepends=True), 1)
    path.write_bytes(b"".join(harmed.get(number, line) for number, line in stored))
    lines = NumberedLines(path)
    for number in rng.sample(sorted(expected), 200):
        if number in harmed:
            with pytest.raises(tm.TimeMachineError, match=f"has no line {number}"):
                lines.fields(number)
        else:
            assert lines.fields(number) == expected[number]


@pytest.mark.parametrize("seed", range(10))
def test_a_stream_is_whole_however_far_apart_its_pieces_are(tmp_path, small_blocks, seed):
    rng, path = random.Random(seed), tmp_path / "streams.jsonl"
    lines, bodies = LineWriter(path), {}
    for latest in range(1, 150):
        call = rng.choice([latest, latest, max(1, latest - 1), rng.randint(1, latest)])
        piece = rng.randbytes(rng.randint(1, 80))
        append_piece(lines, call, piece)
        bodies[call] = bodies.get(call, b"") + piece
    lines.close()
    reader = StreamReader(path)
    for call, body in bodies.items():
        assert reader.body(call, len(body)) == reader.body(call, None) == body


def test_a_stream_that_unpacks_beyond_any_real_reply_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(content_readers, "_MOST_BYTES", 25_000)
    lines = LineWriter(path := tmp_path / "streams.jsonl")
    for call in (1, 1, 2, 2, 2):
        append_piece(lines, call, b"x" * 10_000)
    lines.close()
    assert StreamReader(path).body(1, 20_000) == b"x" * 20_000
    with pytest.raises(tm.TimeMachineError, match="line 5 is malformed"):
        StreamReader(path).body(2, 30_000)


def test_a_long_line_is_passed_over_once(tmp_path, small_blocks, monkeypatch):
    lines, sizes = LineWriter(path := tmp_path / "payloads.jsonl"), []
    for length in (10, 200_000, 10):
        lines.append_numbered(b'"value":"%b"' % (b"x" * length))
    lines.close()

    class Counted(io.FileIO):
        def readinto(self, buffer):
            sizes.append(super().readinto(buffer))
            return sizes[-1]

    monkeypatch.setattr(numbered_lines, "reading", lambda path: io.BufferedReader(Counted(path), 128))
    assert len(NumberedLines(path).fields(2)) > 200_000
    # Once to find it, and once to read it.
    assert sum(sizes) < 3 * path.stat().st_size


def test_a_draft_holds_the_events_of_its_own_step_alone():
    run = record_requests([said("user", f"Question {number}.")] for number in range(50))
    before = sum(isinstance(each, RecordedCall) for each in gc.get_objects())
    draft = Draft(tm.load(run.path), 40)
    draft.add(RestoreMessage(3, 0))
    assert said("user", "Question 2.") in draft.editor.request()["messages"]
    assert sum(isinstance(each, RecordedCall) for each in gc.get_objects()) - before <= 2
    assert draft.point.recorded_call in draft.point.recorded_calls and len(draft.point.served) == 39


def test_a_move_reads_only_what_is_near_it(monkeypatch):
    history = [said("user", random.Random(number).randbytes(500).hex()) for number in range(1500)]
    run = record_requests(history[max(0, end - 20) : end] for end in range(1, 1501))
    parsed, blocks = [], set()
    is_event, block = events.is_event, numbered_lines.RisingLines._block
    monkeypatch.setattr(events, "is_event", lambda fields: parsed.append(fields) or is_event(fields))
    monkeypatch.setattr(
        numbered_lines.RisingLines,
        "_block",
        lambda self, file, at: blocks.add((self.path, at)) or block(self, file, at),
    )
    state = ShellState(Cursor(tm.load(run.path)), None)
    for command in ("step 1400", "next", "context", "step-prev"):
        assert list(REPLAY.dispatch(state, command))
    assert state.cursor.turn.to_dict()["request"]["messages"] == history[1379:1399]
    assert len(parsed) <= 6
    assert len(blocks) <= 6 < (run.path / "payloads.jsonl").stat().st_size / numbered_lines.BLOCK_BYTES / 5


def test_references_that_double_at_each_line_are_refused(monkeypatch):
    monkeypatch.setattr(content_readers, "_MOST_BYTES", 1 << 20)
    folder = record_requests([[said("user", "Hello.")]]).path
    payloads = folder / "payloads.jsonl"
    first = payloads.read_bytes().count(b"\n") + 1
    with payloads.open("a") as file:
        file.write(f'{{"id":{first},"value":"{"x" * 1000}"}}\n')
        for line in range(first + 1, first + 60):
            file.write(f'{{"id":{line},"value":["@payload:{line - 1}","@payload:{line - 1}"]}}\n')
    (folder / "contexts/step-001.json").write_text(f'{{"request":{{"a":"@payload:{line}"}},"ranges":{{}}}}')
    with pytest.raises(tm.TimeMachineError, match=r"payloads\.jsonl .* too large"):
        tm.load(folder).turn(1).to_dict()
