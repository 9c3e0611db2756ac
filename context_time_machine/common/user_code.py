"""Import a module that the user names on the command line."""

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from context_time_machine.common.errors import BadInput


def import_module(name: str, what: str) -> ModuleType:
    """`name` is a module's, as seen from the working folder, or a file's."""
    is_file = name.endswith(".py") or os.sep in name
    if is_file and not os.path.isfile(name):
        raise BadInput(f"there is no file {name} to take {what} from")
    sys.path.insert(0, str(Path(name).resolve().parent) if is_file else os.getcwd())
    try:
        return importlib.import_module(Path(name).stem if is_file else name)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__qualname__}: {error}".removesuffix(": ")
        raise BadInput(f"cannot import {what} from {name}: {cause}") from None


def import_function(spelled: str, what: str) -> Callable[..., Any]:
    """`spelled` is module:function."""
    module, _, name = spelled.rpartition(":")
    if not module:
        raise BadInput(f"{spelled!r} does not name {what}; write module:function")
    function: Callable[..., Any] | None = getattr(import_module(module, what), name, None)
    if not callable(function):
        raise BadInput(f"{module} has no function {name!r} to use as {what}")
    return function
