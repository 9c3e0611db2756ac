import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.analysis.fleet import cluster as cluster_module
from tests.support.fleet import RULE, TROUBLE, assert_refused, fact_all, profile_all, run_of
from tests.support.records import timemachine, write_script

distributed = pytest.importorskip("distributed")

# Dask serves health checks even with no dashboard, and would do so on every interface.
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Of a real scheduler with two workers, which have a working folder of their own."""
    home = tmp_path_factory.mktemp("cluster")
    environment = os.environ | {
        "TIMEMACHINE_OFFLINE": "1",
        "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0",
        **dict.fromkeys(("XDG_CACHE_HOME", "XDG_STATE_HOME", "TIKTOKEN_CACHE_DIR", "TMPDIR"), str(home)),
    }
    file = home / "scheduler.json"

    def start(program, *flags):
        command = [sys.executable, "-m", f"distributed.cli.{program}", *_LOOPBACK, "--scheduler-file", file]
        return subprocess.Popen([*command, *flags], cwd=home, env=environment, stderr=subprocess.DEVNULL)

    processes = [
        start("dask_worker", "--nworkers", "2", "--nthreads", "1"),
        start("dask_scheduler", "--port", "0"),
    ]
    try:
        deadline = time.monotonic() + 120
        while not (file.exists() and file.read_text().endswith("}")):
            assert time.monotonic() < deadline and processes[1].poll() is None
            time.sleep(0.1)
        with distributed.Client(json.loads(file.read_text())["address"], set_as_default=False) as opened:
            opened.wait_for_workers(2, timeout=120)
            yield opened
    finally:
        for process in processes:
            process.terminate()
            process.wait(60)


def test_a_cluster_gives_what_this_machine_does(client):
    for number in range(10):
        run_of(2 + number % 5, 2 + number % 7)
    (run_of(2).path / "messages.jsonl").unlink()
    flags = ("--embedding-model", "none", "--limit", 60, "--strategy", "all", "--json")
    result = timemachine("fact", "--all", "-f", RULE, "--cluster", client.scheduler.address, *flags)
    expected = fact_all(limit=60, strategy="all")
    assert json.loads(result.stdout) == expected.to_dict() and len(expected.skipped) == 1
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert tm.profile_all(executor=client.get_executor()) == profile_all()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that differs between processes")
def test_workers_that_cannot_see_the_folder(client):
    run_of(1)
    with pytest.raises(tm.TimeMachineError, match=r"a worker cannot read .* at the same path"):
        tm.profile_all(cluster=client.scheduler.address, dir="/proc/self/cwd/.timemachine")


def test_a_worker_that_lacks_the_package(client):
    def hide(is_hidden):
        import sys

        if is_hidden:
            sys.modules["hidden"] = sys.modules.get("context_time_machine")
            sys.modules["context_time_machine"] = None
        elif module := sys.modules.pop("hidden"):
            sys.modules["context_time_machine"] = module
        else:
            del sys.modules["context_time_machine"]

    run_of(1)
    worker = next(iter(client.nthreads()))
    client.run(hide, True, workers=[worker])
    try:
        with pytest.raises(tm.TimeMachineError, match=f"{worker} lacks context-time-machine"):
            tm.profile_all(cluster=client.scheduler.address)
    finally:
        client.run(hide, False, workers=[worker])


def test_a_record_that_kills_its_worker_is_skipped(client, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    write_script(Path("trouble.py"), TROUBLE)
    sound, fatal = run_of(3), run_of(3, opening="die")
    report = tm.profile_all(cluster=client.scheduler.address, limit=20, strategy="trouble.py:keep")
    assert [each.id for each in (*report.results[0].rows, *report.skipped)] == [sound.id, fatal.id]
    client.wait_for_workers(2, timeout=120)


def test_a_strategy_that_only_this_machine_can_import(client, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    write_script(Path("only_here.py"), TROUBLE)
    run_of(3)
    with pytest.raises(tm.TimeMachineError, match=r"on a worker, cannot import .* file\.py:function"):
        tm.profile_all(cluster=client.scheduler.address, limit=20, strategy="only_here:keep")


def test_an_address_that_does_not_answer(monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.3)
    run_of(1)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(tm.TimeMachineError, match="no Dask scheduler answers at"):
            tm.profile_all(cluster=f"tcp://127.0.0.1:{ours.getsockname()[1]}")
    with pytest.raises(tm.TimeMachineError, match="a scheduler's address"):
        tm.profile_all(cluster=" ")


def test_a_missing_extra():
    run_of(1)
    write_script(Path("without/distributed.py"), "raise ImportError")
    path = os.pathsep.join(["without", *filter(None, [os.environ.get("PYTHONPATH")])])
    result = timemachine("profile", "--all", "--cluster", "unused", env=os.environ | {"PYTHONPATH": path})
    assert_refused(result, "context-time-machine[dask]")
