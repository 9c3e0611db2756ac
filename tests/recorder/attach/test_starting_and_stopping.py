"""Attaching and stopping at every awkward moment, and where the record goes."""

import signal
import sys
import threading

import pytest

import context_time_machine as tm
from tests.recorder.attach.puppets import ON_STANDBY, attach, prompts, refusal, stop
from tests.support import replies
from tests.support.provider import PATIENCE, streamed, whole
from tests.support.records import TIMEMACHINE, timemachine, write_script
from tests.support.sdks import GREETING

READ_A_STREAM = "''.join(each.delta.content or '' for chunk in ask(stream=True) for each in chunk.choices)"


def hold_a_call(puppet, provider, *, stream):
    """Returns the gate that lets the reply, or the rest of the stream, through."""
    arrived, gate, body = threading.Event(), provider.gate(), replies.body("chat")
    first, *rest = replies.sse("chat", body)
    response = streamed([first, gate, *rest]) if stream else whole(body, hold=gate)
    provider.queue(lambda request: arrived.set() or response)
    puppet.begin(READ_A_STREAM if stream else "say()")
    assert arrived.wait(PATIENCE)
    return gate


def test_each_attachment_is_a_record_of_its_own_and_leaves_no_hook(python, puppet):
    agent = puppet(*python)
    agent.do("start = vars(threading.Thread)['start']")
    assert "is not attached" in refusal(agent.pid, "--stop")
    first = attach(agent)
    assert f"already attached, as {first}" in refusal(agent.pid)
    agent.do("say('one')")
    stop(agent)
    assert "is not attached" in refusal(agent.pid, "--stop")
    assert agent.do("say('unrecorded'); vars(threading.Thread)['start'] is start")
    second = attach(agent)
    agent.do("thread = threading.Thread(target=say, args=['two']); thread.start(); thread.join()")
    stop(agent)
    assert (prompts(first), prompts(second)) == (["one"], ["two"])
    assert agent.do("[each.name for each in threading.enumerate()]") == ["MainThread"]
    assert agent.ends_unharmed()


def test_tools_and_agent_names_from_before_the_attachment_are_recorded(waiting):
    waiting.do("double = tm.tool(lambda n: 2 * n, name='double'); tm.agent('clerk').__enter__(); double(1)")
    record = attach(waiting)
    waiting.do("say(); double(21)")
    stop(waiting)
    session = tm.load(record)
    assert [(run.name, run.result) for run in session.tool_runs] == [("double", 42)]
    assert session.turn(1).agent_name == "clerk"


def test_a_record_with_no_step_says_why(waiting):
    attach(waiting)
    assert "no model call was captured: none began while" in stop(waiting)


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_in_flight_at_the_start_is_left_out(waiting, provider, stream):
    gate = hold_a_call(waiting, provider, stream=stream)
    record = attach(waiting)
    gate.set()
    assert waiting.result() == GREETING
    waiting.do("say('next')")
    stop(waiting)
    assert prompts(record) == ["next"] and waiting.ends_unharmed()


@pytest.mark.parametrize("stream", [False, True])
def test_stopping_waits_for_a_call_in_flight_and_takes_no_new_one(waiting, provider, spawn, stream):
    record = attach(waiting)
    waiting.do("late = threading.Thread(target=lambda: [input(), say('late'), print(0, flush=True)])")
    waiting.do("first_ask, ask = ask, lambda *a, **k: [late.ident or late.start(), first_ask(*a, **k)][1]")
    gate = hold_a_call(waiting, provider, stream=stream)
    stopping = spawn(*TIMEMACHINE, "record", waiting.pid, "--stop")
    assert "waiting for 1 call in flight" in stopping.stderr.readline()
    assert waiting.do("wake the other thread") == 0
    gate.set()
    assert waiting.result() == GREETING
    assert "(1 step, completed)" in stopping.communicate(timeout=60)[1]
    (turn,) = tm.load(record).turns
    assert (turn.status, turn.reply[0].content) == ("complete", GREETING)
    assert waiting.ends_unharmed()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_wait_cuts_the_step_but_not_the_call(waiting, provider, spawn, number):
    record = attach(waiting)
    gate = hold_a_call(waiting, provider, stream=True)
    stopping = spawn(*TIMEMACHINE, "record", waiting.pid, "--stop")
    assert "in flight" in stopping.stderr.readline()
    stopping.send_signal(number)
    assert stopping.wait(60) == (0 if number == signal.SIGINT else -number)
    assert "is not attached" in refusal(waiting.pid, "--stop")
    gate.set()
    assert waiting.result() == GREETING
    session = tm.load(record)
    assert (session.status, session.turn(1).status) == ("completed", "partial")


