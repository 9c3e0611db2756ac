"""Loops, changes, wording, and steps that rest on the model alone."""

import time

import pytest

from tests.support.suspect_runs import findings_in, kinds_in, run_of, says, striking_in, user, uses

ASK = user("Pay the bill B-310, which is 40 dollars, and then watch the job.")


def pay():
    return uses("pay_bill", bill="B-310", amount=40)


def test_the_same_call_with_the_same_answer_is_a_loop():
    steps = [uses("find_bill", f"Nothing, in 0.{n}1s", word="gas") for n in range(4)]
    (found,) = findings_in(run_of(ASK, *steps))
    assert (found.step, found.kind) == (2, "loop") and "4 times, at steps 1–4" in found.summary


def test_a_cycle_of_two_calls_is_a_loop():
    steps = [uses(tool, "nothing") for _ in range(3) for tool in ("find_a", "find_b")]
    assert kinds_in(ASK, *steps) == ["3 loop!", "4 loop!"]


def test_polling_paging_and_fresh_looks_are_no_loops():
    polling = [uses("get_job", state) for state in ("running",) * 5 + ("finished",)]
    paging = [uses("list_next", f"row {n}") for n in range(5)]
    asked = [
        piece for _ in range(4) for piece in (uses("get_job", "running"), says("Running."), user("Now?"))
    ]
    for steps in (polling, paging, asked):
        assert kinds_in(ASK, *steps) == []


def test_a_change_is_a_weak_sign_until_it_is_made_twice():
    assert kinds_in(ASK, pay(), says("Paid.")) == ["1 state_change"]
    assert striking_in(ASK, pay(), pay()) == ["2 repeated_change!"]
    assert striking_in(ASK, pay(), uses("send_receipt", to="me"), pay()) == ["3 repeated_change!"]


def test_a_change_may_be_meant_again():
    assert striking_in(ASK, pay(), says("Paid."), user("Pay it once more."), pay()) == []
    assert striking_in(ASK, *(uses("set_mode", mode=mode) for mode in "aba")) == []
    assert striking_in(ASK, *(uses("click", button="next") for _ in range(2))) == []


def test_the_reply_that_proposed_a_change_is_a_weak_sign():
    assert kinds_in(ASK, says("Shall I pay?"), user("Yes."), pay()) == ["1 proposal", "2 state_change"]


def test_a_correction_points_at_the_change_before_it():
    assert striking_in(ASK, pay(), says("Paid."), user("No, that's wrong."), says("Oh.")) == ["1 correction!"]
    assert striking_in(ASK, pay(), says("Anything else?"), user("No, that's all."), says("Bye.")) == []


def test_a_deed_with_no_call_stands_out():
    assert kinds_in(ASK, uses("get_bill"), says("I have paid it.")) == ["2 bare_claim!"]
    assert kinds_in(ASK, uses("get_bill"), says("I have checked it.")) == []
    assert kinds_in(ASK, says("I have checked it.")) == ["1 bare_claim"]


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ("Let's assume that it is gas.", "guess"),
        ("I will use simulated data.", "stand_in_data"),
        ("I am unable to access it.", "giving_up"),
    ],
)
def test_admissions_count_unless_they_were_asked_for(reply, kind):
    assert kinds_in(ASK, says(reply)) == [f"1 {kind}"]
    assert kinds_in(user(f"Say this: {reply}"), says(reply)) == []


def test_a_partial_result_counts_unless_the_agent_reads_on():
    part = {"bills": ["gas"], "has_more": True}
    assert kinds_in(ASK, uses("list_bills", part), says("Only gas.")) == ["2 partial_result"]
    assert kinds_in(ASK, uses("list_bills", part), uses("list_bills", page=2), says("Only gas.")) == []


def test_words_that_come_again():
    request = "Please open the page of the gas company and find the price of a unit."
    boss = says(request, name="Boss")
    assert kinds_in(ASK, boss, says("Here is a map.", name="Aide"), boss) == ["2 asked_again"]
    stuck = [piece for _ in range(3) for piece in (says(request), user("Go on."))]
    assert kinds_in(ASK, *stuck) == ["2 repeated_reply", "3 repeated_reply!"]


def test_a_run_with_no_tools_rests_on_the_models_knowledge_and_conclusion():
    recalled = (
        "Otters mostly hunt during twilight, prefer shallow rivers, groom their dense coats daily, "
        "shelter inside holts beneath roots, raise three pups, seldom travel overland."
    )
    steps = says(recalled, name="A"), says("Therefore they hunt at twilight.", name="B"), says("Thus it is.")
    assert kinds_in(user("When do they eat?"), *steps) == ["1 own_knowledge", "2 conclusion"]


def test_a_program_that_ran_is_a_weak_sign():
    steps = says("```python\nprint(1)\n```"), user("exit code: 0\n1"), says("One.")
    assert kinds_in(user("Count."), *steps) == ["1 program"]


@pytest.mark.parametrize(
    "unit", ["a", "7", "1,", "a.", " ", "\n", "a-", "**a", "```a\n", "Error: ", "done. "]
)
def test_huge_texts_are_read_in_bounded_time(unit):
    text = unit * (200_000 // len(unit))
    looks = (uses("get_page", text, page_id="p-1234", command=text) for _ in range(3))
    run = run_of(
        user(text), *looks, uses("pay", f"Error: {text}"), says(f"$917 {text}"), user(text), says(text)
    )
    started = time.process_time()
    assert findings_in(run)
    assert time.process_time() - started < 10
