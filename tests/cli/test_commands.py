import json
import subprocess
import sys

import pytest

import context_time_machine as tm
from tests.support.records import as_json, record_requests, said, timemachine

RULE = said("user", "Refunds over $500 need approval")
HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m [bold red]markup[/] \r\u202e half \ud83d"


@pytest.fixture
def run():
    return record_requests([[RULE], [said("user", "Next"), said("assistant", HOSTILE)]], name="refunds")


def assert_one_line_error(result, *words):
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert all(word in line for word in words), line


def test_sessions_lists_newest_first(run):
    assert "No records" in timemachine("sessions", "--dir", "empty").stdout
    newer = record_requests([[RULE]], name="later")
    rows = [[row[key] for key in ("id", "name", "status", "steps", "parent")] for row in as_json("sessions")]
    assert rows == [[newer.id, "later", "completed", 1, None], [run.id, "refunds", "completed", 2, None]]
    assert timemachine("sessions").stdout.splitlines()[2].split()[:4] == [run.id, "refunds", "completed", "2"]


def test_a_record_answers_to_each_kind_of_reference(run, tmp_path):
    (tmp_path / "refunds").mkdir()
    for reference in (run.id, run.id[:-3], "refunds", "last", run.path, f"{run.path.relative_to(tmp_path)}/"):
        assert tm.load(reference).session_id == run.id
    newer = record_requests([[RULE]], name="refunds")
    assert tm.load("refunds").session_id == newer.id and tm.load(run.id).session_id == run.id
    with pytest.raises(tm.TimeMachineError, match="2 records start with"):
        tm.load(run.id[:3])


def test_show_json_has_the_promised_keys(run):
    shown = as_json("show", "last", "--step", 1)
    assert [shown[key] for key in ("step", "provenance", "model", "total_tokens")] == [
        1,
        "recorded",
        "gpt-4o",
        120,
    ]
    assert shown["request"] == {"model": "gpt-4o", "messages": [RULE]}
    assert shown["response"]["choices"][0]["message"]["content"] == "Hello there, world"
    assert shown["messages"][0].items() >= (RULE | {"token_count": 8}).items()
    assert as_json("show", "last")["messages"][1]["content"] == HOSTILE


def test_diff_json_has_the_promised_keys(run):
    changes = as_json("diff", "last", 1, 2)
    assert [(each["content"], each["step"]) for each in changes["removed"]] == [(RULE["content"], 2)]
    assert (len(changes["added"]), changes["changed"]) == (2, [])
    assert (changes["tokens_before"], changes["tokens_after"]) == (120, 120)


@pytest.mark.parametrize("command", [["show", "last"], ["diff", "last", 1, 2], ["replay"], ["sessions"]])
def test_recorded_text_can_do_nothing_to_a_terminal(command):
    record_requests([[RULE], [said("user", HOSTILE)]], name=HOSTILE)
    result = timemachine(*command, input="step 2\ncontext\nshow 0\nsearch markup\ntimeline\ninfo\n")
    assert result.returncode == 0 and "[bold red]markup[/]" in result.stdout
    assert not set(result.stdout) & set("\x1b\x07\x9b\u202e")


def test_a_diff_of_400_messages_fits_a_screen_until_asked_for_in_full():
    history = [said("user", f"message {number} " + "words " * 200) for number in range(400)]
    record_requests([[RULE, history[0]], history[:200], history])
    lines = timemachine("diff", "last", 1, 3).stdout.splitlines()
    assert len(lines) < 20 and max(map(len, lines)) <= 160
    assert '- [user] "Refunds over $500 need approval" (left at step 2)' in lines
    assert "  … 389 more (steps 2–3); --full shows them" in lines
    assert len(timemachine("diff", "last", 1, 3, "--full").stdout.splitlines()) > 400


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["show", "nothing", "--json"], ["no record 'nothing'", "timemachine sessions"]),
        (["show", "last", "--step", 3], ["step 3 is out of range", "1 to 2"]),
        (["diff", "last", 0, 1], ["step 0 is out of range"]),
        (["diff", "last", 1], ["Missing argument", "diff --help"]),
        (["show", "last", "--step", "x"], ["not a valid integer"]),
        (["replay", "."], ["is not a record"]),
        (["delete", ""], ["empty"]),
        (["delete", ".."], ["is not a record"]),
        (["--dir", "empty", "replay"], ["holds none"]),
        (["record", "--", "no-such-program"], ["cannot run 'no-such-program'"]),
        (["record", "--redact", "(", "--", "true"], ["not a regular expression"]),
        (["frobnicate"], ["No such command"]),
    ],
)
def test_bad_input_gets_one_line(run, command, words):
    assert_one_line_error(timemachine(*command), *words)


def test_a_newer_or_damaged_record_gets_one_line_and_can_still_be_listed_and_deleted(run):
    path = run.path / "metadata.json"
    path.write_text(json.dumps({"format_version": 2, "layout": "new"}))
    assert_one_line_error(timemachine("show", run.id), "format version 2", "upgrade")
    path.write_text("{")
    assert_one_line_error(timemachine("replay", run.id), "damaged", "metadata.json")
    assert [row["status"] for row in as_json("sessions")] == ["unreadable"]
    assert as_json("delete", run.id) == {"deleted": [run.id]} and not run.path.exists()


def test_delete_spares_a_folder_that_only_resembles_a_record(tmp_path):
    (tmp_path / "dataset").mkdir()
    (tmp_path / "dataset" / "metadata.json").write_text('{"rows": 3}')
    assert timemachine("delete", "dataset").returncode == 2
    assert (tmp_path / "dataset" / "metadata.json").exists()


def test_clear_asks_first_and_spares_a_live_record(run):
    assert timemachine("clear").returncode == 2
    assert timemachine("clear", input="n\n").stdout == "Deleted 0 records.\n"
    with tm.record() as live:
        assert timemachine("clear", input="y\n").stdout == "Deleted 1 record. Kept 1 still recording.\n"
    assert as_json("clear", "--yes")["deleted"] == [live.id]
    assert tm.sessions() == []


def test_help_and_import_load_no_heavy_library():
    program = "import sys, context_time_machine.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()
    assert "click" in loaded and not {"rich", "wrapt", "tiktoken", "prompt_toolkit", "openai"} & set(loaded)


def test_every_public_name_loads():
    assert all(getattr(tm, name) for name in tm.__all__)


def test_json_output_is_json_even_if_the_request_was_not():
    record_requests([b'{"messages": [], "temperature": NaN}'])
    assert as_json("show", "last")["request"]["temperature"] == "NaN"
