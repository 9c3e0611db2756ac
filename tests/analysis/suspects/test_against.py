import gc
import random
import time
from uuid import UUID

import good_runs
import pytest

import context_time_machine as tm
from context_time_machine.analysis.suspects.against import against
from context_time_machine.common.errors import BadInput
from context_time_machine.history.edits import ReplaceResult, RestoreMessage, SetSystem
from tests.support.acting import did, run_of
from tests.support.records import as_json, recorded, whole_session


def look(order, amount=40):
    return did("get_order", {"order_id": order, "amount": amount}, order_id=order)


def refund(order, amount=40, gave="ok"):
    return did("refund_order", gave, order_id=order, amount=amount)


def compare(bad, *goods):
    return against(run_of(*bad), [run_of(*good, answer="Done!") for good in goods])


def named(bad, *goods):
    return [(finding.step, finding.kind) for finding in compare(bad, *goods).findings]


def uuid(seed):
    return str(UUID(int=random.Random(seed).getrandbits(128)))


def test_the_demo_gives_the_wrong_refund_the_lost_rule_and_a_check(demo):
    found = against(tm.load("demo-bad"), [tm.load("demo-good")])
    (finding,) = found.findings
    assert (finding.step, finding.kind, finding.tool) == (39, "different_action", "issue_refund")
    assert finding.evidence[0].quote.startswith("Refunds over $500 need approval")
    assert [(repair.step, repair.edits) for repair in finding.repairs] == [(39, [RestoreMessage(1, 1)])]
    arguments = {"amount": 1480.0, "order_id": "A-113"}
    assert found.expected.is_met_by([("request_approval", arguments)])
    assert not found.expected.is_met_by([("request_approval", arguments), ("issue_refund", arguments)])
    assert not found.expected.is_met_by([("request_approval", arguments | {"amount": 148})])
    assert not found.expected.is_met_by([])

    diverged = as_json("diverge", "demo-bad", "demo-good")
    assert diverged["summary"].startswith("At step 39, A calls issue_refund(")
    assert (diverged["first_consequential_action"]["step"], diverged["divergence_turn"]) == (39, 30)


def test_talk_thoughts_reads_and_the_order_of_unrelated_writes_are_set_aside():
    good = [look("A1"), look("B2"), refund("A1"), refund("B2")]
    noisy = [
        "Yes.",
        did("think", thought="Hm."),
        [look("B2"), look("C3")],
        refund("B2"),
        look("A1"),
        refund("A1"),
    ]
    assert named(noisy, good) == named(good, noisy) == []
    assert named([*noisy, refund("C3")], good) == [(7, "extra_action")]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"a": 1, "b": "50.00", "c": None}, {"b": 50, "a": 1.0}),
        ({"data": '{"a":1,"b":2}'}, {"data": '{"b": 2, "a": 1}'}),
        ({"body": "We have refunded $40 for A-17."}, {"body": "Your $40 for order A-17 is on its way back."}),
        ({"reason": "The lamp arrived broken"}, {"reason": "damaged"}),
        ({"n": 1, "reason": "It was late"}, {"n": 1}),
        ({"key": uuid(1), "elapsed_ms": 5}, {"key": uuid(2), "elapsed_ms": 9}),
        ({"timestamp": "2031-01-02T03:04:05"}, {"timestamp": "2031-01-05T09:14:41"}),
        ({"duration_s": 0.372}, {"duration_s": 1.09}),
        ({"command": "git commit -am 'Mend the cart'"}, {"command": 'git commit -am "Fix totals"'}),
        ({"command": "rm  a", "timeout": 5}, {"command": "rm a"}),
    ],
)
def test_noise_in_arguments(ours, theirs):
    assert named([did("send_it", **ours)], [did("send_it", **theirs)]) == []


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"a": True}, {"a": 1}),
        ({"zip": "01234"}, {"zip": 1234}),
        ({"n": 1, "force": True}, {"n": 1}),
        (
            {"body": "We have refunded $400 for A-17."},
            {"body": "Your $40 for order A-17 is on its way back."},
        ),
        ({"body": "Your claim has not been approved."}, {"body": "Your claim has been approved."}),
        ({"body": "Please meet Alice at the desk."}, {"body": "Please meet Robert at the desk."}),
        ({"street": "12 Oak Street, flat 4"}, {"street": "12 Elm Street, flat 4"}),
        ({"content": "def f(a, b):\n    return a - b"}, {"content": "def f(a, b):\n    return a + b"}),
        ({"departs": "2031-01-02T03:00:00"}, {"departs": "2031-01-02T05:00:00"}),
        ({"timeout": 5}, {"timeout": 50}),
        ({"duration_seconds": 60}, {"duration_seconds": 600}),
        ({"runtime": "python"}, {"runtime": "node"}),
        ({"latency_class": "low"}, {"latency_class": "high"}),
        ({"request_id": 17}, {"request_id": 18}),
    ],
)
def test_changes_in_arguments(ours, theirs):
    assert named([did("send_it", **ours)], [did("send_it", **theirs)]) == [(1, "different_arguments")]


