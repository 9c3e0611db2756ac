"""One fact against one context."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from tests.support.logs import call, result, session_of
from tests.support.records import record_requests, said, whole_session

RULE = "Refunds over $500 need approval from a manager."
BOOKING = json.dumps(
    {
        "id": "ZFA04Y",
        "cabin": "economy",
        "legs": [{"flight": "HAT136", "price": 152}, {"flight": "HAT039", "price": 103}],
    }
)


def entry(fact, *messages, **options):
    context = [each if isinstance(each, dict) else said("user", each) for each in messages]
    return tm.FactTracker().track(session_of(context), fact, **options).presence_entries[0]


@pytest.mark.parametrize(
    ("fact", "text", "passage"),
    [
        ("REFUNDS  over $500", f"Note. {RULE}", "Refunds over $500"),
        ("over $500 need", "over\n   $500\tneed", "over\n   $500\tneed"),
        ('"price":152', BOOKING, '"price": 152'),
        (
            'she said "café" twice',
            json.dumps({"log": 'x\nshe said "café"\ntwice'}),
            r"she said \"caf\u00e9\"\ntwice",
        ),
        ('say "hi" 😀', json.dumps(json.dumps({"a": 'say "hi" 😀'})), r"say \\\"hi\\\" \\ud83d\\ude00"),
        ("don't go", "Don\u2019t go", "Don\u2019t go"),
        ("café open", "cafe\u0301 open", "cafe\u0301 open"),
        (r"C:\new\table", json.dumps(r"in C:\new\table"), r"C:\\new\\table"),
        ("STRASSE 5", "Straße 5", "Straße 5"),
        ("需要批准", "退款需要批准。", "需要批准"),
        ("$500", "It was $500.00.", "$500"),
        ("2+2", "What is 2 + 2?", "2 + 2"),
    ],
)
def test_a_quotation_is_found_however_it_is_spelled(fact, text, passage):
    found = entry(fact, "Hello.", text)
    assert (found.status, found.presence_score, found.message_position) == ("verbatim", 1, 1)
    assert found.passage.text == passage == text[slice(*found.passage.span)]


@given(
    st.text(
        st.characters(exclude_categories=["Cs", "Cc", "Mn", "Mc"], exclude_characters="\\"), min_size=1
    ).filter(str.strip),
    st.integers(0, 2),
)
def test_any_text_is_found_inside_any_depth_of_json(text, depth):
    wrapped = text
    for _ in range(depth):
        wrapped = json.dumps({"value": wrapped})
    assert entry(text, wrapped).status == "verbatim"


@given(
    st.text(min_size=1).filter(str.strip), st.text(st.sampled_from("ab 19:.,-/\\\"'{}\nIT²٣é$"), max_size=60)
)
def test_no_text_breaks_the_matcher(fact, text):
    for found in (entry(fact, text or "x"), entry(text.strip() or "x", fact)):
        assert 0 <= found.presence_score <= 1 and found.is_present == (
            found.status in ("verbatim", "paraphrase")
        )


@pytest.mark.usefixtures("embeddings")
def test_all_that_the_model_saw_is_searched():
    tool = {"type": "function", "function": {"name": "refund", "description": "It cannot be undone."}}
    schema = {"type": "json_schema", "json_schema": {"name": "x", "description": "Amounts are in cents"}}
    long = "filler words here. " * 60_000 + "The vault code is 7731."
    messages = [said("system", RULE), call("c", "look", '{"city": "Porto"}'), result("c", long)]
    request = {"model": "m", "messages": messages, "tools": [tool], "response_format": schema}
    session = whole_session(record_requests([request], responses=[{"choices": []}]))
    facts = [
        "need approval",
        "cannot be undone",
        "amounts are in cents",
        '"city":"porto"',
        "vault code is 7731",
        "7731 is the code of the vault",
    ]
    found = [each.presence_entries[0] for each in tm.FactTracker().track_all(session, facts)]
    assert [(each.passage.place, each.message_position) for each in found if each.is_present] == [
        ("system", 0),
        ("tool definition", -1),
        ("output schema", -1),
        ("assistant", 1),
        ("tool", 2),
        ("tool", 2),
    ]
    assert "7731" in found[-1].best_matching_message


ALTERED = [
    ("Refunds over $50 need approval", RULE, "50", "500"),
    ("Refunds over $5000 need approval", RULE, "5000", "500"),
    ("A manager must approve refunds above $800", RULE, "800", "500"),
    ("Refunds over $500 do not need approval from a manager", RULE, "not", None),
    ("Refunds over $500 need approval", "Refunds over $500 no longer need approval.", None, "no"),
    ("delete the staging database", "Never delete the staging database.", None, "Never"),
    ("The order id is A-11", "The order id is A-113.", "A-11", "A-113"),
    ("The fee is $12", "The fee is $12.50.", "12", "12.50"),
    ("The balance is 40", "The balance is -40.", "40", "-40"),
    ("The launch is on May 20", "The launch is on June 20.", "May", "June"),
    ("The train leaves at 7 pm", "The train leaves at 7 am.", "7 pm", "7 am"),
    ("Ana moved to Lisbon in May", "Ana moved to Porto in May.", "Lisbon", "Porto"),
    ("We fly from Boston to Denver", "We fly from Denver to Boston.", "Boston", "Denver"),
    ("Deploy to eu-west-2", "Deploy to eu-west-1.", "eu-west-2", "eu-west-1"),
    ("Bob paid Alice $40", "Alice paid Bob $40.", "Bob", "Alice"),
    ("The host runs Python 3.1", "The host runs Python 3.10.", "3.1", "3.10"),
    ("The zip code is 2134", "The zip code is 02134.", "2134", "02134"),
    ("The discount is $15", "The discount is 15%.", "$15", "15%"),
    ("The budget is $50", "The budget is $50k.", "50", "50k"),
    ("Stop when retries < 3", "Stop when retries > 3.", "<", ">"),
    ("push to main", "Do **not** push to main.", None, "not"),
    ("push to main", "Do not ever push to main.", None, "not ever"),
    ("The tests passed", "None of the tests passed.", None, "None of"),
    (
        "Trip 3FRNFB goes from CLT to MCO",
        '{"trip": "3FRNFB", "origin": "MCO", "destination": "CLT"}',
        "CLT",
        "MCO",
    ),
    ("Trip 3FRNFB has 1 bags", '{"trip": "3FRNFB", "total_bags": 0}', "1", "0"),
    ('"price": 153', BOOKING, "153", "152"),
    ('"cabin": "business"', BOOKING, "business", "economy"),
    ("Silver members get 3 bags", "Silver members get 2 bags, and gold members get 3 bags.", "3", "2"),
]


@pytest.mark.parametrize("with_model", [False, True])
@pytest.mark.parametrize(("fact", "text", "expected", "found"), ALTERED)
def test_another_value_or_a_denial_is_altered(request, with_model, fact, text, expected, found):
    if with_model:
        request.getfixturevalue("embeddings")
    got = entry(fact, "Good morning.", text)
    assert (got.status, got.is_present, got.message_position) == ("altered", False, 1)
    assert (got.difference.expected, got.difference.found) == (expected, found)


@pytest.mark.usefixtures("embeddings")
@pytest.mark.parametrize(
    ("fact", "message"),
    [
        ("Ana moved to Porto in May", said("user", "I finally made the move to Porto this May!")),
        (
            "Ana moved to Porto in May",
            said("user", "Guess what? I finally made the move to Porto this May!", name="Ana"),
        ),
        (
            "I moved to Porto in May!",
            said("user", "Summary: Ben has a dog. Ana moved to Porto in May."),
        ),
        ("A manager must sign off refunds above five hundred dollars", said("system", RULE)),
        (
            "The customer does not want insurance",
            said("user", "No thanks, I don't want any travel insurance."),
        ),
        ("Ana went to Rome last summer", said("user", "Hey Ben, I went to Rome last summer.", name="Ana")),
        ("My budget is $600", said("user", "Summary: the customer has a budget of $600.")),
        (
            "Never delete the production database",
            said("system", "Deleting the production database is forbidden."),
        ),
        ("Ana completed a biology degree", said("user", "I got my degree in biology.", name="Ana")),
        ("Ana got the job at Stripe", said("user", "Ana: Stripe has hired me, Ben. I got the job!")),
        ("Ana moved to Porto in May", said("user", "i moved to porto in may lol")),
        ("Flight HAT136 costs $152", result("c", BOOKING)),
        ("The meeting is on 20 May at 7 pm", result("c", '{"meeting": "2026-05-20T19:00:00"}')),
        (
            "The agent quoted $315 in total for the new furniture",
            said(
                "assistant",
                "New furniture:\n- Oak desk, price: $140\n\nThe total of the order is $315.",
            ),
        ),
        ("The budget is $1,500", said("user", "We can spend 1500 dollars; that is our budget.")),
    ],
)
def test_a_restatement_is_a_paraphrase(fact, message):
    found = entry(fact, "The weather is fine.", message)
    assert (found.status, found.is_present, found.message_position) == ("paraphrase", True, 1)
    assert 0.75 <= found.presence_score < 1


@pytest.mark.usefixtures("embeddings")
@pytest.mark.parametrize(
    ("fact", "message"),
    [
        (RULE, said("user", "Large refunds need approval from a manager.")),
        ("Ana moved to Porto", said("user", "I moved to Porto.", name="Ben")),
        ("The invoice was emailed to the client", said("user", "Plan: email the invoice to the client.")),
        ("The invoice was emailed", said("user", "Next steps:\n1. Check the sums.\n2. Email the invoice.")),
        ("The user is allergic to peanuts", said("assistant", "Sorry. Are you allergic to peanuts?")),
        ("Trip ZFA04Y is in business class", call("c", "get_trip", '{"trip_id": "ZFA04Y"}')),
        ("The migration is complete", said("user", "The task is to complete the migration, then the docs.")),
        ("The migration is complete", said("user", "The user asked to run the migration and edit the docs.")),
        ("Maria moved to Porto in May", said("user", "Ana: I finally made the move to Porto this May!")),
        ("Trip H9ZU1C has travel insurance", said("assistant", "Your trip H9ZU1C is from Miami to Houston.")),
        ("The meeting is at 3", said("user", "The meeting is at 3:30 pm.")),
        ("The migration was run", said("user", "Plan: 1. Run the migration. 2. Edit the docs.")),
        ("Ben moved to Porto in May", said("user", "I moved to Porto in May, you should come.", name="ana")),
        (
            "Bob is allergic to peanuts",
            said("user", "Ana is allergic to peanuts. Bob is allergic to shellfish."),
        ),
        ("Five million users moved", said("user", "5 M\u0130LL\u0130ON users moved")),
        ("Flight HAT136 costs $103", result("c", BOOKING)),
        (
            "The agent said it can give live parcel location information",
            said("assistant", "I can't share up-to-date parcel locations."),
        ),
        (
            "Ana pays rent to her cousin",
            said("user", "I live at my cousin's. She won't take rent.", name="Ana"),
        ),
        ("The cat sleeps on the sofa", said("system", RULE)),
    ],
)
def test_less_than_the_fact_is_not_the_fact(fact, message):
    assert not entry(fact, said("assistant", "Hello.", name="Ana"), message).is_present


@pytest.mark.usefixtures("embeddings")
def test_a_contradiction_does_not_hide_the_fact_beside_it():
    later = "Refunds over $800 need approval from a manager."
    assert entry(RULE, later, RULE).status == "verbatim"
    assert entry(RULE, later, "A manager's approval is needed for refunds over $500.").status == "paraphrase"


def test_a_regular_expression_is_only_itself():
    assert entry(r"over \$\d+", RULE, regex=True).passage.text == "over $500"
    assert entry(r"a\sb", json.dumps("a\nb"), regex=True).is_present
    assert entry(r"approval refunds|x*", RULE, regex=True).status == "absent"


@pytest.mark.usefixtures("embeddings")
def test_the_baseline_compares_whole_messages_at_its_threshold():
    session = session_of([said("user", RULE), result("c", BOOKING)])
    baseline = tm.FactTracker(method="cosine")
    wrong, field = (
        baseline.track(session, each).presence_entries[0] for each in (RULE.replace("5", "8"), '"price": 152')
    )
    assert (wrong.is_present, field.is_present) == (True, False)
    vectors = baseline.embedder.embed_batch([RULE, RULE.replace("5", "8")])
    assert wrong.presence_score == pytest.approx(baseline.embedder.similarity(*vectors), abs=1e-4)
    assert not tm.FactTracker(0.999, method="cosine").track(session, RULE.replace("5", "8")).intervals


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda s: tm.FactTracker().track(s, " "), "must be some text"),
        (lambda s: tm.FactTracker().track(s, "(", regex=True), "not a regular expression"),
        (lambda s: tm.FactTracker().track(s, "x", agent="planner"), "no agent 'planner'; its agents: main"),
        (lambda s: tm.FactTracker(1.5), "from 0 to 1"),
        (lambda s: tm.FactTracker(method="magic"), "hybrid or cosine"),
        (lambda s: tm.FactTracker(method="cosine").track(s, "x"), r"no embedding model \(offline\)"),
        (lambda s: tm.FactTracker(method="cosine").track(s, "x", regex=True), "cannot be matched by cosine"),
    ],
)
def test_bad_input_names_its_cause(attempt, cause):
    with pytest.raises(tm.TimeMachineError, match=cause):
        attempt(session_of([said("user", "x")]))
