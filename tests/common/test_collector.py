import subprocess
import sys

import pytest

# The nth collection lets another thread return from a deep stack, and starts a new one.
AGENT = """
import _thread, gc, queue, sys
from context_time_machine.recorder.host_detection import is_served
from context_time_machine.recorder.tools.plain.lookup import on_other_stacks
from context_time_machine.replay.player.idle_threads import ThreadWatch

def descend(depth):
    if depth:
        return descend(depth - 1)
    moved.put(None)
    may_return.get()

def work():
    descend(300)
    moved.put(None)

def replace_worker():
    global worker
    if worker:
        may_return.put(None)
        moved.get()
    # Not `threading`, whose own lock the interrupted code may hold.
    worker = _thread.start_new_thread(work, ())
    moved.get()

def on_collection(phase, details):
    global collections
    if phase == "start" and _thread.get_ident() == main:
        collections -= 1
        if collections == 0:
            replace_worker()

worker, collections, main = None, -1, _thread.get_ident()
moved, may_return = queue.SimpleQueue(), queue.SimpleQueue()
look = compile(sys.argv[1], "look", "eval")
gc.callbacks.append(on_collection)
for nth in range(1, 40):
    replace_worker()
    watched, collections = {worker}, nth
    gc.set_threshold(1)
    eval(look)
    gc.set_threshold(700)
    collections = -1
print(gc.isenabled())
"""


@pytest.mark.parametrize(
    "look", ["is_served()", "list(on_other_stacks())", "next(ThreadWatch().until_quiet(watched), 0)"]
)
def test_a_collection_during_a_look_at_other_threads_neither_hangs_nor_crashes(look):
    ran = subprocess.run([sys.executable, "-c", AGENT, look], capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "True\n", "")