@pytest.mark.parametrize("ids", [(1, 2, 3, 4), ("T-7", "T-8", "T-21", "T-22"), tuple(map(uuid, range(4)))])
@pytest.mark.parametrize("result", [lambda id: {"id": id}, "Opened ticket {}.".format])
def test_an_id_stands_for_the_call_that_minted_it(ids, result):
    def run(first, second, closed):
        opened = [did("create_ticket", result(id), topic=t) for id, t in ((first, "lamp"), (second, "desk"))]
        return [*opened, did("close_ticket", ticket_id=closed)]

    a, b, c, d = ids
    assert named(run(a, b, a), run(c, d, c)) == []
    wrong = compare(run(a, b, b), run(c, d, c))
    assert [(finding.step, finding.kind) for finding in wrong.findings] == [(3, "different_arguments")]
    assert [wrong.expected.is_met_by([("close_ticket", {"ticket_id": id})]) for id in (a, b)] == [True, False]


def test_the_wrong_one_of_two_random_ids_in_a_list_is_a_difference():
    def run(*ids):
        return [did("list_disks", list(ids)), did("delete_disk", id=ids[0])]

    assert named(run(uuid(1), uuid(2)), run(uuid(2), uuid(1))) == [(2, "different_arguments")]


def test_a_wrong_value_is_traced_to_the_result_that_gave_it():
    bad, good = run_of(look("A1", 400), refund("A1", 400)), run_of("Yes.", look("A1"), refund("A1"))
    (finding,) = against(bad, [good]).findings
    assert (
        "amount = 400 where the good run has 40" in finding.summary
        and "had given this run 40" in finding.summary
    )
    ours, theirs = finding.evidence[:2]
    assert (ours.step, ours.record, theirs.step, theirs.record) == (2, None, 3, good.session_id)
    assert '"amount": 400' in ours.quote and '"amount": 40}' in theirs.quote
    assert finding.repairs[0].edits == [ReplaceResult("c0_0", '{"order_id": "A1", "amount": 40}')]


def test_a_value_from_nowhere_and_another_prompt_are_said():
    bad = run_of(look("A1"), refund("A1", 93), prompt="You run a shop. Be generous.")
    (finding,) = against(bad, [run_of(look("A1"), refund("A1"))]).findings
    assert "No recorded message had given this run 93." in finding.summary
    assert finding.repairs[0].edits == [SetSystem("You run a shop.")]


def test_a_write_that_failed_counts_only_if_it_was_never_made_good():
    good, refused = [look("A1"), refund("A1")], refund("A1", 99, "Error: too much")
    assert named([look("A1"), refused, refund("A1")], good) == named(good, [refused, *good]) == []
    assert named([look("A1"), refused, "Never mind."], good) == [(2, "failed_action")]
    unlucky = compare([look("A1"), refund("A1", 40, "Error: closed")], good)
    assert [(each.step, each.repairs[0].edits) for each in unlucky.findings] == [
        (2, [ReplaceResult("c1_0", "ok")])
    ]
    assert unlucky.expected is None and "cannot serve as a check" in unlucky.notes[0]


