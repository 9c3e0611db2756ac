"""Claude Code sessions that share lines, their sub-agents' files, and their names."""

import gzip
import itertools
from pathlib import Path

import pytest

import context_time_machine as tm
from tests.importers.formats.test_claude_code import gives, text, uses
from tests.importers.formats.test_claude_code_contexts import compaction, exchange
from tests.support.logs import claude_line as line
from tests.support.logs import contexts_of, texts, write_lines


def at(minute, rows):
    return [row | {"timestamp": f"2026-03-14T12:{minute:02}:00Z"} for row in rows]


def saved(session, rows, folder="."):
    return write_lines(f"{folder}/{session}.jsonl", [row | {"sessionId": session} for row in rows])


def replies_in(*paths):
    return [[texts(turn.reply)[0] for turn in tm.load(path).turns if turn.reply] for path in paths]


SHARED = [*at(1, exchange(1, None)), *at(2, exchange(2, "a1"))]
OWN = at(5, exchange(3, "a2"))


@pytest.mark.parametrize("names", list(itertools.permutations("abc")))
def test_copied_replies_are_steps_of_one_session_alone(names):
    files = [SHARED, [*SHARED, *OWN], [*SHARED, *OWN, *at(6, exchange(4, "a3"))]]
    paths = [saved(name, rows) for name, rows in zip(names, files, strict=True)]
    assert replies_in(*paths) == [["a1", "a2"], ["a3"], ["a4"]]
    fork = tm.load(paths[1])
    assert (fork.name, contexts_of(fork)) == ("q3", [["q1", "a1", "q2", "a2", "q3"]])
    assert f"It continues from {names[0]}." in fork.notes[0]


@pytest.mark.parametrize(
    "copy",
    [
        [row | {"forkedFrom": {"sessionId": "old"}} for row in SHARED],
        [*at(5, [{"type": "queue-operation", "operation": "enqueue"}]), *SHARED],
    ],
)
def test_a_copy_that_shows_itself_needs_no_original(copy):
    assert replies_in(saved("fork", [*copy, *OWN])) == [["a3"]]


def test_a_copy_that_begins_at_a_compaction_is_found():
    boundary = at(3, compaction("summary", ["a2"]))
    original = saved("original", [*SHARED, *boundary, *at(4, exchange(3, "summary"))])
    kept = SHARED[-1] | {"parentUuid": "summary"}
    fork = saved("fork", [*boundary, kept, *at(4, exchange(3, "a2")), *at(5, exchange(4, "a3"))])
    assert replies_in(original, fork) == [["a1", "a2", "a3"], ["a4"]]
    assert contexts_of(tm.load(fork)) == [["summary", "a2", "q3", "a3", "q4"]]


def test_a_resumed_session_whose_copy_keeps_the_old_id_is_a_run_of_its_own():
    first = write_lines("s1.jsonl", SHARED)
    resumed = write_lines("s2.jsonl", [*SHARED, *(row | {"sessionId": "s2"} for row in OWN)])
    assert [row.steps for row in tm.SessionLoader().store(first, resumed)] == [2, 1]


def test_a_backup_and_a_session_that_only_shares_ids_take_nothing_away():
    write_lines("backup.jsonl", SHARED)
    saved("earlier", at(0, [line("u1", None, "user", "else"), line("a1", "u1", "assistant", text("other"))]))
    assert replies_in(write_lines("s1.jsonl", [*SHARED, *OWN])) == [["a1", "a2", "a3"]]


def test_a_forked_sub_agent_has_its_parents_history_and_a_missing_one_is_named():
    call = uses("c1", prompt="look", subagent_type="fork")
    main = [
        *exchange(1, None),
        line("u2", "a1", "user", "q2"),
        line("a2", "u2", "assistant", call),
        line("r", "a2", "user", gives("c1"), toolUseResult={"agentId": "f"}),
    ]
    own = {"isSidechain": True, "agentId": "f"}
    fork = [
        {"type": "fork-context-ref", "agentId": "f", "parentLastUuid": "u2"},
        line("copy", None, "assistant", call, reply="a2", **own),
        line("task", "copy", "user", gives("c1"), **own),
        line("found", "task", "assistant", text("found"), **own),
    ]
    path = write_lines("s1.jsonl", main)
    assert "No file was found for the sub-agents f." in tm.load(path).notes[0]

    alone = write_lines("s1/subagents/agent-f.jsonl", fork)
    assert [turn.has_unknown_history for turn in tm.load(alone).turns] == [True]
    Path(f"{alone}.gz").write_bytes(gzip.compress(alone.read_bytes()))
    for _ in ("with its compressed copy", "compressed alone"):
        session = tm.load(path)
        assert [turn.agent_name for turn in session.turns] == ["main", "main", "fork-1"]
        assert contexts_of(session)[2][:3] == ["q1", "a1", "q2"]
        alone.unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("more", "name"),
    [
        ([], "Fix the login"),
        ([{"type": "summary", "summary": "Another session", "leafUuid": "elsewhere"}], "Fix the login"),
        ([{"type": "summary", "summary": "Login fixed", "leafUuid": "a1"}], "Login fixed"),
        ([{"type": "custom-title", "customTitle": "Mine"}, {"type": "ai-title", "aiTitle": "Its"}], "Mine"),
    ],
)
def test_a_run_is_named_by_its_title_or_by_what_was_typed(more, name):
    rows = [
        line("c1", None, "user", "Expanded instructions", isMeta=True),
        line("c2", "c1", "user", "<command-name>/model</command-name><command-args>opus</command-args>"),
        line("u1", "c2", "user", [*text("<ide_opened_file>a.py</ide_opened_file>"), *text("Fix the\nlogin")]),
        line("a1", "u1", "assistant", text("ok")),
    ]
    assert tm.load([*rows, *more]).name == name
