"""The mounts that put a private copy at the workspace's own path."""

import marshal
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

VARIABLE = "TIMEMACHINE_MOUNTS"

_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "mounting.py")


class Mounts:
    """They are made in this order, anew for each command. `private` keeps what is written to a shadow."""

    def __init__(self, private: str) -> None:
        self._private = private
        self._mounts: list[tuple[str, str, str]] = []

    def bind(self, source: str, target: str) -> None:
        self._mounts.append((source, target, ""))

    def shadow(self, source: str, target: str) -> None:
        """`target` shows `source`, which no write reaches."""
        scratch = os.path.join(self._private, f"layer-{len(self._mounts)}")
        os.makedirs(os.path.join(scratch, "upper"))
        self._mounts.append((source, target, scratch))

    def around(self, command: list[str], folder: str) -> list[str]:
        plan = Path(self._private, "mounts")
        plan.write_bytes(marshal.dumps((folder, self._mounts)))
        return [sys.executable, "-IS", _SCRIPT, str(plan), *command]


def can_mount() -> bool:
    return sys.platform == "linux" and os.environ.get(VARIABLE) != "0" and _is_allowed()


@cache
def _is_allowed() -> bool:
    """Containers and some distributions forbid user namespaces, or mounts inside one."""
    with tempfile.TemporaryDirectory(prefix="timemachine-") as folder:
        mounts = Mounts(folder)
        mounts.bind(folder, folder)
        return subprocess.run(mounts.around([], folder), capture_output=True, check=False).returncode == 0
