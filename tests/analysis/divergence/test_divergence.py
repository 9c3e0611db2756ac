import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.analysis.divergence.timestamps import RunClock, is_run_time, stamps_in
from tests.support import sdks
from tests.support.logs import call, result, session_of, shell
from tests.support.provider import failure
from tests.support.records import as_json, record_requests, recorded, said, timemachine, whole_session

PROMPT, TASK = said("system", "You count stock."), said("user", "Count every shelf.")
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Does it."}} for name in ("count", "note")
]


def exchange(shelf, found=None, id=None):
    id = id or f"c{shelf}"
    return [
        call(id, "count", json.dumps({"shelf": shelf})),
        result(id, found or f'{{"shelf": {shelf}, "items": {shelf * 7}}}'),
    ]


def contexts(*exchanges):
    return [
        [PROMPT, TASK, *(each for pair in exchanges[:n] for each in pair)] for n in range(len(exchanges) + 1)
    ]


def conversation(*exchanges, last="Done."):
    return tm.load({"messages": [*contexts(*exchanges)[-1], said("assistant", last)]})


def find(a, b, **options):
    return tm.DivergenceFinder(**options).find(a, b)


def where(found):
    return found.divergence_turn, found.divergence_turn_b, found.cause


def with_text(text, role="tool"):
    message = result("c", text) if role == "tool" else said(role, text)
    return session_of([PROMPT, TASK], [PROMPT, TASK, call("c"), message], agent_name="main")


PLAIN = [exchange(shelf) for shelf in range(1, 6)]


def test_real_calls_with_other_ids_a_retry_and_a_side_call_agree_until_one_digit_differs(api, provider):
    def agent(is_noisy, third):
        with sdks.client(api, provider, max_retries=0) as client:
            history = [said("user", "Count every shelf.")]
            for step in range(1, 6):
                if is_noisy and step == 2:
                    with tm.agent("titler"):
                        sdks.ask(api, client, "Write a title")
                    provider.queue(failure(500))
                    with pytest.raises(Exception, match="500"):
                        sdks.ask(api, client, history)
                sdks.ask(api, client, history, stream=False)
                stock = {"checked_at": datetime.now(UTC).isoformat(), "items": third if step == 3 else step}
                history += [
                    said("assistant", "Hello there, world"),
                    said("user", json.dumps(stock, sort_keys=is_noisy)),
                ]

    good, same, bad = (
        whole_session(recorded(lambda each=each: agent(*each))[0])
        for each in [(False, 3), (True, 3), (True, 8)]
    )
    agreed = find(good, same)
    assert where(agreed) == (None, None, None) and agreed.similarity_scores == [1] * 5
    assert (agreed.first_literal_difference, agreed.message_diff) == (None, None)
    assert [each.step_b for each in agreed.aligned_steps if each.step_a is None] == [2, 4]
    assert (where(find(good, bad)), where(find(bad, good))) == ((4, 6, "user_input"), (6, 4, "user_input"))
    assert "step 4 of A (6 of B)" in find(good, bad).summary


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda r: r | {"messages": [said("system", "You count stock!"), *r["messages"][1:]]},
            "system_prompt",
        ),
        (lambda r: r | {"tools": TOOLS[::-1]}, "tool_definitions"),
        (
            lambda r: r | {"tools": json.loads(json.dumps(TOOLS).replace("Does", "Undoes"))},
            "tool_definitions",
        ),
        (lambda r: r | {"temperature": 1}, "parameters"),
        (lambda r: r | {"model": "gpt-4o-mini"}, "parameters"),
        (lambda r: r | {"messages": [*r["messages"], said("user", "Stop!")]}, "user_input"),
        (lambda r: r | {"messages": [PROMPT, *r["messages"][2:]]}, "eviction"),
        (
            lambda r: r | {"messages": [PROMPT, said("user", "Summary: we count."), *r["messages"][4:]]},
            "eviction",
        ),
        (
            lambda r: r | {"messages": [*r["messages"][:3], result("c1", "[cut]"), *r["messages"][4:]]},
            "eviction",
        ),
        (lambda r: r | {"messages": [*r["messages"][:-1], result("c3", "Error: no shelf")]}, "tool_result"),
        (lambda r: r | {"messages": [*r["messages"][:-2], *exchange(9)]}, "edited_history"),
        (lambda r: r | {"stream": False, "user": "u-2", "metadata": {"run": "2"}}, None),
    ],
)
def test_each_cause_is_named(change, cause):
    requests = [{"model": "gpt-4o", "messages": each, "tools": TOOLS} for each in contexts(*PLAIN)]
    a, b = (
        whole_session(record_requests(each))
        for each in (requests, [*requests[:3], *map(change, requests[3:])])
    )
    expected = (4, 4, cause) if cause else (None, None, None)
    assert where(find(a, b)) == where(find(b, a)) == expected
    assert ("Where they part" in shell(a, f"diverge {b.session_id}")) == bool(cause)


