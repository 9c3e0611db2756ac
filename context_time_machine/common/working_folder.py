"""A fork may move this process into a private copy, while the store stays where it was."""

import os
from collections.abc import Iterator
from contextlib import chdir, contextmanager

_left: list[str] = []


def real_working_folder() -> str:
    return _left[0] if _left else os.getcwd()


def is_in_a_copy() -> bool:
    return bool(_left)


@contextmanager
def moved_to(copy: str) -> Iterator[None]:
    _left.append(os.getcwd())
    try:
        with chdir(copy):
            yield
    finally:
        _left.pop()
