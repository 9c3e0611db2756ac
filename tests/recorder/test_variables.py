import gc
import os
import subprocess
import sys
from contextvars import Context

import pytest

from context_time_machine.recorder.core.variables import Variable

# Each threshold puts the collection at another allocation.
AGENT_WITH_FINALIZERS = """
import asyncio, contextvars, gc
import context_time_machine as tm

variables = [contextvars.ContextVar(str(number)) for number in range(20)]

def set_all():
    for each in variables:
        each.set([])

class Litter:
    def __init__(self):
        self.cycle = self

    def __del__(self):
        set_all()

async def main():
    set_all()
    for number in range(600):
        gc.collect(0)
        gc.set_threshold(1 + number % 40)
        Litter()
        await asyncio.create_task(asyncio.sleep(0))
        assert all(each.get() == [] for each in variables)

with tm.record():
    asyncio.run(main())
print(gc.isenabled())
"""


def test_an_agent_whose_finalizers_set_context_variables_does_not_crash():
    # Freed memory is overwritten, so a use of it cannot pass by luck.
    environment = os.environ | {"PYTHONMALLOC": "debug"}
    command = [sys.executable, "-c", AGENT_WITH_FINALIZERS]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (ran.returncode, ran.stdout) == (0, "True\n"), ran.stderr


@pytest.mark.parametrize("is_on", [True, False])
def test_the_collector_is_left_as_it_was_even_after_an_error(is_on):
    variable = Variable("test", default=0)
    (gc.enable if is_on else gc.disable)()
    try:
        token = variable.set(1)
        assert (variable.get(), gc.isenabled()) == (1, is_on)
        with pytest.raises(ValueError, match="different Context"):
            Context().run(variable.reset, token)
        variable.reset(token)
        assert (variable.get(), gc.isenabled()) == (0, is_on)
    finally:
        gc.enable()
