"""A step whose input a log lacks is neither an agreement nor a divergence."""

import context_time_machine as tm
from tests.support.records import said


def traced(unlogged=(), changed_at=None):
    """Five Langfuse generations of one conversation."""
    history, generations = [said("system", "You pack parcels.")], []
    for step in range(1, 6):
        history.append(said("user", f"Pack parcel {step * (100 if step == changed_at else 1)}."))
        reply = said("assistant", f"Parcel {step} is packed.")
        generations.append(
            {
                "id": f"g{step}",
                "traceId": "t",
                "type": "GENERATION",
                "model": "gpt-4o",
                "startTime": f"2026-01-05T09:00:{step}0Z",
                "input": None if step in unlogged else history[:],
                "output": reply,
            }
        )
        history.append(reply)
    return tm.load(generations)


def find(a, b):
    return tm.DivergenceFinder(embedding_model="none").find(a, b)


def test_an_unlogged_step_is_left_out_of_both_runs():
    found = find(traced(unlogged=(2, 4)), traced())
    assert (found.divergence_turn, found.uncompared_steps) == (None, [2, 4])
    assert [(step.step_a, step.step_b) for step in found.aligned_steps] == [(1, 1), (3, 3), (5, 5)]
    assert "could not be compared" in found.summary and "No divergence" not in found.summary


def test_a_change_is_found_at_the_next_step_that_both_logs_show():
    found = find(traced(unlogged=(2,)), traced(changed_at=2))
    assert (found.divergence_turn, found.divergence_turn_b, found.cause) == (3, 3, "user_input")


def test_two_logs_without_any_input_do_not_agree():
    found = find(traced(unlogged=range(6)), traced(unlogged=range(6)))
    assert found.summary.startswith("There is nothing to compare. 5 steps")
