"""A thread counts as waiting only if the system says that it is asleep."""

import hashlib
import itertools
import queue
import sys
import threading
import time

import pytest

from context_time_machine.replay.player import idle_threads
from context_time_machine.replay.player.idle_threads import ThreadWatch


def started(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def patient_watch():
    watch = ThreadWatch()
    watch._patience = 60
    return watch


@pytest.mark.parametrize("has_proc", [True, False])
@pytest.mark.parametrize("kind", [queue.Queue, queue.SimpleQueue])
def test_a_thread_that_waits_is_quiet(kind, has_proc, monkeypatch):
    if not has_proc:
        monkeypatch.setattr(idle_threads, "open", lambda *_, **__: open("/missing"), raising=False)  # noqa: SIM115
    jobs, watch = kind(), patient_watch()
    thread = started(jobs.get)
    for seconds in watch.until_quiet({thread.ident}):
        time.sleep(seconds)
    assert thread.is_alive() and watch._patience == 60
    jobs.put(None)
    thread.join()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a thread's state")
def test_a_thread_that_stays_at_one_instruction_is_not_quiet_while_it_can_run():
    """That is all that can be seen of one that a busy machine does not run."""
    done = []
    thread = started(lambda: done.append(hashlib.pbkdf2_hmac("sha256", b"a", b"b", 1_000_000)))
    for seconds in patient_watch().until_quiet({thread.ident}):
        time.sleep(seconds)
    assert done


def test_a_thread_that_is_gone_costs_no_pause():
    (thread := started(lambda: None)).join()
    assert list(itertools.islice(ThreadWatch().until_quiet({thread.ident}), 1)) == []
