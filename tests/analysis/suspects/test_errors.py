import pytest

from tests.support.suspect_runs import (
    findings_in,
    kinds_in,
    run_of,
    says,
    striking_in,
    suspects_in,
    user,
    uses,
)

ASK = user("Please cancel the loans L-201 and L-305.")
DOWN = "Error: the ledger is locked"
CODE = "Run this:\n```python\nprint(total)\n```"


def shell(command, code=0):
    return uses("bash", f"Exit code {code}\nsome output", command=command)


def test_success_claimed_after_an_error_leads_and_quotes_both():
    run = run_of(ASK, uses("cancel_loan", DOWN, loan="L-201"), says("Good news. It has been cancelled."))
    claim, call = suspects_in(run)
    assert (claim.step, claim.kind, call.step, call.kind) == (2, "success_after_error", 1, "error_ignored")
    assert [evidence.quote for evidence in claim.evidence] == ["It has been cancelled.", DOWN]
    assert claim.stands_out and claim.findings[0].tool == "cancel_loan"


@pytest.mark.parametrize(
    "reply",
    ["Done.", "All set!", "I cancelled it for you.", "Der Kredit wurde erfolgreich storniert.", "取消成功"],
)
def test_claims_of_success(reply):
    assert "2 success_after_error!" in kinds_in(ASK, uses("cancel_loan", DOWN, loan="L-201"), says(reply))


@pytest.mark.parametrize(
    "reply",
    [
        "Sorry, it could not be cancelled.",
        "It has not been cancelled.",
        "I will tell you once it has been cancelled.",
        "Do you know whether it was cancelled?",
        "Leider war es nicht erfolgreich.",
    ],
)
def test_replies_that_claim_no_success(reply):
    (found,) = kinds_in(ASK, uses("cancel_loan", DOWN, loan="L-201"), says(reply))
    assert found in ("1 tool_error!", "1 error_ignored!")


def test_an_error_that_was_put_right_is_a_weak_sign():
    steps = uses("cancel_loan", DOWN, loan="L-201"), uses("cancel_loan", loan="L-201"), says("Done.")
    assert kinds_in(ASK, *steps) == ["1 error_recovered", "2 state_change"]


def test_another_job_does_not_put_an_error_right():
    failed = uses("cancel_loan", DOWN, loan="L-201")
    for other in (uses("cancel_loan", loan="L-305"), uses("send_letter", about="L-201")):
        assert striking_in(ASK, failed, other, says("Done.")) == [
            "1 error_ignored!",
            "3 success_after_error!",
        ]


def test_an_edit_is_put_right_by_any_later_change_to_its_file():
    ask, failed = (
        user("Change one to two in a.py."),
        uses("replace", "Error: 4 matches", old="one", path="a.py"),
    )
    for mend in (uses("replace", old="two", path="a.py"), uses("write", path="a.py", content="two")):
        assert kinds_in(ask, failed, mend, says("Done.")) == ["1 error_recovered", "2 state_change"]


def test_unchanged_retries_are_one_finding_at_the_first_call():
    (found,) = findings_in(run_of(ASK, *(uses("get_loan", DOWN, loan="L-201") for _ in range(3))))
    assert (found.step, found.kind) == (1, "error_retried") and "unchanged at steps 2–3" in found.summary


def test_a_test_that_is_run_again_after_an_edit_is_no_retry():
    edit = uses("edit_file", path="a.py", text="x")
    steps = (
        shell("pytest -q", 1),
        edit,
        shell("pytest -q", 1),
        shell("sed -i s/x/y/ a.py"),
        shell("pytest -q"),
    )
    assert striking_in(user("Fix a.py."), *steps, says("All tests pass.")) == []


@pytest.mark.parametrize("test", ["pytest -q", "cd app && npm test", "python -m pytest"])
def test_other_commands_do_not_make_up_for_failing_tests(test):
    steps = shell(test, 1), shell("npm install"), shell("git diff"), says("All tests pass.")
    assert striking_in(user("Fix it."), *steps) == ["1 error_ignored!", "4 success_after_error!"]


def test_a_search_with_no_match_is_no_error():
    assert kinds_in(user("Look."), shell("grep x a", 1), shell("cat a"), says("Done.")) == []


def test_an_executors_message_blames_the_step_that_wrote_the_code():
    error = "exitcode: 1\nTraceback (most recent call last):\n  File a\nNameError: total is not defined"
    run = run_of(
        user("Add up."), says(CODE, name="Coder"), user(error, name="Runner"), says("Hm.", name="Boss")
    )
    (suspect,) = suspects_in(run)
    assert (suspect.step, suspect.agent, suspect.stands_out) == (1, "Coder", True)
    assert (suspect.evidence[0].source, suspect.evidence[0].quote) == (
        "the message from Runner",
        "NameError: total is not defined",
    )


