"""The environment that a child inherits. `os.environ` lacks what `os.putenv` and native code have changed."""

import os
from itertools import count
from typing import Any


def _find_environ() -> Any:
    try:
        import ctypes

        return ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    except (ImportError, OSError, TypeError, ValueError):
        return None


_ENVIRON = _find_environ()


def inherited_environment() -> dict[str, str]:
    if not _ENVIRON:
        return dict(os.environ)
    # No Python code runs in this loop, so no other thread can move the array meanwhile.
    entries = list(iter(map(_ENVIRON.__getitem__, count()).__next__, None))
    environment: dict[str, str] = {}
    for entry in entries:
        name, equals, value = os.fsdecode(entry).partition("=")
        if name and equals:
            environment.setdefault(name, value)
    return environment


class InheritedByPopen(dict[str, str]):
    """Given no `env`, Popen looks for the program on the PATH of `os.environ`. It asks with `get`."""

    def get(self, name: str, default: Any = None) -> Any:
        return os.environ.get(name, default) if name == "PATH" else super().get(name, default)
