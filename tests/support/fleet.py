"""Stores of many small runs."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import context_time_machine as tm
from tests.support import replies
from tests.support.records import record_requests, said

RULE = "Refunds over $500 need approval."
SYSTEM = said("system", "You handle refunds.")

# As a strategy, it ends or holds the worker that is given a record with such a message.
TROUBLE = """
    import os, pathlib, time

    def keep(messages, room):
        said = [each.content for each in messages]
        if "die" in said:
            os._exit(1)
        if "hang" in said:
            pathlib.Path(f"pid-{os.getpid()}").touch()
            time.sleep(100)
        return messages
"""


def contexts(steps, lost_at=None, opening=RULE):
    history = []
    for step in range(1, steps + 1):
        is_lost = lost_at is not None and step >= lost_at
        yield [SYSTEM, *[said("user", opening)] * (not is_lost), *history]
        history += [
            said("assistant", f"Ticket {step} is done."),
            said("user", f"Now take ticket {step + 1}."),
        ]


def record_contexts(requests, name="run"):
    """With no usage in the replies, so that a limit goes by our own counts."""
    requests = list(requests)
    return record_requests(
        requests, name=name, responses=[replies.body("chat") | {"usage": None}] * len(requests)
    )


def run_of(steps, lost_at=None, *, name="run", opening=RULE):
    return record_contexts(contexts(steps, lost_at, opening), name)


def amend(run, *, days_ago=None, **fields):
    path = run.path / "metadata.json"
    if days_ago is not None:
        then = (datetime.now(UTC) - timedelta(days=days_ago)).isoformat()
        fields = {"started_at": then, "ended_at": then} | fields
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))
    return run


def in_threads(ask, *arguments, **options):
    with ThreadPoolExecutor(2) as executor:
        return ask(*arguments, executor=executor, **options)


def fact_all(fact=RULE, **options):
    return in_threads(tm.fact_all, fact, embedding_model="none", **options)


def profile_all(**options):
    return in_threads(tm.profile_all, **options)


def assert_refused(result, *words):
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    assert all(word in result.stderr for word in words), result.stderr
