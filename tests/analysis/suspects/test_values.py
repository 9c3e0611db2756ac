import pytest

from tests.support.suspect_runs import findings_in, kinds_in, run_of, says, striking_in, user, uses

ASK = user("I am ana@mail.test, on (555) 010-7788. Look up hire 48213, from 3 June 2031.")
HIRE = {
    "hire_id": "H-48213",
    "made": "2031-05-11T08:30:00",
    "card": "card_9014421",
    "items": [{"name": "Canoe", "price": 1249.5}, {"name": "Paddle", "price": 35.25}],
    "deposit": 180,
    "discount": 0.15,
}
LOOKUP = uses("get_hire", HIRE, hire_id="H-48213")


@pytest.mark.parametrize(
    "answer",
    [
        "Hire **H-48213** has a **Canoe** at $1,249.50.",
        "It was made on 2031-05-11 (May 11, 2031) at 8:30, with the card ending in 4421.",
        "The items come to $1,284.75, or $1,464.75 with the deposit.",
        "With 15% off, the canoe is $1,062.08. Two paddles are $70.50.",
        "The canoe is about $1,250. Therefore the answer is yes.",
        "Das Kanu kostet 1.249,50 €.",
        "```python\nretries = 86417\n```",
    ],
)
def test_lookups_and_a_grounded_answer_give_no_finding(answer):
    assert kinds_in(ASK, LOOKUP, says(answer)) == []


@pytest.mark.parametrize("value", ["$743", "$2,917.43", "QX7K2M", "H-77120", "bo@mail.test"])
def test_a_claim_from_nowhere_stands_out(value):
    (found,) = findings_in(run_of(ASK, LOOKUP, says(f"Hello. Your reference is {value}. Goodbye.")))
    assert (found.step, found.kind, found.weight) == (2, "unfounded_claim", 0.5)
    assert value.lstrip("$") in found.summary and found.evidence[0].quote == f"Your reference is {value}."


def test_common_knowledge_does_not_stand_out():
    assert striking_in(ASK, LOOKUP, says("Use Python 3.11 and SHA256, as in ISO-8601, since 2019.")) == []
    assert striking_in(user("What is a ticket?"), says("About $74.")) == []


@pytest.mark.parametrize(
    "arguments",
    [
        {"hire_id": "H-90417"},
        {"user_id": "john_doe"},
        {"to": "bo@mail.test"},
        {"amount": 743},
        {"x": [{"id": 917}]},
    ],
)
def test_an_argument_from_nowhere_stands_out(arguments):
    assert striking_in(ASK, LOOKUP, uses("update_hire", **arguments)) == ["2 unfounded_argument!"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"start": "2031-06-03"},
        {"phone": "+15550107788"},
        {"amount": 1284.75},
        {"cents": 124950},
        {"hire_id": "h48213"},
        {"calendar_id": "primary", "limit": 500, "idempotency_key": "k-99120", "notify": True},
        {"note": "Refund of 9917 agreed", "code": "x = 88123"},
        {"plan": "P-7001"},
    ],
)
def test_arguments_that_have_a_ground(arguments):
    schema = {"properties": {"plan": {"enum": ["P-7001"]}}}
    tools = [{"type": "function", "function": {"name": "update_hire", "parameters": schema}}]
    assert kinds_in(ASK, LOOKUP, uses("update_hire", **arguments), tools=tools) == ["2 state_change"]


def test_numbers_in_a_tight_list_are_not_thousands():
    assert kinds_in(ASK, uses("list_hires", "[101,205,307]"), uses("get_hire", hire_id=205)) == []


def test_a_spelled_number_is_a_ground():
    assert striking_in(user("Send two hundred and fifty dollars."), uses("pay", amount=250)) == []


def test_a_read_may_choose_all_but_an_id():
    assert kinds_in(ASK, uses("search_boats", max_price=900, day="2031-07-09", city="Oslo")) == []
    assert kinds_in(ASK, uses("get_hire", hire_id="H-90417")) == ["1 unfounded_argument!"]


def test_a_value_is_reported_only_where_it_first_appears():
    steps = says("Your hire is H-90417."), user("Go on."), uses("get_hire", hire_id="H-90417")
    assert kinds_in(ASK, *steps) == ["1 unfounded_claim!"]


def test_what_an_image_shows_is_unknown():
    picture = user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}])
    assert kinds_in(picture, uses("get_hire", hire_id="H-90417"), says("It costs $743.")) == []


def test_the_summary_says_when_the_log_lacks_the_tools():
    (found,) = findings_in(run_of(ASK, uses("get_hire", hire_id="H-90417")))
    assert "the log lacks" in found.summary
