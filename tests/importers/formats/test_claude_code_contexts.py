"""What changes a Claude Code context: compactions, replacements, attachments and logged requests."""

import hashlib
import json
import random

import pytest

import context_time_machine as tm
from tests.importers.formats.test_claude_code import gives, text, uses
from tests.support.logs import claude_line as line
from tests.support.logs import contexts_of, shell, write_lines


def exchange(number, parent):
    return [
        line(f"u{number}", parent, "user", f"q{number}"),
        line(f"a{number}", f"u{number}", "assistant", text(f"a{number}")),
    ]


def other(kind, uuid, parent, **more):
    return {"type": kind, "uuid": uuid, "parentUuid": parent, "sessionId": "s1"} | more


def attached(uuid, parent, rendered=None, **attachment):
    wording = {"rendered": [{"content": rendered}]} if rendered else {}
    return other("attachment", uuid, parent, attachment=attachment, **wording)


def compaction(name, kept, style="preservedMessages", anchor=None):
    named = {"uuids": kept} if style == "preservedMessages" else {"headUuid": kept[0], "tailUuid": kept[-1]}
    about = {style: {"anchorUuid": anchor or name} | named}
    return [
        other("system", f"{name}-boundary", None, subtype="compact_boundary", compactMetadata=about),
        line(name, f"{name}-boundary", "user", name, isCompactSummary=True),
    ]


STYLES = ["preservedMessages", "preservedSegment"]
TWO = [*exchange(1, None), *exchange(2, "a1")]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("parent", ["summary", "a2"])
def test_the_kept_tail_follows_the_summary_whichever_the_next_line_names(style, parent):
    session = tm.load([*TWO, *compaction("summary", ["u2", "a2"], style), *exchange(3, parent)])
    assert contexts_of(session)[2] == ["summary", "q2", "a2", "q3"]
    assert tm.TokenAnalyzer().analyze_session(session).compaction_turns == [3]


def test_a_kept_start_comes_before_the_summary():
    kept = compaction("summary", ["u1", "a1"], anchor="summary-boundary")
    assert contexts_of(tm.load([*TWO, *kept, *exchange(3, "summary")]))[2] == ["q1", "a1", "summary", "q3"]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("seed", range(10))
def test_repeated_compactions_agree_with_a_plain_list(style, seed):
    rng, rows, held, expected, tip = random.Random(seed), [], [], [], None
    for number in range(25):
        rows += exchange(number, tip)
        held.append((f"u{number}", f"q{number}"))
        expected.append([words for _, words in held])
        held.append((tip := f"a{number}", f"a{number}"))
        while rng.random() < 0.35:
            kept, name = held[-rng.randint(1, len(held) - 1) :], f"summary{len(rows)}"
            rows += compaction(name, [uuid for uuid, _ in kept], style)
            held, tip = [(name, name), *kept], rng.choice([name, kept[-1][0]])
    assert contexts_of(tm.load(rows)) == expected


def test_a_kept_prompt_is_not_said_to_be_unanswered():
    rows = [*exchange(1, None), line("u2", "a1", "user", "q2"), *compaction("summary", ["u2"])]
    session = tm.load([*rows, line("a2", "summary", "assistant", text("a2"))])
    assert contexts_of(session)[1] == ["summary", "q2"]
    assert "No reply followed" not in shell(session, "list")


def test_kept_lines_that_the_file_lacks_make_the_history_unknown():
    session = tm.load([*compaction("summary", ["gone"]), *exchange(3, "summary")])
    assert session.turn(1).has_unknown_history
    assert "not in the file" in session.notes[0]


REPLACED = {"type": "content-replacement", "replacements": [{"toolUseId": "c1", "replacement": "preview"}]}


@pytest.mark.parametrize(
    ("position", "seen"),
    [(2, ["preview", "preview"]), (3, ["preview", "preview"]), (4, ["result c1", "preview"])],
)
def test_a_replaced_result_is_shown_as_it_was_sent(position, seen):
    rows = [
        line("u1", None, "user", "go"),
        line("a1", "u1", "assistant", uses("c1")),
        line("r1", "a1", "user", gives("c1")),
        line("a2", "r1", "assistant", text("so")),
        *exchange(3, "a2"),
    ]
    rows.insert(position, REPLACED)
    assert [context[2] for context in contexts_of(tm.load(rows))[1:]] == seen


def test_a_withdrawn_attempt_and_a_line_for_display_are_not_sent():
    session = tm.load(
        [
            *exchange(1, None),
            line("again", "a1", "assistant", text("better"), supersedesUuids=["a1"]),
            line("shown", "again", "assistant", text("for display"), isVirtual=True),
            *exchange(2, "shown"),
        ]
    )
    assert contexts_of(session) == [["q1"], ["q1"], ["q1", "better", "q2"]]


def test_attachments_and_command_output_are_input():
    session = tm.load(
        [
            line("u1", None, "user", "go"),
            attached("f", "u1", type="file", filename="a.txt", content={"file": {"content": "port 8443"}}),
            attached("h", "f", type="hook_success", hookEvent="Stop", content="only for the user"),
            attached("r", "h", rendered="as worded", type="brand_new", data="raw data"),
            other("system", "c", "r", subtype="local_command", content="printed"),
            line("a1", "c", "assistant", text("ok")),
        ]
    )
    assert contexts_of(session) == [["go", "[attachment: file]\na.txt\nport 8443", "as worded", "printed"]]
    assert not session.turn(1).has_unknown_history


