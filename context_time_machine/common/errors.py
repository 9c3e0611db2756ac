"""Errors that the user can act on. Each message is one line: the cause, then the fix."""

import re
from typing import Literal

# How a front end's users give an option: `--max-cost N`, `max_cost=N` or `"max_cost": N`.
OptionStyle = Literal["flag", "keyword", "json"]

TOO_DEEP = "this part of the record is nested too deeply to show; try another step"


class TimeMachineError(Exception):
    """The base of every error that this package raises on purpose."""

    def worded(self, style: OptionStyle) -> str:
        """The message, for a front end whose options have that style."""
        return str(self)


class BadInput(TimeMachineError, ValueError):
    """An argument is out of range or malformed.

    `hint` is a fix that names options, written as flags: "pass --yes, or give --base-url URL". It must hold
    none of the user's text, since each front end respells what looks like a flag. `str` gives keywords.
    """

    def __init__(self, problem: str, *, hint: str | None = None) -> None:
        self.problem, self.hint = problem, hint
        super().__init__(self.worded("keyword") if hint else problem)

    def worded(self, style: OptionStyle) -> str:
        return f"{self.problem}; {_respelled(self.hint, style)}" if self.hint else str(self)


class Cancelled(TimeMachineError):
    """An operation was cancelled before it had any result to give."""


class RecordNotFound(TimeMachineError, FileNotFoundError):
    """A reference names no record."""


class RerunMismatch(TimeMachineError):
    """The agent did not do what the record shows. The message has a paragraph for each difference."""

    # The whole verdict, on the exception that ends a `tm.rerun` block.
    report: object = None


class DamagedRecord(TimeMachineError, ValueError):
    """A record's files cannot be read as this format."""


class DeletedRecord(DamagedRecord, RecordNotFound):
    """A record went while it was open."""


def _respelled(hint: str, style: OptionStyle) -> str:
    def option(flag: re.Match[str]) -> str:
        name, value = flag[1].replace("-", "_"), flag[2]
        return f"{name}={value or 'True'}" if style == "keyword" else f'"{name}": {value or "true"}'

    return hint if style == "flag" else re.sub(r"--([a-z][a-z-]*)(?: ([A-Z]+)\b)?", option, hint)
