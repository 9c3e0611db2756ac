"""The tutorial and the guides, followed command by command at a terminal.

In a `console` block, a line that starts with a prompt is typed, and the lines after it must be printed, in
order. A `python` block is saved if its first line names a file, and is otherwise run. `sh` blocks install
the package and start the scripted model, which the fixture does in their place.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest

from tests.support.records import ROOT

DOCS = ROOT / "docs"
CODING_GUIDE = DOCS / "guides" / "coding-agent.md"
REAL_GUIDE = DOCS / "guides" / "real-failure.md"
SUPPORT_PAGES = sorted({DOCS / "tutorial.md", *DOCS.glob("guides/*.md")} - {CODING_GUIDE, REAL_GUIDE})
QUESTION = "Go on? [y/N] "


@pytest.fixture
def examples(tmp_path, monkeypatch):
    copy = shutil.copytree(ROOT / "examples", tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for name, value in {"PAGER": "cat", "TERM": "dumb", "NO_COLOR": "1", "COLUMNS": "160"}.items():
        monkeypatch.setenv(name, value)
    command = [sys.executable, copy / "scripted_model.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={}) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.stdout.readline().strip())
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield copy
        server.kill()


def run_at_a_terminal(command, lines):
    if typed := [line.removeprefix("(replay) ") for line in lines if line.startswith("(replay) ")]:
        result = subprocess.run(command, shell=True, input="\n".join(typed), capture_output=True, text=True)
        return result.stdout + result.stderr, result.returncode
    answers = {re.escape(QUESTION): f"{line[-1]}\n" for line in lines if line.startswith(QUESTION)}
    shell = shlex.join(["bash", "-c", command])
    return pexpect.run(shell, events=answers, withexitstatus=True, encoding="utf-8", timeout=120)


def follow(page):
    blocks = re.findall(r"^```(console|python)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert blocks
    for language, block in blocks:
        if language == "console":
            for session in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                check_command(*session.splitlines())
        elif named := re.match(r"# (\w+\.py)\n", block):
            Path(named[1]).write_text(block)
        else:
            subprocess.run([sys.executable, "-c", block], check=True)


def check_command(command, *lines):
    output, status = run_at_a_terminal(command, lines)
    is_meant_to_fail = not {"1 failed", f"{QUESTION}n"}.isdisjoint(lines)
    assert bool(status) == is_meant_to_fail, f"{command}\n{output}"
    rest = " ".join(output.split())
    for expected in "…".join(lines).split("…"):
        _, found, rest = f" {rest}".partition(" ".join(expected.split()) or " ")
        assert found, f"{command} did not print {expected!r}:\n{output}"


@pytest.mark.parametrize("page", SUPPORT_PAGES, ids=lambda page: page.stem)
def test_each_command_prints_what_the_page_says(examples, monkeypatch, page):
    monkeypatch.chdir(examples / "support")
    follow(page.read_text())


def test_the_readme_opens_with_what_the_demo_prints(examples, demo):
    follow((ROOT / "README.md").read_text().partition("## Your own agent")[0])


def test_the_real_failure_is_explained_as_the_guide_says(examples, public_data):
    shutil.copy(public_data / "tau_bench" / "gpt-4o-airline.json", ".")
    follow(REAL_GUIDE.read_text())


@pytest.mark.parametrize("agent", ["plain_agent.py", "sdk_agent.py"])
def test_the_coding_guide_repairs_the_code_in_a_copy(examples, monkeypatch, agent):
    if agent == "sdk_agent.py":
        pytest.importorskip("agents")
    monkeypatch.chdir(examples / "coding")
    tests = Path("test_prices.py").read_text()
    follow(CODING_GUIDE.read_text().replace("plain_agent.py", agent))
    assert "- discount_percent" in Path("prices.py").read_text()
    assert "40" in Path("test_prices.py").read_text()
    assert "/ 100" in Path("../repaired/prices.py").read_text()
    assert Path("../repaired/test_prices.py").read_text() == tests
