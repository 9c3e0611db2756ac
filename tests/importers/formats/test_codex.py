import pytest

import context_time_machine as tm
from tests.support.logs import codex_counts as counts
from tests.support.logs import codex_line as line
from tests.support.logs import codex_says as says
from tests.support.logs import contexts_of, texts, write_lines

HEADER = [
    line("session_meta", id="t1", base_instructions={"text": "rules"}),
    line("turn_context", model="gpt-5"),
]
FIRST = [says("user", "q0"), line("event_msg", type="user_message"), says("assistant", "a0"), counts(500)]


def asks(id):
    return line("response_item", type="function_call", call_id=id, name="run", arguments="{}")


def gives(id):
    return line("response_item", type="function_call_output", call_id=id, output=id)


@pytest.mark.parametrize(
    "lines",
    [
        [
            asks("c1"),
            asks("c2"),
            counts(500),
            gives("c1"),
            gives("c2"),
            counts(500),
            says("assistant", "a"),
            counts(600),
        ],
        [asks("c1"), gives("c1"), asks("c2"), gives("c2"), counts(500), says("assistant", "a"), counts(600)],
        [counts(500), asks("c1"), asks("c2"), gives("c1"), gives("c2"), counts(600), says("assistant", "a")],
    ],
)
def test_each_reply_gets_its_own_counts_wherever_they_were_logged(lines):
    session = tm.load([*HEADER, says("user", "q"), line("event_msg", type="token_count", info=None), *lines])
    assert [(texts(turn.reply), turn.total_tokens) for turn in session.turns] == [
        (["run({})\nrun({})"], 500),
        (["a"], 600),
    ]
    context = tm.ContextReconstructor().reconstruct(session, 2)
    assert (context.model_limit, context.limit_source, context.warnings) == (200_000, "logged", [])


def test_a_compaction_replaces_the_history():
    kept = [says("user", "short")["payload"], {"type": "compaction", "encrypted_content": "xyz"}]
    session = tm.load(
        [*HEADER, *FIRST, line("compacted", message="", replacement_history=kept), says("assistant", "a1")]
    )
    assert contexts_of(session)[1] == ["rules", "short", "[compaction] (encrypted)"]
    assert tm.TokenAnalyzer().analyze_session(session).compaction_turns == [2]
    changes = tm.diff(session, 1, 2)
    assert (changes.removed, [each.message.content for each in changes.unknown]) == ([], ["q0"])


def test_a_rollback_takes_turns_back():
    second = [
        says("user", "q1"),
        line("event_msg", type="user_message"),
        says("assistant", "a1"),
        counts(600),
    ]
    again = [
        line("event_msg", type="thread_rolled_back", num_turns=1),
        says("user", "q2"),
        says("assistant", "a2"),
    ]
    assert contexts_of(tm.load([*HEADER, *FIRST, *second, *again]))[2] == ["rules", "q0", "a0", "q2"]


def test_a_forked_sub_agent_does_not_repeat_its_parents_steps():
    spawn = {"subagent": {"thread_spawn": {"parent_thread_id": "t1", "agent_nickname": "Scout"}}}
    own = [says("user", "task", at="2026-03-15T00:00:01Z"), says("assistant", "done"), counts(700)]
    write_lines(
        "2026/03/15/child.jsonl",
        [line("session_meta", id="t2", forked_from_id="t1", source=spawn), *HEADER, *FIRST, *own],
    )
    spawned = [line("event_msg", type="collab_agent_spawn_end", new_thread_id=id) for id in ("t2", "t3")]
    session = tm.load(write_lines("2026/03/14/parent.jsonl", [*HEADER, *FIRST, *spawned]))
    assert [(turn.agent_name, texts(turn.messages)[-1]) for turn in session.turns] == [
        ("main", "q0"),
        ("Scout", "task"),
    ]
    assert texts(session.turn(2).messages) == ["q0", "a0", "task"]
    assert "for the sub-agents t3" in session.notes[1]
    both = tm.SessionLoader().store("2026/03/15/child.jsonl", "./2026/03/14/parent.jsonl")
    assert [(each.name, each.steps) for each in both] == [("q0", 2)]
