"""A rerun knows a child process by an id in its record, so no change to our code may change those."""

import multiprocessing
import subprocess
import sys
from pathlib import Path

import context_time_machine as tm
from context_time_machine.records.format.reader import Record


@tm.tool
def mark(how):
    return how


def test_each_way_to_start_a_process_keeps_its_released_id():
    with tm.record(workspace=False):
        code = "import context_time_machine as tm; tm.tool(lambda how: 0)('command')"
        subprocess.run([sys.executable, "-c", code], check=True)
        for method in ("fork", "spawn"):
            process = multiprocessing.get_context(method).Process(target=mark, args=(method,))
            process.start()
            process.join()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(mark, ["chunk"])
            pool.close()
            pool.join()
    events = (event for folder in Path(".timemachine/records").iterdir() for event in Record(folder).events)
    starts = [event.fields for event in events if event.type == "tool_start" and "effect" not in event.fields]
    assert {start["arguments"]["how"]: start["branch"] for start in starts} == {
        "command": 1393768883,
        "fork": 4128297694,
        "spawn": 3841000753,
        "chunk": 3165070645,
    }