def test_a_model_that_answers_differently_parts_the_runs_and_they_act_alike_again():
    found = find(conversation(*PLAIN), conversation(*PLAIN[:2], exchange(9), *PLAIN[2:]))
    assert where(found) == (4, 4, "model_reply") and "answered the same context, at step 3," in found.summary
    action = found.first_different_action
    assert (action.action_a.step, action.action_a.arguments, action.action_b.arguments) == (
        3,
        '{"shelf": 3}',
        '{"shelf": 9}',
    )
    assert (
        found.meets_again.kind,
        found.meets_again.step_a,
        found.meets_again.step_b,
        found.meets_again.lasts,
    ) == ("actions", 3, 4, True)
    assert [(each.step_a, each.step_b) for each in found.aligned_steps][-2:] == [(5, 6), (6, 7)]


def test_a_last_reply_that_differs_is_reported_at_its_own_step():
    found = find(
        conversation(*PLAIN, last="There are 105 items."), conversation(*PLAIN, last="There are 106 items.")
    )
    assert (where(found), found.rows[-1].place) == ((6, 6, "model_reply"), "reply")


def test_runs_meet_again_once_a_window_has_slid_past_the_change():
    def windowed(exchanges):
        return session_of(*([PROMPT, *each[1:][-4:]] for each in contexts(*exchanges)), agent_name="main")

    found = find(windowed(PLAIN), windowed([PLAIN[0], exchange(2, "14 items"), *PLAIN[2:]]))
    assert where(found) == (3, 3, "tool_result") and [each < 1 for each in found.similarity_scores] == [
        0,
        0,
        1,
        1,
        0,
        0,
    ]
    assert (found.meets_again.kind, found.meets_again.step_a, found.meets_again.lasts) == ("context", 5, True)


def test_a_run_that_is_the_start_of_another_has_not_diverged():
    found = find(session_of(*contexts(*PLAIN)), session_of(*contexts(*PLAIN[:2])))
    assert (found.divergence_turn, len(found.similarity_scores)) == (
        None,
        3,
    ) and "A has 3 more" in found.summary
    assert "nothing to compare" in find(session_of([TASK]), whole_session(record_requests([]))).summary


def test_one_repeated_exchange_is_an_extra_step_and_a_loop_is_a_divergence():
    again = exchange(2, id="again")
    repeated = find(
        conversation(*PLAIN), conversation(*PLAIN[:2], again, PLAIN[2], exchange(4, "none"), PLAIN[4])
    )
    assert where(repeated) == (5, 6, "tool_result") and repeated.first_different_action.action_b.step == 3
    assert where(find(conversation(*PLAIN), conversation(*PLAIN[:2], again, again, *PLAIN[2:]))) == (
        4,
        5,
        "model_reply",
    )


def test_a_repeated_exchange_is_never_passed_over_in_silence():
    found = find(conversation(*PLAIN), conversation(*PLAIN[:2], *PLAIN[1:]))
    assert found.divergence_turn is None and "B went through the same exchange twice" in found.summary


def test_parallel_results_may_come_in_any_order_but_not_for_the_wrong_call():
    calls = call("x") | {
        "tool_calls": [call(id, "count", f'{{"shelf": "{id}"}}')["tool_calls"][0] for id in "xy"]
    }
    x, y = result("x", "one"), result("y", "two")
    a, reordered, swapped = (
        conversation([calls, *each]) for each in ([x, y], [y, x], [result("y", "one"), result("x", "two")])
    )
    assert (find(a, reordered).cause, find(a, swapped).cause) == (None, "tool_result")


