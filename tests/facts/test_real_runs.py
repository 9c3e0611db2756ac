from collections import Counter

import pytest
from fact_cases import labelled_cases, quoted_cases
from public_runs import session_of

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
    shares = shares_present(list(quoted_cases("development"))[::2])
    assert shares.pop("wrong digit") <= 0.02 and list(shares.values()) == [1, 1, 1]


def test_restatements_are_found_until_their_messages_go():
    shares = shares_present(
        case for case in labelled_cases("development") if case.kind in ("restated", "removed")
    )
    assert shares["restated"] > 0.8 and shares["removed"] < 0.2
