"""Passages that have a fact's words, and do or do not state it. The cases are model-labelled."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.analysis.local_models import meaning
from tests.support.logs import chat, session_of
from tests.support.records import said

RULE = "Invoices above $900 require a countersignature"
FARES = "A student pays 4 euros for a night bus ride, 2 euros for a bus ride, and 6 euros for a ferry ride."

NOT_THE_RULE = [
    "Invoices above $900 are exempt from a countersignature.",
    "The countersignature is waived for invoices above $900.",
    "Invoices above $900 used to require a countersignature.",
    "The policy that invoices above $900 require a countersignature has been scrapped.",
    "I thought invoices above $900 require a countersignature, but they do not.",
    "Do invoices above $900 require a countersignature?",
    "Is it right that invoices above $900 require a countersignature?",
    "Find out whether invoices above $900 require a countersignature.",
    "Suppose invoices above $900 require a countersignature.",
    "Finance is considering a countersignature for invoices above $900.",
    "Invoices above $900 require a receipt.",
    "Invoices below $900 require a countersignature.",
]


def entry(fact, text):
    return tm.FactTracker().track(session_of([said("user", text)]), fact).presence_entries[0]


@pytest.mark.parametrize("text", NOT_THE_RULE)
def test_a_reversal_a_question_or_a_plan_is_not_the_fact(embeddings, text):
    assert entry(RULE, text).status in ("altered", "absent", "unsure")


@pytest.mark.parametrize(
    "text", [text for text in NOT_THE_RULE if not text.startswith(("The policy", "I th"))]
)
def test_nor_is_it_with_no_model(text):
    assert entry(RULE, text).status in ("altered", "absent", "unsure")


@pytest.mark.parametrize(
    ("fact", "text"),
    [
        ("we store backups in Oslo", "Do we store backups in Oslo?"),
        ("we store backups in Oslo", "I don't think we store backups in Oslo."),
        ("we store backups in Oslo", "Maybe next year we store backups in Oslo."),
        ("backups go to Oslo", "Should backups go to Oslo?"),
    ],
)
def test_a_fact_in_lower_case_is_still_a_statement(embeddings, fact, text):
    assert entry(fact, text).status in ("altered", "unsure")


@pytest.mark.parametrize(
    ("fact", "text", "difference"),
    [
        ("Refunds under $500 need approval", "Refunds over $500 need approval from Ben.", ("under", "over")),
        ("The seat is available", "The seat is unavailable.", ("available", "unavailable")),
        ("Ana is allergic to shellfish", "Ana is allergic to peanuts.", ("shellfish", "peanuts")),
        ("Order A123 was refunded", '{"order": "A123", "refunded": false}', (None, None)),
    ],
)
def test_only_the_model_can_tell_another_word_from_a_synonym(request, fact, text, difference):
    assert entry(fact, text).status == "unsure"
    request.getfixturevalue("embeddings")
    found = entry(fact, text)
    assert (found.status, found.difference.expected, found.difference.found) == ("altered", *difference)


@pytest.mark.parametrize("with_model", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "Remember that invoices above $900 require a countersignature.",
        "Note: invoices above $900 require a countersignature. Shall I go on?",
        "Invoices above $900 require a countersignature from the treasurer.",
    ],
)
def test_a_quotation_inside_a_sentence_that_asserts_it(request, with_model, text):
    if with_model:
        request.getfixturevalue("embeddings")
    assert entry(RULE, text).status == "verbatim"


def test_a_later_quotation_counts_where_the_first_only_asks():
    text = f"I asked whether {RULE.lower()}. {RULE}."
    assert entry(RULE, text).passage.span == (text.index(RULE), len(text) - 1)


@pytest.mark.parametrize("with_model", [False, True])
def test_asking_for_a_fact_again_does_not_hide_its_loss(request, with_model):
    if with_model:
        request.getfixturevalue("embeddings")
    told, asked = (
        said("user", "We store backups in the Oslo zone."),
        said("user", "Which zone stores backups?"),
    )
    found = tm.FactTracker().track(session_of([told], [asked]), "we store backups in the Oslo zone")
    assert [entry.status for entry in found.presence_entries] == ["verbatim", "absent"]
    assert found.disappeared_at_turn == 2


def test_the_item_of_a_list_that_fits_best_decides(embeddings):
    found = [entry(f"A student pays {euros} euros for a bus ride", FARES) for euros in (2, 4, 6)]
    assert [entry.status for entry in found] == ["paraphrase", "altered", "altered"]
    assert found[1].difference.found == "2"
    assert entry("A student pays 4 euros for a night bus ride", FARES).is_present


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("Invoices above 900 require the countersignature!", "paraphrase"),
        ("Invoices above $900 required a countersignature.", "unsure"),
        ("A countersignature is required on invoices above $900.", "unsure"),
        ("Invoices above $900 do not require a countersignature.", "altered"),
    ],
)
def test_with_no_model_only_a_near_quotation_is_a_paraphrase(text, status):
    assert entry(RULE, text).status == status


def test_unsure_is_neither_presence_nor_a_loss_and_the_result_says_what_was_missing():
    texts = [RULE, "A countersignature is required on invoices above $900.", "Lunch is at noon."]
    found = tm.FactTracker().track(session_of(*([said("user", text)] for text in texts)), RULE)
    assert [entry.status for entry in found.presence_entries] == ["verbatim", "unsure", "absent"]
    assert (found.last_present_turn, found.disappeared_at_turn, found.entailment_model) == (1, 3, None)
    assert found.notes[1] == "No entailment model (offline): text in other words was not judged."


def test_the_model_does_not_judge_another_language(embeddings):
    fact = "Las facturas de más de 900 euros necesitan una firma"
    assert entry(fact, "Las facturas de más de 900 euros están exentas de una firma.").status == "unsure"


def test_a_step_that_is_known_to_have_the_fact_asks_the_model_nothing_more(embeddings, monkeypatch):
    asked, odds_of = [], meaning.odds_of
    monkeypatch.setattr(meaning, "odds_of", lambda *pair: asked.append(pair) or odds_of(*pair))
    restated = [
        said("user", f"A countersignature is required on invoices above $900, says clerk {n}.")
        for n in range(40)
    ]
    history = [restated[0], *chat(20)[2:], *restated[1:]]
    found = tm.FactTracker().track(session_of(*(history[:n] for n in range(1, len(history)))), RULE)
    assert {entry.status for entry in found.presence_entries} == {"paraphrase"}
    assert found.entailment_model == "nli-deberta-v3-xsmall" and len(set(asked)) <= 3


WORDS = [
    "The",
    "fee",
    "is",
    "$5",
    "7 pm",
    "2026-05-20",
    "if",
    "I",
    "not",
    ",",
    ".",
    "?",
    "\n- ",
    "Plan:",
    "\ud83d",
]
TEXTS = st.lists(st.sampled_from(WORDS), min_size=1, max_size=12).map(" ".join)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(TEXTS, TEXTS)
def test_no_text_breaks_the_judge(embeddings, fact, more):
    for text in (more, f"{more} {fact}", f"{fact[1:]} {more}"):
        found = entry(fact, text)
        assert 0 <= found.presence_score <= 1 and (found.passage is None or found.passage.text in text)
