"""Files, subprocesses and requests: what is listed, under whom, and what is left out."""

import asyncio
import gc
import http.client
import importlib
import linecache
import multiprocessing
import os
import pickle
import platform
import shlex
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path

import aiohttp
import httpx
import pytest
import requests

import context_time_machine as tm
from tests.support import sdks
from tests.support.provider import Response, failure, whole
from tests.support.records import ROOT, events_of, recorded, timemachine, whole_session, write_script

SECRET = "hunter2"
BODY, HEADERS = b"the body", {"x-note": "the header"}


def calls_of(agent, **options):
    return whole_session(recorded(agent, **options)[0]).system_calls


def listed(agent, **options):
    return list(map(str, calls_of(agent, **options)))


def by_tool(run):
    return [(call.tool, str(call)) for call in whole_session(run).system_calls]


def all_text(run):
    return "".join(path.read_text() for path in run.path.rglob("*") if path.is_file())


@pytest.fixture
def refusing():
    """The address of a port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_each_thing_done_to_a_file_is_listed_once():
    def agent():
        os.makedirs("a/b")
        os.makedirs("a/b", exist_ok=True)
        Path("a/one").write_text("the contents")
        with open("a/one", "a"), open(b"a/one"):
            pass
        os.close(os.open("a/one", os.O_RDWR))
        os.truncate("a/one", 3)
        os.chmod("a/one", 0o640)
        os.utime("a/one")
        os.link("a/one", "hard")
        os.symlink("a/one", "soft")
        os.replace("hard", "two")
        shutil.copy2("two", "three")
        shutil.move("three", "a/three")
        shutil.copytree("a", "c")
        shutil.rmtree("c")
        folder = os.open("a", os.O_RDONLY)
        os.unlink("three", dir_fd=folder)
        os.close(folder)
        os.rmdir("a/b")
        sqlite3.connect("notes.db").close()
        sqlite3.connect(":memory:").close()

    run, _ = recorded(agent)
    calls = whole_session(run).system_calls
    assert list(map(str, calls)) == [
        *("mkdir a", "mkdir a/b", "write a/one", "append a/one", "read a/one", "write a/one"),
        *("truncate a/one to 3 bytes", "chmod a/one to 640", "touch a/one", "link a/one → hard"),
        *("symlink soft → a/one", "rename hard → two", "copy two → three", "move three → a/three"),
        *("copy a → c", "rmtree c", "remove a/three", "rmdir a/b", "sqlite notes.db"),
    ]
    assert calls[2].to_dict() == {
        "operation": "write",
        "arguments": {"path": os.path.abspath("a/one")},
        **dict.fromkeys(("status", "result", "error", "duration")),
    }
    assert "the contents" not in all_text(run)


def test_odd_names_and_bad_arguments_reach_the_agent_unchanged():
    def agent():
        Path(os.fsdecode(b"caf\xe9\n")).write_text("")
        with pytest.raises(ValueError, match="null byte"):
            open("a\0b")  # noqa: SIM115
        with pytest.raises(FileNotFoundError):
            Path("absent").read_text()
        with pytest.raises(TypeError, match="not int"):
            subprocess.run([1])
        assert subprocess.check_output(iter(["echo", "whole"])) == b"whole\n"
        with tempfile.NamedTemporaryFile(dir=".", prefix="scratch"):
            pass

    *calls, made, removed = listed(agent)
    assert calls == ["write caf\udce9\n", "read absent (no such file)", "run '<list_iterator>'"]
    assert made.startswith("write scratch") and removed == made.replace("write", "remove", 1)


def test_subprocesses_have_their_results(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIN_SETTING", "from the environment")
    (tmp_path / "inner").mkdir()

    async def later():
        process = await asyncio.create_subprocess_exec("sh", "-c", "exit 5")
        assert await process.wait() == 5

    def agent():
        shown = subprocess.check_output(["printenv", "PLAIN_SETTING"], cwd="inner", env=dict(os.environ))
        assert shown == b"from the environment\n"
        assert subprocess.run("exit 3", shell=True, stdout=subprocess.DEVNULL).returncode == 3
        assert subprocess.run([shutil.which("true")], close_fds=False).returncode == 0
        assert os.system("exit 4") == 4 << 8
        asyncio.run(later())
        with pytest.raises(FileNotFoundError):
            subprocess.run(["./absent"])
        polled = subprocess.Popen(["true"])
        while polled.poll() is None:
            pass
        return subprocess.Popen(["cat"], stdin=subprocess.PIPE)

    run, unfinished = recorded(agent)
    unfinished.communicate()
    calls = whole_session(run).system_calls
    assert [(str(call), call.status, call.result) for call in calls] == [
        ("run printenv PLAIN_SETTING (in inner)", "complete", 0),
        ("run exit 3", "complete", 3),
        (f"run {shutil.which('true')}", "complete", 0),
        ("run exit 4", "complete", 4),
        ("run sh -c 'exit 5'", "complete", 5),
        ("run ./absent", "error", None),
        ("run true", "complete", 0),
        ("run cat", "unfinished", None),
    ]
    assert calls[5].error == "FileNotFoundError: No such file or directory"
    assert all(call.duration > 0 for call in calls[:-1])
    assert "from the environment" not in all_text(run)


def test_a_process_that_is_killed():
    def agent():
        with pytest.raises(subprocess.TimeoutExpired):
            subprocess.run(["sleep", "600"], timeout=0)

    started, killed = calls_of(agent)
    assert (started.result, killed.operation, killed.arguments["signal"]) == (-9, "kill", 9)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_worker_is_listed_and_its_files_alone_make_no_record(method):
    def agent():
        worker = multiprocessing.get_context(method).Process(target=os.mkdir, args=[os.path.abspath("made")])
        worker.start()
        worker.join()

    assert [(str(call), call.result) for call in calls_of(agent)] == [("process mkdir", 0)]
    assert Path("made").is_dir() and len(tm.sessions()) == 1


def with_httpx(library, url):
    return library.post(url, content=BODY, headers=HEADERS).status_code


def with_async_httpx(library, url):
    async def post():
        async with library.AsyncClient() as client:
            return (await client.post(url, content=BODY)).status_code

    return asyncio.run(post())


def with_aiohttp(url):
    async def post():
        base, _, query = url.partition("/tickets?")
        async with (
            aiohttp.ClientSession(base) as session,
            session.post("/tickets", params=query, data=BODY) as response,
        ):
            return response.status

    return asyncio.run(post())


def with_urllib(url):
    try:
        with urllib.request.urlopen(url, BODY) as response:
            return response.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


def with_http_client(url):
    host, _, target = url.removeprefix("http://").partition("/")
    with closing(http.client.HTTPConnection(host)) as connection:
        connection.request("POST", f"/{target}", BODY)
        return connection.getresponse().status


CLIENTS = {
    "httpx": partial(with_httpx, httpx),
    "async httpx": partial(with_async_httpx, httpx),
    "the SDK's httpx": partial(with_httpx, sdks.http_library("chat")),
    "the SDK's async httpx": partial(with_async_httpx, sdks.http_library("chat")),
    "requests": lambda url: requests.post(url, BODY, headers=HEADERS).status_code,
    "aiohttp": with_aiohttp,
    "urllib": with_urllib,
    "http.client": with_http_client,
}


@pytest.mark.parametrize("name", CLIENTS)
def test_a_request_is_listed_once_with_its_result(name, provider, refusing):
    post, path = tm.tool(CLIENTS[name], name="post"), "/tickets?state=open&token="
    provider.queue(whole({"said": "the answer"}, status=201), failure(404))

    def agent():
        assert [CLIENTS[name](provider.url + path + SECRET) for _ in range(2)] == [201, 404]
        with pytest.raises(Exception, match=r"(?i)connect"):
            post(f"{refusing}/tickets?state=open")

    run, _ = recorded(agent)
    made, missing, refused = whole_session(run).system_calls
    assert str(made) == str(missing) and str(made).startswith(f"http POST {provider.url}{path}[masked:")
    assert (made.result, missing.result, refused.status, refused.tool) == (201, 404, "error", "post")
    assert "connect" in refused.error.lower() and made.duration > 0 and refused.duration > 0
    assert [each.path for each in provider.requests] == [path + SECRET] * 2
    assert not [each for each in (SECRET, "the body", "the header", "the answer") if each in all_text(run)]


def test_a_cancelled_request(provider):
    provider.queue(Response([b"{}"], hold=provider.gate()))

    async def agent():
        async with httpx.AsyncClient() as client:
            task = asyncio.create_task(client.get(f"{provider.url}/slow"))
            while not provider.requests:
                await asyncio.sleep(0.001)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    assert [call.status for call in calls_of(lambda: asyncio.run(agent()))] == ["cancelled"]


def test_an_error_that_quotes_a_header_loses_its_message(provider):
    def agent():
        with pytest.raises(httpx.LocalProtocolError, match=SECRET):
            httpx.get(provider.url, headers={"x-note": f"{SECRET}\n"})

    assert [call.error for call in calls_of(agent)] == ["LocalProtocolError"]


def test_a_raw_connection(provider):
    address = ("127.0.0.1", provider.server_port)
    assert listed(lambda: socket.create_connection(address).close()) == [f"connect 127.0.0.1:{address[1]}"]


@pytest.mark.parametrize(
    "command",
    [
        f"API_TOKEN={SECRET} true kept",
        f"true --password {SECRET} kept",
        f"true --api-key='{SECRET} {SECRET}' kept",
        f'true -H "Authorization: Bearer {SECRET}" kept',
        f"true -H 'Cookie: a=1; b={SECRET}' kept",
        f"""true -d '{{"password": "{SECRET}", "user": "kept"}}'""",
        f"true --url='https://host.test/a?q=kept&accessToken={SECRET}'",
        f"true postgres://me:{SECRET}@host.test/kept",
        f"true https://{SECRET}@host.test/kept.git",
        f"true curl -u me:{SECRET} kept",
        f"true curl -su me:{SECRET} kept",
        f"true gpg --passphrase {SECRET} kept",
        f"SECRET_KEY_BASE={SECRET} true kept",
        f"true 'https://host.test/?q=kept&auth[token]={SECRET}&user%5Bpassword%5D={SECRET}'",
        f"true aws configure set aws_secret_access_key {SECRET} kept",
        f"true mysql -p{SECRET} kept",
        f"true https://host.test/bot123:{SECRET}/kept",
    ],
)
def test_credentials_in_a_command_are_masked(command):
    def agent():
        subprocess.run(command, shell=True, check=True)
        subprocess.run(["sh", "-c", command], check=True)
        subprocess.run(["env", *shlex.split(command)], check=True)

    run, _ = recorded(agent)
    calls = list(map(str, whole_session(run).system_calls))
    assert len(calls) == 3 and all("kept" in each and "[masked:" in each for each in calls)
    assert SECRET not in all_text(run)


def test_known_keys_and_the_users_patterns_are_masked(provider):
    def agent():
        Path("account-4417.txt").write_text("")
        subprocess.run(["true", sdks.KEY, "x" * 3990 + " " + sdks.KEY])

    run, _ = recorded(agent, redact=[r"account-\d+", "path"])
    assert [list(call.arguments) for call in whole_session(run).system_calls] == [["path"], ["command"]]
    assert "account-4417" not in all_text(run) and sdks.KEY[:8] not in all_text(run)


def test_only_a_sure_key_is_masked_in_the_rest_of_the_record(provider, chat):
    def agent():
        requests.get(f"{provider.url}/list?page_token=page0123456789&api_key=key0123456789")
        subprocess.run(["true", "password=database_password"])
        chat("page0123456789 database_password key0123456789")

    (message,) = whole_session(recorded(agent)[0]).turn(1).messages
    assert message.content.startswith("page0123456789 database_password [masked:")


def test_each_call_is_under_the_tool_that_made_it(chat):
    @tm.tool
    def inner():
        Path("inner").touch(exist_ok=False)

    @tm.tool
    def outer():
        inner()
        with ThreadPoolExecutor() as pool:
            pool.submit(os.mkdir, "pooled").result()
        thread = threading.Thread(target=os.mkdir, args=["threaded"])
        thread.start()
        thread.join()

    @tm.tool
    def lazy():
        yield os.mkdir("lazy")

    async def racing(name, meeting):
        await meeting.wait()
        await asyncio.to_thread(os.mkdir, name)

    async def race():
        meeting = asyncio.Barrier(2)
        await asyncio.gather(*(tm.tool(racing, name=name)(name, meeting) for name in "ab"))

    with tm.record() as run:
        os.mkdir("early")
        chat()
        outer()
        for _ in lazy():
            os.mkdir("consumer")
        tm.tool(shutil.rmtree)("lazy")
        asyncio.run(race())
    assert by_tool(run)[:7] == [
        *((None, "mkdir early"), ("inner", "write inner"), ("outer", "mkdir pooled")),
        *(("outer", "mkdir threaded"), ("lazy", "mkdir lazy"), (None, "mkdir consumer")),
        ("rmtree", "rmtree lazy"),
    ]
    assert sorted(by_tool(run)[7:]) == [("a", "mkdir a"), ("b", "mkdir b")]
    (turn,) = whole_session(run).turns
    assert list(map(str, turn.system_calls)) == ["mkdir consumer"]
    assert [len(each.system_calls) for each in turn.tool_runs] == [2, 1, 1, 1, 1, 1]


def test_concurrent_blocks_stay_apart():
    meeting = threading.Barrier(4)

    def serve(name):
        with tm.record(name, system_calls=name != "off") if name != "plain" else nullcontext() as run:
            meeting.wait()
            subprocess.run(["true", name])
            os.mkdir(name)
            meeting.wait()
        return run

    with ThreadPoolExecutor(4) as pool:
        a, b, off, _ = pool.map(serve, ["a", "b", "off", "plain"])
    for run, name in ((a, "a"), (b, "b")):
        assert by_tool(run) == [(None, f"run true {name}"), (None, f"mkdir {name}")]
    assert by_tool(off) == []


def test_housekeeping_is_left_out(api, provider, tmp_path, monkeypatch):
    earlier, _ = recorded(lambda: None)
    Path("settings.ini").write_text("")
    write_script(tmp_path / "module_of_the_agent.py", "open('settings.ini').close()")
    monkeypatch.syspath_prepend(tmp_path)

    async def ask():
        async with sdks.client(api, provider, is_async=True) as client:
            await sdks.ask(api, client)

    def agent():
        with sdks.client(api, provider) as client:
            sdks.ask(api, client)
            list(sdks.ask(api, client, stream=True))
        asyncio.run(ask())
        importlib.import_module("module_of_the_agent")
        linecache.getline("module_of_the_agent.py", 1)
        platform.architecture()
        for path in (os.__file__, pytest.__file__, os.devnull):
            Path(path).read_bytes()
        tm.export(earlier.id)

    assert listed(agent) == ["read settings.ini"]
    del sys.modules["module_of_the_agent"]


@pytest.mark.parametrize("example", ["openai_chat_agent", "anthropic_agent"])
def test_a_plain_program_lists_nothing(provider, example):
    result = timemachine("record", "--", sys.executable, ROOT / "examples" / f"{example}.py")
    session = tm.load("last")
    assert (result.returncode, session.system_calls) == (0, []) and session.turns


@pytest.mark.parametrize("switch", ["none", "flag", "variable", "argument"])
def test_turning_it_off(switch, tmp_path, monkeypatch):
    script = write_script(
        tmp_path / "agent.py",
        f"""
        import os, sys
        import context_time_machine as tm

        with tm.record(system_calls={switch != "argument"}):
            os.mkdir("made")
            os.system("true")
        """,
    )
    if switch == "variable":
        monkeypatch.setenv("TIMEMACHINE_SYSTEM_CALLS", "0")
    timemachine("record", *["--no-system-calls"] * (switch == "flag"), "--", sys.executable, script)
    session = tm.load("last")
    assert Path("made").is_dir() and session.metadata["system_calls"] == (switch == "none")
    assert list(map(str, session.system_calls)) == ["mkdir made", "run true"] * (switch == "none")


def test_the_audit_hook_is_added_once_and_only_when_needed():
    program = """
