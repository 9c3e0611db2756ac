"""System calls in the shell and in `show`."""

import json
import re

import pytest

import context_time_machine as tm
from tests.cli.test_shell import answers
from tests.support.busy_run import MARKUP, record_busy_run
from tests.support.records import as_json, events_of, recorded, timemachine


def test_the_shell_shows_them_as_events_under_their_tool(provider, chat):
    run = record_busy_run(provider, chat)
    printed = answers(
        *("next", "list all", "goto 6", "show", "goto 4", "show", "timeline", "search HTTP 503", "info"),
        record=run.path,
    )
    first, events, _, command, _, tool, timeline, found, info = printed
    assert first == "[event 1] system: read settings.ini"
    expected = [
        r"tool deploy\(\)",
        r"  ↳ deploy: write account-4417.txt",
        r"  ↳ deploy: run false '<img",
        r"  ↳ deploy: run → exit 1 · \S+s · false",
        r"  ↳ deploy: http GET http://127",
        r"  ↳ deploy: http → HTTP 503 · \S+s · GET",
        r"result deploy",
        r"system: remove account-4417.txt",
    ]
    for pattern, row in zip(expected, events.splitlines()[3:], strict=True):
        assert re.search(rf"· step 1\] {pattern}", row)
    assert r"[bold]\x1b[2J' → exit 1" in command and "\x1b" not in "".join(printed)
    assert tool.count("↳") == 3 and "(4 system calls)" in timeline
    assert "[system call] step 1" in found and "read (1), write (1), run (1), http (1), remove (1)" in info


def test_show(provider, chat):
    run = record_busy_run(provider, chat, pages=50)
    step = as_json("show", run.id, "--step", 1)
    calls = step["tool_runs"][0]["system_calls"]
    assert (len(calls), calls[1]["arguments"], calls[1]["result"]) == (53, {"command": ["false", MARKUP]}, 1)
    assert [each["operation"] for each in step["system_calls"]] == ["remove"]
    text = timemachine("show", run.id, "--step", 1).stdout
    assert "13 more system calls" in text and "outside tools\n  ↳ remove account-4417.txt" in text


def test_info_says_when_they_were_not_recorded(chat):
    run, _ = recorded(chat, system_calls=False)
    assert "system calls were not recorded" in answers("info", record=run.path)[0]


def rewritten(run, change):
    lines = (json.dumps(each) + "\n" for event in events_of(run) if (each := change(event)))
    (run.path / "events.jsonl").write_text("".join(lines))


def test_a_protocol_request_is_not_called_a_tool():
    run, _ = recorded(tm.tool(lambda: ["search"], name="tools/list"))
    rewritten(run, lambda event: event | {"protocol": True, "framework": "mcp"})
    assert answers("next", record=run.path) == ["[event 1] MCP request tools/list()"]


@pytest.mark.parametrize(
    "change",
    [
        lambda event: None if event["type"] == "system_call" else event,
        lambda event: None if event["type"] == "tool_start" else event,
        lambda event: event | {"operation": "teleport", "path": {"a": 1}, "command": [1, None]},
    ],
    ids=["results with no call", "calls with no tool", "from a later version"],
)
def test_unexpected_events_still_show(provider, chat, change):
    run = record_busy_run(provider, chat)
    rewritten(run, change)
    events, _, _ = answers("list all", "c 1 full", "search account", record=run.path)
    assert len(events.splitlines()) == len(events_of(run))
