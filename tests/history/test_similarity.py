"""The plain-Python measures give what their definitions do."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import Indel

from context_time_machine.history.similarity import shape_of, word_similarity

words = st.lists(st.sampled_from("abcde"), max_size=90)


@given(words, words)
def test_word_similarity_is_the_indel_similarity(one, other):
    assert word_similarity(one, other) == pytest.approx(Indel.normalized_similarity(one, other))


@settings(max_examples=300)
@given(st.text("abf09-x ", max_size=14))
def test_a_shape_blanks_each_run_of_hex_that_is_not_all_letters(text):
    runs = re.compile(r"[0-9a-f]+(?:-[0-9a-f]+)*")
    assert shape_of(text) == runs.sub(lambda run: run[0] if run[0].isalpha() else "0", text)
