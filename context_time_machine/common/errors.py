"""Errors that the user can act on. Each message is one line: the cause, then the fix."""

TOO_DEEP = "this part of the record is nested too deeply to show; try another step"


class TimeMachineError(Exception):
    """The base of every error that this package raises on purpose."""


class BadInput(TimeMachineError, ValueError):
    """An argument is out of range or malformed."""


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
