"""`tm.rerun` and `tm.fork` blocks, whose own process is in no sandbox."""

import asyncio
import gc
import logging
import os
import shutil
import socket
import sqlite3
import ssl
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx
import openai
import pytest
import uvloop

import context_time_machine as tm
from tests.support.records import recorded

pytestmark = pytest.mark.usefixtures("outside")


@pytest.fixture
def rerun(chat):
    """The report of a rerun that also does something, and swallows any error of that."""
    run, _ = recorded(chat)

    def report_on(effect, **options):
        block = tm.rerun(run.id, **options)
        with suppress(tm.RerunMismatch), block:
            chat()
            with suppress(Exception):
                effect()
        return block.report

    return report_on


def effects(report):
    return [each["effect"] for each in report.blocked]


def connect(port):
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"hello")
        connection.recv(99)


def in_a_thread(function, *arguments):
    with ThreadPoolExecutor() as pool:
        pool.submit(function, *arguments).result()


@pytest.mark.parametrize(
    ("effect", "act"),
    [
        ("write", lambda folder: (folder / "ledger").write_text("")),
        ("write", lambda folder: os.truncate(folder / "ledger", 0)),
        ("write", lambda folder: shutil.copy(__file__, folder / "ledger")),
        ("write", lambda folder: Path("in-the-workspace").write_text("")),
        ("create", lambda folder: (folder / "new").mkdir()),
        ("remove", lambda folder: in_a_thread(shutil.rmtree, folder)),
        ("rename", lambda folder: os.rename(folder / "ledger", folder / "moved")),
        ("change", lambda folder: os.chmod(folder / "ledger", 0)),
        ("database", lambda folder: sqlite3.connect(folder / "new.db")),
    ],
)
def test_a_change_to_a_file_stops_before_it_happens(rerun, outside, effect, act):
    before = (outside / "ledger").stat()
    report = rerun(lambda: act(outside))
    assert (report.matched, effects(report), report.mismatches[0]["kind"]) == (False, [effect], "effect")
    assert (outside / "ledger").stat() == before and os.listdir(outside) == ["ledger"]
    assert os.listdir() == [".timemachine"]


def test_the_error_names_the_effect_and_the_fixes(chat):
    run, _ = recorded(chat)
    with pytest.raises(tm.RerunMismatch) as raised, tm.rerun(run.id):
        Path("notes").write_text("")
    for part in (
        f"write {Path.cwd()}/notes",
        "@tm.tool",
        "timemachine rerun",
        "in_place=True",
        "allow_effects",
    ):
        assert part in str(raised.value.__cause__)


def test_the_options_let_effects_happen(rerun, outside, server):
    assert rerun(lambda: Path("notes").write_text(""), in_place=True).matched and Path("notes").exists()
    assert not rerun((outside / "ledger").unlink, in_place=True).matched
    assert rerun(lambda: connect(server.port), allow_hosts="localhost").matched and server.connections == 1
    report = rerun((outside / "ledger").unlink, allow_effects=True)
    assert report.matched and "were allowed" in str(report) and not os.listdir(outside)


def test_a_link_is_no_way_out_of_a_temporary_folder(rerun, outside):
    with tempfile.TemporaryDirectory() as folder:
        os.symlink(outside, f"{folder}/way")
        assert effects(rerun(lambda: Path(folder, "way/../outside/ledger").write_text(""))) == ["write"]
        rerun(lambda: os.link(outside / "ledger", f"{folder}/twin"))
        assert os.listdir(folder) == ["way"]


def test_what_harms_nobody_goes_on(rerun, outside):
    done = []

    def harmless():
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile(), open(os.devnull, "w"):
            Path(folder, "file").write_text("")
        os.makedirs(outside, exist_ok=True)
        logging.FileHandler("agent.log").close()
        with socket.create_server(("127.0.0.1", 0)) as own:
            socket.create_connection(("localhost", own.getsockname()[1])).close()
        with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
            child.kill()
        done.append(asyncio.run(asyncio.sleep(0, True)))

    assert rerun(harmless).matched and done


