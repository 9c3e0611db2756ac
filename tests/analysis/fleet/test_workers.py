import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.analysis.local_models import embeddings
from tests.support.fleet import RULE, TROUBLE, fact_all, in_threads, profile_all, run_of
from tests.support.records import TIMEMACHINE, as_json, write_script

TROUBLED = ("profile", "--all", "--limit", "20", "--strategy", "trouble.py:keep", "--jobs", "2")


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def test_every_executor_gives_the_same_and_needs_no_key():
    for number in range(12):
        run_of(2 + number % 5, 2 + number % 7)
    shutil.rmtree(os.environ["XDG_STATE_HOME"])
    options = {"limit": 60, "strategy": "all", "embedding_model": "none"}
    expected = in_threads(tm.fact_all, RULE, **options)
    assert tm.fact_all(RULE, jobs=3, **options) == expected
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert tm.fact_all(RULE, executor=executor, **options) == expected
        assert executor.submit(abs, -1).result() == 1
    assert not os.path.exists(os.environ["XDG_STATE_HOME"])


@pytest.mark.usefixtures("embeddings")
def test_a_worker_loads_the_model_once(monkeypatch):
    loads, load = [], embeddings._inference_session
    monkeypatch.setattr(embeddings, "_inference_session", lambda path: loads.append(path) or load(path))
    for number in range(4):
        run_of(3, 3, opening=f"{RULE[:-1]} from a manager, says clerk {'ABCD'[number]}.")
    report = in_threads(tm.fact_all, "A manager must approve refunds above $500")
    assert [each.lost_at for each in report.results[0].rows] == [3] * 4 and not report.notes
    assert len(loads) == 1


def test_a_record_that_kills_its_worker_is_skipped_alone():
    write_script(Path("trouble.py"), TROUBLE)
    runs = [run_of(3, opening="die" if number == 2 else RULE) for number in range(6)]
    document = as_json(*TROUBLED)
    (skipped,) = document["skipped"]
    assert skipped["id"] == runs.pop(2).id and "worker died" in skipped["problem"]
    assert [each["id"] for each in document["results"][0]["rows"]] == [each.id for each in runs[::-1]]


@pytest.mark.parametrize("ending", ["ctrl-c", "kill"])
def test_no_worker_outlives_the_command(ending):
    write_script(Path("trouble.py"), TROUBLE)
    for _ in range(8):
        run_of(3, opening="hang")
    with subprocess.Popen(
        [*TIMEMACHINE, *TROUBLED], stderr=subprocess.PIPE, start_new_session=True
    ) as command:
        until(lambda: len(list(Path().glob("pid-*"))) == 2)
        if ending == "kill":
            command.kill()
        else:
            os.killpg(command.pid, signal.SIGINT)
        assert command.communicate(timeout=30)[1].strip() == b""
    assert command.returncode == (-9 if ending == "kill" else 130)
    until(lambda: not any(is_running(each.name[4:]) for each in Path().glob("pid-*")))


def test_a_strategy_that_cannot_travel_or_that_fails_is_an_error():
    run_of(3)
    with pytest.raises(tm.TimeMachineError, match="a function that it can import"):
        tm.profile_all(limit=20, strategy=lambda messages, room: messages)
    with pytest.raises(tm.TimeMachineError, match="ZeroDivisionError"):
        profile_all(limit=20, strategy=lambda messages, room: 1 / 0)
    assert fact_all(limit=20, strategy=lambda messages, room: messages).results[0].strategy == "<lambda>"
