"""The subprocesses and requests that the agent makes between its steps are served from the record."""

import asyncio
import gzip
import io
import os
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import httpx
import pytest
import requests
import urllib3
import uvloop

import context_time_machine as tm
from context_time_machine.recorder.effects import effect
from tests.support import sdks
from tests.support.plain_agents import loop
from tests.support.provider import Provider, Response
from tests.support.records import events_of, mismatch_of, recorded, reruns_alike, whole_session

CHARGE = "echo x >> ledger; echo $$; echo two; echo oops >&2; exit 3"
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def between_steps(chat, work):
    def agent():
        chat()
        chat(repr(result := work()))
        return result

    return agent


def charges():
    return len(Path("ledger").read_text().split())


def stored(run):
    return "".join(path.read_text() for path in run.path.rglob("*.json*"))


def _run():
    done = subprocess.run(CHARGE, shell=True, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def _check_output():
    with pytest.raises(subprocess.CalledProcessError) as raised:
        subprocess.check_output(["sh", "-c", CHARGE], stderr=subprocess.STDOUT)
    return str(raised.value), raised.value.output


def _with_input():
    return subprocess.run("echo x >> ledger; cat; echo $$", shell=True, input=b"\xff\x00", **PIPES).stdout


def _by_lines():
    with subprocess.Popen(CHARGE, shell=True, text=True, **PIPES) as process:
        return list(process.stdout), process.stderr.read(), process.wait()


def _while_polling():
    with subprocess.Popen(f"{CHARGE[:-8]}; sleep 0.1", shell=True, **PIPES) as process:
        lines = []
        while process.poll() is None:
            lines.append(process.stdout.readline())
        return [line for line in lines if line]


def _wait_and_then_read():
    with subprocess.Popen(CHARGE, shell=True, **PIPES) as process:
        return process.wait(), io.TextIOWrapper(process.stdout).read()


def _popen():
    with os.popen(f"({CHARGE}) 2>&1") as output:
        return output.read()


def _timeout():
    with pytest.raises(subprocess.TimeoutExpired) as raised:
        subprocess.run("echo x >> ledger; echo $$; exec sleep 20", shell=True, timeout=0.5, **PIPES)
    return raised.value.output


def _timeout_of_a_group():
    command = "echo x >> ledger; echo $$; sleep 20"
    process = subprocess.Popen(command, shell=True, start_new_session=True, **PIPES)
    with pytest.raises(subprocess.TimeoutExpired):
        process.communicate(timeout=0.5)
    os.killpg(os.getpgid(process.pid), signal.SIGKILL)
    return process.communicate(), process.returncode


async def _in_a_loop():
    process = await asyncio.create_subprocess_shell(f"cat; {CHARGE}", stdin=subprocess.PIPE, **PIPES)
    return await process.communicate(b"given"), process.returncode


async def _streamed_in_a_loop():
    process = await asyncio.create_subprocess_exec("sh", "-c", CHARGE, **PIPES)
    return [line async for line in process.stdout], await process.wait()


async def _timeout_in_a_loop():
    process = await asyncio.create_subprocess_shell("echo x >> ledger; exec sleep 20", **PIPES)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(process.communicate(), 0.5)
    process.kill()
    return await process.wait()


PROCESSES = {
    **{each.__name__: each for each in (_run, _check_output, _with_input, _by_lines, _while_polling)},
    **{each.__name__: each for each in (_wait_and_then_read, _popen, _timeout, _timeout_of_a_group)},
    "system": lambda: os.system(f"({CHARGE}) >/dev/null 2>&1"),
    "asyncio": lambda: asyncio.run(_in_a_loop()),
    "asyncio by lines": lambda: asyncio.run(_streamed_in_a_loop()),
    "asyncio timeout": lambda: asyncio.run(_timeout_in_a_loop()),
    "uvloop": lambda: uvloop.run(_in_a_loop()),
}


@pytest.mark.parametrize("how", PROCESSES)
def test_a_subprocess_is_served(provider, chat, how):
    reruns_alike(provider, between_steps(chat, PROCESSES[how]))
    assert charges() == 1
    assert tm.load("last").tool_runs == []


def test_a_program_that_is_not_there(provider, chat):
    def work():
        try:
            subprocess.run(["./absent"])
        except FileNotFoundError as error:
            return str(error), repr(error), error.errno, error.filename

    reruns_alike(provider, between_steps(chat, work))


def test_each_is_served_between_its_own_steps(provider, chat):
    def agent(is_asked=True):
        results = [subprocess.getoutput("echo $$") and "set up"]
        for step in range(2):
            chat(str(step))
            if step or is_asked:
                results.append(subprocess.getoutput("echo $$"))
        return results

    run, results = recorded(agent)
    with tm.rerun(run.id, allow_effects=True) as rerun:
        assert agent(is_asked=False) == [results[0], results[2]]
    assert rerun.report.unused_requests == ["the command `echo $$` (after step 1)"]


def test_other_input_is_a_mismatch(chat):
    def agent(text):
        return between_steps(chat, lambda: subprocess.run("cat", input=text, text=True, **PIPES).returncode)

    run, _ = recorded(agent("one"))
    assert mismatch_of(run, agent("two")).mismatches[0]["differences"][0]["path"] == "$.input"


def test_what_is_interactive_in_the_background_or_too_large_has_no_result(chat, monkeypatch):
    def agent():
        chat()
        with subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as talker:
            talker.stdin.write(b"hello\n")
            assert talker.stdout.readline() == b"hello\n"
        assert len(subprocess.check_output(["head", "-c", str(effect.LARGEST_RESULT + 1), "/dev/zero"]))
        with subprocess.Popen(["sleep", "20"]) as server:
            chat()
            server.kill()

    run, _ = recorded(agent)
    ends = [event for event in events_of(run) if event["type"] == "tool_end"]
    assert ["result" in event for event in ends] == [False] * 3


def test_it_is_off_with_system_calls(chat):
    run, _ = recorded(between_steps(chat, _run), system_calls=False)
    assert "tool_start" not in stored(run)


def test_a_frozen_tool_keeps_none_and_an_entered_one_all(provider, chat):
    done = []

    def frozen(n):
        return _run()

    def entered(n):
        done.append(_run())

    @tm.tool
    def sub_agent(n):
        return chat(repr(_run())).id, _run()

    tools = {"frozen": frozen, "entered": entered, "sub_agent": sub_agent}
    for name in tools:
        provider.say(calls=[("call_1", name, {"n": 1})])
    with sdks.client("chat", provider) as client:
        reruns_alike(provider, lambda: loop(client, lambda name, arguments: tools[name](**arguments)))
    assert (charges(), done[0]) == (4, done[1])
    assert (
        sum("effect" in event for event in events_of(SimpleNamespace(path=tm.load("last").record.folder)))
        == 3
    )


@pytest.fixture
def shop():
    """Its answer is never the same, is packed for those who can take that, and comes after a redirect."""
    server = Provider()

    def answer(request):
        if request.path == "/old":
            return Response([b"moved"], status=307, headers={"location": "/charge"})
        body = b'{"receipt": %d}' % time.time_ns()
        is_packed = "gzip" in request.headers.get("accept-encoding", "")
        body, headers = (gzip.compress(body), {"content-encoding": "gzip"}) if is_packed else (body, {})
        return Response(
            [body[:9], body[9:]], status=402 if "declined" in request.path else 200, headers=headers
        )

    server.model = answer
    yield server
    server.stop()


async def _by_async_httpx(url):
    async with httpx.AsyncClient(follow_redirects=True) as client:
        return (await client.post(f"{url}/old", json={"amount": 5})).json()


async def _by_aiohttp(url):
    async with aiohttp.ClientSession() as session:
        async with session.post(f"{url}/old", json={"amount": 5}) as response:
            receipt = response.status, await response.json()
        async with session.get(f"{url}/declined") as response:
            return receipt, response.status


def _by_urllib(url):
    with pytest.raises(urllib.error.HTTPError) as declined:
        urllib.request.urlopen(f"{url}/declined", b"amount=5")
    request = urllib.request.Request(f"{url}/charge", b"amount=5", {"accept-encoding": "gzip"})
    with declined.value, urllib.request.urlopen(request) as response:
        return str(declined.value), list(declined.value), gzip.decompress(response.read())


def _streamed_by_httpx(url):
    with httpx.stream("POST", f"{url}/charge") as response:
        return list(response.iter_lines())


def _unread(url):
    with urllib.request.urlopen(f"{url}/charge", b"") as response:
        return response.status


REQUESTS = {
    "httpx": lambda url: httpx.post(f"{url}/old", json={"amount": 5}, follow_redirects=True).json(),
    "httpx streamed": _streamed_by_httpx,
    "httpx async": lambda url: asyncio.run(_by_async_httpx(url)),
    "requests": lambda url: requests.post(f"{url}/old", json={"amount": 5}).json(),
    "requests streamed": lambda url: list(requests.get(f"{url}/charge", stream=True).iter_lines()),
    "requests upload": lambda url: requests.post(f"{url}/charge", files={"a": b"b"}).text,
    "urllib3": lambda url: urllib3.request("POST", f"{url}/old", json={"amount": 5}).json(),
    "urllib": _by_urllib,
    "urllib unread": _unread,
    "aiohttp": lambda url: asyncio.run(_by_aiohttp(url)),
}


@pytest.mark.parametrize("how", REQUESTS)
def test_a_request_is_served(chat, shop, how):
    agent = between_steps(chat, lambda: REQUESTS[how](shop.url))
    run, result = recorded(agent)
    sent = len(shop.requests)
    with tm.rerun(run.id) as rerun:
        assert agent() == result
    assert (len(shop.requests), rerun.report.tools, rerun.report.unused_requests) == (sent, 0, [])
    assert whole_session(run).tool_runs == []


@pytest.mark.parametrize("how", ["httpx", "requests", "urllib", "aiohttp"])
def test_a_request_that_failed_fails_again(provider, chat, how):
    def work():
        try:
            REQUESTS[how](f"http://127.0.0.1:{deaf.getsockname()[1]}")
        except (httpx.ConnectError, requests.ConnectionError, OSError) as error:
            return type(error).__name__, str(error)

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert reruns_alike(provider, between_steps(chat, work))


def test_another_request_is_refused(chat, shop):
    def agent(amount):
        return between_steps(chat, lambda: requests.post(f"{shop.url}/charge", json={"amount": amount}).ok)

    run, _ = recorded(agent(5))
    report = mismatch_of(run, agent(500))
    assert report.mismatches[0]["kind"] == "host"
    assert report.unused_requests == ["POST http://127.0.0.1/charge (after step 1)"]
    assert len(shop.requests) == 1


def test_secrets_are_masked(provider, chat, shop):
    secrets = [f"{word}4fJ9xQ27mLp0Zr81" for word in ("bare", "header", "form", "query", "reply", "cookie")]
    bare, header, form, query, reply, cookie = secrets
    Path("token").write_text(f"{bare}\n")
    body = f'{{"access_token": "{reply}", "echo": "{header}"}}'.encode()
    shop.queue(Response([body], headers={"set-cookie": f"id={cookie}"}))

    def work():
        subprocess.check_output(["cat", "token"])
        url, headers = f"{shop.url}/login?key={query}", {"authorization": f"Bearer {header}"}
        return requests.post(url, {"client_secret": form}, headers=headers).ok

    run, _ = recorded(agent := between_steps(chat, work))
    assert [secret for secret in secrets if secret in stored(run)] == []
    with tm.rerun(run.id):
        assert agent()