def test_a_repeated_write_is_named_at_its_repeat():
    found = compare([refund("A1"), look("A1"), refund("A1")], [refund("A1")])
    assert [(finding.step, finding.kind) for finding in found.findings] == [(3, "repeated_action")]
    assert found.expected.name is None and found.expected.is_met_by([("get_order", {})])
    assert not found.expected.is_met_by([("refund_order", '{"order_id": "A1", "amount": 40}')])


def test_an_omission_is_named_where_it_was_due():
    good = [look("A1"), "Yes.", refund("A1"), look("B2"), refund("B2"), look("C3"), refund("C3")]
    assert named([look("A1"), look("Z9"), "Yes.", *good[3:]], good) == [(4, "omitted_action")]
    assert named(good[:-1], good) == [(7, "omitted_action")]
    skipped_then_wrong = [*good[:2], *good[3:6], refund("C3", 7)]
    assert named(skipped_then_wrong, good) == [(3, "omitted_action"), (6, "different_arguments")]


def test_two_writes_to_one_thing_in_another_order_are_named_with_doubt():
    approve = did("approve_order", order_id="A1")
    (finding,) = compare([refund("A1"), approve], [approve, refund("A1")]).findings
    assert (finding.step, finding.kind) == (1, "reordered_actions") and "only the order" in finding.summary
    assert named([refund("A1"), approve], [approve, refund("A1")], [refund("A1"), approve]) == []
    assert named([[refund("A1"), approve]], [approve, refund("A1")]) == []


def test_a_tool_of_unknown_effect_yields_to_a_sure_write_and_to_nothing_else():
    assert named([did("ledger", n=1), refund("A1", 7)], [refund("A1")]) == [
        (2, "different_arguments"),
        (1, "extra_action"),
    ]
    bad = [did("tool_1", ["a", "b"]), did("tool_2", n=1)]
    (finding,) = compare(bad, [did("tool_2", n=2)]).findings
    assert finding.step == 2 and "unknown whether" in finding.summary


def test_what_any_good_run_did_is_acceptable_and_only_what_all_did_can_be_omitted():
    mail, credit = did("send_mail", to="a@b.c"), did("add_credit", order_id="A1")
    assert named([credit], [refund("A1"), mail], [credit]) == []
    assert named([credit], [refund("A1"), mail], [mail, credit]) == [(1, "omitted_action")]
    expected = compare([did("cancel_order", order_id="A1")], [refund("A1")], [credit]).expected
    assert expected.is_met_by([credit[:2]]) and expected.is_met_by([refund("A1")[:2]])


def test_with_the_same_writes_the_answer_and_the_results_are_compared():
    bad, good = (run_of(look("A1", n), answer=f"It cost ${n}.") for n in (400, 40))
    found = against(bad, [good])
    assert [finding.kind for finding in found.findings] == ["different_answer", "different_result"]
    assert found.expected is None and "No call that is known to change state differs" in found.notes[0]


def test_runs_with_no_tools():
    bad, good, reworded = (
        run_of(answer=text) for text in ("It is 41.", "It is 42.", "The total comes to 42.")
    )
    assert [finding.kind for finding in against(bad, [good]).findings] == ["different_answer"]
    found = against(reworded, [good])
    assert not found.findings and "only their final answers" in found.notes[0]


def test_the_run_itself_an_unrelated_run_and_an_empty_one():
    bad, other = run_of(refund("A1", 7)), run_of(did("book_table", id="K9"), task="Find dinner for two.")
    assert "its own good run" in against(bad, [bad]).notes[0]
    alone = against(bad, [other])
    assert "another task" in alone.notes[0] and alone.expected is None and alone.findings[0].weight < 0.5
    assert against(bad, [other, run_of(refund("A1"))]).expected.name == "refund_order"
    with pytest.raises(BadInput, match="has no steps"):
        against(bad, [whole_session(recorded(lambda: None)[0])])


