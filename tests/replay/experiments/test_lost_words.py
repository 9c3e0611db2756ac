from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.analysis.changes.trace import Version
from context_time_machine.replay.experiments.lost_words import LostWords
from tests.support.records import said

LINES = ["alpha", "beta one", "gamma two", "delta", "epsilon"]


def lost_words(*texts):
    session = tm.load({"turns": [{"messages": [said("user", each)]} for each in texts]}, turns="snapshots")
    return LostWords([Version(turn.turn_number, 0, turn.messages[0]) for turn in session.turns], 0)


@given(st.lists(st.lists(st.sampled_from(LINES), min_size=1, max_size=6), min_size=1, max_size=6))
def test_every_lost_line_comes_back_and_no_present_line_goes(versions):
    words = lost_words(*map("\n".join, versions))
    assert words.with_those_of([]).splitlines() == versions[-1]
    merged = words.with_those_of(words.lost).splitlines()
    assert set(merged) == {line for version in versions for line in version}
    assert [line for line in merged if line in versions[-1]] == versions[-1]


def test_a_reworded_sentence_gives_way_to_its_old_self():
    words = lost_words(
        *(f"Be kind. The limit is ${limit} a day. {end}" for limit, end in [(5, ""), (6, ""), (7, "Go.")])
    )
    assert words.with_those_of([min(words.lost)]) == "Be kind. The limit is $5 a day. Go."
