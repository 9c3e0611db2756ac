"""The functions that `--tools` gives to a direct fork."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from context_time_machine.common.errors import BadInput
from context_time_machine.recorder.tools.decorator import recorded_name


def find_tool(tools: Any, name: str) -> Any:
    """What `tools` has under that name, or None. It may be something that cannot be called."""
    is_mapping = isinstance(tools, Mapping)
    plain = tools.get(name) if is_mapping else getattr(tools, name, None)
    if tools is None or (is_mapping and plain is not None):
        return plain
    declared, of_frameworks = {}, []
    for key, member in tools.items() if is_mapping else inspect.getmembers_static(tools):
        # A module may hold proxies, which raise when they are looked at.
        with suppress(Exception):
            if recorded_name(member) == name:
                declared[key] = member if is_mapping else getattr(tools, key)
            elif vars(member).get("name") == name and "description" in vars(member):
                of_frameworks.append(member)
    if name in declared:
        return plain
    if len(set(declared.values())) > 1:
        raise BadInput(f"--tools has several tools named {name} ({', '.join(declared)}); keep one of them")
    return next((each for each in (*declared.values(), plain, *of_frameworks) if each is not None), None)
