"""The command that is suggested next can be pasted, and keeps to what the user asked for."""

import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import context_time_machine as tm
from context_time_machine.cli.terminal import Terminal
from context_time_machine.cli.views.text import line
from context_time_machine.common import command_lines
from context_time_machine.reports.forks.causes import why_report
from tests.support import sdks
from tests.support.records import timemachine
from tests.support.stories import FACT, Model, record_eviction

SYSTEM = '-Don\'t say "no".\n\tAsk for $5 `now`!\n'


def pasted(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(["bash", "-c", command], capture_output=True, env=os.environ | {"PATH": path})
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def on_a_terminal(lines, monkeypatch):
    class Screen(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "200")
    Terminal(screen := Screen()).show(lines)
    return re.sub(r"\x1b\[[0-9;]*m", "", screen.getvalue()).splitlines()


def test_the_printed_command_runs_with_every_option_and_no_secret(provider, monkeypatch):
    monkeypatch.setenv("TIMEMACHINE_DIR", "my store")
    record_eviction(provider)
    monkeypatch.delenv("TIMEMACHINE_DIR")
    options = {
        "dir": "my store",
        "model": "local",
        "system": SYSTEM,
        "base_url": f"{provider.url}/v1",
        "headers": {"x-team": "blue", "x-api-key": "hunter2-hunter2"},
        "price": {"local": (2, 0.5)},
        "max_calls": 40,
        "max_cost": 25,
    }
    report = tm.why("run", 2, FACT, expect="eu-west-1", samples=5, yes=True, **options)
    shown = on_a_terminal(why_report(report), monkeypatch)
    assert shown[-1] == f"Next: {report.next_command}" and "x-api-key" in str(report.notes)
    assert "--price local=2,0.5 --max-calls 40 --max-cost 25" in shown[-1] and "hunter2" not in shown[-1]
    provider.requests.clear()
    comparison = pasted(f"{shown[-1].removeprefix('Next: ')} --direct --yes --json")
    (request,) = provider.requests
    assert (request.json["model"], request.json["messages"][0]["content"]) == ("local", SYSTEM)
    assert request.headers["x-team"] == "blue" and comparison["cost"] == pytest.approx(243.5e-6)


def test_the_shell_takes_the_command_that_it_prints(provider):
    record_eviction(provider)
    opening = ["replay", "run", "--limit", 5000, "--dir", ".timemachine"]
    flags = command_lines.join(
        ["--fact", f"--{FACT}", "--system", SYSTEM, "--samples", "1", "--max-calls", "1"]
    )
    printed = re.search("Next: (.*)", timemachine(*opening, input=f"why --step 2 {flags}").stdout)[1]
    assert "limit of 1 call" in timemachine(*opening, input=f"{printed} --yes").stdout
    assert [each.json["messages"][0]["content"] for each in provider.requests] == [SYSTEM]


def test_a_cap_without_its_value_is_an_error(provider):
    record_eviction(provider)
    result = timemachine("blame", "run", "--step", 2, "--expect", "-5", "--yes", "--max-cost")
    assert (result.returncode, provider.requests) == (2, []) and "--max-cost" in result.stderr


def test_blames_own_limit_is_not_passed_on_as_the_users(provider):
    record_eviction(provider)
    assert "--max-calls" not in tm.blame("run", 2, expect="eu-west-1", samples=5, yes=True).next_command


def test_a_key_in_a_text_is_masked(provider):
    record_eviction(provider)
    assert "[masked:" in tm.why("run", 2, FACT, system=f"Use {sdks.KEY}").next_command


def test_no_command_is_better_than_one_that_cannot_run(provider):
    record_eviction(provider)
    provider.model = Model(lambda request: False)
    report = tm.why("run", 2, FACT, check=lambda reply: False, samples=5, yes=True)
    assert (report.outcome, report.next_command) == ("nothing_helps", None)


@pytest.mark.parametrize("advice", ["`timemachine delete 1 --dir a`", "--ignore 'a b'", "`diff 1 2 full`"])
def test_no_line_with_a_command_in_it_is_broken(advice, monkeypatch):
    prose = "word " * 14
    shown = on_a_terminal([line(prose + advice), line(prose * 2)], monkeypatch)
    assert shown[0] == prose + advice and len(shown) == 3
