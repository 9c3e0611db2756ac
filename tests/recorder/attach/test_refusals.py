"""What cannot be attached gets one line, with the cause and the fix, and is left as it was."""

import ctypes
import json
import os
import shutil
import signal
import socket
import sys

import pytest

import context_time_machine as tm
from context_time_machine.recorder.attach import channel
from tests.recorder.attach.puppets import attach, prompts, refusal
from tests.support.records import TIMEMACHINE, timemachine

NOBODY = 65534
PR_SET_DUMPABLE, PR_CAPBSET_DROP, CAP_SYS_PTRACE = 4, 24, 19

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a process as another user")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--stop", "--", "python"], "--stop takes a process id"),
        (["{pid}", "--standby"], "put `--` before a command"),
        (["{pid}", "more"], "put `--` before a command"),
        (["{pid}", "--stop", "--name", "late"], "go with the start"),
        (["{pid}", "--redact", "("], "not a regular expression"),
        (["{pid}", "--dir", "puppet.py/store"], "give another --dir"),
        (["--standby", "--", "no-such-program"], "cannot run 'no-such-program'"),
    ],
)
def test_bad_usage(waiting, arguments, cause):
    assert cause in refusal(*(word.format(pid=waiting.pid) for word in arguments))
    assert tm.sessions() == []
    assert attach(waiting) and waiting.ends_unharmed()


def test_a_process_that_has_ended(spawn):
    process = spawn("true")
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert f"there is no process {process.pid}" in refusal(process.pid)
    process.wait()
    assert f"there is no process {process.pid}" in refusal(process.pid)


def test_a_thread(waiting):
    (thread,) = set(os.listdir(f"/proc/{waiting.pid}/task")) - {str(waiting.pid)}
    assert f"give its process, {waiting.pid}" in refusal(thread)


@pytest.mark.parametrize("name", ["cat", "python3.14"])
def test_a_program_that_is_not_python_whatever_its_name(spawn, tmp_path, name):
    process = spawn(shutil.copy(shutil.which("cat"), tmp_path / name))
    assert "is not Python" in refusal(process.pid)
    assert process.communicate("alive") == ("alive", "")


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="this Python needs no standby")
def test_an_older_python_without_standby(puppet):
    agent = puppet(sys.executable)
    line = refusal(agent.pid)
    assert f"runs Python 3.{sys.version_info.minor} and is not on standby" in line and "tm.standby()" in line
    assert agent.ends_unharmed()


def test_a_stopped_process(python, puppet):
    agent = puppet(*python)
    agent.process.send_signal(signal.SIGSTOP)
    os.waitpid(agent.pid, os.WUNTRACED)
    assert "is stopped" in refusal(agent.pid)
    agent.process.send_signal(signal.SIGCONT)
    assert agent.ends_unharmed() and tm.sessions() == []


@as_root
def test_another_users_process(spawn):
    process = spawn("cat", user=NOBODY, cwd="/")
    for flags in ([], ["--stop"]):
        assert f"is another user's (uid {NOBODY})" in refusal(process.pid, *flags)
    assert process.communicate("alive") == ("alive", "")


@as_root
def test_the_process_itself_refuses_another_user_even_root(waiting):
    waiting.do(f"os.seteuid({NOBODY})")
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(channel.address_of(waiting.pid))
        with connection.makefile() as answers:
            assert [json.loads(line) for line in answers] == [
                {"error": f"process {waiting.pid} is another user's; attach as that user"}
            ]
    assert waiting.ends_unharmed()


def test_ptrace_is_not_permitted(puppet, python_314):
    agent = puppet(python_314)
    agent.do(f"import ctypes; ctypes.CDLL(None).prctl({PR_SET_DUMPABLE}, 0, 0, 0, 0)")
    prctl = ctypes.CDLL(None).prctl
    line = refusal(agent.pid, preexec_fn=lambda: prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE, 0, 0, 0))
    assert "ptrace" in line and "--standby" in line and agent.ends_unharmed()


def test_remote_debugging_is_disabled(puppet, python_314):
    agent = puppet(python_314, env=os.environ | {"PYTHON_DISABLE_REMOTE_DEBUG": "1"})
    for _ in range(2):
        assert "has remote debugging disabled" in refusal(agent.pid)
    assert agent.ends_unharmed()


def test_a_process_that_is_already_recorded(puppet):
    agent = puppet(*TIMEMACHINE, "record", "--", sys.executable)
    pid = agent.do("os.getpid()")
    assert "is already" in refusal(pid)
    agent.do("import context_time_machine as tm; tm.standby()")
    assert "is already being recorded" in refusal(pid)
    assert "is not attached" in refusal(pid, "--stop")
    agent.do("say()")
    agent.process.communicate()
    assert len(tm.sessions()) == 1 and prompts("last") == ["Hi"]


@pytest.mark.parametrize("block", ["tm.rerun('first')", "tm.fork('first', step=1)"])
def test_a_process_in_a_rerun_or_a_fork(waiting, block):
    waiting.do(f"with tm.record('first'): say()\nblock = {block}; block.__enter__()")
    assert "is in a rerun or a fork" in refusal(waiting.pid)
    waiting.do("say(); block.__exit__(None, None, None)")
    assert attach(waiting)


def test_standby_is_no_way_out_of_a_rerun(chat):
    with tm.record():
        chat()
    result = timemachine("rerun", "last", "--", *TIMEMACHINE, "record", "--standby", "--", "touch", "ran")
    assert "this is inside a rerun" in result.stderr and not os.path.exists("ran")