def test_agents_are_aligned_each_with_its_own_however_they_interleave():
    def run(order, found):
        steps = {
            name: iter(contexts(*PLAIN[:2], exchange(3, found if name == "b" else None))) for name in "ab"
        }
        turns = [
            {"turn": at, "agent_name": name, "messages": next(steps[name])}
            for at, name in enumerate(order, 1)
        ]
        return tm.load({"turns": turns}, turns="snapshots")

    a, b = run("abababab", None), run("bbbbaaaa", "none")
    assert (where(find(a, b)), find(a, b).agent) == ((8, 4, "tool_result"), "b")
    assert tm.DivergenceFinder().find(a, b, agent="a").divergence_turn is None


@given(st.data())
def test_a_change_is_located_whatever_extra_steps_surround_it(data):
    at = data.draw(st.integers(0, 4))

    def noisy(exchanges):
        steps, numbers = [], []
        for messages in contexts(*exchanges):
            if data.draw(st.booleans()):
                steps.append([*messages[:2], said("user", f"An aside, {data.draw(st.uuids())}")])
            numbers.append(len(steps) + 1)
            steps += [messages] * data.draw(st.integers(1, 3))
        return steps, numbers

    plain = contexts(*PLAIN)
    steps, numbers = noisy([*PLAIN[:at], exchange(at + 1, "0"), *PLAIN[at + 1 :]])
    a, b = (session_of(*each, agent_name="main") for each in (plain, steps))
    assert where(find(a, b))[:2] == (at + 2, numbers[at + 1]) == where(find(b, a))[1::-1]
    assert find(a, session_of(*noisy(PLAIN)[0], agent_name="main")).divergence_turn is None
    for side, session in (("step_a", a), ("step_b", b)):
        listed = [step for each in find(a, b).aligned_steps if (step := getattr(each, side))]
        assert sorted(listed) == [turn.turn_number for turn in session.turns]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ('{"a": 1, "b": [{"c": 2, "d": 3}]}', '{"b":[{"d":3,"c":2}],\n"a":1}'),
        (
            'Found {"a": 1, "b": "{\\"x\\": 1, \\"y\\": 2}"} there',
            'Found {"b": "{\\"y\\":2,\\"x\\":1}", "a": 1} there',
        ),
        ("rows: [{'a': 1, 'b': 2}]", "rows: [{'b': 2, 'a': 1}]"),
        ('{"updated_at":"2024-05-13T10:15:01Z"}', '{"updated_at":"2024-05-13T10:15:07Z"}'),
        ("INFO 10:15:01 ok", "INFO 10:17:44 ok"),
        ("Current time: 2024-01-13 10:00:00 EST", "Current time: 2024-06-13 10:00:00 EDT"),
        ("wrote run_20260314_120001.log", "wrote run_20260315_094117.log"),
        ("**Current date:** May 13th, 2024", "**Current date:** May 14th, 2024"),
        ('{"timestamp_ms":1715595301000}', '{"timestamp_ms":1715595999000}'),
        ("{'a': 1, 'b': None}", "{'b': None, 'a': 1}"),
        ("Ran call_a1B2c3D4e5F6g7H8i9", "Ran call_z9Y8x7W6v5U4t3S2r1"),
        ('{"timestamp": 1767225600, "n": 1}', '{"timestamp": 1767225601, "n": 1}'),
        ("Current time: 2026-03-14 12:00", "Current time: 2026-03-14 13:00"),
        ("Today is Monday, March 2, 2026.", "Today is Friday, April 17, 2026."),
        ("[12:00:01] built\n[12:00:02] ok", "[17:31:45] built\n[17:31:47] ok"),
        ('{"seen": "2026-03-14T12:00:01.250Z"}', '{"seen": "2026-03-15T09:41:17.003Z"}'),
    ],
)
def test_noise_is_no_difference(a, b):
    found = find(with_text(a), with_text(b))
    assert (found.divergence_turn, found.first_literal_difference) == (None, None)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ('{"total": 0.12345678901234567891}', '{"total": 0.12345678901234567892}'),
        ('{"date": "2024-05-20"}', '{"date": "2024-06-21"}'),
        ('{"created_at": "2024-05-15T15:00:00"}', '{"created_at": "2024-05-14T15:00:00"}'),
        ('{"departure": "2024-05-15T15:00:00"}', '{"departure": "2024-06-16T16:30:00"}'),
        ('{"created_at": "2024-05-15T15:07:21"}', '{"created_at": "2024-04-28T15:07:21"}'),
        ('{"time": "2024-05-15T09:00:00"}', '{"time": "2024-05-15T14:30:00"}'),
        ("Payment received on 2024-05-20", "Payment received on 2024-05-21"),
        ("Free:\n09:00:00\n10:00:00", "Free:\n09:00:00\n11:00:00"),
        ('{"refund_request_id": "1001"}', '{"refund_request_id": "1002"}'),
        ("def call_external_service_v1():", "def call_external_service_v2():"),
        ('{"requested_at": "18:00"}', '{"requested_at": "19:00"}'),
        ("    return x", "return x"),
        ('{"phone": 1555010199}', '{"phone": 1555010188}'),
        ('{"items": [1, 2]}', '{"items": [2, 1]}'),
        ('{"n": 1}', '{"n": "1"}'),
        ("if x:\n  go()", "if x:\ngo()"),
        ("key [masked:0123456789ab]", "key [masked:ba9876543210]"),
    ],
)
def test_data_is_not_noise(a, b):
    assert where(find(with_text(a), with_text(b))) == (2, 2, "tool_result")


