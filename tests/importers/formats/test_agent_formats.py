"""What holds for every format that is read through a transcript."""

import json
import random
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.importers.history import Histories
from context_time_machine.importers.input.source import Source
from context_time_machine.importers.spool import Spool
from context_time_machine.importers.transcripts.transcript import Transcript
from tests.support.agent_formats import inspect_log, pooled_sample, whole_logs, write_zip
from tests.support.logs import walk, write_lines
from tests.support.mutations import check, spoiled
from tests.support.records import said


def new_transcript():
    histories = Histories(Spool(), Spool())
    return Transcript(Source({}, None, histories)), histories


@pytest.mark.parametrize("format", whole_logs())
def test_a_log_is_recognised_and_every_view_opens(format):
    for lines in whole_logs()[format]:
        session = tm.load(write_lines("log.jsonl", lines))
        assert session.source_format == format
        assert walk(session)


@pytest.mark.parametrize("format", whole_logs())
def test_a_spoiled_log_opens_or_is_explained(format):
    rng, path, outcomes = random.Random(format), Path("spoiled.jsonl"), set()
    for _ in range(40):
        path.write_bytes(spoiled(rng.choice(whole_logs()[format]), rng))
        outcomes.add(check(path))
    assert outcomes == {True, False}


def test_a_damaged_archive_opens_or_is_explained():
    path = write_zip("log.eval", {"header.json": inspect_log(), "samples/1_epoch_1.json": pooled_sample()})
    rng, whole, outcomes = random.Random(0), path.read_bytes(), set()
    for _ in range(60):
        at = rng.randrange(len(whole))
        path.write_bytes(whole[:at] + rng.choice([b"", rng.randbytes(1) + whole[at + 1 :]]))
        outcomes.add(check(path))
    assert outcomes == {True, False}


@pytest.mark.parametrize("seed", range(3))
def test_a_transcript_agrees_with_a_plain_list_through_any_edits(seed):
    rng, (transcript, histories) = random.Random(seed), new_transcript()
    order, entries = [], {}
    for number in range(300):
        key, messages = rng.randrange(12), [said("user", f"{number}.{n}") for n in range(rng.randrange(3))]
        edit = rng.choice(["put", "put", "put", "revise", "arrange", "rewind"])
        if edit in ("put", "revise"):
            getattr(transcript, edit)(key, messages)
            entries[key] = messages
            order += [key] if edit == "put" and key not in order else []
        elif edit == "arrange":
            transcript.arrange(order := rng.sample(sorted(entries), len(entries) // 2))
        else:
            transcript.rewind(key)
            order = order[: order.index(key) if key in order else 0]
        if rng.random() < 0.5:
            given = map(histories.value, transcript.step(None).history.held())
            assert list(given) == [message for key in order for message in entries[key]]


def test_a_rewind_into_what_was_lost_stays_unknown():
    transcript, _ = new_transcript()
    transcript.put("early", [said("user", "q")])
    transcript.lose_earlier()
    transcript.rewind("early")
    assert transcript.step(None).facts.lacks_history


def test_an_edit_near_the_end_does_not_build_the_history_again():
    transcript, histories = new_transcript()
    for number in range(200):
        transcript.put(number, [said("user", str(number))])
        transcript.revise(number - 1, [said("user", "cleared")])
        transcript.step(None)
    assert len(histories.links) <= 2 * 200


def test_real_files_have_the_calls_and_tokens_that_their_manifest_counts(public_data):
    folders = tuple(f"more_logs/{name}/" for name in ("gemini_cli", "inspect_ai", "swe_agent"))
    listed = json.loads((public_data / "manifest.json").read_text())
    files = [entry for entry in listed if entry["file"].startswith(folders)]
    assert len(files) == 5
    for entry in files:
        turns = [
            turn for run in tm.SessionLoader().load_all(public_data / entry["file"]) for turn in run.turns
        ]
        assert len(turns) == entry["true"]["model_calls"]
        # SWE-agent counts only the whole run's tokens.
        if "swe_agent" not in entry["file"]:
            assert sum(turn.usage.input_tokens for turn in turns) == entry["true"]["input_tokens"]
