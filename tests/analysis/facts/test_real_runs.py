from collections import Counter

import pytest
from fact_cases import NOT_STATED, conversation_cases, quoted_cases, statement_cases
from public_runs import TAU_BENCH, longest_context, runs_in, session_of

import context_time_machine as tm

pytestmark = pytest.mark.usefixtures("public_data", "embeddings")


def shares_present(cases):
    tracker, totals, present = tm.FactTracker(), Counter(), Counter()
    for case in cases:
        totals[case.kind] += 1
        present[case.kind] += (
            tracker.track(session_of(case.context), case.fact).presence_entries[0].is_present
        )
    return {kind: present[kind] / total for kind, total in totals.items()}


def test_quotations_are_found_and_wrong_digits_are_not():
    shares = shares_present(list(quoted_cases("development"))[::5])
    assert shares.pop("wrong digit") == 0 and shares.pop("part of one") >= 0.97
    assert list(shares.values()) == [1, 1, 1]


def test_restatements_are_found_until_their_messages_go():
    cases = [case for case in conversation_cases("development") if case.kind in ("restated", "removed")]
    shares = shares_present(cases[::7])
    assert shares["restated"] > 0.5 and shares["removed"] <= 0.05


def test_a_message_that_falls_short_of_a_fact_is_seldom_taken_for_it():
    shares = shares_present(list(statement_cases("development"))[::5])
    assert shares.pop("restated") >= 0.7 and shares.pop("inside a sentence") >= 0.95
    assert set(shares) == set(NOT_STATED) and max(shares.values()) <= 0.1


@pytest.mark.parametrize(("member", "bags"), [("Regular", 1), ("Silver", 2), ("Gold", 3)])
def test_one_number_of_nine_in_a_real_policy(member, bags):
    policy = session_of(longest_context(runs_in(TAU_BENCH)[0])[:1])
    facts = [f"{member} members get {count} free checked bags in economy" for count in (1, 2, 3)]
    entries = [found.presence_entries[0] for found in tm.FactTracker().track_all(policy, facts)]
    assert [entry.is_present for entry in entries] == [count == bags for count in (1, 2, 3)]
