"""A fault in any part of the recorder leaves the agent's results alone, and shows in the record."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path

import aiohttp
import gevent
import greenlet
import httpx
import openai
import pytest
import urllib3

import context_time_machine as tm
from context_time_machine.recorder import whole_process
from context_time_machine.recorder.core.recording import Recording
from context_time_machine.recorder.http.exchange import Exchange
from context_time_machine.recorder.processes import children
from context_time_machine.replay.player.matching.call_matcher import CallMatcher
from tests.support import injection, sdks
from tests.support.players import after_a_rerun, forget_earlier_players
from tests.support.provider import DISCONNECT, streamed, whole
from tests.support.records import recorded

ASKED = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
CHAT = "/v1/chat/completions"


@pytest.fixture(autouse=True)
def no_earlier_players():
    forget_earlier_players()


@pytest.fixture
def server(provider):
    usual = provider.model

    def answer(request):
        if b"cut off" in request.raw:
            return streamed([b"data: {}\n\n", DISCONNECT])
        return usual(request) if request.path == CHAT else whole({"ok": True})

    provider.model = answer
    return provider


def error_of(act, kind):
    with pytest.raises(kind) as raised:
        act()
    return raised.type


def model_calls(server):
    with httpx.Client(base_url=server.url, verify=False) as client:
        yield client.post(CHAT, json=ASKED).json()["choices"]
        with client.stream("POST", CHAT, json=ASKED | {"stream": True}) as response:
            yield response.read().count(b"data:")
        with client.stream("POST", CHAT, json=ASKED | {"stream": True}) as response:
            yield next(response.iter_lines())[:5]
        yield error_of(lambda: client.post(CHAT, json={"model": "cut off"}), httpx.RemoteProtocolError)


def async_model_calls(server):
    async def ask():
        async with httpx.AsyncClient(base_url=server.url, verify=False) as client, tm.agent("helper"):
            reply = await asyncio.create_task(client.post(CHAT, json=ASKED | {"stream": True}))
            with pytest.raises(httpx.RemoteProtocolError):
                await client.post(CHAT, json={"model": "cut off"})
            return reply.content.count(b"data:"), (await client.get("/other")).json()

    yield asyncio.run(ask())


@tm.tool
def divide(by):
    return {"share": 6 / by}


@tm.tool
def count():
    yield from range(2)


@tm.tool
async def count_later():
    yield divide(2)


def tools(server):
    async def collect():
        return [each async for each in count_later()]

    def in_a_generator():
        with tm.agent("helper"):
            yield divide(3)

    yield divide(1), list(count()), asyncio.run(collect()), list(in_a_generator())
    yield error_of(lambda: divide(0), ZeroDivisionError)


def threads_and_greenlets(server):
    results = []
    thread = threading.Thread(target=lambda: results.append(divide(1)))
    thread.start()
    thread.join()
    with ThreadPoolExecutor(1) as pool:
        yield results, pool.submit(divide, 2).result()
    yield gevent.spawn(divide, 3).get(), greenlet.greenlet(divide).switch(6)


def files_and_processes(server):
    yield Path("note.txt").write_text("Hi"), Path("note.txt").read_text()
    yield subprocess.run(["sh", "-c", "echo once >> note.txt; exit 3"]).returncode
    yield os.system("echo again >> note.txt"), Path("note.txt").read_text()
    yield error_of(lambda: subprocess.run(["no-such-program"]), FileNotFoundError)


def other_clients(server):
    async def by_aiohttp():
        async with aiohttp.ClientSession() as session, session.post(server.url, json=ASKED) as response:
            return await response.read()

    sent = len(server.requests)
    with urllib3.PoolManager() as pool:
        yield pool.request("POST", server.url, json=ASKED).data
    with urllib.request.urlopen(f"{server.url}/other", b"{}") as response:
        yield response.read()
    yield asyncio.run(by_aiohttp()), len(server.requests) - sent


def look_up(word, seen):
    seen.append(word)
    return subprocess.check_output(["echo", word], text=True)


def plain_tools_and_results(server):
    async def in_a_loop():
        process = await asyncio.create_subprocess_exec("echo", "hi", stdout=subprocess.PIPE)
        async with aiohttp.ClientSession() as session, session.get(server.url) as response:
            return await process.communicate(), await response.read()

    server.say(calls=[("call_1", "look_up", {"word": "hi"})])
    with httpx.Client(base_url=server.url, verify=False) as client:
        client.post(CHAT, json=ASKED)
        yield look_up("hi", []), client.get("/other").json()
    with os.popen("echo hi") as output, urllib3.PoolManager() as pool:
        yield list(output), list(pool.request("GET", server.url, preload_content=False).stream())
    yield asyncio.run(in_a_loop())


AGENTS = [model_calls, async_model_calls, tools, threads_and_greenlets, files_and_processes, other_clients]


def recording_of(agent, server):
    return injection.recording_of(lambda: list(agent(server)))


def doing_nothing(server):
    return ()


@pytest.mark.parametrize("agent", [doing_nothing, *AGENTS])
def test_no_single_fault_reaches_the_agent(server, agent):
    program = recording_of(agent, server)
    assert program()[1] == list(agent(server))
    # What these two run as well is tried with them alone.
    simpler = takewhile(lambda each: each is not agent, (doing_nothing, model_calls))
    tried = {place for each in simpler for place in injection.places_run_by(recording_of(each, server))}
    places = [each for each in injection.places_run_by(program) if each not in tried]
    assert len(places) > 20
    assert not (harms := injection.harms_of_single_faults(program, places)), harms


def test_no_single_fault_reaches_a_plain_tool_or_a_result(server):
    program = recording_of(plain_tools_and_results, server)
    ours = (
        "recorder/tools/plain/",
        "recorder/effects/",
        "recorder/core/tool_calls.py",
        "recorder/tools/scratch.py",
    )
    places = {each[0]: each for each in injection.places_run_by(program)}
    places = [each for code, each in places.items() if injection.name_of(code).startswith(ours)]
    assert len(places) > 50
    assert not (harms := injection.harms_of_single_faults(program, places)), harms


def test_no_single_fault_reaches_an_agent_that_is_recorded_after_a_rerun(server):
    program = recording_of(lambda server: [part for agent in AGENTS for part in agent(server)], server)
    tried = set(injection.places_run_by(program))
    with after_a_rerun():
        places = [each for each in injection.places_run_by(program) if each not in tried]
        assert places
        assert not (harms := injection.harms_of_single_faults(program, places)), harms


def test_a_thread_that_outlives_an_injection_is_not_profiled():
    with ThreadPoolExecutor(1) as pool:
        with injection.failing_once((None, None)):
            assert pool.submit(sys.getprofile).result()
        assert pool.submit(sys.getprofile).result() is None


def test_no_function_that_always_fails_reaches_the_agent(server):
    def agent(server):
        return [*model_calls(server), divide(1), Path("note.txt").write_text("Hi")]

    program = recording_of(agent, server)
    codes = dict.fromkeys(code for code, _ in injection.places_run_by(program))
    functions, expected = injection.functions_by_code(), program()[1]
    harms = {
        injection.name_of(code): injection.harm_of(
            injection.failing_always(functions[code]), program, expected
        )
        for code in codes
        if code in functions
    }
    assert len(harms) > 100
    assert {name: harm for name, harm in harms.items() if harm} == {}


@pytest.mark.parametrize("is_async", [False, True])
def test_a_stream_survives_a_fault_in_its_fast_path(provider, api, is_async, monkeypatch, capsys):
    async def read_async():
        async with sdks.client(api, provider, is_async=True) as client:
            return [sdks.text_of(each) async for each in await sdks.ask(api, client, stream=True)]

    def read():
        with sdks.client(api, provider) as client:
            return [sdks.text_of(each) for each in sdks.ask(api, client, stream=True)]

    monkeypatch.setattr(Exchange, "received", lambda *_: 1 / 0)
    with tm.record() as run:
        assert "".join(asyncio.run(read_async()) if is_async else read()) == sdks.GREETING
    session = tm.load(run.path)
    assert (session.metadata["gaps"] > 0, session.turn(1).status) == (True, "unfinished")
    assert capsys.readouterr().err.count("the record will have a gap") == 1


@pytest.mark.parametrize(
    "function",
    [
        children._before_fork,
        children._after_fork,
        children._exit_hook,
        whole_process.child_recording,
        Recording.restart_in_child,
        Recording.rest,
        Recording.close_unless_stuck,
    ],
    ids=lambda function: function.__name__,
)
def test_a_fault_does_not_reach_a_pools_workers(function, capfd):
    with injection.failing_always(function), tm.record(), multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map(divide, [1, 2]) == [{"share": 6}, {"share": 3}]
        pool.close()
        pool.join()
    assert "Traceback" not in capfd.readouterr().err


def test_a_fault_in_a_rerun_is_not_hidden_and_nothing_runs(provider, chat):
    runs = []
    tool = tm.tool(lambda: runs.append("real"), name="act")
    run, _ = recorded(lambda: (tool(), chat()))
    with pytest.raises(tm.RerunMismatch), tm.rerun(run.id):
        with injection.failing_always(CallMatcher.claim_tool):
            error_of(tool, injection.Injected)
        with injection.failing_always(CallMatcher.claim_request):
            error_of(chat, (injection.Injected, openai.APIConnectionError))
    assert (runs, len(provider.requests)) == (["real"], 1)
