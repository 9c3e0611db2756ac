"""Passages that look as if they state, alter or correct a fact."""

import pytest

import context_time_machine as tm
from tests.support.logs import session_of
from tests.support.records import said


@pytest.fixture(params=["no model", "both models"])
def either_way(request):
    if request.param == "both models":
        request.getfixturevalue("embeddings")


def entry(fact, text):
    return tm.FactTracker().track(session_of([said("user", text)]), fact).presence_entries[0]


def verdict(fact, later):
    told = [said("user", f"{fact}."), said("assistant", "Noted.")]
    return tm.why(session_of(told[:1], [*told, said("user", later)]), 2, fact).verdict


@pytest.mark.parametrize(
    ("fact", "other"),
    [
        ("The staging cache holds 40 entries", "The production cache holds 90 entries."),
        ("Alice's seat is 12A", "Bob's seat is 14C."),
        ("Standard shipping costs $5", "Express shipping costs $15."),
        ("My daughter is afraid of dogs", "My son is not afraid of dogs."),
    ],
)
def test_another_subject_has_its_own_values(either_way, fact, other):
    assert entry(fact, other).status in ("absent", "unsure")
    assert verdict(fact, other) == "present"


@pytest.mark.parametrize(
    ("fact", "later", "expected"),
    [
        ("The budget is $5,000", "Actually, make that $8,000.", "superseded"),
        ("The review is on Tuesday", "Sorry, I meant Thursday.", "superseded"),
        ("The budget is $5,000", "Make it quick.", "present"),
        ("The budget is $5,000", "Actually, make that 3 rooms.", "present"),
    ],
)
def test_a_bare_correction_applies_to_what_its_author_said_last(fact, later, expected):
    assert verdict(fact, later) == expected


@pytest.mark.parametrize(
    ("fact", "text"),
    [
        ("My order number is 88231", "My order number is 88231, can you check it?"),
        ("I'm a vegetarian", "Hi, I'm a vegetarian, what should I cook?"),
    ],
)
def test_a_question_that_follows_a_statement_leaves_it_stated(either_way, fact, text):
    assert entry(fact, text).status == "verbatim"


@pytest.mark.parametrize("heading", ["Never do the following:", "Forbidden:", "Do not:"])
def test_a_list_of_things_not_to_do(either_way, heading):
    text = f"{heading}\n- drop the audit table\n- restart the server"
    assert entry("Never restart the server", text).status in ("paraphrase", "unsure")
    assert entry("restart the server", text).status == "altered"


@pytest.mark.parametrize(
    "table",
    [
        "| Item | In stock | Reserved |\n|---|---|---|\n| Nuts | 12 | 3 |\n| Bolts | 40 | 7 |",
        "item,in_stock,reserved\nNuts,12,3\nBolts,40,7",
        '{"item": "Bolts", "in_stock": 40, "reserved": 7}',
    ],
)
def test_a_number_belongs_to_its_column(embeddings, table):
    wrong = [entry(fact, table) for fact in ("Bolts has 7 in stock", "Bolts has 40 reserved")]
    assert [found.is_present for found in wrong] == [False, False]
    assert entry("Bolts has 40 in stock", table).status in ("paraphrase", "unsure")


def test_a_number_belongs_to_the_field_that_the_fact_names(embeddings):
    fare = '{"flight": "UA12", "price": 450, "baggage_fee": 35, "seats_left": 4}'
    found = [entry(f"The baggage fee of flight UA12 is {amount}", fare) for amount in (35, 450)]
    assert [entry.is_present for entry in found] == [True, False]


@pytest.mark.parametrize(
    ("fact", "text"),
    [
        ("test_login passes", "Now make sure test_login passes."),
        ("The login test passes", "Now make sure the login test passes."),
        ("删除生产数据库", "不要删除生产数据库。"),
        ("supprimer la base", "Ne jamais supprimer la base."),
    ],
)
def test_a_goal_or_a_denial_is_no_quotation(either_way, fact, text):
    assert not entry(fact, text).is_present


@pytest.mark.parametrize("amount", ["1 200", "1.200", "1\u202f200"])
def test_other_ways_to_group_digits_are_no_other_value(either_way, amount):
    assert entry("The rent is 1200 euros", f"The rent is {amount} euros.").status in ("paraphrase", "unsure")


def test_a_name_is_found_even_in_a_question():
    assert entry("New York City", "Did you mean New York City?").status == "verbatim"


def test_another_currency_is_shown_with_its_sign():
    assert entry("The fee is $500", "The fee is €500.").difference.found == "€500"


def test_an_unsure_hand_off_names_the_agent_that_had_the_fact():
    fact = "The guest is allergic to peanuts"
    texts = {"main": f"{fact}.", "chef": "Peanuts: the allergic guest list is empty."}
    turns = [{"agent_name": name, "messages": [said("user", text)]} for name, text in texts.items()]
    session = tm.load({"turns": turns}, turns="snapshots")
    found = tm.why(session, session.turns[1].turn_number, fact)
    assert found.verdict == "unsure" and "main had it at step" in found.summary
