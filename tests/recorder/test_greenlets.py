import subprocess
import sys
import threading

import gevent
import gevent.event
import gevent.pool
import gevent.threadpool
import greenlet
import pytest

import context_time_machine as tm
from tests.support.players import forget_earlier_players
from tests.support.records import recorded, reruns_alike, timemachine, whole_session, write_script


def prompts(run):
    return sorted(turn.messages[0].content for turn in whole_session(run).turns)


def spawned_raw(work, text):
    result = gevent.event.AsyncResult()
    gevent.spawn_raw(lambda: result.set(work(text)))
    return result.get(timeout=20)


def in_a_thread_pool(work, text):
    pool = gevent.threadpool.ThreadPool(1)
    try:
        return pool.apply(work, (text,))
    finally:
        pool.kill()


def raw_in_a_thread(work, text):
    results = []
    thread = threading.Thread(target=lambda: results.append(greenlet.greenlet(work).switch(text)))
    thread.start()
    thread.join()
    return results[0]


STARTS = {
    "spawn": lambda work, text: gevent.spawn(work, text).get(),
    "spawn_later": lambda work, text: gevent.spawn_later(0, work, text).get(),
    "nested": lambda work, text: gevent.spawn(lambda: gevent.spawn(work, text).get()).get(),
    "pool": lambda work, text: gevent.pool.Pool(2).map(work, [text])[0],
    "spawn_raw": spawned_raw,
    "thread pool": in_a_thread_pool,
    "raw": lambda work, text: greenlet.greenlet(work).switch(text),
    "raw in a thread": raw_in_a_thread,
}


@pytest.fixture
def ask(chat):
    return lambda text: chat(text).choices[0].message.content


@pytest.mark.parametrize("start", STARTS)
def test_a_greenlet_is_recorded_with_its_agent_and_served(provider, ask, start):
    def agent():
        with tm.agent("helper"):
            return STARTS[start](ask, "Hi")

    reruns_alike(provider, agent)
    assert [turn.agent_name for turn in tm.load("last").turns] == ["helper"]


def test_two_recordings_on_one_hub_and_one_pool_stay_apart(ask):
    pool, both = gevent.pool.Pool(4), [gevent.event.Event(), gevent.event.Event()]

    def run(number):
        with tm.record() as block:
            both[number].set()
            both[1 - number].wait()
            gevent.joinall([pool.spawn(ask, f"{number}a"), gevent.spawn(spawned_raw, ask, f"{number}b")])
        return block

    runs = [gevent.spawn(run, number) for number in range(2)]
    assert [prompts(each.get()) for each in runs] == [["0a", "0b"], ["1a", "1b"]]


def test_raw_greenlets_belong_to_their_makers_whoever_switches_to_them(ask):
    scheduler, waiting = greenlet.getcurrent(), []

    def run(name):
        with tm.record() as block:
            waiting.append(greenlet.greenlet(lambda: ask(name)))
            scheduler.switch()
        return block

    makers = [greenlet.greenlet(run) for _ in "ab"]
    for maker, name in zip(makers, "ab", strict=True):
        maker.switch(name)
    assert [prompts(each.switch()) for each in waiting] == [["a"], ["b"]]


def test_one_spawned_before_the_block_is_unattributed(ask, capsys):
    earlier = gevent.spawn(ask, "earlier")
    run, _ = recorded(lambda: (earlier.get(), ask("own")))
    assert prompts(run) == ["own"]
    assert "unattributed" in capsys.readouterr().err


def test_one_that_outlives_a_rerun_is_refused(provider, ask):
    run, _ = recorded(lambda: ask("Hi"))
    with tm.rerun(run.id):
        ask("Hi")
        late = gevent.spawn(pytest.raises, tm.RerunMismatch, ask, "late")
    assert "has ended" in str(late.get().value)
    assert len(provider.requests) == 1


def test_greenlets_finish_in_the_recorded_order(provider):
    @tm.tool
    def work(name):
        if name == "slow":
            quick_is_done.wait()
        return name

    def agent():
        finished = []
        jobs = [gevent.spawn(lambda name=name: finished.append(work(name))) for name in ("slow", "quick")]
        jobs[1].link(lambda _: quick_is_done.set())
        gevent.joinall(jobs, raise_error=True)
        return finished

    quick_is_done = gevent.event.Event()
    assert reruns_alike(provider, agent) == ["quick", "slow"]


def test_another_trace_function_is_called_and_put_back(ask):
    forget_earlier_players()
    events = []
    earlier = greenlet.settrace(theirs := lambda event, greenlets: events.append(event))
    try:
        run, _ = recorded(lambda: STARTS["raw"](ask, "Hi"))
        assert (prompts(run), events, greenlet.gettrace()) == (["Hi"], ["switch"] * 2, theirs)
    finally:
        greenlet.settrace(earlier)


MONKEY_PATCHED = """
    from gevent import monkey
    monkey.patch_all()
    import os, subprocess, sys, threading
    import gevent, gevent.pool, httpx
    import context_time_machine as tm

    def ask(text):
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        return httpx.post(url, json=body, verify=False).json()["choices"][0]["message"]["content"]

    def agent(name):
        thread = threading.Thread(target=ask, args=(name + "0",))
        thread.start()
        print(gevent.pool.Pool(2).map(ask, [name + "1", name + "2"]))
        thread.join()

    def in_block(name):
        with getattr(tm, sys.argv[1])(name):
            agent(name)

    if sys.argv[1:]:
        gevent.joinall([gevent.spawn(in_block, name) for name in "ab"], raise_error=True)
    else:
        agent("whole")
"""


def test_a_monkey_patched_program_records_and_reruns(provider, tmp_path):
    script = write_script(tmp_path / "agent.py", MONKEY_PATCHED)
    for block in ("record", "rerun"):
        result = subprocess.run([sys.executable, script, block], capture_output=True, text=True, timeout=60)
        assert (result.returncode, result.stderr) == (0, "")
    assert timemachine("record", "--name", "whole", "--", sys.executable, script).returncode == 0
    rerun = timemachine("rerun", "whole")
    assert (rerun.returncode, len(rerun.stderr.splitlines())) == (0, 1), rerun.stderr
    for name in ("a", "b", "whole"):
        assert prompts(tm.load(name)) == [f"{name}{number}" for number in range(3)]
    assert len(provider.requests) == 9