def test_what_a_hook_adds_to_one_of_several_results_is_kept():
    session = tm.load(
        [
            line("u1", None, "user", "go"),
            line("a1", "u1", "assistant", uses("c1"), reply="m1"),
            line("a2", "a1", "assistant", uses("c2"), reply="m1"),
            line("r1", "a1", "user", gives("c1")),
            attached("h", "r1", rendered="lint failed", type="hook_additional_context", toolUseID="c1"),
            line("r2", "a2", "user", gives("c2")),
            line("a3", "r2", "assistant", text("ok")),
        ]
    )
    assert contexts_of(session)[1][2:] == ["result c1", "result c2", "lint failed"]


@pytest.mark.parametrize(
    "unknown",
    [
        attached("x", "a1", type="novel", words="never use tabs"),
        other("novel", "x", "a1", message={"role": "user", "content": "never use tabs"}),
        {"type": "novel", "message": {"content": "never use tabs"}},
    ],
)
def test_an_unknown_line_that_may_be_input_is_kept_and_marked(unknown):
    session = tm.load([*exchange(1, None), unknown, *exchange(2, unknown.get("uuid", "a1"))])
    assert [turn.has_unknown_history for turn in session.turns] == [False, True]
    assert "may have been input: novel (1)" in session.notes[0]
    assert "never use tabs" in shell(session, "search tabs")


def test_each_pass_of_a_reply_is_billed_and_the_last_is_the_context():
    def cost_and_size(**usage):
        rows = exchange(1, None)
        rows[1]["message"]["usage"] = {"cache_read_input_tokens": 0} | usage
        session = tm.load(rows)
        return tm.TokenAnalyzer().analyze_session(session).total_cost, session.turn(1).total_tokens

    passes = [
        {"type": "message", "input_tokens": 10_000, "output_tokens": 0},
        {"type": "advisor_message", "model": "claude-opus-4-5", "input_tokens": 20_000, "output_tokens": 0},
        {"type": "message", "input_tokens": 11_000, "output_tokens": 0},
    ]
    cost, size = cost_and_size(input_tokens=21_000, output_tokens=0, iterations=passes)
    assert (cost, size) == (pytest.approx(21_000 * 3e-6 + 20_000 * 5e-6), 11_000)


def hashed(role, content):
    spelled = json.dumps({"content": content, "role": role}, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(spelled.encode()).hexdigest()


def with_requests(second_tail):
    shape = {"system": text("be brief"), "tools": [{"name": "Task", "input_schema": {}}]}
    request = {"type": "api-request", "shapeHash": "p", "params": {"max_tokens": 9, "betas": ["x"]}}
    return [
        line("u1", None, "user", "go"),
        {"type": "api-request-shape", "shapeHash": "p", "shape": shape},
        {"type": "api-request-blob", "hash": "h1", "message": {"role": "user", "content": "use tabs; go"}},
        request | {"id": "first", "keep": 0, "tail": ["h1"]},
        line("a1", "u1", "assistant", uses("c1"), requestRef="first"),
        line("r1", "a1", "user", gives("c1")),
        request | {"id": "second", "base": "first", "keep": 1, "tail": second_tail},
        line("a2", "r1", "assistant", text("done"), requestRef="second"),
    ]


@pytest.mark.parametrize(
    ("tail", "provenance"),
    [
        ([hashed("assistant", uses("c1")), hashed("user", gives("c1"))], "recorded"),
        (["lost"], "reconstructed"),
    ],
)
def test_a_logged_request_is_the_context_and_one_with_a_gap_is_rebuilt_from_the_last(tail, provenance):
    session = tm.load(with_requests(tail))
    assert contexts_of(session)[1] == ["be brief", "use tabs; go", "Task({})", "result c1"]
    assert [turn.context.provenance for turn in session.turns] == ["recorded", provenance]
    assert session.turn(2).request.keys() == {"model", "max_tokens", "system", "tools", "messages"}
    assert session.notes == []


def test_the_call_that_writes_a_summary_is_a_step_and_other_side_calls_are_counted():
    def side_call(name, source, tokens):
        sent = {"model": "claude-sonnet-4-5", "from": {"runs": [{"first": "u1", "last": "a1"}]}}
        came = {"usage": {"input_tokens": tokens, "output_tokens": 7}}
        return [
            attached(name, None, type="model_call", source=source, sent=sent),
            line(f"{name}-ask", name, "user", "sum up", isSidechain=True),
            attached(f"{name}-end", f"{name}-ask", type="model_call", source=source, came=came),
        ]

    calls = [*side_call("c", "compact", 5000), *side_call("t", "title", 40)]
    write_lines("s1/subagents/model-calls/calls.jsonl.record", calls)
    session = tm.load(write_lines("s1.jsonl", exchange(1, None)))
    assert (session.turn(2).agent_name, session.turn(2).total_tokens) == ("compaction", 5000)
    assert contexts_of(session) == [["q1"], ["q1", "a1", "sum up"]]
    assert "(title)" in session.notes[0]
    assert "40 tokens in" in session.notes[0]
