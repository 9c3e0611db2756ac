import json

import pytest

import context_time_machine as tm
from context_time_machine.analysis.actions.origins import origins_of
from tests.support.acting import did, run_of
from tests.support.records import record_requests, said, whole_session


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1480, "It cost $1,480.00 in all."),
        (12.5, "It weighs 12.50kg."),
        ("ab-17", "Order AB_17 is late."),
        ("2031-03-04", "It leaves on March 4th."),
        ("Zoë", json.dumps({"names": "Al\nZoë"})),
        ("北京", "我想去北京旅行"),
    ],
)
def test_a_value_is_found_in_another_spelling_and_quoted_as_recorded(value, text):
    passage = f"{'Before that. ' * 30}{text}{' After that.' * 30}"
    origin = origins_of(run_of(did("look", passage))).find(value, 2).origin
    assert (origin.step, origin.position, origin.source) == (2, 3, "the result of look")
    assert text in origin.quote and origin.quote in passage


def test_a_part_of_a_value_a_later_value_and_the_models_own_words_do_not_count():
    origins = origins_of(run_of(did("look", "Total 1480", code="QX9"), did("look", "Total 77")))
    assert [origins.find(value, 2).origin for value in (148, 77, "QX9")] == [None] * 3
    assert origins.find(77, 3).status == "found"
    assert origins.find("QX9", 2, own_words=True).origin.role == "assistant"


def test_each_agent_has_only_what_it_was_given(chat):
    with tm.record() as run:
        for name, text in (("first", "The code is 4471."), ("second", "Go on.")):
            with tm.agent(name):
                chat(text)
    origins = origins_of(whole_session(run))
    assert [origins.find(4471, step).status for step in (1, 2)] == ["found", "nowhere"]


def test_an_image_or_a_hidden_history_makes_a_missing_value_unknown():
    image = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    held = {"model": "gpt-4o", "input": "Go on.", "previous_response_id": "resp_elsewhere"}
    for run in (record_requests([[said("user", image)]]), record_requests([held], api="responses")):
        assert origins_of(whole_session(run)).find(4471, 1).status == "unknown"
