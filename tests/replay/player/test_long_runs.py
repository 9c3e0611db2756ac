"""A rerun reads ahead and keeps what it has compared, within bounds, and matches as strictly as ever."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.records.format import request_bodies
from context_time_machine.records.format.reader import Record
from context_time_machine.records.format.request_bodies import RequestBodies
from tests.support.records import mismatch_of, record_requests, recorded, reruns_alike, said


def body_of(numbers, size=1):
    messages = [said("user", f"{number} " * size) for number in numbers]
    return json.dumps({"model": "gpt-4o", "messages": messages}, separators=(",", ":")).encode()


def steps_of(run):
    record = Record(run.path)
    return RequestBodies(record), [attempts[0] for attempts in record.attempts.values()]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.integers(0, 2), max_size=4), min_size=1, max_size=6))
def test_a_body_is_verbatim_only_for_its_own_step_whatever_was_compared_before(histories):
    sent = list(map(body_of, histories))
    bodies, calls = steps_of(record_requests(sent))
    for body in sent:
        assert [bodies.is_verbatim(call, body) for call in calls] == [each == body for each in sent]


def test_each_message_of_a_growing_history_is_joined_once(monkeypatch):
    sent = [body_of(range(step)) for step in range(1, 101)]
    bodies, calls = steps_of(record_requests(sent))
    joined, at = [], request_bodies._Messages.at
    monkeypatch.setattr(
        request_bodies._Messages, "at", lambda self, lines: joined.extend(lines) or at(self, lines)
    )
    assert all(map(bodies.is_verbatim, calls, sent))
    assert len(joined) <= len(sent)


def test_the_messages_that_have_been_read_are_not_all_kept(monkeypatch):
    monkeypatch.setattr(request_bodies, "_BYTES_KEPT", 20_000)
    sent = [body_of(range(step, step + 3), size=1000) for step in range(60)]
    bodies, calls = steps_of(record_requests(sent))
    assert [bodies.encoded(call) for call in calls] == sent
    assert [bodies.parsed(call) for call in calls] == list(map(json.loads, sent))
    assert len(bodies._encoded) < 10 and len(bodies._parsed) < 10


def test_answers_stay_with_their_calls_across_many_batches(provider, chat):
    @tm.tool
    def look_up(number):
        return [None, "", {"rows": [number]}, f"{number} " * 200][number % 4]

    def agent():
        return [(chat(f"Step {step}"), look_up(2 * step), look_up(2 * step + 1))[1:] for step in range(70)]

    assert reruns_alike(provider, agent)[69] == ({"rows": [138]}, "139 " * 200)


@pytest.mark.parametrize(("then", "now"), [(1, True), ("1", 1), ("long " * 100, "@payload:1")], ids=type)
def test_arguments_that_only_look_alike_do_not_match(then, now):
    echo = tm.tool(lambda value: "done")
    run, _ = recorded(lambda: echo(then))
    assert mismatch_of(run, lambda: echo(now)).mismatches
