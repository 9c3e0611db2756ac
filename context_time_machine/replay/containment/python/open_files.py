"""Files that were opened for writing before a block, and so raise no audit event inside it."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from context_time_machine.recorder.core.origin import hook_entry
from context_time_machine.replay.containment.python.descriptors import Descriptor

_METHODS = ("write", "truncate")


class OpenFiles:
    """`check` is called with a file's path before each write, and raises to stop it."""

    def __init__(self, holders: dict[Descriptor, list[Any]], check: Callable[[str], None]) -> None:
        self._watched: list[Any] = []
        for descriptor, files in holders.items():
            before = partial(check, descriptor.path)
            # The layers below would also be given what was written before the block.
            below = {id(getattr(each, name, None)) for each in files for name in ("buffer", "raw")}
            for file in files:
                if id(file) not in below and vars(file).keys().isdisjoint(_METHODS):
                    self._watched.append(file)
                    for name in _METHODS:
                        setattr(file, name, partial(_checked, before, file, getattr(file, name)))

    def close(self) -> None:
        while self._watched:
            file = self._watched.pop()
            for name in _METHODS:
                vars(file).pop(name, None)


@hook_entry
def _checked(check: Callable[[], None], file: Any, wrapped: Callable[..., Any], *args: Any) -> Any:
    if file is not sys.stdout and file is not sys.stderr:
        check()
    return wrapped(*args)
