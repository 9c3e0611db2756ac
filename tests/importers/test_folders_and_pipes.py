"""`timemachine load FOLDER`, and `-`."""

import gzip
import io
import json
import os
import subprocess
from pathlib import Path

import pytest

import context_time_machine as tm
from tests.support.logs import chat, claude_line, write_json, write_lines
from tests.support.records import TIMEMACHINE, as_json, timemachine
from tests.support.server import refusal


def session_with_a_sub_agent(folder):
    def lines(prefix, **more):
        return [
            claude_line(f"{prefix}1", None, "user", f"Task {prefix}", **more),
            claude_line(f"{prefix}2", f"{prefix}1", "assistant", "Done", **more),
        ]

    sub_agent = write_lines(f"{folder}/s1/subagents/agent-a.jsonl", lines("a", isSidechain=True, agentId="a"))
    return write_lines(f"{folder}/s1.jsonl", lines("m")), sub_agent


def test_a_folder_gives_its_runs_and_says_what_it_passed_over():
    session_with_a_sub_agent("logs/project")
    Path("logs/deep/er").mkdir(parents=True)
    Path("logs/deep/er/packed.gz").write_bytes(gzip.compress(json.dumps(chat(3)).encode()))
    Path("logs/cut.gz").write_bytes(gzip.compress(json.dumps(chat(4)).encode())[:-20])
    Path("logs/bad.json").write_text('{"messages": [')
    Path("logs/notes.md").write_text("[x] done {really}")
    Path("logs/image.png").write_bytes(b"\x89PNG\xff\xfe{")
    Path("logs/empty").touch()
    write_json("logs/settings.json", {"theme": "dark"})
    write_lines("logs/.git/run.json", [chat(1)])
    os.mkfifo("logs/pipe")
    os.symlink("..", "logs/deep/loop")
    os.symlink("itself", "logs/itself")
    os.symlink("deep/er/packed.gz", "logs/again")

    stored = tm.SessionLoader().store("logs")
    assert [(row.name, row.steps) for row in stored] == [("packed", 3), ("Task m", 2)]
    assert {entry.path.name: entry.kind for entry in stored.passed_over} == {
        **dict.fromkeys(("cut.gz", "bad.json"), "unreadable"),
        **dict.fromkeys(("notes.md", "image.png", "empty", "settings.json", ".git"), "no_log"),
        **dict.fromkeys(("pipe", "loop", "itself", "again"), "no_log"),
        "agent-a.jsonl": "part_of_a_run",
    }
    printed = timemachine("load", "logs", "--json")
    assert [row["is_new"] for row in json.loads(printed.stdout)] == [False, False]
    assert all(entry.reason in printed.stderr for entry in stored.passed_over)
    assert "logs/cut.gz: the gzip data is cut off" in timemachine("load", "logs").stdout
    assert [session.turn_count for session in tm.SessionLoader().load_all("logs")] == [3, 2]


def test_the_store_inside_the_folder_is_not_read():
    write_json("run.json", chat(1))
    for _ in range(2):
        assert len(as_json("load", ".", "--dir", "kept")) == 1


def test_a_folder_with_no_run_is_an_error_that_says_why():
    Path("logs").mkdir()
    assert "no run was found in logs: it is empty" in timemachine("load", "logs").stderr
    Path("logs/bad.json").write_text('{"messages": [')
    refused = timemachine("load", "logs")
    assert (refused.returncode, "bad.json: line 1 is cut off" in refused.stderr) == (2, True)
    assert "unknown format" in timemachine("load", "logs", "--format", "csv").stderr
    assert "timemachine load" in timemachine("show", "logs").stderr


def test_a_sub_agent_that_was_loaded_alone_counts_only_in_its_parent():
    _, sub_agent = session_with_a_sub_agent("logs")
    tm.SessionLoader().store(sub_agent)
    tm.SessionLoader().store("logs")
    assert [row.steps for row in tm.sessions()] == [2]


def test_stdin_may_be_compressed_and_other_commands_take_it():
    data = json.dumps(chat(2))
    command = [*TIMEMACHINE, "load", "-", "--json"]
    (row,) = json.loads(subprocess.check_output(command, input=gzip.compress(data.encode())))
    assert (row["id"], row["name"]) == (tm.load(chat(2)).session_id, "q0")
    assert json.loads(timemachine("show", "-", "--json", input=data).stdout)["step"] == 2
    assert timemachine("export", "-", "-o", "run.md", input=data).returncode == 0
    assert "stdin is empty" in timemachine("load", "-").stderr
    assert "load -" in timemachine("replay", "-", input=data).stderr


@pytest.mark.parametrize("opened", [io.StringIO, lambda text: io.BytesIO(gzip.compress(text.encode()))])
def test_python_takes_an_open_file(opened):
    assert tm.load(opened(json.dumps(chat(2)))).turn_count == 2


def test_an_upload_may_be_compressed_and_named_and_its_limit_is_for_the_unpacked_bytes(serve):
    server = serve("--max-upload", "1")

    def upload(messages):
        return {"file": ("run.json.gz", gzip.compress(json.dumps(messages).encode()))}

    (first,) = server.post("/api/sessions", files=upload(chat(1)), params={"name": "mine"})
    (grown,) = server.post("/api/sessions", files=upload(chat(2)))
    assert (grown["session_id"], grown["name"], grown["is_updated"]) == (first["session_id"], "mine", True)
    status, error = refusal(server.owner.post("/api/sessions", files=upload(chat(1, words=200_000))))
    assert (status, "unpacks to over 1 MB" in error) == (413, True)
