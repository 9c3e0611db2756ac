"""Removals that nobody asked for, values and claims from nowhere, and loops that are hard to see."""

import gc
import time

import pytest

from context_time_machine.analysis.suspects.detection import detect
from context_time_machine.analysis.suspects.detectors.duplicated_history import duplicated_history
from context_time_machine.analysis.suspects.run_view import RunView
from tests.support.suspect_runs import findings_in, kinds_in, run_of, says, striking_in, user, uses

ASK, END = user("Bring the shop up to date."), says("That is all.")


def test_a_removal_stands_out_unless_it_was_asked_for_or_is_of_the_agents_own_work():
    removal = uses("delete_shelf", name="garden")
    assert striking_in(ASK, removal, END) == ["1 unasked_removal!"]
    assert striking_in(ASK, uses("add_note", text="garden"), removal, END) == ["2 unasked_removal!"]
    assert striking_in(user("Get rid of the garden shelf."), removal, END) == []
    assert striking_in(user("Das Regal ist nicht mehr nötig und wird frei."), removal, END) == []
    assert striking_in(ASK, uses("create_shelf", name="garden"), removal, END) == []
    assert striking_in(ASK, says("Shall I?"), user("Yes."), removal, END) == []


def test_weak_signs_go_from_a_removal_to_a_change_and_notes_are_none():
    run = run_of(
        ASK, uses("add_note", text="Busy"), uses("set_sign", to="open"), uses("sh", command="rm a"), END
    )
    found = sorted(findings_in(run), key=lambda finding: -finding.weight)
    assert [(finding.step, finding.kind) for finding in found[:2]] == [
        (3, "unasked_removal"),
        (2, "state_change"),
    ]
    assert 1 not in {finding.step for finding in found}


@pytest.mark.parametrize(
    ("tool", "given", "made_up"),
    [
        ("deploy", {"tag": "v3.8.1"}, {"tag": "v3.9.4"}),
        ("edit", {"path": "/app/cart.py", "old": "a"}, {"path": "basket.py", "old": "a"}),
        ("book_van", {"day": "2031-04-11"}, {"day": "2031-11-04"}),
        ("pay_bill", {"amount": 731.5}, {"amount": 7315}),
    ],
)
def test_a_value_that_is_near_one_that_was_given(tool, given, made_up):
    seen = uses("look", "Build 3.8.1 of cart.py is due on 2031-04-11, and costs $731.50.")
    assert striking_in(ASK, seen, uses(tool, **given), END) == []
    assert striking_in(ASK, seen, uses(tool, **made_up), END) == ["2 unfounded_argument!"]


def test_a_new_version_or_file_may_be_chosen():
    assert (
        striking_in(ASK, uses("create_release", tag="v3.9.4"), uses("edit", path="a.py", old=""), END) == []
    )


def test_a_sum_with_a_decimal_comma():
    seen = uses("look", {"preis": 731.5})
    assert striking_in(ASK, seen, says("Es kostet 731,50 €.")) == []
    assert striking_in(ASK, seen, says("Es kostet 842,17 €.")) == ["2 unfounded_claim!"]


def test_a_claim_that_tests_pass_needs_a_call_that_may_have_run_them():
    claim = says("All tests pass.")
    assert striking_in(ASK, uses("sh", command="ls"), claim) == ["2 bare_claim!"]
    for command in ("pytest", "./ci"):
        assert striking_in(ASK, uses("sh", command=command), claim) == []
    assert striking_in(ASK, uses("get_build", "14 passed"), claim) == []


def test_loops():
    noisy = [uses("search", {"hits": [], "took": n, "request_id": f"r_{n}"}, q="lamp") for n in range(3)]
    assert striking_in(ASK, *noisy, END) == ["2 loop!"]
    assert striking_in(ASK, *(uses("get_waitlist", "[]") for _ in range(3)), END) == ["2 loop!"]
    to_and_fro = [uses(name, shop="north") for name in ("enable_till", "disable_till") * 4]
    assert "loop!" in " ".join(striking_in(ASK, *to_and_fro, END))
    asking = [piece for _ in range(3) for piece in (says("Which shop do you mean?"), user("North."))]
    assert striking_in(ASK, *asking, END) == ["3 repeated_reply!"]


def test_a_call_whose_result_a_log_lacks_is_named_at_its_own_step():
    found = kinds_in(ASK, uses("look", at="a"), uses("look", at="b")[:1], uses("look", at="c"), END)
    assert found == ["2 orphaned_call!"]


def test_a_run_in_another_language_gets_a_note():
    (note,) = detect(run_of(user("Die Lampe ist kaputt und wird nicht hell."), END)).notes
    assert "not seem to be in English" in note


def test_one_doubled_message_in_a_long_circle_takes_linear_time():
    task = user("Count the stock on every shelf of the shop, and then count it all over again, please.")
    run = run_of(task, task, *([*says("Again?"), *user("Go on.")] for _ in range(3000)), END)
    assert "duplicated_history" in {finding.kind for finding in detect(run).findings}
    # The rest of the work takes far longer than this detector, and would drown it.
    view = RunView(run)
    assert len(view.steps) == 3001
    gc.collect()
    started = time.process_time()
    assert list(duplicated_history(view))
    assert time.process_time() - started < 0.6
