import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_time_machine as tm
from context_time_machine.analysis.changes.words import diff_words
from tests.support.records import record_requests, said, whole_session

SYSTEM = said("system", "You work the refund desk.")
RULE = said("user", "Refunds over $500 need approval from a manager.")


def session_of(*requests, api="chat"):
    return whole_session(record_requests(requests, api))


def listed(entries):
    return [(entry.message.content, entry.step) for entry in entries]


def ticket(number):
    return [said("user", f"Please look at ticket number {number}"), said("assistant", "ok")]


def test_a_sliding_window_gives_the_step_at_which_each_message_came_and_left():
    history = [RULE, *(message for number in range(9) for message in ticket(number))]
    session = session_of(*([SYSTEM, *history[: 2 * step][-4:]] for step in range(1, 9)))
    changes = tm.diff(session, 1, 8)
    assert listed(changes.removed) == [(RULE["content"], 3), ("Please look at ticket number 0", 3)]
    assert listed(changes.added) == [
        ("ok", 7),
        ("Please look at ticket number 6", 7),
        ("ok", 8),
        ("Please look at ticket number 7", 8),
    ]
    assert (changes.changed, changes.unchanged, changes.system_changed) == ([], 1, False)
    backwards = tm.diff(session, 8, 1)
    assert (backwards.added, backwards.removed) == (changes.removed, changes.added)


def test_an_edit_is_shown_word_by_word_with_its_step():
    edited = said("user", RULE["content"].replace("500", "900"))
    session = session_of(
        [SYSTEM, RULE], [SYSTEM, edited, *ticket(1)], [SYSTEM, edited, *ticket(1), *ticket(2)]
    )
    (change,) = tm.diff(session, 1, 3).changed
    assert [tuple(piece) for piece in change.words if piece.change != "same"] == [
        ("removed", "500"),
        ("added", "900"),
    ]
    assert (change.step, change.position) == (2, 1)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (said("tool", "rows " * 500, tool_call_id="a"), said("tool", "(cleared)", tool_call_id="a")),
        (
            said("user", "The report begins here. " + "More. " * 500),
            said("user", "The report begins here. [cut]"),
        ),
        (said("system", "Be brief."), said("system", "Focus only on security")),
    ],
)
def test_a_rewritten_message_is_changed_not_replaced(before, after):
    changes = tm.diff(session_of([before, RULE], [after, RULE]), 1, 2)
    assert (len(changes.changed), changes.added, changes.removed) == (1, [], [])
    assert changes.system_changed == (after["role"] == "system")


def test_results_of_different_calls_are_never_one_edited_message():
    old, new = (said("tool", "the same words", tool_call_id=name) for name in "ab")
    changes = tm.diff(session_of([RULE, old], [RULE, new]), 1, 2)
    assert (len(changes.added), len(changes.removed), changes.changed) == (1, 1, [])


def test_a_moved_message_is_neither_lost_nor_new():
    changes = tm.diff(session_of([SYSTEM, RULE, *ticket(1)], [SYSTEM, *ticket(1), RULE]), 1, 2)
    assert [(each.position_before, each.position) for each in changes.moved] == [(1, 3)]
    assert changes.added == changes.removed == []


def test_a_moving_cache_marker_is_no_change():
    marked = said("user", [{"type": "text", "text": RULE["content"], "cache_control": {"type": "ephemeral"}}])
    changes = tm.diff(session_of([marked], [RULE, *ticket(1)], api="anthropic"), 1, 2)
    assert (changes.unchanged, changes.changed, changes.removed) == (1, [], [])


def test_tools_and_parameters_are_compared():
    def request(tools, **parameters):
        definitions = [
            {"type": "function", "function": {"name": name, "description": text}} for name, text in tools
        ]
        return {"model": "gpt-4o", "messages": [RULE], "tools": definitions, **parameters}

    first = request([("a", "old"), ("b", ""), ("c", "")], temperature=1, seed=1)
    later = request([("b", ""), ("a", "new"), ("d", "")], temperature=True, top_p=0.5)
    changes = tm.diff(session_of(first, first, later, later), 1, 4)
    assert [(each.name, each.change, each.step) for each in changes.tools + changes.parameters] == [
        ("a", "changed", 3),
        ("c", "removed", 3),
        ("d", "added", 3),
        ("temperature", "changed", 3),
        ("seed", "removed", 3),
        ("top_p", "added", 3),
    ]
    assert changes.tools_reordered


