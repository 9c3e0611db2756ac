"""Disk follows distinct content. These count bytes, never seconds."""

import base64
import json
import os
import random
import threading

import pytest

import context_time_machine as tm
from context_time_machine.records.format import request_ranges as history
from tests.support.records import record_requests, said, size_of, whole_session


def page(number, size=1000):
    return random.Random(number).randbytes(size // 2).hex()


def exchange(number):
    return [said("assistant", f"call {number}"), said("user", page(number))]


def conversation(steps):
    return [message for number in range(steps) for message in exchange(number)]


def growing(step):
    return conversation(step)


def sliding_window(step):
    return [said("system", "Be brief."), *conversation(step)[-40:]]


def four_agents(step):
    return [said("system", f"Agent {step % 4}"), *(m for n in range(step % 4, step, 4) for m in exchange(n))]


def moving_cache_marker(step):
    *earlier, last = conversation(step)
    return [*earlier, last | {"cache_control": {"type": "ephemeral"}}]


def passing_reminder(step):
    return [*conversation(step), said("user", f"It is step {step}.")]


def old_results_cleared(step):
    messages = conversation(step)
    return [m | {"content": "(cleared)"} if m["role"] == "user" else m for m in messages[:-40]] + messages[
        -40:
    ]


def recurring_ok(step):
    return [message for number in range(step) for message in (*exchange(number), said("user", "ok"))]


def one_growing_string(step):
    return [said("user", "\n".join(map(page, range(step))) + "\nWhat next?")]


@pytest.mark.parametrize(
    "messages_at",
    [
        growing,
        sliding_window,
        four_agents,
        moving_cache_marker,
        passing_reminder,
        old_results_cleared,
        recurring_ok,
        one_growing_string,
    ],
)
def test_twice_the_steps_take_about_twice_the_disk(messages_at):
    short, long = (record_requests(map(messages_at, range(1, steps + 1))) for steps in (80, 160))
    assert size_of(long) < 2.2 * size_of(short)
    assert size_of(long) < 3 * 160 * len(page(0))
    assert (long.path / "contexts" / "step-160.json").stat().st_size < 250
    assert whole_session(long).turn(160).request["messages"] == messages_at(160)


@pytest.mark.parametrize("messages_at", [growing, sliding_window, four_agents, old_results_cleared])
def test_only_what_is_new_is_parsed(messages_at, monkeypatch):
    parsed, parse = [], history.value_at
    monkeypatch.setattr(history, "value_at", lambda body, start: parsed.append(start) or parse(body, start))
    record_requests(map(messages_at, range(1, 151)))
    assert len(parsed) < 6 * 150


def test_an_image_is_stored_once_in_whichever_messages_it_recurs():
    url = "data:image/png;base64," + base64.b64encode(random.Random(0).randbytes(300_000)).decode()
    image = {"type": "image_url", "image_url": {"url": url}}
    run = record_requests([said("user", [{"type": "text", "text": f"Look {n}"}, image])] for n in range(10))
    assert size_of(run) < 1.1 * len(url)


@pytest.mark.parametrize("result", [page(1, 50_000), {"rows": [page(n, 100) for n in range(500)]}], ids=type)
def test_a_tool_result_that_returns_as_a_message_is_stored_once(chat, result):
    with tm.record() as run:
        returned = tm.tool(lambda: result)()
        chat(returned if isinstance(returned, str) else json.dumps(returned))
    assert size_of(run) < 1.2 * len(json.dumps(result))
    assert whole_session(run).tool_runs[0].result == result


def test_many_runs_leave_no_files_or_threads_open():
    def open_now():
        return len(os.listdir("/dev/fd")), threading.active_count()

    before = open_now()
    for _ in range(50):
        record_requests([conversation(1)])
    assert all(now <= then for now, then in zip(open_now(), before, strict=True))


def test_state_that_is_passed_to_every_tool_is_not_stored_again_each_time():
    def run_of(steps):
        state = {"messages": [], "usage": []}
        with tm.record() as run:
            for step in range(steps):
                state["messages"].append((step, page(step, 200), "@payload:1 [{"))
                state["usage"].append({"step": step, "note": page(-step, 100)})
                tm.tool(lambda state: None)(state)
        assert whole_session(run).tool_runs[-1].arguments == {"state": state}
        return run

    assert size_of(run_of(200)) < 2.2 * size_of(run_of(100))


def test_one_message_that_gains_blocks_is_not_stored_again_each_time():
    def messages_at(step):
        return [said("user", [{"type": "text", "text": page(number, 200)} for number in range(step)])]

    short, long = (record_requests(map(messages_at, range(1, steps + 1))) for steps in (80, 160))
    assert size_of(long) < 2.2 * size_of(short)
    assert whole_session(long).turn(160).request["messages"] == messages_at(160)
