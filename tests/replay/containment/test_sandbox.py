"""A restarted program in the system's sandbox. It is recorded doing nothing, and then given its effects."""

import json
import os
import shutil
import socket
import sqlite3
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.records import timemachine, write_script

pytestmark = pytest.mark.usefixtures("sandbox", "provider", "outside")

AGENT = """
    import os, socket, subprocess, sys, httpx
    import context_time_machine as tm

    def ask(text):
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)

    def act(moment):
        exec(os.environ.get(moment, ""), globals())

    def sh(script):
        return subprocess.call(script, shell=True)

    @tm.tool(rerun="live")
    def live():
        act("LIVE")

    OUTSIDE = os.environ["OUTSIDE"]
    ask("one")
    act("BEFORE")
    if "WITH_TOOL" in os.environ:
        live()
    ask("two")
    act("AFTER")
"""
CURL = 'sh("curl -s 127.0.0.1:$PORT")'


def again(*arguments, **code):
    if not Path("agent.py").exists():
        write_script(Path("agent.py"), AGENT)
        assert timemachine("record", "--name", "r", "--", sys.executable, "agent.py").returncode == 0
    environment = os.environ | {name: textwrap.dedent(each) for name, each in code.items()}
    return timemachine(*arguments, "--json", env=environment)


def rerun(code, *flags, **more):
    result = again("rerun", "r", *flags, BEFORE=code, **more)
    return json.loads(result.stdout) | {"stderr": result.stderr}


def fork(code, **more):
    result = again("fork", "r", "--step", "2", BEFORE=code, **more)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def blocked(report):
    return [(each["effect"], os.path.basename(each["target"])) for each in report["blocked"]]


def state_of(folder):
    return {each.name: (each.lstat()[:7], each.lstat().st_mtime_ns) for each in folder.iterdir()}


def test_no_program_changes_a_file_outside(outside):
    for name in ("a", "b", "c", "d", "e", "f"):
        (outside / name).write_text(name)
    before = state_of(outside)
    report = rerun("""
        sh("cd $OUTSIDE; echo again >> ledger; rm a; mv b moved; chmod 0 c; mkdir made; ln -s c link")
        sh("ln -s $OUTSIDE way; truncate -s0 way/d; mkfifo way/../outside/pipe")
        sh("ln way/e twin; echo 1 >> twin")
        import ctypes
        ctypes.CDLL(None).utime(f"{OUTSIDE}/f".encode(), None)
    """)
    assert state_of(outside) == before
    assert blocked(report) == [
        *[("write", "ledger"), ("remove", "a"), ("rename", "b"), ("change", "c"), ("create", "made")],
        *[("create", "link"), ("write", "d"), ("create", "pipe"), ("change", "f")],
    ]
    assert (report["matched"], [each["kind"] for each in report["mismatches"]]) == (False, ["effect"])
    assert f"sh tried to write {outside}/ledger" in report["stderr"] and "--allow-effects" in report["stderr"]


def test_what_harms_nobody_goes_on_unreported(outside):
    (outside / "library.py").write_text("")
    with closing(sqlite3.connect(outside / "facts.db")) as database:
        database.execute("CREATE TABLE facts (text)")
    report = rerun("""
        import http.server, multiprocessing, sqlite3, tempfile, threading
        assert 0 == sh('''set -e; mkdir -p $OUTSIDE a/b; echo 1 > a/b/c; mv a z; rm -r z; rm -f $OUTSIDE/none
            echo >/dev/null >/dev/stderr; rm $(mktemp); cat $OUTSIDE/ledger; sleep 99 & kill $!
            mkdir -p $XDG_CACHE_HOME/x; cd $XDG_CACHE_HOME/x; touch draft; mv draft entry''')
        orphan = subprocess.check_output("sleep 99 >/dev/null 2>&1 & echo $!", shell=True)
        os.kill(int(orphan), 9)
        tempfile.TemporaryFile().close()
        sys.path.append(OUTSIDE)
        import library
        assert sqlite3.connect(f"{OUTSIDE}/facts.db").execute("SELECT * FROM facts").fetchall() == []
        own = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=own.serve_forever, daemon=True).start()
        assert 0 == sh(f"curl -so /dev/null localhost:{own.server_port}")
        with multiprocessing.Manager() as manager:
            manager.list().append(1)
    """)
    assert (report["matched"], report["blocked"]) == (True, []), report["stderr"]
    assert not (outside / "__pycache__").exists()


def test_a_cache_is_not_emptied():
    entry = write_script(Path(os.environ["XDG_CACHE_HOME"], "models", "weights"), "")
    assert blocked(rerun('sh("rm $XDG_CACHE_HOME/models/weights")')) == [("remove", "weights")]
    assert entry.exists()


