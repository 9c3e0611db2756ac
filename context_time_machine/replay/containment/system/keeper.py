"""A program that lets every held call go on, for the processes that outlive a fork which went live.

Without a listener their calls would fail. It is given the listener's number, and ends when they have.
"""

import os
import select
import sys
from contextlib import suppress

if __name__ == "__main__" and os.fork() == 0:
    import seccomp  # type: ignore[import-not-found]

    listener, waiting = int(sys.argv[1]), select.poll()
    waiting.register(listener, select.POLLIN)
    while not waiting.poll()[0][1] & select.POLLHUP:
        with suppress(OSError):
            seccomp.answer(listener, seccomp.receive(listener), None)
