"""How a Python process tells the sandbox what only it knows, such as that a live tool is running.

It asks to make a folder where none can be. The sandbox sees that call at once, and knows the thread.
"""

import os
import sys
from typing import Literal

Message = Literal[
    # Questions.
    "hello",
    "is-a-tool-running",
    # For the whole run, from the one until the other.
    "tool-begins",
    "tool-ends",
    "fetch-begins",
    "fetch-ends",
    # For this thread's next address: allow it, or judge it as if no live tool were running.
    "allow",
    "judge",
    # For this thread's questions to a name server.
    "allow-lookups",
    "drop-lookups",
    # While this thread opens a database, which it may do without the right to write.
    "quiet-begins",
    "quiet-ends",
]

FOLDER = "/dev/null/"


def tell(run: str, message: Message) -> bool:
    """Whether this run's sandbox heard it, and for a question, says yes."""
    if sys.platform != "linux":
        return False
    try:
        os.mkdir(f"{FOLDER}{run}/{message}")
    except OSError:
        return False
    return True
