"""A search forks many times, so its forks may read the world and must not change it."""

import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import context_time_machine as tm
from tests.support import replies
from tests.support.provider import whole
from tests.support.records import timemachine, write_script

needs_the_sandbox = pytest.mark.skipif(sys.platform != "linux", reason="needs the system's sandbox")

# It runs the lines that the model gives it. As a real agent does, it carries on after a tool's error.
AGENT = """
    import os, httpx
    URL = os.environ["OPENAI_BASE_URL"]

    def ask(text):
        request = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}
        reply = httpx.post(URL + "/chat/completions", json=request, verify=False).json()
        return reply["choices"][0]["message"]["content"]

    errors = []
    for line in ask("Go.").splitlines():
        try:
            exec(line, globals())
        except Exception as error:
            errors.append(repr(error))
    ask(f"Errors: {errors}")
"""
SENDS = """\
httpx.post(URL + "/mail", verify=False)
import asyncio; asyncio.run(httpx.AsyncClient(verify=False).delete(URL + "/mail"))
import requests; requests.put(URL + "/mail", data=b"x")
import urllib.request; urllib.request.urlopen(URL + "/mail", b"x")
import threading; thread = threading.Thread(target=urllib.request.urlopen, args=[URL + "/mail", b"x"])
thread.start(); thread.join()
import smtplib; smtplib.SMTP("127.0.0.1", {port}, "agent", timeout=1)
open({outbox!r}, "a").write("sent")
"""
STORES = (
    'import sqlite3; db = sqlite3.connect({database!r}); db.execute("insert into t values (1)"); db.commit()'
)
CONNECTS_NATIVELY = """\
import ctypes, struct; libc = ctypes.CDLL(None)
address = struct.pack("=H", 2) + struct.pack("!H4B8x", {port}, 127, 0, 0, 1)
libc.connect(libc.socket(2, 1, 0), address, 16)
"""
READS = """\
httpx.get(URL + "/page", verify=False)
import asyncio; asyncio.run(httpx.AsyncClient(verify=False).get(URL + "/page"))
import requests; requests.get(URL + "/page")
import urllib.request; urllib.request.urlopen(urllib.request.Request(URL + "/page"))
import sqlite3; sqlite3.connect({database!r}).execute("select * from t").fetchall()
import sqlite3; sqlite3.connect("own.db").execute("create table t (n)")
import tempfile; tempfile.TemporaryFile().write(b"scratch")
import subprocess; subprocess.run("echo made > made", shell=True, check=True)
import http.server as h; own = h.HTTPServer(("127.0.0.1", 0), h.BaseHTTPRequestHandler)
import threading; threading.Thread(target=own.handle_request).start()
httpx.post(f"http://127.0.0.1:{{own.server_port}}", verify=False)
"""


class World:
    """What lies outside the agent's workspace."""

    def __init__(self, provider, listener):
        self.provider, self._listener = provider, listener
        self.outbox, self.database = Path("outbox").absolute(), Path("shop.db").absolute()
        with closing(sqlite3.connect(self.database)) as database:
            database.execute("create table t (n)")

    def will_run(self, lines):
        names = {"outbox": str(self.outbox), "database": str(self.database)}
        code = lines.format(port=self._listener.getsockname()[1], **names)

        def model(request):
            asked = request.json["messages"][0]["content"] if "completions" in request.path else ""
            return whole(replies.body("chat", code if asked == "Go." else asked))

        self.provider.model = model

    def record(self, lines="pass"):
        self.will_run(lines)
        write_script(Path("project/agent.py"), AGENT)
        with pytest.MonkeyPatch.context() as patch:
            store = Path(".timemachine").absolute()
            patch.chdir("project")
            timemachine("record", "--dir", str(store), "--", sys.executable, "agent.py")
        return tm.load("last")

    def requests_for(self, path):
        return sum(request.path.endswith(path) for request in self.provider.requests)

    def changes(self):
        try:
            self._listener.accept()[0].close()
            connections = 1
        except BlockingIOError:
            connections = 0
        with closing(sqlite3.connect(self.database)) as database:
            (rows,) = database.execute("select count(*) from t").fetchone()
        return self.requests_for("/mail") + self.outbox.exists() + connections + rows


@pytest.fixture
def world(provider):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield World(provider, listener)


@pytest.mark.parametrize(
    ("lines", "sandbox", "named"),
    [
        pytest.param(SENDS + STORES, "1", "tried to", marks=needs_the_sandbox, id="python"),
        pytest.param(SENDS + STORES, "0", "send POST http://127.0.0.1", id="no sandbox"),
        pytest.param(STORES, "1", "write to the database", marks=needs_the_sandbox, id="sqlite"),
        pytest.param(CONNECTS_NATIVELY, "1", "reach 127.0.0.1", marks=needs_the_sandbox, id="native"),
    ],
)
def test_an_effect_that_the_record_does_not_show_never_happens(world, monkeypatch, lines, sandbox, named):
    session = world.record()
    monkeypatch.setenv("TIMEMACHINE_SANDBOX", sandbox)
    world.will_run(lines)
    found = tm.diagnose(session, expect="Solved", yes=True)
    assert (found.outcome, found.decisive_step, world.changes()) == ("stopped", None, 0)
    assert named in found.stopped and "--allow-effects" in found.stopped


@needs_the_sandbox
def test_reads_and_work_in_the_workspace_go_through(world):
    session = world.record("1 / 0")
    world.will_run(READS)
    found = tm.diagnose(session, expect_regex=r"Errors: \[\]", yes=True, max_calls=8)
    (first, *_) = found.proof.fork_points
    assert first.step == 1 and first.passes == first.samples > 0
    assert not any(point.uncounted for point in found.proof.fork_points)
    assert world.requests_for("/page") >= 4 * first.samples


def test_a_recorded_effect_is_repeated_only_if_that_is_allowed(world):
    session = world.record('httpx.post(URL + "/mail", verify=False)')
    guarded = tm.diagnose(session, expect="Solved", yes=True, max_calls=2)
    assert "would repeat an effect outside the workspace" in " ".join(guarded.notes) and world.changes() == 1
    tm.diagnose(session, expect="Solved", yes=True, max_calls=6, allow_effects=True)
    assert world.changes() > 1
