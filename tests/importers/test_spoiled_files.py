"""However a file is spoiled, every step of it opens, or the error names the cause."""

import json
import random
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.common.errors import BadInput
from tests.support.logs import chat, claude_line, write_lines
from tests.support.mutations import check, samples, spoiled


@pytest.mark.parametrize("seed", range(3))
def test_a_spoiled_file_opens_or_is_explained(seed):
    rng, path, outcomes = random.Random(seed), Path("spoiled.jsonl"), set()
    for number, lines in enumerate(samples(".") * 4):
        path.write_bytes(spoiled(lines, rng))
        outcomes.add(check(path, store="store" if number % 7 == 0 else None))
    assert outcomes == {True, False}


@pytest.mark.parametrize("id", ["x" * 300, "\0", "x\ud83d"], ids=["long", "null", "half"])
def test_a_session_id_need_not_be_a_file_name(id):
    assert check(write_lines("run.jsonl", [claude_line("u", None, "user", "q", sessionId=id)]))


def test_a_huge_turn_number_is_not_read_as_0():
    with pytest.raises(BadInput, match="turn number"):
        tm.load({"turns": [{"turn": 2**70, "messages": chat(1)}]})


@pytest.mark.parametrize("name", ["messages.jsonl", "payloads.jsonl", "contexts/step-002.json"])
def test_an_export_with_a_step_that_would_not_open_is_refused(name):
    (stored,) = tm.SessionLoader().store(chat(2))
    export = json.loads(tm.export(stored.id, "run.json").read_text())
    export["files"][name] = [""]
    with pytest.raises(BadInput, match=f"not a whole export: {name}"):
        tm.load(export)