def test_times_on_the_hour_are_data_even_in_runs_that_began_on_the_hour():
    slots = [stamps_in(f"Free: {hour}:00:00")[0] for hour in (10, 11)]
    on_the_hour = RunClock(1_767_225_600, 1_767_225_605)
    assert on_the_hour.holds(slots[0]) and not is_run_time(*slots, (on_the_hour, on_the_hour))


def test_an_unlabelled_time_is_noise_if_each_run_was_going_on_at_its_own():
    def run(began, told):
        return session_of(
            [said("system", f"Be brief ({told:%Y-%m-%d %H:%M})."), TASK], timestamp=began.isoformat()
        )

    first, later = datetime(2026, 3, 14, 12, tzinfo=UTC), datetime(2026, 3, 15, 12, tzinfo=UTC)
    found = find(run(first, first + timedelta(hours=2)), run(later, later + timedelta(hours=2)))
    assert found.divergence_turn is None and found.notes[0].startswith(
        "Ignored as the time of the run: 2026-03-14 14:00"
    )
    assert find(run(first, first), run(first, later)).cause == "system_prompt"


def test_the_users_own_patterns_are_noise():
    a, b = with_text("3 passed in 0.52s"), with_text("3 passed in 0.61s")
    assert (find(a, b).divergence_turn, find(a, b, ignore=r"in [\d.]+s").divergence_turn) == (2, None)
    a, b = with_text('{"took":1.2,"n":1}'), with_text('{"n": 1, "took": 1.4}')
    assert find(a, b, ignore=r'"took": [\d.]+').divergence_turn is None
    with pytest.raises(tm.TimeMachineError, match="not a regular expression"):
        tm.DivergenceFinder(ignore=["("])


ASKED = "Hi! I'm looking to book a flight from Boston to Denver on May 20th."


@pytest.mark.usefixtures("embeddings")
@pytest.mark.parametrize(
    ("other", "is_material"),
    [
        ("Hello, I would like to book a flight from Boston to Denver on May 20, please.", False),
        ("Hi, I was hoping to get a flight booked from Boston to Denver for May 20th.", False),
        (ASKED.replace("20th", "21st"), True),
        (ASKED.replace("book", "cancel"), True),
        (ASKED.replace("I'm", "I'm not"), True),
        (f"{ASKED} I need a window seat.", True),
        ("Hello, I want to book a flight from Denver to Boston on May 20th.", True),
        ("Could you reserve me a one-way business flight from Boston to Denver for May 20th?", True),
    ],
)
def test_rewording_is_a_literal_difference_and_an_edit_is_a_material_one(other, is_material):
    found = find(with_text(ASKED, "user"), with_text(other, "user"))
    assert (found.divergence_turn, found.first_literal_difference.step_a) == (2 if is_material else None, 2)


