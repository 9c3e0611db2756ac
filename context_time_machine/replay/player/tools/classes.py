"""Find a class that a record names, among those already loaded. Nothing is imported."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, get_args

_OURS = f"{__name__.partition('.')[0]}."


class ClassFinder:
    def __init__(self, tool: Callable[..., Any]) -> None:
        self._decorated = tool

    def find(self, name: str) -> Any:
        module, _, qualname = name.partition(":")
        if generic := re.fullmatch(r"([\w.<>]+)\[([\w, ]+)\]", qualname):
            return self._specialised(module, *generic.groups())
        homes = [module]
        # The same file is __main__ when it is run, and has its own name when it is imported.
        own_module = getattr(self._tool, "__module__", None)
        if own_module and "__main__" in (module, own_module):
            homes.append(own_module)
        # One of ours may have moved since the record was made. No two of them share a name.
        if module.startswith(_OURS):
            homes += [loaded for loaded in list(sys.modules) if loaded.startswith(_OURS)]
        for home in homes:
            found: Any = sys.modules.get(home)
            for part in qualname.split("."):
                found = getattr(found, "__dict__", {}).get(part)
            if callable(found):
                return found
        # A class defined in a function may exist several times over, and the tool's own is the right one.
        for kinds in (self._nearby, reversed(_all_classes())):
            for kind in kinds:
                if _qualname(kind) == qualname and vars(kind).get("__module__") in homes:
                    return kind
        return next((kind for kind in self._nearby if _qualname(kind) == qualname), None)

    def _specialised(self, module: str, base: str, arguments: str) -> Any:
        """pydantic makes the class `Page[int]` only when code asks for it."""
        name = f"{base}[{arguments}]"
        made = next((kind for kind in (*self._nearby, *_all_classes()) if _qualname(kind) == name), None)
        generic = self.find(f"{module}:{base}")
        kinds = [
            self.find(f"builtins:{argument}") or self.find(f"{module}:{argument}")
            for argument in arguments.split(", ")
        ]
        is_model = hasattr(generic, "__pydantic_generic_metadata__")
        return made or (generic[tuple(kinds)] if is_model and all(kinds) else None)

    @cached_property
    def _tool(self) -> Any:
        return inspect.unwrap(self._decorated)

    @cached_property
    def _nearby(self) -> list[type]:
        """The classes in the tool's annotations and closure."""
        values: list[Any] = []
        with suppress(Exception):
            values += inspect.get_annotations(self._tool, eval_str=True).values()
        for cell in getattr(self._tool, "__closure__", None) or ():
            with suppress(ValueError):
                values.append(cell.cell_contents)
        return list(_classes_in(values))


def _qualname(kind: type) -> str:
    name: str = type.__dict__["__qualname__"].__get__(kind)
    return name


def _classes_in(values: Any) -> Iterator[type]:
    for value in values:
        if issubclass(type(value), type):
            yield value
        else:
            yield from _classes_in(get_args(value))


def _all_classes() -> list[type]:
    found: dict[int, type] = {}
    todo: list[type] = [object]
    for kind in todo:
        subclasses: list[type] = type.__subclasses__(kind)
        fresh = [subclass for subclass in subclasses if id(subclass) not in found]
        found.update((id(subclass), subclass) for subclass in fresh)
        todo += fresh
    return todo
