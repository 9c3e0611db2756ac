"""Agents with short tool names, tiny prompts and bare results."""

from uuid import UUID

import pytest

from context_time_machine.analysis.suspects.against import against
from tests.support.suspect_runs import findings_in, kinds_in, run_of, says, striking_in, user, uses

GO = user("Go.")


@pytest.mark.parametrize("between", ["think", "tick"])
def test_a_stock_call_between_new_ones_is_no_loop(between):
    steps = [step for n in range(5) for step in (uses("page", n=n), uses(between, thought="Next."))]
    assert striking_in(GO, *steps) == []
    assert striking_in(GO, *[uses(between, thought="Next.") for _ in range(3)]) == ["2 loop!"]


def test_a_loop_of_changes_counts_its_first_round():
    steps = [uses("set_heat", level=level) for level in ("low", "high") * 4]
    loop = next(found for found in findings_in(run_of(GO, *steps)) if found.kind == "loop")
    assert loop.step == 3 and "4 times, at steps 1, 3, 5, 7" in loop.summary


def test_a_count_that_differs_from_a_results_own_stands_out():
    steps = GO, uses("load", {"rows": 13})
    assert striking_in(*steps, says("Loaded 4812 rows.")) == ["2 unfounded_claim!"]
    assert striking_in(*steps, says("Loaded 13 rows. A day has 1440 minutes.")) == []


def test_a_request_id_is_made_up_unless_the_call_is_about_a_request():
    made_up = str(UUID(int=7**45))
    assert striking_in(GO, uses("book", seat="aisle", request_id=made_up)) == []
    assert striking_in(GO, uses("approve", request_id=made_up)) == ["1 unfounded_argument!"]


def test_sql_is_read_in_any_argument_of_a_sql_tool():
    assert kinds_in(GO, uses("sql", q="SELECT 1"), uses("sql", q="DELETE FROM t")) == ["2 state_change"]


@pytest.mark.parametrize(
    ("answer", "differs"), [("Finished.", False), ("Not finished.", True), ("No.", True)]
)
def test_two_ways_to_say_done_are_one_answer(answer, differs):
    bad, good = (run_of(GO, uses("load"), says(text)) for text in (answer, "All done."))
    assert [found.kind for found in against(bad, [good]).findings] == ["different_answer"] * differs


def test_a_receipt_with_a_duration_is_not_taken_for_a_lookup():
    receipt = {"due": "May", "took_ms": 12, "trace_id": "ab12"}
    bad, good = (run_of(GO, uses(tool, receipt, loan="L1"), says("Done.")) for tool in ("f1", "f2"))
    assert against(bad, [good]).findings[0].kind == "different_action"


def test_a_list_of_states_that_is_read_again_does_not_stand_out():
    reads = [uses("f1", [{"state": "unlocked"}]) for _ in range(2)]
    found = against(run_of(GO, *reads, says("Done.")), [run_of(GO, reads[0], says("Done."))]).findings
    assert [(each.kind, each.weight < 0.5) for each in found] == [("repeated_action", True)]
