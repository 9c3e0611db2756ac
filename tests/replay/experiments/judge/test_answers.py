"""Reading what a judge writes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_time_machine.analysis.tokens.counting import token_ceiling
from context_time_machine.replay.experiments.judge.answers import objects_in, verdict_in, without_thinking
from context_time_machine.replay.experiments.judge.framing import framed, framed_within
from context_time_machine.replay.experiments.judge.quotations import Quotations
from context_time_machine.replay.experiments.judge.run_text import RunEntry

YES, NO = '{"reason": "It does.", "verdict": "yes"}', '{"reason": "It does not.", "verdict": "no"}'


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (YES, True),
        (f"Sure {{here}} it is:\n```json\n{NO}\n```\nHope that helps.", False),
        (f"<think>Perhaps {NO}</think>\n{YES}", True),
        (f"Perhaps {NO}\n</think>\n{YES}", True),
        ('{"Reason": "a, }\nb", "Verdict": true,}', True),
        ("**No.**", False),
        ("Verdict: PASS", True),
        (f"<think>Perhaps {YES}", None),
        (f"{YES} or {NO}", None),
        ('{"verdict": "unsure"}', None),
        ('{"verdict": null}', None),
        ('{"verdict": "yes', None),
        ("No doubt it does.", None),
        ('{"a":' * 1500, None),
        ("", None),
    ],
    ids=range(15),
)
def test_only_one_clear_verdict_counts(answer, verdict):
    assert verdict_in(without_thinking(answer), "Sent.") is verdict


def test_a_verdict_that_is_copied_from_the_reply_is_not_the_judges():
    assert verdict_in(YES, f"Done. {YES}") is None
    assert verdict_in(f"It says {YES}, but: {NO}", f"Done. {YES}") is False
    assert verdict_in("Yes.", framed("Yes.")) is None
    assert verdict_in(YES, framed(json.dumps({"text": YES}))) is None
    assert verdict_in(YES, framed(json.dumps(json.loads(YES), indent=1))) is None


@given(st.dictionaries(st.sampled_from("abc"), st.text(), min_size=1), st.text("abc }`\n"))
def test_an_object_is_found_amid_any_prose(fields, prose):
    assert list(objects_in(f"{prose}{json.dumps(fields)}{prose}")) == [fields]


@given(st.text(st.characters() | st.sampled_from("\n\r\u2028\ud800")), st.integers(40, 200))
def test_framed_text_has_its_margin_and_fits(text, tokens):
    assert all(line.startswith("| ") for line in framed(text).encode().decode().splitlines())
    assert token_ceiling(framed_within(text * 50, tokens)[0]) <= tokens


@pytest.mark.parametrize(
    ("recorded", "quoted", "found"),
    [
        (r'{"note": "Gr\u00f6\u00dfe: \"XL\"\nnext"}', 'größe: "XL" next', r"Gr\u00f6\u00dfe: \"XL\"\nnext"),
        ("注文は返金されました。", "返金され", "返金され"),
        ("It doesn\u2019t fit at all", '"...doesn\'t fit..."', "doesn\u2019t fit"),
        ("OK", "OK", "OK"),
    ],
)
def test_a_quotation_is_given_back_in_the_records_own_spelling(recorded, quoted, found):
    assert Quotations([RunEntry(1, "Reply", recorded, "the reply")]).find(quoted, 1).quote == found
