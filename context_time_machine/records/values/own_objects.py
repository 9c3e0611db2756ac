"""Read an instance of the agent's own plain class, without running any of its code."""

import sys
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any


def is_agents_own(kind: type) -> bool:
    """A library's objects are clients, locks and lazy queries, whose insides are not data."""
    module = str(kind.__module__)
    path = str(getattr(sys.modules.get(module), "__file__", ""))
    is_installed = "site-packages" in path or "dist-packages" in path
    return not is_installed and module.partition(".")[0] not in sys.stdlib_module_names


def attributes_of(value: Any) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    with suppress(AttributeError):
        attributes |= object.__getattribute__(value, "__dict__")
    for base in type(value).__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, MemberDescriptorType) and "__slots__" in vars(base):
                with suppress(AttributeError):
                    attributes[name] = slot.__get__(value)
    return attributes