@pytest.mark.usefixtures("embeddings")
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("<output>\nif x:\n  return None\n</output>", "<output>\nif x:\n  return none\n</output>"),
        ("if x:\n  go()", "if x:\ngo()"),
        ("Run git branch -d x", "Run git branch -D x"),
        ("Run rm *.log", "Run rm .log"),
        ("Move $500 from savings to checking", "Move $500 to savings from checking"),
    ],
)
def test_code_and_directions_are_never_reworded(a, b):
    assert find(with_text(a, "user"), with_text(b, "user")).cause == "user_input"


def test_a_retry_is_one_whatever_the_time_in_its_prompt():
    def timed(steps):
        stamped = (
            [said("system", f"Current time: 2026-03-14T12:00:{at:02}"), *each[1:]]
            for at, each in enumerate(steps)
        )
        return session_of(*stamped)

    plain = contexts(*PLAIN)
    found = find(
        timed([*plain[:3], *plain[2:]]), timed(contexts(*PLAIN[:2], exchange(3, "none"), *PLAIN[3:]))
    )
    assert where(found) == (5, 4, "tool_result")


@pytest.mark.parametrize("at", range(1, 5))
def test_a_change_that_makes_an_agent_look_like_another_is_still_found(at):
    plain, pirate = contexts(*PLAIN), said("system", "Speak as a pirate would.")
    for_one_step = [[pirate, *each[1:]] if n == at else each for n, each in enumerate(plain)]
    afresh = [*plain[:at], *([pirate, said("user", "Go on."), *each[2 + 2 * at :]] for each in plain[at:])]
    a = whole_session(record_requests(plain))
    for changed in (for_one_step, afresh):
        b = whole_session(record_requests(changed))
        assert where(find(a, b))[:2] == where(find(b, a))[:2] == (at + 1, at + 1)


def test_the_summary_quotes_the_part_that_differs_and_names_a_failure(provider, chat):
    def calling(shelf):
        return conversation([call("c", "note", json.dumps({"a": "word " * 50, "shelf": shelf})), result("c")])

    assert '"shelf": 1}) at step 1 and B calls note(…' in find(calling(1), calling(2)).summary
    good = whole_session(recorded(chat)[0])
    provider.queue(failure(400, "too long"))
    with tm.record() as bad, pytest.raises(Exception, match="too long"):
        chat()
    assert "B ended with an error at step 1: HTTP 400: too long." in find(good, whole_session(bad)).summary


def test_the_command_shows_both_contexts_with_the_changed_words_marked():
    def run(name, items):
        return record_requests(
            contexts(*PLAIN[:3], exchange(4, f"\x1b[2J{items} items on the shelf")), name=name
        )

    run("good", 28), run("bad", 23)
    shown = timemachine("diverge", "-a", "good", "-b", "bad").stdout
    (row,) = (line for line in shown.splitlines() if " ≠ " in line)
    assert "[-2J28-]" in row.partition("≠")[0] and "{+2J23+}" in row.partition("≠")[2] and "\x1b" not in shown
    assert re.search("1 ████[▁-▇] 5", shown) and "messages that agree; --full shows them" in shown
    assert "that agree" not in timemachine("diverge", "-a", "good", "-b", "bad", "--full").stdout
    found = as_json("diverge", "--session-a", "good", "--session-b", "bad")
    assert (found["divergence_turn"], found["cause"], len(found["similarity_scores"])) == (
        5,
        "tool_result",
        5,
    )
    assert [len(found["message_diff"][name]) for name in ("added_in_a", "added_in_b", "modified")] == [
        1,
        1,
        1,
    ]
    missing = timemachine("diverge", "-a", "good", "-b", "nothing")
    assert (missing.returncode, missing.stderr.count("\n")) == (2, 1)


@pytest.mark.usefixtures("embeddings")
def test_the_baseline_misses_one_digit_and_sees_another_conversation():
    a = conversation(*PLAIN)
    assert (
        find(
            a, conversation(*PLAIN[:4], exchange(5, '{"shelf": 5, "items": 36}')), method="cosine"
        ).divergence_turn
        is None
    )
    found = find(a, session_of([PROMPT, TASK], [said("user", "Write a poem about rain.")]), method="cosine")
    assert (found.divergence_turn, found.similarity_scores[0], found.message_diff.added_in_b) == (
        2,
        1,
        ["Write a poem about rain."],
    )