def test_the_programs_other_threads_are_left_alone(rerun, outside):
    go = threading.Event()
    other = threading.Thread(target=lambda: go.wait() and (outside / "ledger").unlink())
    other.start()
    assert rerun(lambda: (go.set(), other.join())).matched and not os.listdir(outside)


def test_no_connection_and_no_signal_leaves(rerun, server, unix_server, bystander):
    secure = ssl.create_default_context().wrap_socket(socket.socket(), server_hostname="localhost")
    with secure, socket.socket(socket.AF_UNIX) as unix:
        assert effects(rerun(lambda: secure.connect(("127.0.0.1", server.port)))) == ["connect"]
        assert effects(rerun(lambda: unix.connect("../outside/socket"))) == ["connect"]
    assert effects(rerun(lambda: asyncio.run(asyncio.open_connection("localhost", server.port)))) == [
        "connect"
    ]
    assert effects(rerun(bystander.kill)) == ["signal"]
    assert (server.connections, unix_server.connections, bystander.poll()) == (0, 0, None)


@pytest.mark.parametrize("is_older", [True, False])
def test_a_database_is_read_but_not_written(rerun, is_older):
    with closing(sqlite3.connect("state.db", isolation_level=None)) as older:
        older.execute("CREATE TABLE steps (number)")
        older.execute("INSERT INTO steps VALUES (1)")
        older.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY * (action == sqlite3.SQLITE_DELETE))
        rows = []

        def run(script):
            database = older if is_older else sqlite3.connect("state.db", isolation_level=None)
            database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE IF NOT EXISTS steps (number)")
            rows.extend(database.execute(script))

        assert rerun(lambda: run("SELECT * FROM steps")).matched and rows == [(1,)]
        for script in ("INSERT INTO steps VALUES (1)", "CREATE TABLE more (text)", "DROP TABLE steps"):
            assert effects(rerun(lambda: run(script))) == ["database"]  # noqa: B023
        older.execute("INSERT INTO steps VALUES (2)")
        assert older.execute("SELECT * FROM steps").fetchall() == [(1,), (2,)]
        with pytest.raises(sqlite3.DatabaseError, match="not authorized"):
            older.execute("DELETE FROM steps")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists what a process has open")
def test_a_file_and_a_connection_that_are_older_than_the_block_are_covered(rerun, outside):
    with socket.create_server(("127.0.0.1", 0)) as server, open(outside / "ledger", "a") as ledger:
        with socket.create_connection(server.getsockname()) as client, server.accept()[0] as accepted:
            assert effects(rerun(lambda: client.sendall(b"charge"))) == ["connect"]
            assert rerun(lambda: accepted.sendall(b"answer")).matched
            client.sendall(b"later")
            assert accepted.recv(99) == b"later"
        assert effects(rerun(lambda: print("again", file=ledger))) == ["write"]
        ledger.write("later")
    assert (outside / "ledger").read_text() == "charged\nlater"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists what a process has open")
class TestOlderFilesAcrossBlocks:
    def test_the_heap_is_not_walked_again_for_the_same_files(self, rerun, outside):
        walks = []

        def note_a_walk(frame, event, function):
            if event == "c_call" and function is gc.get_objects:
                walks.append(function)

        number = os.open(outside / "native", os.O_WRONLY | os.O_CREAT)
        with open(outside / "ledger", "a") as ledger:
            sys.setprofile(note_a_walk)
            try:
                blocked = [effects(rerun(lambda: ledger.write("again"))) for _ in range(3)]
            finally:
                sys.setprofile(None)
                os.close(number)
        assert (blocked, len(walks)) == ([["write"]] * 3, 1)

    @pytest.mark.parametrize("is_reopened", [True, False])
    def test_a_descriptor_that_gets_a_file_object_later_is_covered(self, rerun, outside, is_reopened):
        number = os.open(outside / "ledger", os.O_WRONLY | os.O_APPEND)
        assert rerun(lambda: None).matched
        if is_reopened:
            os.close(number)
        with open(outside / "ledger" if is_reopened else number, "a") as ledger:
            assert effects(rerun(lambda: ledger.write("again"))) == ["write"]
        assert (outside / "ledger").read_text() == "charged\n"

    def test_what_the_program_has_frozen_is_covered(self, rerun, outside):
        with open(outside / "ledger", "a") as ledger, closing(sqlite3.connect("state.db")) as database:
            gc.freeze()
            assert effects(rerun(lambda: ledger.write("again"))) == ["write"]
            assert effects(rerun(lambda: database.execute("CREATE TABLE more (text)"))) == ["database"]
        assert (outside / "ledger").read_text() == "charged\n"


