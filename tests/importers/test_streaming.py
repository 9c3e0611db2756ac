"""A file that does not fit in memory gives what it would if it did."""

import json
import os
import random
import tempfile
import threading
import tracemalloc
from pathlib import Path

import pytest
from transcripts import write_transcript

import context_time_machine as tm
from context_time_machine.importers import history, spool
from context_time_machine.importers.input import documents
from context_time_machine.importers.storing import store_runs as storing
from tests.support.logs import chat, contexts_of, write_lines
from tests.support.mutations import samples, spoiled


@pytest.fixture
def shrink_memory(monkeypatch):
    def shrink(held_bytes=200, entries=3, piece_bytes=61):
        monkeypatch.setattr(spool, "HELD_BYTES", held_bytes)
        monkeypatch.setattr(spool, "HELD_ENTRIES", entries)
        monkeypatch.setattr(documents, "PIECE_BYTES", piece_bytes)
        monkeypatch.setattr(history, "_LONGEST_LINK", entries)

    return shrink


def outcome(path):
    try:
        return [(each.session_id, each.notes) for each in tm.SessionLoader().load_all(path)]
    except tm.TimeMachineError as error:
        return str(error)


IDS = {
    "claude_code": "import-8c982a528cfb",
    "codex": "import-2b55412b78ce",
    "messages": "import-47743e7391dc",
    "conversations": "import-2ed4e8aca285",
    "turns": "import-e9eeded0ddfd",
    "deltas": "import-2f136e15670b",
    "request_log": "import-3ee1bc1815c8",
    "langsmith": "import-14a516ee4c5b",
    "langfuse": "import-55907ad81c50",
    "otel": "import-6caa7fa7622e",
}


@pytest.mark.parametrize(("format", "id"), IDS.items())
def test_an_id_stays_that_of_the_records_already_stored(format, id, shrink_memory):
    write_transcript(path := Path("run.jsonl"), 45, format, page_bytes=20, image_bytes=9)
    shrink_memory()
    assert outcome(path)[-1][0] == id


def test_where_a_piece_ends_changes_no_result_or_error(shrink_memory):
    rng, files = random.Random(0), []
    for lines in samples("."):
        pretty = "\n".join(json.dumps(line, indent=1) for line in lines)
        ending, encoding = rng.choice(["\n", "\r\n", "\r"]), rng.choice(["utf-8-sig", "utf-16"])
        cut = pretty.replace("\n", ending).encode(encoding)[: rng.randrange(2 * len(pretty))]
        for data in (spoiled(lines, rng), cut, pretty.replace(":", ";", 9).replace(";", ":", 8).encode()):
            files.append(Path(f"{len(files)}.log"))
            files[-1].write_bytes(data)
    whole = list(map(outcome, files))
    shrink_memory()
    assert list(map(outcome, files)) == whole


@pytest.mark.parametrize(
    ("format", "page_bytes"),
    [("claude_code", 20_000), ("codex", 20_000), ("messages", 20_000), ("turns", 3000), ("langsmith", 3000)],
)
def test_most_of_a_file_is_never_in_memory(format, page_bytes, shrink_memory):
    write_transcript(path := Path("run.jsonl"), 120, format, page_bytes=page_bytes, image_bytes=9)
    shrink_memory(10_000, 1000, 10_000)
    tm.SessionLoader().store(chat(1))
    tracemalloc.start()
    try:
        tm.SessionLoader().store(path)
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


def test_the_size_limit_is_for_one_line_and_not_for_the_file(shrink_memory, monkeypatch):
    shrink_memory()
    monkeypatch.setattr(documents, "MAX_BYTES", 1000)
    assert tm.load(write_lines("long.jsonl", chat(100))).turn_count == 100
    with pytest.raises(tm.TimeMachineError, match="line 2 is larger than the limit"):
        tm.load(write_lines("wide.jsonl", chat(1, words=1000)))


def test_a_pipe_is_read_once():
    content = write_lines("run.jsonl", chat(3)).read_bytes()
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_bytes, args=[content], daemon=True)
    writer.start()
    assert contexts_of(tm.load("pipe")) == contexts_of(tm.load("run.jsonl"))


def test_no_room_for_temporary_files_is_named(shrink_memory, monkeypatch):
    shrink_memory()
    monkeypatch.setattr(tempfile, "tempdir", "missing")
    with pytest.raises(tm.TimeMachineError, match=r"cannot write a temporary file.*TMPDIR"):
        tm.SessionLoader().store(write_lines("run.jsonl", chat(30)))
    assert tm.sessions() == []


def test_an_interrupt_between_runs_stores_none(monkeypatch):
    def interrupted(record, folder, *more):
        if any(folder.parent.glob("import-*")):
            raise KeyboardInterrupt
        return write(record, folder, *more)

    write = storing.write_import
    monkeypatch.setattr(storing, "write_import", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tm.SessionLoader().store(write_lines("set.jsonl", [{"messages": chat(n)} for n in (1, 2)]))
    assert list(Path(".timemachine/records").iterdir()) == []


def test_a_dict_that_spills_is_still_a_dict(shrink_memory):
    shrink_memory()
    rng, spilling, plain = random.Random(0), spool.SpillDict(), {}
    keys = [*range(12), "1", "x\ud83d", b"1", (1, "a"), None]
    for value in range(2000):
        key = rng.choice(keys)
        if rng.random() < 0.3:
            assert spilling.pop(key) == plain.pop(key, None)
        else:
            spilling[key] = plain[key] = value
        assert spilling.get(other := rng.choice(keys)) == plain.get(other)