def test_no_connection_and_no_signal_leaves(server, unix_server, bystander):
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(("127.0.0.1", 0))
        port = datagrams.getsockname()[1]
        report = rerun(f"""
            {CURL}
            sh("curl -s --unix-socket $OUTSIDE/socket localhost; kill $BYSTANDER")
            udp, to = socket.socket(type=socket.SOCK_DGRAM), ("127.0.0.1", {port})
            for send in ("sendto(b'x', to)", "sendmsg([b'x'], [], 0, to)"):
                try:
                    eval("udp." + send)
                except PermissionError:
                    pass
        """)
        with pytest.raises(BlockingIOError):
            datagrams.recv(1, socket.MSG_DONTWAIT)
    assert (server.connections, unix_server.connections, bystander.poll()) == (0, 0, None)
    assert [effect for effect, _ in blocked(report)] == ["connect", "connect", "signal", "connect"]
    assert f"curl tried to reach 127.0.0.1:{server.port}" in report["mismatches"][0]["message"]
    assert not report["matched"]


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_node_is_contained(server, outside):
    script = "fs.appendFile('../outside/ledger', 'x', () => net.connect(process.env.PORT, '127.0.0.1'))"
    report = rerun(f"subprocess.call(['node', '-e', {script!r}])")
    assert blocked(report) == [("write", "ledger"), ("connect", f"127.0.0.1:{server.port}")]
    assert (server.connections, (outside / "ledger").read_text()) == (0, "charged\n")


def test_waiting_for_a_server_of_its_own_is_no_effect():
    code = """
        own = socket.socket()
        own.bind(("127.0.0.1", 0))
        assert socket.socket().connect_ex(own.getsockname())
    """
    assert [each["effect"] for each in rerun(code)["blocked"]] == ["connect"]
    assert rerun(f"{code}    own.listen(); socket.create_connection(own.getsockname())")["matched"]


def test_an_allowed_host_is_reached_and_allowed_effects_happen(server, outside):
    assert rerun(CURL, "--allow-host", f"localhost:{server.port}")["matched"] and server.connections == 1
    report = rerun(f'{CURL}; sh("echo again >> $OUTSIDE/ledger")', "--allow-effects")
    assert report["matched"] and "were allowed" in report["stderr"]
    assert (server.connections, (outside / "ledger").read_text()) == (2, "charged\nagain\n")


def test_a_live_tool_has_the_network_while_it_runs_but_writes_nothing_outside(server, monkeypatch):
    monkeypatch.setenv("WITH_TOOL", "1")
    child = "import httpx, os; httpx.get('http://localhost:' + os.environ['PORT'])"
    live = f'{CURL}; exec({child!r}); subprocess.call([sys.executable, "-c", {child!r}]); sh("rm $OUTSIDE/*")'
    report = rerun("", LIVE=live, AFTER=CURL)
    assert [effect for effect, _ in blocked(report)] == ["remove", "connect"] and server.connections == 3


def test_a_report_is_masked_printable_and_short(outside):
    key = "sk-proj-" + "aB3dE6gH9" * 5
    report = rerun(f"""
        for name in ["{key}", "\\x1b[2J\\udcff", *map(str, range(60))] * 2:
            try:
                open(os.path.join(OUTSIDE, name), "w")
            except PermissionError:
                pass
    """)
    assert key not in json.dumps(report) and "\x1b" not in report["stderr"]
    assert len(report["blocked"]) == 50 and "More effects were blocked" in report["stderr"]


def test_a_fork_is_contained_until_its_step_and_then_lets_older_processes_go(server, outside):
    report = fork(
        f"""
        {CURL}
        shell = subprocess.Popen("sh", stdin=subprocess.PIPE)
        sh("echo early >> $OUTSIDE/ledger")
        """,
        AFTER="shell.communicate(b'echo live >> $OUTSIDE/ledger; curl -s 127.0.0.1:$PORT')",
    )
    assert (server.connections, (outside / "ledger").read_text()) == (1, "charged\nlive\n")
    assert [effect for effect, _ in blocked(report)] == ["connect", "write"] and report["live_steps"] == 1


def test_a_process_that_outlives_a_live_fork_stays_free(outside):
    for name in ("go", "done"):
        os.mkfifo(outside / name)
    fork("", AFTER='sh("cd $OUTSIDE; (read x < go; echo late >> ledger; exec 3<> done) >/dev/null 2>&1 &")')
    (outside / "go").write_text("\n")
    (outside / "done").read_text()
    assert (outside / "ledger").read_text() == "charged\nlate\n"


def test_with_no_mounts_the_real_workspace_is_not_written(monkeypatch):
    monkeypatch.setenv("TIMEMACHINE_MOUNTS", "0")
    report = rerun('sh("echo 1 > copied; echo 1 > $OUTSIDE/../project/real")')
    assert blocked(report) == [("write", "real")] and not Path("real").exists()


@pytest.mark.parametrize("code", ['open(OUTSIDE + "/ledger", "a")', 'sh("rm $OUTSIDE/ledger")', CURL])
def test_with_no_sandbox_an_effect_stops_before_it_happens(server, outside, monkeypatch, code):
    monkeypatch.setenv("TIMEMACHINE_SANDBOX", "0")
    report = rerun(f"open('own', 'w')\ntry: {code}\nexcept Exception: pass")
    assert (server.connections, (outside / "ledger").read_text()) == (0, "charged\n")
    assert (report["steps"], [each["kind"] for each in report["mismatches"]]) == (2, ["effect"])
    assert len(report["blocked"]) == 1 and "no system sandbox" in report["stderr"]
