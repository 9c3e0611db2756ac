"""What changes a Codex context or its cost: compactions, other agents, failures, reviews and cut outputs."""

import json
import random

import pytest

import context_time_machine as tm
from context_time_machine.importers.formats.codex.items import OutputLimit, within
from tests.importers.formats.test_codex import FIRST, HEADER, asks, gives
from tests.support.logs import codex_counts as counts
from tests.support.logs import codex_line as line
from tests.support.logs import codex_says as says
from tests.support.logs import contexts_of, shell, texts


def event(kind, **payload):
    return line("event_msg", type=kind, **payload)


def record(tokens):
    return line("token_usage_record", usage={"input_tokens": tokens, "output_tokens": 5})


COMPACTED = line(
    "compacted",
    replacement_history=[says("user", "q0")["payload"], {"type": "compaction", "encrypted_content": "x"}],
)
SUMMARY = "[compaction] (encrypted)"


def test_the_reply_after_a_compaction_is_a_message_of_its_own():
    later = [says("assistant", "a1"), counts(200), says("user", "q2"), says("assistant", "a2"), counts(210)]
    session = tm.load([*HEADER, *FIRST, COMPACTED, *later])
    assert contexts_of(session)[2] == ["rules", "q0", SUMMARY, "a1", "q2"]
    assert tm.diff(session, 2, 3).changed == []


def test_the_call_that_compacts_is_a_step_and_no_call_counts_twice():
    first = [event("task_started"), says("user", "q0"), asks("c1"), record(500), gives("c1"), counts(500)]
    session = tm.load(
        [*HEADER, *first, record(520), COMPACTED, says("assistant", "a1"), record(90), counts(90)]
    )
    assert [(turn.total_tokens, texts(turn.reply)) for turn in session.turns] == [
        (500, ["run({})"]),
        (520, [SUMMARY]),
        (90, ["a1"]),
    ]


def test_an_empty_reply_does_not_shift_the_counts_of_later_ones():
    turns = [event("task_started"), *FIRST, event("task_started"), says("user", "q1"), counts(600)]
    session = tm.load([*HEADER, *turns, says("user", "q2"), says("assistant", "a2"), counts(700)])
    assert [turn.total_tokens for turn in session.turns] == [500, 600, 700]


SENT = {"author": "/root/scout", "recipient": "/root", "content": "port 8443", "trigger_turn": False}


@pytest.mark.parametrize(
    "message",
    [
        line("response_item", type="agent_message", content=[{"type": "input_text", "text": "port 8443"}]),
        line("inter_agent_communication", **SENT),
        says("assistant", json.dumps(SENT)),
    ],
)
def test_a_sub_agents_message_is_input(message):
    session = tm.load([*HEADER, *FIRST, message, says("assistant", "a1"), counts(600)])
    last = session.turn(2).messages[-1]
    assert (last.role, texts(session.turn(2).reply)) == ("user", ["a1"])
    assert "port 8443" in last.content


def test_a_turn_that_ends_in_an_error_fails_the_run_until_a_reply_comes():
    failed = [says("user", "q1"), event("task_complete", error={"message": "No room"})]
    session = tm.load([*HEADER, *FIRST, *failed])
    assert (session.status, session.turn_count) == ("failed", 1)
    assert "No room" in shell(session, "info")
    assert tm.load([*HEADER, *failed, *FIRST]).status == "completed"
    only = tm.load([*HEADER, *failed])
    assert (only.status, contexts_of(only)) == ("failed", [["rules", "q1"]])


def test_a_call_that_was_cut_off_is_answered_as_codex_answers_it():
    aborted = [says("user", "q0"), asks("c1"), event("turn_aborted", reason="interrupted")]
    session = tm.load([*HEADER, *aborted, says("user", "q1"), says("assistant", "a1")])
    assert contexts_of(session)[1] == ["rules", "q0", "run({})", "aborted", "q1"]
    assert "The turn was aborted: interrupted" in shell(session, "search interrupted")


def test_a_rollback_takes_a_turns_context_with_it():
    opening = [event("task_started"), says("user", "<environment_context>new</environment_context>")]
    second = [
        *opening,
        says("user", "<my_notes> q1"),
        says("user", "<skill>x</skill>"),
        says("assistant", "a1"),
    ]
    again = [event("thread_rolled_back", num_turns=1), says("user", "q2"), says("assistant", "a2")]
    assert contexts_of(tm.load([*HEADER, *FIRST, *second, *again]))[2] == ["rules", "q0", "a0", "q2"]


def exchange(number):
    return [event("task_started"), says("user", f"q{number}"), says("assistant", f"a{number}")]


