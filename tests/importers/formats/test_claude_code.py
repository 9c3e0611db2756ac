import context_time_machine as tm
from tests.support.logs import claude_line as line
from tests.support.logs import contexts_of, shell, texts, write_lines


def text(words):
    return [{"type": "text", "text": words}]


def uses(id, **arguments):
    return [{"type": "tool_use", "id": id, "name": "Task", "input": arguments}]


def gives(id):
    return [{"type": "tool_result", "tool_use_id": id, "content": f"result {id}"}]


OPENING = [line("u1", None, "user", "rule"), line("a1", "u1", "assistant", text("noted"))]


def boundary(**metadata):
    fields = {"uuid": "b", "parentUuid": None, "logicalParentUuid": "a2", "compactMetadata": metadata}
    return {"type": "system", "subtype": "compact_boundary"} | fields


def test_a_reply_in_several_lines_is_one_step_however_its_results_branch():
    session = tm.load(
        [
            line("u1", None, "user", "go"),
            line("a1", "u1", "assistant", uses("c1"), reply="m1"),
            line("a2", "a1", "assistant", uses("c2"), reply="m1"),
            line("r2", "a2", "user", gives("c2")),
            line("r1", "a1", "user", gives("c1")),
            {"type": "progress", "uuid": "p", "parentUuid": "r1"},
            line("a3", "p", "assistant", text("done"), tokens=1100),
        ]
    )
    assert contexts_of(session) == [["go"], ["go", "Task({})\nTask({})", "result c2", "result c1"]]
    last = session.turn(2)
    assert (last.total_tokens, last.warnings) == (1100, [])
    assert last.unlogged_tokens == 1100 - sum(message.token_count for message in last.messages)
    assert session.notes == ["Lines that are not messages are left out: progress (1)."]


def test_a_compaction_replaces_the_history():
    later = [line("u2", "a1", "user", "more"), line("a2", "u2", "assistant", text("fine"))]
    after = [
        line("s", "b", "user", "So far: little", isCompactSummary=True),
        line("a3", "s", "assistant", text("on")),
    ]
    session = tm.load([*OPENING, *later, boundary(), *after])
    assert contexts_of(session)[2] == ["So far: little"]
    (loss,) = tm.TokenAnalyzer().analyze_session(session).evictions
    assert (loss.step, loss.kind, texts(loss.removed)) == (3, "compaction", ["rule", "noted", "more"])
    assert loss.summary.content == "So far: little"

    kept = boundary(preservedSegment={"headUuid": "u2", "tailUuid": "a2", "anchorUuid": "s"})
    assert contexts_of(tm.load([*OPENING, *later, kept, *after]))[2] == ["So far: little", "more", "fine"]


def test_a_rewind_is_a_branch_and_a_last_message_is_kept():
    session = tm.load(
        [
            *OPENING,
            line("u2", "a1", "user", "first try"),
            line("a2", "u2", "assistant", text("no")),
            line("a3", "u3", "assistant", text("yes")),
            line("u3", "a1", "user", "second try"),
            line("u4", "a3", "user", "goodbye"),
        ]
    )
    assert contexts_of(session)[1:] == [["rule", "noted", "first try"], ["rule", "noted", "second try"]]
    assert "No reply followed: goodbye" in shell(session, "search goodbye")


def test_a_file_that_begins_in_the_middle_has_unknown_history():
    session = tm.load([line("r", "elsewhere", "user", gives("c0")), line("a", "r", "assistant", text("so"))])
    assert session.turn(1).has_unknown_history
    assert tm.TokenAnalyzer().analyze_session(session).orphans == []


def test_a_synthetic_line_is_no_step():
    failed = line("e", "u2", "assistant", text("Overloaded"), isApiErrorMessage=True)
    failed["message"]["model"] = "<synthetic>"
    session = tm.load(
        [*OPENING, line("u2", "a1", "user", "more"), failed, line("a2", "e", "assistant", text("ok"))]
    )
    assert contexts_of(session) == [["rule"], ["rule", "noted", "more"]]
    assert "The call failed: Overloaded" in shell(session, "list")


def test_sub_agents_inline_and_in_their_own_files():
    def worker(name, **more):
        more |= {"isSidechain": True}
        return [
            line(f"{name}u", None, "user", name, **more),
            line(f"{name}a", f"{name}u", "assistant", text("ok"), **more),
        ]

    main = [
        line("u1", None, "user", "go"),
        line("a1", "u1", "assistant", uses("c1", prompt="inline", subagent_type="Explore")),
        *worker("inline"),
        line("r1", "a1", "user", gives("c1")),
        line("a2", "r1", "assistant", text("done")),
    ]
    write_lines("logs/s1/subagents/agent-1.jsonl", worker("nested", agentId="1"))
    write_lines("logs/agent-2.jsonl", worker("stranger", agentId="2", sessionId="another"))
    session = tm.load(write_lines("logs/s1.jsonl", main))
    assert [(turn.agent_name, len(turn.messages)) for turn in session.turns] == [
        ("main", 1),
        ("Explore-1", 1),
        ("main", 3),
        ("sub-agent-1", 1),
    ]
    assert tm.TokenAnalyzer().analyze_session(session).eviction_turns == []


def test_lines_that_are_their_own_ancestors_still_load():
    session = tm.load([line("u1", "a1", "user", "go"), line("a1", "u1", "assistant", text("ok"))])
    assert session.turn_count == 1


def test_what_was_typed_meanwhile_is_given_and_a_cleared_result_is_not():
    typed = {"type": "queued_command", "prompt": "stop"}
    cleared = {"subtype": "microcompact_boundary", "microcompactMetadata": {"compactedToolIds": ["c1"]}}
    session = tm.load(
        [
            line("u1", None, "user", "go"),
            line("a1", "u1", "assistant", uses("c1")),
            line("r1", "a1", "user", gives("c1")),
            {"type": "attachment", "uuid": "t", "parentUuid": "r1", "attachment": typed},
            line("a2", "t", "assistant", text("ok")),
            {"type": "system", "uuid": "m", "parentUuid": "a2"} | cleared,
            line("a3", "m", "assistant", text("so")),
        ]
    )
    assert [context[2:4] for context in contexts_of(session)[1:]] == [
        ["result c1", "stop"],
        ["[Old tool result content cleared]", "stop"],
    ]


def test_a_log_that_ends_in_a_failed_call_has_failed():
    failed = line("e", "u1", "assistant", text("Prompt is too long"), isApiErrorMessage=True)
    failed["message"]["model"] = "<synthetic>"
    session = tm.load([OPENING[0], failed])
    assert (session.status, contexts_of(session)) == ("failed", [["rule"]])
    assert "The run failed: Error: Prompt is too long" in shell(session, "info")
