"""The guide to the coding agent, followed command by command."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.records import ROOT, timemachine

EXAMPLE = ROOT / "examples" / "coding"


@pytest.fixture
def scripted_model(tmp_path, monkeypatch):
    monkeypatch.chdir(
        shutil.copytree(EXAMPLE, tmp_path / "coding", ignore=shutil.ignore_patterns("__pycache__"))
    )
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    command = [sys.executable, "scripted_model.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={}) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.stdout.readline().strip())
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield
        server.kill()


@pytest.mark.parametrize("agent", ["plain_agent.py", "sdk_agent.py"])
def test_each_command_of_the_guide_prints_what_it_says(scripted_model, agent):
    sessions = re.findall(
        r"```console\n\$ timemachine (.*?)```", (EXAMPLE / "README.md").read_text(), re.DOTALL
    )
    assert len(sessions) == 7
    for command, *lines in map(str.splitlines, sessions):
        result = timemachine(*shlex.split(command.replace("plain_agent.py", agent)))
        assert result.returncode == 0, result.stderr
        assert re.search(".*".join(map(re.escape, lines)), result.stdout + result.stderr, re.DOTALL), result
    assert (
        "- discount_percent" in Path("prices.py").read_text() and "40" in Path("test_prices.py").read_text()
    )
    assert "/ 100" in Path("../repaired/prices.py").read_text()
    assert Path("../repaired/test_prices.py").read_text() == (EXAMPLE / "test_prices.py").read_text()
