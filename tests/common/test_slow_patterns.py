"""Wherever a pattern is taken, a slow one is an error that names it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import context_time_machine as tm
from context_time_machine.common import user_patterns
from context_time_machine.errors import BadInput
from tests.support.records import record_requests, recorded, said

SLOW = r"(\w|\w\w)+\d"
# One never ends. The other takes milliseconds, which add up.
ENDLESS, SLUGGISH = "a" * 80, "a" * 17


@pytest.fixture(autouse=True)
def little_spare_time(monkeypatch):
    monkeypatch.setattr(user_patterns, "SPARE_SECONDS", 0.1)


def too_slow():
    return pytest.raises(BadInput, match=r"\(.+\)\+.+ takes too long")


def test_a_fact_and_a_divergence_are_limited_over_all_messages():
    session = tm.load(record_requests([[said("user", SLUGGISH + "." * n) for n in range(300)]]).path)
    with too_slow():
        tm.FactTracker().track(session, SLOW, regex=True)
    with too_slow():
        tm.DivergenceFinder(ignore=SLOW).find(session, session)


def test_a_fact_is_limited_over_all_records():
    for _ in range(60):
        record_requests([[said("user", SLUGGISH + "a")]])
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
