"""Python 3.14 and later, with no standby and without this package."""

import os
import time

import pytest

import context_time_machine as tm
from context_time_machine.common.user_files import state_dir
from tests.recorder.attach.puppets import attach, prompts, refusal, stop
from tests.support.provider import PATIENCE
from tests.support.records import timemachine, write_script


@pytest.fixture
def blocked(puppet, python_314):
    """A process whose main thread is in a read, with a request waiting for it."""
    agent = puppet(python_314)
    agent.begin("print(0, flush=True); input()")
    agent.result()
    result = timemachine("record", agent.pid, "--name", "late")
    assert (result.returncode, result.stdout) == (0, "") and "when its main thread next runs" in result.stderr
    return agent


def files_left():
    return [path for path in (state_dir() / "attach").rglob("*") if path.is_file()]


def wake(agent):
    assert agent.do("wake") == '"wake"'


def await_a_record():
    deadline = time.monotonic() + PATIENCE
    while not tm.sessions() and time.monotonic() < deadline:
        time.sleep(0.02)


def test_attaching_leaves_no_file_and_no_trace_in_the_program(puppet, python_314):
    agent = puppet(python_314)
    look = "[sys.argv, sys.path, sorted(globals()), dict(os.environ)]"
    before = agent.do(look)
    attach(agent)
    assert agent.do(look) == before and files_left() == []


def test_a_request_waits_for_the_main_thread(blocked):
    assert {path.stat().st_mode & 0o777 for path in files_left()} == {0o600}
    assert "has yet to take up an earlier request" in refusal(blocked.pid)
    wake(blocked)
    await_a_record()
    assert "already attached" in refusal(blocked.pid)
    blocked.do("say()")
    stop(blocked)
    assert prompts("late") == ["Hi"] and files_left() == [] and blocked.ends_unharmed()


def test_a_cancelled_request_does_nothing(blocked):
    assert "cancelled the request" in stop(blocked)
    wake(blocked)
    assert blocked.do("len(os.listdir('/proc/self/task')), 'context_time_machine' in sys.modules") == [
        1,
        False,
    ]
    assert tm.sessions() == [] and files_left() == []
    record = attach(blocked)
    assert blocked.ends_unharmed() and [each.id for each in tm.sessions()] == [record]


def test_the_files_of_a_process_that_died_waiting_are_cleared(blocked, puppet, python_314):
    blocked.process.kill()
    blocked.process.wait()
    assert files_left()
    attach(puppet(python_314))
    assert files_left() == []


@pytest.mark.parametrize("broken", ["context_time_machine", "wrapt"])
def test_a_python_that_cannot_load_the_recorder_is_unharmed(puppet, python_314, tmp_path, broken):
    write_script(tmp_path / "lib" / f"{broken}.py", "raise ImportError('a broken copy')")
    agent = puppet(python_314, env=os.environ | {"PYTHONPATH": str(tmp_path / "lib")})
    line = refusal(agent.pid)
    assert "cannot load the recorder" in line and "a broken copy" in line
    assert files_left() == [] and agent.ends_unharmed()