def test_a_side_call_is_not_where_messages_left():
    before, after = [SYSTEM, RULE, *ticket(1)], [SYSTEM, said("user", "Summary: one ticket is done.")]
    summariser = [said("system", "Summarise."), *before[1:]]
    title = [said("user", "Give this a title")]
    session = session_of(before[:2], title, before, summariser, after, [*after, *ticket(2)])
    assert [turn.agent_name for turn in session.turns] == ["main", "side-1", "main", "side-2", "main", "main"]
    assert listed(tm.diff(session, 1, 6).removed) == [(RULE["content"], 5)]


def test_interleaved_conversations_under_one_prompt_are_told_apart():
    one, two = [SYSTEM, said("user", "First job")], [SYSTEM, said("user", "Second job")]
    session = session_of(one, two, one + ticket(1), two + ticket(2), one + ticket(1) + ticket(3))
    assert [turn.agent_name for turn in session.turns] == ["main", "side-1", "main", "side-1", "main"]


def test_history_that_the_record_lacks_is_unknown_not_removed():
    linked = {"model": "m", "input": "And then?", "previous_response_id": "resp_from_another_run"}
    changes = tm.diff(session_of({"model": "m", "input": [RULE]}, linked, api="responses"), 1, 2)
    assert (changes.removed, listed(changes.unknown)) == ([], [(RULE["content"], 2)])


@pytest.mark.parametrize("seed", range(20))
def test_every_message_of_both_contexts_is_accounted_for_once(seed):
    rng = random.Random(seed)
    pool = [RULE, SYSTEM, *(message for number in range(6) for message in ticket(number))]
    session = session_of(*(rng.choices(pool, k=rng.randrange(9)) for _ in range(5)))
    a, b = rng.choices(range(1, 6), k=2)
    changes = tm.diff(session, a, b)
    kept = changes.changed + changes.moved
    old = [each.position for each in changes.removed] + [each.position_before for each in kept]
    new = [each.position for each in changes.added + kept]
    for positions, step in ((old, a), (new, b)):
        assert len(set(positions)) == len(positions) == len(session.turn(step).messages) - changes.unchanged


@given(st.text("ab 語\n.", max_size=30), st.text("ab 語\n.", max_size=30))
def test_a_word_diff_holds_both_texts(before, after):
    words = diff_words(before, after)
    assert "".join(piece.text for piece in words if piece.change != "added") == before
    assert "".join(piece.text for piece in words if piece.change != "removed") == after


def test_a_short_message_that_recurs_does_not_hide_the_loss_of_the_first():
    questions = ("Delete the staging database?", "What is your name?", "Shall I email the customer?")
    history = [
        m
        for q, a in zip(questions, ("yes", "Ana", "yes"), strict=True)
        for m in (said("assistant", q), said("user", a))
    ]
    changes = tm.diff(session_of(*([SYSTEM, *history[:end][-3:]] for end in (2, 3, 4, 5, 6))), 1, 5)
    assert ("yes", 4) in listed(changes.removed) and ("yes", 5) in listed(changes.added)


def test_a_message_that_left_and_came_back_is_unchanged():
    changes = tm.diff(session_of([SYSTEM, RULE], [SYSTEM, *ticket(1)], [SYSTEM, RULE, *ticket(1)]), 1, 3)
    assert (changes.removed, changes.unchanged) == ([], 2)


def test_guardrails_and_a_title_call_are_not_the_main_agent():
    history, requests = [], []
    for number in range(3):
        history.append(said("user", f"Question {number}"))
        requests += [
            [said("system", "Is this safe?"), history[-1]],
            [said("system", f"It is 12:0{number}."), *history],
        ]
        history.append(said("assistant", f"Answer {number}"))
        requests.append([said("system", "Is this safe?"), history[-1]])
    session = session_of(*requests, [said("system", "Give this a title."), history[0]])
    assert [turn.turn_number for turn in session.turns if turn.agent_name == "main"] == [2, 5, 8]


def test_a_summariser_is_a_side_call_where_nothing_has_a_system_prompt():
    summary = [said("user", "Summary: one ticket is done.")]
    session = session_of(
        [RULE], [RULE, *ticket(1)], [said("user", "Summarise: ...")], summary, summary + ticket(2)
    )
    assert [turn.agent_name for turn in session.turns] == ["main", "main", "side-1", "main", "main"]


def test_the_token_delta_says_when_it_mixes_sources():
    run = record_requests([[RULE], [RULE, RULE]], responses=[{"error": {"message": "too long"}}])
    changes = tm.diff(whole_session(run), 1, 2)
    assert (changes.token_source_before, changes.token_source_after) == ("estimated", "reported")
