"""A snapshot taken during a tool also holds what the agent's other threads and processes were writing."""

import sys
from pathlib import Path

import pytest

from context_time_machine.records.workspace.objects import ObjectStore
from context_time_machine.records.workspace.trees import TreeDifference, TreeEntry
from context_time_machine.replay.player.files.file_writer import FileWriter
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets
from tests.support.records import timemachine

# When it is recorded, the report is half written as the tool ends. In a rerun, the writer is done by then.
PROGRAM = """
import multiprocessing, os, sys, threading
import context_time_machine as tm

is_recorded = not os.path.exists(os.environ["OUTSIDE"] + "/recorded")
forking = multiprocessing.get_context("fork")
in_tool, opened, after_tool, written = (forking.Event() for _ in range(4))

@tm.tool
def slow():
    in_tool.set(), opened.wait()
    open("made", "w").write("by the tool")

def call():
    is_recorded or written.wait()
    slow(), after_tool.set()

def write():
    is_recorded and in_tool.wait()
    with open("report", "w", buffering=1) as file:
        file.write("first\\n"), opened.set()
        is_recorded and after_tool.wait()
        file.write(os.environ.get("ENDING", "second") + "\\n")
    written.set()

Worker = threading.Thread if sys.argv[1] == "thread" else forking.Process
workers = [Worker(target=call), Worker(target=write)]
[each.start() for each in workers], [each.join() for each in workers]
print(open("report").read().split(), open("made").read())
"""


@pytest.mark.parametrize("worker", ["thread", "process"])
@pytest.mark.parametrize(("existed", "ending"), [(False, "second"), (True, "second"), (False, "other")])
def test_a_served_tool_does_not_undo_what_the_agent_wrote(outside, monkeypatch, worker, existed, ending):
    Path("agent.py").write_text(PROGRAM)
    if existed:
        Path("report").write_text("old\n")
    assert timemachine("record", "--", sys.executable, "agent.py", worker).returncode == 0
    (outside / "recorded").touch()
    monkeypatch.setenv("ENDING", ending)
    result = timemachine("rerun", "last")
    assert (result.returncode, result.stdout) == (0, f"['first', '{ending}'] by the tool\n"), result.stderr


def test_a_file_that_appears_just_before_it_is_added_is_left_alone(tmp_path):
    store = ObjectStore.of_store(tmp_path / "store")
    Path("report").write_text("the agent's")
    added = TreeDifference("report", None, TreeEntry(0o100644, store.write("blob", b"")))
    FileWriter(store, ".", None, KnownSecrets).apply(added, was_absent=True)
    assert Path("report").read_text() == "the agent's"
