"""A place in another library where a hook goes."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

# Called as wrapt calls a wrapper: with the original, its object, and the arguments and keywords.
Hook = Callable[..., Any]


class Seam(NamedTuple):
    module: str
    # A class, or "" for the module itself.
    owner: str
    method: str
    make_hook: Callable[[ModuleType], Hook]
    # What escapes if a release has moved the seam, such as "its calls". Empty if nothing important does.
    guards: str = ""

    @property
    def name(self) -> str:
        return f"{self.owner}.{self.method}".lstrip(".")
