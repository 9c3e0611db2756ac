"""From 3.12, Python warns of a fork in a process with threads. The standby thread must not cause that."""

import os
import re
import sys
import threading
import warnings
from contextlib import suppress
from typing import Any

_PYTHON_WARNS = sys.version_info >= (3, 12)
_MESSAGE = re.compile(r"This process \(pid=\d+\) is multi-threaded, use of fork")
_FILTER = ("ignore", _MESSAGE, DeprecationWarning, None, 0)


def mute_unless_deserved() -> None:
    """Call before a fork, while the standby thread runs. The agent is still warned of its own threads."""
    if not _PYTHON_WARNS:
        return
    # Not `filterwarnings`, after which every warning that has been shown once would be shown again.
    filters: Any = warnings.filters
    with suppress(ValueError):
        filters.remove(_FILTER)
    if _thread_count() <= 2:
        filters.insert(0, _FILTER)


def _thread_count() -> int:
    try:
        return len(os.listdir("/proc/self/task"))
    except OSError:
        return threading.active_count() + 1
