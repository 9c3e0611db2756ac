import json

import pytest

from context_time_machine.common import user_patterns
from context_time_machine.replay.experiments.sampling.checks import Check, Reply

# What is expected, the replies that have it, and those that do not.
CASES = [
    (
        "42",
        [
            "42",
            "It is 42.",
            "$42",
            "42%",
            "(42)",
            "**42**",
            "_42_",
            "142 or 42",
            "42, then",
            "$42.00",
            "x=42",
        ],
        ["142", "420", "42.5", "0.42", ".42", "42.05", "42.0.1", "42,000", "42,5", "v42", "42k", "a_42"],
    ),
    ("42", ["- 42", "40-42", "A-42", "41,42,43", "[41,42]", "so...42"], ["-42", "\u221242", "-$42", "10:42"]),
    ("42", ["答案是42。", "42個", "42개", "ราคา42บาท"], ["答案是142。", "温度是-42度"]),
    ("42", ["40\u201342", "a \u2013 42", "42 000", "orders/7/42"], ["\u201342", "1/42", "42/100", "41,42"]),
    ("42", ["42\u00a0km"], ["42\u202f000", "42\u00a0000", "42\u2009000", "42'000", "1\u202f042"]),
    ("1480", ["$1,480", "1,480.00", "1\u202f480", "1'480"], ["[1,480]", "1 480", "21,480", "1,480,000"]),
    ("1,480", ["1480", "[1,480]", "1\u00a0480"], ["1,4800", "-1,480", "1,480.5", "0.1480"]),
    ("42 000", ["42\u202f000", "42 000", "42,000"], ["142\u202f000"]),
    ("1234,56", ["1\u202f234,56"], []),
    ("1/42", ["is 1/42."], ["11/42", "1/420"]),
    ("refundable", ["fully-refundable", "canon-refundable"], ["non-refundable", "Non\u2011refundable"]),
    ("non-refundable", ["It is non\u2011refundable."], ["refundable"]),
    ("200", ["[4,200]", "4, 200", "127.0.0.1:200"], ["4,200", "$1,200.50", "1,200,000"]),
    ("4,200", ["$4,200."], ["14,200", "4,200,000", "4,200.5"]),
    ("-42", ["is -42.", "\u221242"], ["42", "-420", "-42.5", "40-42"]),
    ("42.", ["It is 42."], ["42.5", "142."]),
    ("42.5", ["42.5."], ["42.55", "142.5", "42.5.1"]),
    ("$42", ["US$42", "$42."], ["$420", "$42.50", "-$42"]),
    ("A-113", ["order a-113.", "(A-113)"], ["A-1130", "BA-113", "A-113b"]),
    ("refund", ["Refund!", "the refund's size", "✔️refund"], ["refunded", "issue_refund", "refund_id"]),
    ("sk_", ["sk_live"], ["task_id"]),
    ("can", ["I can."], ["I can't", "I can\u2019t", "cannot"]),
    ("can't", ["I can\u2019t"], ["scan't"]),
    ("C++", ["in C++17"], ["ObjC++"]),
    (".py", ["a.py"], ["a.pyc"]),
    ("no  way", ["No\nway"], ["piano way", "no ways"]),
    ("café", ["CAFE\u0301", r'{"at": "caf\u00e9"}'], ["cafés"]),
    ("cafe", [], ["cafe\u0301"]),
    ("straße", ["STRASSE"], ["Hauptstraße"]),
    ("राम", ["राम ने"], ["रामायण", "आराम"]),
    ("東京", ["私は東京に行く"], []),
    ("서울", ["서울은"], []),
    ("OK", ["これはOKです"], ["BOOK"]),
    ("notes.txt", [r"C:\notes.txt"], ["footnotes.txt"]),
    (r"C:\new", [r"in C:\new."], [r"C:\newer"]),
    ('say "hi"', ['I say "hi"'], []),
    ("42", ["total:\n42", "a\t42", json.dumps({"note": "total:\n42"})], ["total:\n142"]),
]


def reply(**message):
    return Reply.read("chat", {"choices": [{"message": {"role": "assistant", **message}}]})


def calling(**arguments):
    function = {"name": "act", "arguments": json.dumps(arguments)}
    return reply(tool_calls=[{"id": "1", "type": "function", "function": function}])


@pytest.mark.parametrize(("expected", "having", "lacking"), CASES, ids=[case[0] for case in CASES])
def test_only_whole_words_and_numbers_count(expected, having, lacking):
    for text in having + lacking:
        for said in (reply(content=text), calling(text=text)):
            assert Check(expect=expected).passes(said) == (text in having), said.spoken
            assert Check(expect_not=expected).passes(said) == (text in lacking), said.spoken


def test_a_call_is_found_as_it_is_shown():
    said = calling(amount=1480, note='a "b"\nc')
    for expected in (said.spoken, '"amount": 1480', "act(", r"\"b\"\nc"):
        assert Check(expect=expected).passes(said), expected
    assert not Check(expect='"amount": 148').passes(said)


def test_a_pattern_finds_part_of_a_word():
    assert Check(expect_regex="42").passes(reply(content="142"))


@pytest.mark.parametrize("kind", ["expect_regex", "expect_not_regex"])
def test_a_slow_pattern_gives_no_verdict(kind, monkeypatch):
    monkeypatch.setattr(user_patterns, "SPARE_SECONDS", 0.05)
    with pytest.raises(user_patterns.PatternTooSlow):
        Check(**{kind: r"(\w|\w\w)+\d"}).passes(reply(content="a" * 80))