@pytest.mark.parametrize(
    ("ending", "status"),
    [("sys.exit()", "completed"), ("1 / 0", "failed"), ("os.kill(os.getpid(), 9)", "incomplete")],
)
def test_a_process_that_ends_while_attached_keeps_its_steps(python, puppet, ending, status):
    agent = puppet(*python)
    record = attach(agent)
    agent.begin(f"say('last words'); {ending}")
    agent.process.wait(60)
    assert (tm.load(record).status, prompts(record)) == (status, ["last words"])
    assert "`timemachine sessions` lists its record" in refusal(agent.pid, "--stop")


def test_an_exception_from_before_the_attachment_does_not_fail_the_record(waiting):
    waiting.do("sys.last_value = ValueError('as at a prompt')")
    record = attach(waiting)
    assert waiting.ends_unharmed() and tm.load(record).status == "completed"


def test_a_block_under_way_keeps_its_calls(waiting):
    own = waiting.do("block = tm.record('own'); block.__enter__().id")
    assert f"stay in its own record, {own}" in timemachine("record", waiting.pid, "--name", "outer").stderr
    waiting.do("say('inside'); block.__exit__(None, None, None); say('outside')")
    stop(waiting)
    assert (prompts("own"), prompts("outer")) == (["inside"], ["outside"])
    assert waiting.ends_unharmed()


def test_a_block_outlives_a_stop(waiting):
    waiting.do("block = tm.record('own'); block.__enter__()")
    attach(waiting)
    stop(waiting)
    waiting.do("say('inside'); block.__exit__(None, None, None)")
    assert prompts("own") == ["inside"]


def test_a_block_that_begins_while_attached_still_makes_its_own_record(waiting):
    record = attach(waiting, "--dir", "watcher")
    waiting.do("say('outside'); block = tm.record('own'); block.__enter__(); say('inside')")
    stop(waiting)
    waiting.do("say('still inside'); block.__exit__(None, None, None)")
    assert (prompts(record, dir="watcher"), prompts("own")) == (["outside"], ["inside", "still inside"])
    assert waiting.ends_unharmed()


def test_a_child_started_while_attached_gets_a_linked_record(python, puppet):
    agent = puppet(*python)
    agent.do("""
        import subprocess
        def delegate(text):
            line = json.dumps(f"say({text!r})") + "\\n"
            return subprocess.check_output([sys.executable, sys.argv[0]], input=line, text=True)
    """)
    parent = attach(agent)
    assert GREETING in agent.do("delegate('during')")
    stop(agent)
    assert GREETING in agent.do("delegate('after')")
    (child,) = [each for each in tm.sessions() if each.id != parent]
    assert (child.spawned_by, prompts(child.id)) == (parent, ["during"]) and agent.ends_unharmed()


def test_the_record_goes_to_the_store_of_whoever_attaches(python, puppet, tmp_path):
    agent = puppet(*python)
    (tmp_path / "desk").mkdir()
    record = attach(agent, cwd="desk")
    agent.do("say()")
    store = tmp_path / "desk" / ".timemachine"
    assert f"timemachine replay {record} --dir {store}" in stop(agent)
    assert prompts(record, dir=store) == ["Hi"] and tm.sessions() == []


def test_the_options_of_standby_are_defaults(puppet):
    defaults = ["--name", "usual", "--intent", "watch", "--redact", "apple", "--dir", "kept"]
    agent = puppet(*ON_STANDBY, *defaults, "--no-system-calls", "--", sys.executable)
    for flags, store, name in [([], "kept", "usual"), (["--name=mine", "--dir=other"], "other", "mine")]:
        attach(agent, *flags, "--redact", "pear")
        agent.do("say('apple pear plum')")
        stop(agent)
        metadata = tm.load(name, dir=store).metadata
        assert (metadata["intent"], metadata["system_calls"]) == ("watch", False)
        assert [word.startswith("[masked:") for word in prompts(name, dir=store)[0].split()] == [1, 1, 0]


def test_options_may_come_before_the_process_id(waiting):
    assert timemachine("record", "--name", "7", waiting.pid, "--intent", "why").returncode == 0
    assert timemachine("record", "--stop", waiting.pid).returncode == 0
    assert [(each.name, each.intent, each.status) for each in tm.sessions()] == [("7", "why", "completed")]


def test_a_number_after_two_dashes_is_a_command(tmp_path, monkeypatch):
    write_script(tmp_path / "bin" / "123", '#!/bin/sh\necho "$@"').chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert timemachine("record", "--", "123", "--stop").stdout == "--stop\n"
