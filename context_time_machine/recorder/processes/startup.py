"""The environment in which a new Python process starts with the hooks in place, and reports back."""

import importlib.util
import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

LAUNCH_VARIABLE = "TIMEMACHINE_LAUNCH"
BOOTSTRAP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bootstrap")
BOOTSTRAP_FILE = os.path.join(BOOTSTRAP, "sitecustomize.py")

_LENT_PACKAGES = ("context_time_machine", "wrapt", "orjson")


def hooked(environment: Mapping[str, str], launch: Mapping[str, Any]) -> dict[str, str]:
    """Each Python process in it first calls the function that `launch["entry"]` names, with `launch`."""
    path = environment.get("PYTHONPATH", "").split(os.pathsep) if environment.get("PYTHONPATH") else []
    path = [BOOTSTRAP, *(folder for folder in path if folder != BOOTSTRAP)]
    return {
        **environment,
        "PYTHONPATH": os.pathsep.join(path),
        LAUNCH_VARIABLE: json.dumps({**launch, **package_paths()}),
    }


@cache
def package_paths() -> dict[str, Any]:
    """Where a Python that lacks this package can find it."""
    specs = {package: importlib.util.find_spec(package) for package in _LENT_PACKAGES}
    return {
        "abi": f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}",
        "packages": {
            package: os.path.dirname(os.path.dirname(spec.origin))
            for package, spec in specs.items()
            if spec and spec.origin
        },
    }


def is_our_own_launch(environment: Mapping[str, str]) -> bool:
    """Whether this process made the environment, to record or rerun another program in."""
    with suppress(ValueError, KeyError, TypeError):
        return bool(json.loads(environment[LAUNCH_VARIABLE])["pid"] == os.getpid())
    return False
