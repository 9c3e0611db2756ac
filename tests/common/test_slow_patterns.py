"""Wherever a pattern is taken, a slow one is an error that names it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from timeit import repeat

import pytest

import context_time_machine as tm
from context_time_machine.common import user_patterns
from context_time_machine.common.errors import BadInput
from tests.support.records import record_requests, recorded, said

SLOW = r"(\w|\w\w)+\d"
ENDLESS = "a" * 80


@pytest.fixture(scope="module")
def sluggish():
    """A text that takes about a hundredth of a second on this machine, which only adds up to too long."""
    pattern, text = user_patterns.UserPattern(SLOW), "a"
    while min(repeat(partial(pattern.matches, text), timer=time.thread_time, number=1, repeat=3)) < 0.008:
        text += "a"
    return text


@pytest.fixture(autouse=True)
def little_spare_time(monkeypatch):
    monkeypatch.setattr(user_patterns, "SPARE_SECONDS", 0.1)


def too_slow():
    return pytest.raises(BadInput, match=r"\(.+\)\+.+ takes too long")


def test_a_fact_and_a_divergence_are_limited_over_all_messages(sluggish):
    session = tm.load(record_requests([[said("user", sluggish + "." * n) for n in range(300)]]).path)
    with too_slow():
        tm.FactTracker().track(session, SLOW, regex=True)
    with too_slow():
        tm.DivergenceFinder(ignore=SLOW).find(session, session)


def test_a_fact_is_limited_over_all_records(sluggish):
    for _ in range(60):
        record_requests([[said("user", sluggish)]])
    with too_slow(), ThreadPoolExecutor(1) as executor:
        tm.fact_all(SLOW, regex=True, executor=executor)


def test_a_rerun_and_a_fork_end_in_the_error_even_if_the_agent_catches_it(provider, chat):
    def agent(word):
        with suppress(Exception):
            chat(f"{ENDLESS} {word}")
        with suppress(Exception):
            chat("Next")

    run, _ = recorded(lambda: agent("then"))
    with too_slow(), tm.rerun(run.id, ignore=SLOW):
        agent("now")
    with too_slow(), tm.fork(run.id, step=2, ignore=SLOW):
        agent("now")
    assert len(provider.requests) == 2
