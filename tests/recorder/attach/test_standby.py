"""A process on standby is the same as one that is not."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest

import context_time_machine as tm
from context_time_machine.recorder.attach import channel, client
from context_time_machine.recorder.attach.client import AttachOptions
from tests.recorder.attach.puppets import ON_STANDBY, attach, prompts, refusal, stop
from tests.support.records import timemachine

FORK = """
    if child := os.fork():
        os.waitpid(child, 0)
        os._exit(0)
    os.getpid()
"""


def connect(process):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    connection.connect(channel.address_of(process.pid))
    return connection


def test_nothing_is_loaded_hooked_or_listed_until_attached(puppet):
    agent = puppet(sys.executable)
    agent.do("events = []; sys.addaudithook(lambda event, arguments: events.append(event))")
    agent.do("import context_time_machine as tm; tm.standby(); tm.standby()")
    assert "is not attached" in refusal(agent.pid, "--stop")
    loaded = set(agent.do("list(sys.modules)"))
    assert not loaded & {"wrapt", "orjson", "context_time_machine.recorder.hooks"}
    assert agent.do("[events.count(each) for each in ('sys.addaudithook', 'socket.bind')]") == [0, 1]
    assert agent.do("threading.active_count()") == 1
    assert agent.ends_unharmed() and not os.path.exists(".timemachine")


def test_the_command_takes_over_the_process_with_its_signals_and_status():
    command = ["sh", "-c", "grep SigIgn /proc/self/status; echo $$; exit 7"]
    alone = subprocess.run(command, capture_output=True, text=True)
    result = timemachine("record", "--standby", "--", *command)
    ignored, pid = result.stdout.splitlines()
    assert (result.returncode, ignored) == (7, alone.stdout.splitlines()[0])
    assert result.stderr.endswith(f"record it with: timemachine record {pid}\n")


def test_a_process_can_be_attached_as_soon_as_it_is_started(spawn):
    process = spawn(*ON_STANDBY, "--", sys.executable, "-c", "input()")
    attached = client.attach(process.pid, AttachOptions())
    assert process.communicate("\n")[0] == "" and tm.load(attached.record).status == "completed"


def test_a_main_thread_that_never_imported_threading_is_still_the_main_one(spawn):
    program = (
        "import context_time_machine as tm; tm.standby(); print(flush=True); input(); "
        "import threading; print(threading.main_thread().ident == threading.get_ident())"
    )
    process = spawn(sys.executable, "-c", program)
    process.stdout.readline()
    attach(process)
    assert process.communicate("\n", timeout=60) == ("True\n", "")


def test_the_child_of_a_wrapper_stands_by_and_is_named(puppet):
    shell = puppet(*ON_STANDBY, "--", "sh", "-c", '"$@"; true', "sh", sys.executable)
    child = SimpleNamespace(pid=shell.do("os.getpid()"))
    assert refusal(shell.pid).endswith(f"a Python process that it started: {child.pid}")
    record = attach(child)
    shell.do("say()")
    assert shell.ends_unharmed() and prompts(record) == ["Hi"]


def test_a_forked_child_stands_by_under_its_own_id(waiting):
    child = SimpleNamespace(pid=waiting.do(FORK))
    record = attach(child)
    waiting.do("say()")
    assert "is not attached" in refusal(waiting.pid, "--stop")
    stop(child)
    assert record.startswith(f"{child.pid}-") and prompts(record) == ["Hi"]
    assert waiting.ends_unharmed()


def test_a_child_forked_while_attached_is_stopped_by_its_own_id(waiting):
    parent = attach(waiting)
    child = SimpleNamespace(pid=waiting.do(FORK))
    waiting.do("say('child')")
    stop(waiting)
    assert "(1 step, completed)" in stop(child)
    (own,) = [each for each in tm.sessions() if each.id != parent]
    assert (prompts(own.id), own.spawned_by) == (["child"], parent)
    assert prompts(parent) == [] and waiting.ends_unharmed()


def test_a_fork_during_the_attachment_gives_a_child_that_can_import(waiting):
    waiting.do("""
        import time
        loading = threading.Event()
        def slow_down(event, arguments):
            if event == "import" and arguments[0] == "wrapt":
                loading.set()
                time.sleep(0.5)
        sys.addaudithook(slow_down)
    """)
    waiting.begin("""
        loading.wait()
        if not (child := os.fork()):
            import signal; signal.alarm(20)
            import context_time_machine.recorder.hooks as hooks
            os._exit(0 if hasattr(hooks, "install") else 1)
        os.waitpid(child, 0)[1]
    """)
    attach(waiting)
    assert waiting.result() == 0


def test_only_threads_of_the_agents_own_bring_pythons_warning_about_fork(puppet, python_314):
    agent = puppet(*ON_STANDBY, "--", python_314)
    agent.do("""
        import warnings
        warned = []
        warnings.showwarning = lambda message, *more: warned.append(str(message))
        def fork():
            os.waitpid(os.fork() or os._exit(0), 0)
            return warned
    """)
    assert agent.do("fork()") == []
    agent.do("threading.Thread(target=threading.Event().wait, daemon=True).start()")
    (warning,) = agent.do("fork()")
    assert "is multi-threaded" in warning


def test_a_signal_that_the_agent_waits_for_reaches_it(waiting):
    waiting.do("import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])")
    waiting.process.send_signal(signal.SIGUSR1)
    assert waiting.do("signal.sigwait([signal.SIGUSR1])") == signal.SIGUSR1


def test_a_daemon_that_closes_every_descriptor_keeps_its_own_connections(waiting):
    assert "is not attached" in refusal(waiting.pid, "--stop")
    port = waiting.do("""
        import socket
        os.closerange(3, 256)
        server = socket.create_server(("127.0.0.1", 0))
        server.getsockname()[1]
    """)
    with socket.create_connection(("127.0.0.1", port)) as customer:
        customer.sendall(b"mine")
        attach(waiting)
        assert "completed" in stop(waiting)
        assert waiting.do("server.settimeout(20); server.accept()[0].recv(4).decode()") == "mine"


def test_garbage_and_stalled_clients_do_no_harm(waiting):
    waiting.do("import signal; signal.signal(signal.SIGPIPE, signal.SIG_DFL)")
    nonsense = [b"", b"\xff\x00\n", b"[]\n", b"[" * 99_999 + b"\n", b"x" * (3 << 20), b'{"do": "start"}\n']
    for garbage in nonsense:
        with connect(waiting) as connection, suppress(ConnectionError):
            connection.sendall(garbage)
    with connect(waiting) as stalled:
        assert json.loads(stalled.recv(4096))["protocol"] == channel.PROTOCOL
        stalled.sendall(b'{"do": ')
        waiting.do("say()")
        record = attach(waiting)
    assert [each.id for each in tm.sessions()] == [record] and waiting.ends_unharmed()


def test_an_agent_that_cannot_stand_by_goes_on(puppet):
    agent = puppet(sys.executable)
    with socket.socket(socket.AF_UNIX) as squatter:
        squatter.bind(channel.address_of(agent.pid))
        squatter.listen()
        assert agent.do("import context_time_machine as tm; tm.standby(); 'going on'") == "going on"
        assert "cannot stand by" in agent.process.stderr.readline()
        assert f"process {os.getpid()} (uid {os.geteuid()}) holds the socket" in refusal(agent.pid)
        with squatter.accept()[0] as connection:
            assert connection.recv(1) == b""


def test_without_abstract_names_the_socket_is_in_a_private_folder(puppet, monkeypatch, tmp_path):
    settings = {"HAS_ABSTRACT_NAMES": False, "SHARED_FOLDER": "."}
    for name, value in settings.items():
        monkeypatch.setattr(channel, name, value)
    agent = puppet(sys.executable)
    agent.do(f"from {channel.__package__} import channel; vars(channel).update({settings})")
    agent.do("import context_time_machine as tm; tm.standby()")
    attached = client.attach(agent.pid, AttachOptions())
    agent.do("say()")
    assert agent.ends_unharmed() and prompts(attached.record) == ["Hi"]
    folder = tmp_path / f"timemachine-{os.geteuid()}"
    assert (folder.stat().st_mode & 0o777, list(folder.iterdir())) == (0o700, [])
    folder.chmod(0o777)
    with pytest.raises(PermissionError, match="this user's alone"):
        channel.address_of(agent.pid)


def test_windows_is_told_so(monkeypatch, capsys):
    standby = tm.standby
    with monkeypatch.context() as patch, pytest.raises(tm.TimeMachineError, match="on Windows"):
        patch.setattr(sys, "platform", "win32")
        standby()
        client.attach(os.getpid(), AttachOptions())
    assert "cannot be attached on Windows" in capsys.readouterr().err
