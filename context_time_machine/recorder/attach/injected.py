"""The script that `sys.remote_exec` runs is this text, followed by a call of `run`.

It interrupts the agent's main thread, in a Python that may lack this package. So it only starts a
thread, and it lets no error out, since Python would print that.
"""

import _thread
import os
from contextlib import suppress


def run(script: str, bootstrap: str, launch: dict[str, object]) -> None:
    with suppress(OSError):
        os.unlink(script)
    with suppress(RuntimeError):
        if os.path.exists(str(launch["request"])):
            _thread.start_new_thread(_load_recorder, (bootstrap, launch))


def _load_recorder(bootstrap: str, launch: dict[str, object]) -> None:
    with suppress(Exception):
        with open(bootstrap, "rb") as file:
            source = file.read()
        # Not `runpy`, which would change `sys.argv` under the running agent.
        names = {"__name__": "timemachine_bootstrap", "__file__": bootstrap, "GIVEN_LAUNCH": launch}
        exec(compile(source, bootstrap, "exec"), names)