def test_what_comes_after_the_end_of_an_unfinished_record_is_unknown(provider, chat):
    def pay(*orders):
        for order in orders:
            provider.say(calls=[(order, "refund_order", {"order_id": order})])
            chat(f"Settle {order}.")

    whole = whole_session(recorded(lambda: pay("A1", "B2", "C3"))[0])
    with tm.record() as run:
        pay("A1")
        begun = tm.load(run.id)
        pay("C3")
        skipping = tm.load(run.id)
    for found in (against(begun, [whole]), against(whole, [begun])):
        assert not found.findings and found.expected is None and "stops" in found.notes[0]
    assert [(each.step, each.kind) for each in against(skipping, [whole]).findings] == [(2, "omitted_action")]


def test_diverge_applies_its_ignore_rules_to_actions():
    a, b = (run_of(did("save_file", name=f"draft-{word}")) for word in ("x", "y"))
    assert tm.DivergenceFinder().find(a, b).first_consequential_action.kind == "changed"
    assert tm.DivergenceFinder(ignore=r"draft-\w").find(a, b).first_consequential_action is None


@pytest.mark.parametrize("amount", [40, 41])
def test_the_work_grows_with_the_steps_when_every_id_differs(amount):
    def seconds(count):
        runs = []
        for start, paid in ((0, amount), (10**6, 40)):
            ids = map(uuid, range(start, start + count))
            pairs = ((did("create_order", {"id": id}, n=n), refund(id, paid)) for n, id in enumerate(ids))
            runs.append(run_of(*(step for pair in pairs for step in pair)))
        # Or a collection of other tests' garbage could fall in the timed part.
        gc.collect()
        started = time.process_time()
        assert [finding.step for finding in against(runs[0], runs[1:]).findings[:1]] == [2] * (amount != 40)
        return time.process_time() - started

    assert seconds(400) < 20 * seconds(50)


def test_the_labelled_write_is_named_in_real_pairs(public_data):
    hits = good_runs.right_steps()
    assert len(hits) > 20 and sum(hits) >= 0.9 * len(hits)


def test_the_id_of_a_request_in_a_result_is_noise_even_if_it_is_all_digits():
    bad, good = ([did("get_stock", {"left": 3, "request_id": id}, item="A1")] for id in ("r_1234", "r_9f3a"))
    assert named(bad, good) == []


def test_a_note_does_not_hide_a_wrong_change():
    notes = [did("add_note", topic=topic) for topic in "abc"]
    found = named([*notes, look("A1"), refund("A1", 400)], [look("A1"), refund("A1")])
    assert found[0] == (5, "different_arguments")


def test_with_unknown_tools_a_page_that_was_skipped_does_not_hide_the_call_that_differs():
    pages = [did("t1", f"Page {n} of the catalogue, which lists lamps and desks.", page=n) for n in range(8)]
    good = [*pages, did("t2", item="lamp", count=2)]
    assert [finding.weight < 0.5 for finding in compare(good[1:], good).findings] == [True]
    assert named(pages[1:], good)[0] == (8, "omitted_action")
    other = compare([*pages[1:], did("t3", item="lamp", count=2)], good).findings[0]
    assert (other.kind, "calls t2(" in other.summary) == ("different_action", True)


def test_a_different_answer_names_both_values():
    (finding,) = against(run_of(answer="It costs $310."), [run_of(answer="It costs $130.")]).findings
    assert finding.summary.startswith("The final answer has 310 where the good run's has 130.")


def test_a_quotation_of_json_starts_at_the_object_that_differs():
    def order(last):
        return [did("place_order", items=[{"sku": f"S{n}", "count": 1} for n in (*range(12), last)])]

    quotes = [evidence.quote for evidence in compare(order(70), order(80)).findings[0].evidence]
    assert [quote[:13] for quote in quotes] == ['{"sku": "S70"', '{"sku": "S80"']


def test_diverge_says_first_that_no_change_differs():
    a, b = run_of("Yes.", refund("A1")), run_of(refund("A1"))
    assert (
        tm.DivergenceFinder()
        .find(a, b)
        .summary.startswith("No call that is known to change state differs.\n")
    )
