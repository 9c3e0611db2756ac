"""Hooks each Python process of a recording, a rerun or a fork, which put this on PYTHONPATH.

Any Python 3 may load this file, with or without this package installed.
"""

import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


class _Lender:
    """Finds the recorder and its two libraries, last of all finders, and nothing else of ours."""

    def __init__(self, folders: "dict[str, str]") -> None:
        self._folders = folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


def _run_shadowed_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


def start(launch: "dict[str, Any]") -> None:
    version = "%d.%d" % sys.version_info[:2]
    if sys.version_info >= (3, 11):
        folders = dict(launch["packages"])
        if sys.implementation.cache_tag + getattr(sys, "abiflags", "") != launch["abi"]:
            folders.pop("orjson", None)  # It is compiled for one version of Python.
        sys.meta_path.append(_Lender(folders))
    try:
        module, _, function = launch["entry"].partition(":")
        getattr(__import__(module, fromlist=[function]), function)(launch)
    except Exception as error:
        problem = {"pid": os.getpid(), "python": sys.executable, "version": version, "problem": str(error)}
        # Running the program that the user named, unrecorded, would waste its model calls. One that
        # it starts may be any helper, and is stopped only if nothing may go live.
        problem["refused"] = launch.get("is_offline") or os.getppid() == launch.get("pid")
        if os.path.exists(launch.get("reports", "")):
            with open(launch["reports"], "a") as reports:
                reports.write(json.dumps(problem) + "\n")
        if problem["refused"]:
            os._exit(2)


def _main() -> None:
    try:
        _run_shadowed_sitecustomize()
    finally:
        launch = json.loads(os.environ.get("TIMEMACHINE_LAUNCH", "null"))
        # The file goes when `timemachine record` ends, and a daemon's later children are on their own.
        # Those of a rerun stay offline.
        if launch and (launch.get("is_offline") or os.path.exists(launch.get("reports", _HERE))):
            start(launch)


if __name__ == "sitecustomize":
    _main()
elif "GIVEN_LAUNCH" in globals():
    start(globals()["GIVEN_LAUNCH"])
