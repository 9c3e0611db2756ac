"""What an import is called."""

from pathlib import Path

import pytest

import context_time_machine as tm
from tests.support import sdks
from tests.support.logs import call, chat, claude_line, codex_says, result, write_json, write_lines
from tests.support.records import as_json, record_requests, said, timemachine

UUID = "1af7fc5e-8455-4414-9ccd-011d40f70b2a"


def asked(*prompts):
    return [said("system", "rules"), *(said("user", prompt) for prompt in prompts), said("assistant", "Yes")]


def name_of(source, **options):
    return tm.SessionLoader().store(source, **options)[0].name


@pytest.mark.parametrize(
    ("stem", "name"),
    [
        *((stem, stem) for stem in ("refund-bug", "gpt-4.1", "sympy__sympy-14248", "退款")),
        *((stem, "Fix the build") for stem in (UUID, f"rollout-2026-03-14T12-00-00-{UUID}", "001", "trace")),
    ],
)
def test_a_file_name_counts_if_it_means_something_and_always_opens_the_run(stem, name):
    (row,) = tm.SessionLoader().store(write_json(f"{stem}.json", asked("Fix the build")))
    assert (row.name, tm.load(f"{stem}.json").name) == (name, name)
    assert tm.load(stem).session_id == tm.load(name).session_id == tm.sessions(name=stem)[0].id == row.id


@pytest.mark.parametrize(
    ("prompts", "name"),
    [
        (["<context>cwd</context>", "# AGENTS.md\nBe good", "<hint>x</hint>\n## Fix it"], "Fix it"),
        (["<task>Fix it</task>"], "Fix it"),
        (["Fix\n\t\x1b[31mthe\x07 \u202ebuild\ud83d"], "Fix the build"),
        (["word " * 11 + "unfinishedword"], "word " * 10 + "word…"),
        (["修" * 80], "修" * 59 + "…"),
        (["--help me"], "help me"),
        (["x" * 80], "import"),
        ([" "], "import"),
    ],
)
def test_the_first_prompt_becomes_one_short_line(prompts, name):
    assert name_of(asked(*prompts)) == name


def test_no_part_of_a_secret_is_in_a_name():
    assert name_of(asked(f"Use {sdks.KEY} now")) == tm.load(asked(f"Use {sdks.KEY} now")).name
    assert name_of(asked(f"Try {sdks.KEY}")) == "Try [masked]"
    login = [call("c", "login", '{"password": "hunter2hunter2"}'), result("c")]
    assert name_of([said("user", "Use hunter2hunter2"), *login]) == "Use [masked]"
    across_the_cut = asked("word " * 10 + "Margaret Hamilton")
    assert "Marg" not in name_of(across_the_cut, redact=["Margaret Hamilton"])
    assert "ACCT" not in name_of(chat(1), name="for ACCT-7", redact=[r"ACCT-\d+"])


@pytest.mark.parametrize("format", ["json", "markdown"])
def test_nor_is_a_part_of_what_an_export_masks(format):
    assert "Margaret" in name_of(asked("word " * 10 + "Margaret Hamilton"))
    assert "Marg" not in tm.export("last", "out", format=format, redact=["Margaret Hamilton"]).read_text()


@pytest.mark.parametrize("words", range(4, 20, 3))
def test_nor_is_a_part_of_a_secret_in_a_coding_agents_prompt(words):
    prompt = "word " * words + sdks.KEY
    claude = [claude_line("u", None, "user", prompt), claude_line("a", "u", "assistant", "Yes")]
    codex = [codex_says("user", prompt), codex_says("assistant", "Yes")]
    assert all(sdks.KEY[:4] not in name_of(lines) for lines in (claude, codex))


def test_runs_with_the_same_opening_are_numbered():
    runs = [{"messages": [said("user", "Solve it"), said("assistant", str(n))]} for n in range(3)]
    rows = tm.SessionLoader().store(write_lines("set.jsonl", runs[:2]))
    assert [*(row.name for row in rows), name_of(runs[2])] == ["Solve it", "Solve it (2)", "Solve it (3)"]
    assert tm.load("set-2").session_id == rows[1].id


def test_the_name_of_a_recording_outranks_that_of_a_file():
    run = record_requests([chat(1)], name="run")
    name_of(write_json("run.json", chat(2)))
    assert tm.load("run").session_id == run.id


def test_a_given_name_renames_and_leaves_the_id():
    path = write_json("refund.json", chat(1))
    (first,), (named,) = as_json("load", path), as_json("load", path, "--name", "mine")
    assert (named["id"], named["name"], named["is_new"]) == (first["id"], "mine", False)
    assert name_of(path) == tm.load("refund").name == "mine"
    assert name_of(tm.export("mine", "out.json"), name="theirs", dir="other") == "theirs"


def test_several_runs_are_numbered_and_keep_their_numbers():
    def names(*sizes):
        path = write_lines("set.jsonl", [{"messages": chat(n)} for n in sizes])
        return [row.name for row in tm.SessionLoader().store(path, name="batch")]

    assert (names(1, 2), names(3, 1, 2)) == (["batch-1", "batch-2"], ["batch-3", "batch-1", "batch-2"])


@pytest.mark.parametrize("name", ["", "last", "two\nlines", "x" * 201])
def test_a_name_that_could_not_be_used_is_refused(name):
    refused = timemachine("load", write_json("run.json", chat(1)), "--name", name)
    assert (refused.returncode, "name" in refused.stderr, Path(".timemachine").exists()) == (2, True, False)
