"""A batch job: each call is an agent of its own."""

import random

import pytest

import context_time_machine as tm
from tests.support.records import record_requests, said


def made_up_words(chance, count):
    return " ".join("".join(chance.choices("bdfgklmnprstv", k=7)) for _ in range(count))


@pytest.mark.parametrize("seed", range(3))
def test_calls_find_their_partners_in_any_order_though_every_one_changed(seed):
    chance = random.Random(seed)
    documents = [(made_up_words(chance, 12), made_up_words(chance, 12)) for _ in range(120)]
    order = chance.sample(range(120), 100)

    def batch(numbers, ending):
        calls = [
            [said("system", documents[n][0]), said("user", f"{documents[n][1]} {ending}")] for n in numbers
        ]
        return tm.load(record_requests(calls).path)

    found = tm.DivergenceFinder(embedding_model="none").find(
        batch(range(120), "in 5 lines"), batch(order, "in 9 lines")
    )
    pairs = {step.step_a: step.step_b for step in found.aligned_steps if step.step_a and step.step_b}
    # The first call of each run is its main agent, and those two are paired by name.
    expected = {number + 1: step for step, number in enumerate(order, 1) if number and step > 1}
    assert pairs == expected | {1: 1}
