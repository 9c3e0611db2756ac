"""Times, however a log spells them. One without a zone is UTC."""

import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from context_time_machine.common.jsonio import Json

_LATEST = 1e11
_EPOCH = datetime(1970, 1, 1)


def read_time(value: Any) -> float | None:
    """Seconds since 1970, or None if there is no time. Raises ValueError with the reason."""
    if value is None or (isinstance(value, str) and not (value := value.strip())):
        return None
    if isinstance(value, str) and not re.fullmatch(r"(?!(?:19|20)\d{6}(?:\d{6})?$)\d{1,20}(\.\d+)?", value):
        moment = _parsed(value)
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    elif type(value) in (int, float, str) and abs(seconds := float(str(value))) < _LATEST * 1e9:
        # Milliseconds, microseconds and nanoseconds are told apart by size.
        while seconds >= _LATEST:
            seconds /= 1000
    else:
        raise ValueError("it is not a date")
    if not 0 <= seconds < _LATEST:
        raise ValueError("it is out of range")
    return seconds


def time_of(fields: Json) -> float | None:
    """A log line's time, or None if it has none that can be read."""
    with suppress(ValueError):
        return read_time(fields.get("timestamp"))
    return None


def _parsed(text: str) -> datetime:
    if not text.isdigit():
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    from dateutil import parser

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", parser.UnknownTimezoneWarning)
            orders = (False,) if re.match(r"\d{4}", text) else (False, True)
            readings = {parser.parse(text[:100], default=_EPOCH, dayfirst=order) for order in orders}
    except (ValueError, ArithmeticError, parser.UnknownTimezoneWarning):
        raise ValueError("it cannot be read; write it as 2026-03-14T12:00:00Z") from None
    if len(readings) > 1:
        raise ValueError("its day and month could be either way round; write it as 2026-03-14T12:00:00Z")
    return readings.pop()
