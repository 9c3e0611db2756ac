"""Why a call gave no reply, and what to do about it. No failure says anything about a check."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.family import read_error
from context_time_machine.providers.sending import never_fits
from context_time_machine.providers.shapes import as_text
from context_time_machine.records.format.reader import parse_body
from context_time_machine.replay.experiments.sampling.checks import Reply
from context_time_machine.replay.metering.account import Stop

BROKE_OFF = "the reply broke off before its end"

_UNFINISHED = (None, "in_progress", "queued", "error", "failed", "cancelled")
_NO_CREDIT = re.compile(r"insufficient_quota|exceeded your current quota|credit balance", re.IGNORECASE)
_TOO_LONG = re.compile(r"context.{0,20}(?:length|size|window)|too (?:long|large|many tokens)", re.IGNORECASE)


class Capped(BaseException):
    """What the meter raises for a sample. An SDK would take an ordinary exception for a lost connection."""

    def __init__(self, stop: Stop) -> None:
        self.stop = stop


class SampleFailure(NamedTuple):
    """`limited` and `passing` are tried again, `rejected` ends one subject, and the rest end all."""

    kind: Literal["limited", "passing", "rejected", "fatal", "over_budget", "unbounded"]
    message: str
    # The seconds that the server asked for.
    wait: float | None = None

    @property
    def is_our_stop(self) -> bool:
        return self.kind in ("over_budget", "unbounded")


def of_status(status: int | None, message: str, headers: Mapping[str, str]) -> SampleFailure:
    """`status` is None if no whole reply arrived."""
    should_retry = headers.get("x-should-retry")
    is_busy = status in (429, 529)
    if never_fits(status, message):
        return SampleFailure("rejected", message)
    if should_retry != "true":
        if status in (401, 402, 403, 404, 405) or _NO_CREDIT.search(message):
            return SampleFailure("fatal", message)
        if should_retry == "false":
            # A limit that no wait lifts holds for the other requests too.
            return SampleFailure("fatal" if is_busy else "rejected", message)
        if status is not None and 400 <= status < 500 and status not in (408, 409, 429):
            return SampleFailure("rejected", message)
    return SampleFailure("limited" if is_busy else "passing", message, _retry_after(headers))


def of_exception(error: Exception) -> SampleFailure:
    response: Any = getattr(error, "response", None)
    if response is None:
        cause = f" ({error.__cause__})" if str(error.__cause__ or "") else ""
        return of_status(None, f"{str(error).rstrip('.') or type(error).__name__}{cause}", {})
    body = parse_body(response.content)
    detail = read_error(body) or as_text(body)
    return of_status(response.status_code, f"HTTP {response.status_code}: {detail[:500]}", response.headers)


def of_stop(stop: Stop) -> SampleFailure:
    if stop.cause == "limit_refused":
        return SampleFailure("limited", stop.text.removeprefix("since "), 0)
    return SampleFailure("unbounded" if stop.cause == "unbounded" else "over_budget", stop.text)


def has_broken_off(reply: Reply, request: Json) -> bool:
    may_lack_reason = reply.finish_reason is None and reply.spoken and not request.get("stream")
    return reply.finish_reason in _UNFINISHED and not may_lack_reason


def is_about_length(message: str) -> bool:
    return message.startswith("HTTP 413") or bool(_TOO_LONG.search(message))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(0.0, seconds)
    with suppress(KeyError, ValueError, TypeError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
