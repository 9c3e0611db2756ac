import errno
import os
import signal
import subprocess
import sys

import pytest

import context_time_machine as tm
from tests.support import replies, sdks
from tests.support.provider import streamed, whole
from tests.support.records import events_of, reply_text, write_script

PRELUDE = """
import os, resource, signal, sys, openai
import context_time_machine as tm

def ask(text, **more):
    messages = [{"role": "user", "content": text}]
    return openai.OpenAI().chat.completions.create(model="m", messages=messages, **more)
"""


def start(tmp_path, source):
    script = write_script(tmp_path / "agent.py", source)
    script.write_text(PRELUDE + script.read_text())
    return subprocess.Popen(
        [sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


@pytest.mark.parametrize("call", ['ask("Hi")', 'list(ask("Hi", stream=True))'])
def test_every_call_that_returned_survives_kill_9(provider, tmp_path, call):
    source = f"""
        with tm.record():
            for step in range(3):
                tm.tool(str.upper)("result")
                {call}
            os.kill(os.getpid(), signal.SIGKILL)
    """
    agent = start(tmp_path, source)
    agent.communicate(timeout=60)
    assert agent.returncode == -signal.SIGKILL
    session = tm.load("last")
    assert [(turn.status, reply_text(turn)) for turn in session.turns] == [("complete", sdks.GREETING)] * 3
    assert [each.result for each in session.tool_runs] == ["RESULT"] * 3
    assert [(each.status, each.steps, each.tokens) for each in tm.sessions()] == [("incomplete", 3, 381)]


def test_a_call_in_flight_is_there_as_unfinished(provider, tmp_path):
    provider.queue(whole({}, hold=provider.gate()))
    agent = start(tmp_path, 'with tm.record(): ask("hanging")')
    while not any(each.steps for each in tm.sessions()):
        assert agent.poll() is None
    agent.kill()
    agent.communicate()
    (turn,) = tm.load("last").turns
    assert (turn.status, turn.messages[0].content, turn.reply) == ("unfinished", "hanging", [])


@pytest.mark.parametrize("nth_write", [1, 2, 3], ids=["message", "snapshot", "event"])
def test_ctrl_c_while_a_request_is_being_written_keeps_its_step(provider, tmp_path, nth_write):
    source = f"""
        write, writes = os.write, iter(range(1, 100))

        def interrupted_write(descriptor, data):
            if next(writes) == {nth_write}:
                signal.raise_signal(signal.SIGINT)
            return write(descriptor, data)

        with tm.record():
            ask("first")
            os.write = interrupted_write
            ask("second")
    """
    assert "KeyboardInterrupt" in start(tmp_path, source).communicate(timeout=60)[1]
    turns = [(turn.status, turn.messages[0].content) for turn in tm.load("last").turns]
    assert turns == [("complete", "first"), ("cancelled", "second")]


def test_a_stream_that_the_agent_left_open_survives_kill_9(provider, tmp_path):
    chunks = replies.sse("chat", replies.body("chat", "one two three "), size=4)
    provider.queue(streamed([*chunks[:5], provider.gate()]))
    source = """
        with tm.record():
            stream = ask("Hi", stream=True)
            for _ in range(5):
                next(stream)
            tm.tool(os.kill)(os.getpid(), signal.SIGKILL)
    """
    start(tmp_path, source).communicate(timeout=60)
    session = tm.load("last")
    assert (session.turn(1).status, reply_text(session.turn(1))) == ("unfinished", "one two three ")
    assert session.tool_runs[0].status == "unfinished"


def test_a_full_disk_costs_one_warning_and_a_marked_gap(provider, tmp_path):
    # A limit on file size makes writes fail half-way, as a full disk does.
    source = """
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        with tm.record() as run:
            ask("before")
            size = os.path.getsize(run.path / "events.jsonl")
            resource.setrlimit(resource.RLIMIT_FSIZE, (size + 20, limits[1]))
            print([ask("lost " * n).choices[0].message.content for n in (1, 500)])
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            ask("lost " * 500)
    """
    agent = start(tmp_path, source)
    output, warnings = agent.communicate(timeout=60)
    assert (agent.returncode, output) == (0, f"{[sdks.GREETING] * 2}\n")
    assert len(warnings.splitlines()) == 1 and "gap" in warnings
    session = tm.load("last")
    assert [(turn.turn_number, turn.request) for turn in session.turns] == [
        (number, provider.requests[number - 1].json) for number in (1, 4)
    ]
    assert session.metadata["gaps"] and "gap" in [event.get("kind") for event in events_of(session)]
    with pytest.raises(tm.TimeMachineError, match="step 2 is missing"):
        session.turn(2)


def test_a_disk_that_stays_full_leaves_the_record_readable(provider, tmp_path):
    source = """
        with tm.record():
            ask("before")
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
            ask("lost")
    """
    agent = start(tmp_path, source)
    assert len(agent.communicate(timeout=60)[1].splitlines()) == 1
    session = tm.load("last")
    assert (agent.returncode, session.status, session.turn_count) == (0, "incomplete", 1)


def test_a_disk_that_is_full_from_the_start_leaves_no_half_record(provider, tmp_path):
    source = """
        with tm.record("before"):
            ask("before")
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        with tm.record():
            ask("lost")
    """
    (warning,) = start(tmp_path, source).communicate(timeout=60)[1].splitlines()
    assert os.strerror(errno.EFBIG) in warning
    assert [each.name for each in tm.sessions()] == ["before"]


def test_a_record_cut_at_any_byte_of_its_last_step_opens_as_incomplete(chat):
    with tm.record() as run:
        chat("first")
        chat("second")
    path = run.path / "events.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    first_step, request = len(b"".join(lines[:2])), len(lines[2]) - 1
    for size in reversed(range(first_step, path.stat().st_size)):
        os.truncate(path, size)
        session = tm.load(run.path)
        assert (session.status, reply_text(session.turn(1))) == ("incomplete", sdks.GREETING)
        assert session.turn_count == 1 + (size >= first_step + request)
