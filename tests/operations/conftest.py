import sys
import threading
from pathlib import Path

import pytest

from tests.support.provider import whole
from tests.support.records import timemachine, write_script
from tests.support.stories import FACT, Model

_AGENT = f"""
import os, sys, openai
if "MARK" in os.environ:
    open(os.environ["MARK"], "a").close()
print("to stdout"), print("to stderr", file=sys.stderr)
sys.stdin.read()
client = openai.OpenAI()
rest = [dict(role="user", content="Where do we deploy?")]
opening = [dict(role="user", content={FACT!r}), dict(role="assistant", content="Noted.")]
for messages in (opening + rest, rest):
    client.chat.completions.create(model="gpt-4o", messages=messages)
open("result.txt", "w").write("done")
"""


@pytest.fixture
def program(provider):
    """Records `run`, a program of two steps that loses the fact between them."""
    provider.model = Model()
    write_script(Path("agent.py"), _AGENT)
    recorded = timemachine("record", "--name", "run", "--", sys.executable, "agent.py", input="")
    assert recorded.returncode == 0, recorded.stderr
    provider.requests.clear()


@pytest.fixture
def stall(provider):
    """After so many replies the server gives no more. The event is set when it has a call that must wait."""

    def after(replies):
        is_waiting, gate = threading.Event(), provider.gate()

        def never(request):
            is_waiting.set()
            return whole({}, hold=gate)

        provider.queue(*[Model()] * replies, never)
        return is_waiting

    return after