import sys
import context_time_machine as tm

added = []
sys.addaudithook(lambda event, arguments: event == "sys.addaudithook" and added.append(event))
for is_on in (False, True, True):
    with tm.record(system_calls=is_on):
        print(len(added))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.split() == ["0", "1", "1"]


def test_repeats_are_folded_and_floods_are_capped():
    @tm.tool
    def scan(count):
        for number in range(count):
            for _ in range(2):
                Path(f"page-{number}").read_text()
        Path("summary").write_text("")

    for number in range(1200):
        Path(f"page-{number}").touch()
    with tm.record() as run:
        scan(1200), scan(1200), scan(2)
    first, second, third = (list(map(str, each.system_calls)) for each in whole_session(run).tool_runs)
    assert first == second and len(first) == 1002
    assert first[-3:] == ["read page-999", "unlisted reads after the first 1,000", "write summary"]
    assert third == ["read page-0", "read page-1", "write summary"]
    assert [each["kind"] for each in events_of(run) if each["type"] == "note"] == ["capped"]


def test_a_hooked_function_can_still_be_sent_to_a_worker():
    assert recorded(lambda: pickle.loads(pickle.dumps(os.system))("exit 1"))[1] == 1 << 8


def test_our_own_clearing_up_is_left_out():
    held = [tm.load(tm.export(recorded(lambda: None)[0].id, format="json"))]
    folder = held[0].path
    assert listed(lambda: (held.clear(), gc.collect())) == [] and not folder.exists()