STARTS = {
    "subprocess": lambda script: subprocess.call(script, shell=True),
    "system": lambda script: os.system(script),
    "spawn": lambda script: os.waitpid(os.posix_spawnp("sh", ["sh", "-c", script], os.environ), 0),
}


@pytest.mark.parametrize("start", STARTS)
def test_a_child_is_put_in_the_sandbox(rerun, sandbox, outside, server, start):
    assert rerun(lambda: STARTS[start]("cat $OUTSIDE/ledger")).matched
    report = rerun(lambda: STARTS[start]("rm $OUTSIDE/ledger; curl -s 127.0.0.1:$PORT"))
    assert (report.matched, effects(report)) == (False, ["remove", "connect"])
    assert (os.listdir(outside), server.connections) == (["ledger"], 0)


@pytest.mark.parametrize("start", STARTS)
def test_with_no_sandbox_only_python_is_started(rerun, outside, monkeypatch, start):
    monkeypatch.setenv("TIMEMACHINE_SANDBOX", "0")
    assert effects(rerun(lambda: STARTS[start](f"{sys.executable} -V > $OUTSIDE/ledger"))) == ["run"]
    report = rerun(lambda: STARTS[start](f"""{sys.executable} -c 'open("../outside/ledger", "w")'"""))
    assert (report.matched, effects(report)) == (False, ["write"])
    assert (outside / "ledger").read_text() == "charged\n"


def test_a_child_of_uvloop_is_refused(rerun, outside):
    async def remove():
        await (await asyncio.create_subprocess_shell("rm $OUTSIDE/ledger")).wait()

    assert effects(rerun(lambda: uvloop.run(remove()))) == ["run"] and os.listdir(outside)


def test_a_live_tool_may_do_anything(chat, outside, server):
    @tm.tool(rerun="live")
    def charge():
        connect(server.port)
        Path("receipt").write_text("")
        subprocess.run("echo again >> $OUTSIDE/ledger", shell=True, check=True)

    run, _ = recorded(lambda: (chat(), charge()))
    with tm.rerun(run.id):
        chat(), charge()
    assert (server.connections, (outside / "ledger").read_text()) == (2, "charged\nagain\nagain\n")


def test_a_fork_is_contained_until_its_step(chat, outside, server):
    def effects_in_turn():
        for act in (lambda: httpx.get(f"http://127.0.0.1:{server.port}"), (outside / "ledger").unlink):
            with suppress(OSError, httpx.HTTPError):
                act()

    run, _ = recorded(lambda: (chat("one"), chat("two")))
    with tm.fork(run.id, step=2) as fork:
        chat("one")
        effects_in_turn()
        Path("in-the-copy").write_text("")
        assert (server.connections, os.listdir(outside)) == (0, ["ledger"])
        chat("two")
        effects_in_turn()
    assert (server.connections, os.listdir(outside), effects(fork.report)) == (1, [], ["connect", "remove"])


def test_a_fork_may_fetch_the_key_for_its_first_request(provider, server):
    def fetch_key():
        connect(server.port)
        return subprocess.check_output("curl -s 127.0.0.1:$PORT", shell=True, text=True)

    def ask():
        with openai.OpenAI(api_key=fetch_key) as client:
            client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])

    run, _ = recorded(ask)
    with tm.fork(run.id, step=1) as fork:
        ask()
    assert (fork.report.live_steps, fork.report.blocked, server.connections) == (1, [], 4)


def test_a_name_is_not_looked_up_unless_it_is_allowed(rerun):
    def look_up():
        """Only the event that comes before the question, so that no name server is ever asked."""
        sys.audit("socket.getaddrinfo", "db.test", 5432, 0, 0, 0)

    assert effects(rerun(look_up)) == ["lookup"] and rerun(look_up, allow_hosts="db.test").matched
