import subprocess
import sys

import pytest

import context_time_machine as tm
from tests.support.agents import CountingModel
from tests.support.records import ROOT, timemachine, write_script

_COUNTING_AGENT = """
    import os, sys
    sys.path.insert(0, {root!r})
    import openai
    import context_time_machine as tm
    from tests.support.agents import Agent

    {decorator}
    def main():
        agent = Agent("chat", openai.OpenAI())
        agent.task = os.environ.get("TASK", agent.task)
        print(agent(), "Ran", agent.runs)

    main()
"""


@pytest.fixture
def record_agent(tmp_path, provider):
    """Records a ten-step program, by `timemachine record` or by its own block, and forgets its requests."""

    def record(by="command"):
        provider.model = CountingModel(10)
        decorator = '@tm.record("agent")' if by != "command" else ""
        write_script(tmp_path / "agent.py", _COUNTING_AGENT.format(root=str(ROOT), decorator=decorator))
        if by == "block":
            subprocess.run([sys.executable, "agent.py"], check=True, capture_output=True)
        else:
            assert timemachine("record", "--", sys.executable, "agent.py").returncode == 0
        provider.requests.clear()
        return tm.load("agent")

    return record