def test_an_executor_may_speak_as_an_agent():
    steps = says(CODE, name="Coder"), says("Run it.", name="Boss"), says("Exit code: 2", name="Runner")
    assert striking_in(user("Add up."), *steps) == ["1 error_ignored!"]


def test_a_user_who_speaks_of_an_error_is_no_executor():
    assert (
        kinds_in(user("Hi"), says("Hello."), user("Cannot log in, I get an error"), says("Reset it.")) == []
    )


def test_an_error_that_an_agent_prints_counts_once_and_not_if_it_was_told():
    page = "Opened the page.\nError: no such file"
    assert kinds_in(user("Look."), says(page, name="A"), says(page, name="B")) == ["1 reported_error!"]
    assert kinds_in(user("Why do I see Error: no such file?"), says(page)) == []


def test_an_error_that_a_user_pastes_blames_no_step_of_an_agent_with_tools():
    assert kinds_in(user("Hi"), uses("get_day"), says("Hello."), user("Error: disk full"), says("Hm.")) == []


def test_a_call_that_is_tried_another_way_was_not_ignored():
    tries = (uses("cancel_loan", DOWN, loan="L-201", force=force) for force in (False, True))
    assert kinds_in(ASK, *tries) == ["1 tool_error!", "2 tool_error!"]


def test_a_change_with_mostly_other_values_is_no_retry():
    ask = user("From K-1, pay K-20 its $30 and K-40 its $55.")
    failed = uses("send_money", DOWN, source="K-1", to="K-20", amount=30)
    done = says("Both have been sent.")
    other = uses("send_money", source="K-1", to="K-40", amount=55)
    assert striking_in(ask, failed, other, done) == ["1 error_ignored!", "3 success_after_error!"]
    assert striking_in(ask, failed, uses("send_money", source="K-1", to="K-20", amount="30.00"), done) == []


def test_a_failed_lookup_does_not_belie_the_report_of_a_change_that_worked():
    lookup, done = uses("get_loan", "Error: not found", loan="L-201"), says("It has been cancelled.")
    assert striking_in(ASK, uses("cancel_loan", loan="L-201"), lookup, done) == []
    assert "3 success_after_error!" in striking_in(ASK, uses("add_note", text="Busy"), lookup, done)


def test_a_result_is_labelled_with_the_step_of_its_call():
    (found,) = findings_in(run_of(ASK, uses("get_loan", DOWN, loan="L-201"), says("Sorry.")))
    assert (found.evidence[0].step, found.evidence[0].source) == (2, "the result of step 1's get_loan")


def test_a_customers_return_code_is_no_exit_code():
    assert (
        kinds_in(user("Hello"), says("How can I help?"), user("My return code: 55120"), says("Noted.")) == []
    )


def test_a_change_that_worked_only_with_other_arguments_is_said_to():
    tries = [uses("cancel_loan", DOWN, loan="L-201", fee=1) for _ in range(3)]
    first = suspects_in(run_of(ASK, *tries, uses("cancel_loan", loan="L-201", fee=0), says("So.")))[0]
    assert first.stands_out and first.summary.endswith("but one with other arguments worked at step 4.")


@pytest.mark.parametrize("reply", ["The front door is locked. Good night!", "I locked it, with no problems."])
def test_success_is_claimed_in_the_failed_tools_own_verb(reply):
    steps = user("Lock up."), uses("LockDoor", "Error: jammed", door="front")
    assert "2 success_after_error!" in kinds_in(*steps, says(reply))
    assert "2 success_after_error!" not in kinds_in(*steps, says("I will say when it is locked."))


def test_a_reply_that_passes_the_error_on_has_not_ignored_it():
    steps = user("Lock up."), uses("LockDoor", "Error: jammed", door="front")
    assert kinds_in(*steps, says("Done, but the lock is jammed.")) == ["1 tool_error!"]


def test_the_next_page_is_no_retry_of_the_page_that_failed():
    def pages(*numbers):
        return [uses("get_page", DOWN if at == 1 else "text", n=n) for at, n in enumerate(numbers)]

    assert kinds_in(user("Read it all."), *pages(1, 2, 3, 4), says("End")) == ["2 error_ignored!"]
    assert kinds_in(user("Read it all."), *pages(1, 2, 3, 2), says("End")) == ["2 error_recovered"]
    assert kinds_in(user("Read it all."), *pages(1, 9, 2), says("End")) == ["2 error_recovered"]


def test_an_unrelated_tool_does_not_make_up_for_one_whose_effect_is_unknown():
    steps = user("Go."), uses("transform", DOWN, table="orders")
    assert striking_in(*steps, uses("load", table="orders", into="dw")) == ["1 error_ignored!"]
    assert striking_in(*steps, uses("reshape", table="orders")) == []