def undo(turns):
    return event("thread_rolled_back", num_turns=turns)


REVIEW = [event("task_started"), says("user", "<user_action>review"), says("assistant", "one bug")]


@pytest.mark.parametrize(
    ("between", "kept", "is_unknown"),
    [
        ([COMPACTED, *exchange(1), *exchange(2), undo(1)], ["q0", SUMMARY, "q1", "a1"], False),
        (
            [COMPACTED, *REVIEW, *exchange(1), undo(1)],
            ["q0", SUMMARY, "<user_action>review", "one bug"],
            False,
        ),
        ([*REVIEW, undo(1)], ["q0", "a0"], False),
        ([*exchange(1), COMPACTED, *exchange(2), undo(2)], [], True),
        ([*exchange(1), *exchange(2), COMPACTED, undo(1), undo(1)], [], True),
        ([event("task_started"), COMPACTED, *exchange(1)[1:], undo(1)], [], True),
        ([COMPACTED, *exchange(1), *REVIEW, undo(1)], ["q1", "a1"], True),
        ([COMPACTED, *exchange(1), *exchange(2), *REVIEW, undo(1), undo(1)], ["q1", "a1"], True),
        ([*exchange(1), COMPACTED, undo(1), *exchange(2), COMPACTED], ["q0", SUMMARY], False),
    ],
)
def test_a_rollback_shows_no_history_that_codex_may_have_dropped(between, kept, is_unknown):
    last = tm.load([*HEADER, *FIRST, *between, *exchange(9)]).turns[-1]
    assert (texts(last.messages), last.has_unknown_history) == (["rules", *kept, "q9"], is_unknown)


def test_a_reviews_findings_are_history_and_no_call():
    review = [event("entered_review_mode"), says("user", "<user_action>review"), says("assistant", "one bug")]
    session = tm.load(
        [*HEADER, *FIRST, *review, says("user", "fix"), says("assistant", "fixed"), counts(600)]
    )
    assert [turn.total_tokens for turn in session.turns] == [500, 600]
    assert contexts_of(session)[1][-2:] == ["one bug", "fix"]
    assert "No file was found for 1 of the reviews" in session.notes[0]


@pytest.mark.parametrize(
    ("policy", "metadata", "sent"),
    [
        (None, {"fallback_token_limit_override": 2}, "0123…23 tokens truncated…6789"),
        ({"mode": "bytes", "limit": 5}, None, "012…94 chars truncated…789"),
        (None, None, "0123456789" * 10),
    ],
)
def test_a_long_output_is_cut_as_codex_cut_it(policy, metadata, sent):
    output = line("response_item", type="function_call_output", call_id="c1", output="0123456789" * 10)
    rows = [line("turn_context", truncation_policy=policy), asks("c1"), output | {"metadata": metadata}]
    assert contexts_of(tm.load([*HEADER, *rows, says("assistant", "a")]))[1][-1] == sent


def test_an_output_keeps_whole_characters_from_both_ends_within_its_limit():
    rng = random.Random(0)
    for _ in range(300):
        output, tokens = "".join(rng.choices("aé語🙂", k=rng.randrange(40))), rng.randrange(1, 20)
        sent = within({"type": "function_call_output", "output": output}, OutputLimit(tokens))["output"]
        if len(output.encode()) <= 4 * tokens:
            assert sent == output
        else:
            start, _, end = sent.split("…")
            assert (output[: len(start)], output[len(output) - len(end) :]) == (start, end)
            assert 4 * tokens - 6 <= len((start + end).encode()) <= 4 * tokens


def test_instructions_that_are_an_item_are_not_given_twice():
    assert contexts_of(tm.load([*HEADER, says("developer", "rules"), *FIRST])) == [["rules", "q0"]]


def test_the_service_tier_decides_the_price():
    def cost(tier):
        settings = event("thread_settings_applied", thread_settings={"service_tier": tier})
        return tm.TokenAnalyzer().analyze_session(tm.load([*HEADER, settings, *FIRST])).total_cost

    assert cost("priority") == pytest.approx(2 * cost("default"))


def test_what_is_not_understood_is_shown_or_marked():
    item = line("response_item", type="novel_item", words="use tabs")
    unknown = line("novel_line", words="never deploy")
    later = [says("assistant", "a1"), counts(600), unknown, says("user", "q2"), says("assistant", "a2")]
    session = tm.load([*HEADER, *FIRST, item, *later])
    assert "use tabs" in contexts_of(session)[1][-1]
    assert [turn.has_unknown_history for turn in session.turns] == [False, False, True]
    assert all(kind in " ".join(session.notes) for kind in ("novel_item", "novel_line"))
    assert "never deploy" in shell(session, "search deploy")
