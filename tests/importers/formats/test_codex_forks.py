"""Codex rollouts that share history, their sub-agents' files, and their names."""

import gzip
import json
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.importers.input.compression import zstd
from tests.importers.formats.test_codex_contexts import COMPACTED, event
from tests.support.logs import codex_counts as counts
from tests.support.logs import codex_line as line
from tests.support.logs import codex_says as says
from tests.support.logs import contexts_of, write_lines


def uuid(number):
    return f"0199{number:04}-0000-7000-8000-000000000000"


ROOT, FORK, REVERT, CHILD = map(uuid, (10, 20, 30, 40))


def turn(number, **context):
    asked = [line("turn_context", model="gpt-5", **context), says("user", f"q{number}")]
    return [*asked, says("assistant", f"a{number}"), counts(100 * number)]


def on(day, rows):
    return [row | {"timestamp": f"2026-03-{day:02}T12:00:00Z"} for row in rows]


def rollout(day, id, rows, base=None, revert=None, **about):
    if base:
        about["history_base"] = {"thread_id": base[0], "end_ordinal_exclusive": base[1]}
    rows = on(day, [line("session_meta", id=id, **about), *rows])
    name = f"sessions/2026/03/{day:02}/rollout-2026-03-{day:02}T12-00-00-{id}{f'_{revert}' if revert else ''}"
    numbered = [row | {"ordinal": number} for number, row in enumerate(rows, base[1] if base else 0)]
    return write_lines(f"{name}.jsonl", numbered)


def compressed(path, suffix):
    packed = Path(f"{path}{suffix}")
    packed.write_bytes({".gz": gzip, ".zst": zstd}[suffix].compress(path.read_bytes()))
    path.unlink()
    return packed


def sizes(path):
    return [turn.total_tokens for turn in tm.load(path).turns]


def spawned_by(parent):
    return {"subagent": {"thread_spawn": {"parent_thread_id": parent, "agent_nickname": "Scout"}}}


def test_a_fork_of_a_revert_has_the_history_of_each_base_and_only_its_own_steps():
    root = rollout(1, ROOT, [*turn(1), *turn(2)])
    revert = rollout(9, ROOT, [*turn(3), *turn(4)], base=(ROOT, 5), revert=REVERT)
    fork = rollout(20, FORK, turn(5), base=(REVERT, 10), forked_from_id=ROOT)
    Path("archived_sessions").mkdir()
    root = compressed(root.rename(Path("archived_sessions", root.name)), ".zst")
    assert contexts_of(tm.load(fork)) == [["q1", "a1", "q3", "a3", "q5"]]
    assert not tm.load(fork).turn(1).has_unknown_history
    stored = tm.SessionLoader().store(root, revert, fork)
    assert [(row.name, row.steps) for row in stored] == [("q1", 2), ("q3", 2), ("q5", 1)]


@pytest.mark.parametrize("base_rows", [None, turn(1)[:2]])
def test_a_base_that_is_missing_or_short_is_said_until_a_compaction_replaces_it(base_rows):
    if base_rows:
        rollout(1, ROOT, base_rows)
    session = tm.load(rollout(2, FORK, [*turn(2), COMPACTED, *turn(3)], base=(ROOT, 5)))
    assert [turn.context.log.lacks_history for turn in session.turns] == [True, False]
    assert session.turn(1).has_unknown_history
    assert f"the rollout {ROOT}, which is missing" in session.notes[0]


def test_rollouts_that_are_each_others_base_still_load():
    rollout(1, ROOT, turn(1), base=(FORK, 5))
    assert tm.load(rollout(2, FORK, turn(2), base=(ROOT, 5))).turn(1).has_unknown_history


PARENTS = [line("session_meta", id=ROOT), *turn(1, turn_id=uuid(11))]


@pytest.mark.parametrize(
    ("own", "about"),
    [
        (turn(2, turn_id=uuid(21)), {}),
        ([event("thread_settings_applied", thread_id=FORK), *turn(2)], {}),
        (turn(2), {"subagent_history_start_ordinal": 6}),
    ],
)
def test_a_marked_copy_needs_no_parent(own, about):
    session = tm.load(rollout(2, FORK, [*PARENTS, *own], forked_from_id=ROOT, **about))
    assert contexts_of(session) == [["q1", "a1", "q2"]]
    assert session.turn(1).total_tokens == 200


def test_an_unmarked_copy_is_known_by_its_parent_or_by_its_times():
    header = line("session_meta", id="fork", forked_from_id=ROOT)
    at_once = write_lines("a/fork.jsonl", on(2, [header, *PARENTS, *turn(2)]))
    # The parent asks the same again later, which the fork cannot have copied.
    write_lines("a/parent.jsonl", [*on(1, PARENTS), *on(3, turn(2))])
    alone = write_lines("b/fork.jsonl", [*on(2, [header, *PARENTS]), *on(3, turn(2))])
    assert sizes(at_once) == sizes(alone) == [200]


@pytest.mark.parametrize("suffix", [".gz", ".zst"])
def test_a_compressed_sub_agent_is_found_weeks_later(suffix):
    for day in (2, 3, 4):
        rollout(day, uuid(day), turn(9))
    compressed(rollout(25, CHILD, turn(2), source=spawned_by(ROOT)), suffix)
    root = rollout(1, ROOT, turn(1))
    root.write_text(root.read_text() + json.dumps(on(25, [event("task_complete")])[0]))
    assert [turn.agent_name for turn in tm.load(root).turns] == ["main", "Scout"]


def test_a_sub_agent_belongs_to_one_rollout_of_a_reverted_thread():
    root = rollout(1, ROOT, turn(1))
    rollout(1, CHILD, turn(2), source=spawned_by(ROOT))
    revert = rollout(2, ROOT, turn(3), base=(ROOT, 1), revert=REVERT)
    rollout(3, uuid(50), turn(4), source={"subagent": "review"}, parent_thread_id=ROOT)
    assert (sizes(root), sizes(revert)) == ([100, 200], [300, 400])


@pytest.mark.parametrize(
    "spawn",
    [
        event(
            "item_completed", item={"type": "SubAgentActivity", "kind": "started", "agent_thread_id": CHILD}
        ),
        event("item_completed", item={"tool": "spawn_agent", "receiver_thread_ids": [CHILD]}),
        line("response_item", type="function_call_output", output=f'{{"agent_id":"{CHILD}","nickname":"A"}}'),
    ],
)
def test_a_missing_sub_agent_is_named(spawn):
    assert (
        f"No file was found for the sub-agents {CHILD}."
        in tm.load(rollout(1, ROOT, [*turn(1), spawn])).notes[0]
    )


def test_a_run_is_named_by_its_title_or_by_what_was_typed():
    path = rollout(1, ROOT, [says("user", "# AGENTS.md instructions for /w"), *turn(1)])
    assert tm.load(path).name == "q1"
    write_lines("session_index.jsonl", [{"id": ROOT, "thread_name": name} for name in ("Old", "Billing")])
    assert tm.load(path).name == "Billing"
