"""Whether two calls, or two results, differ in anything but noise."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from typing import Any

from context_time_machine.analysis.actions.arguments import (
    SQL_FIELDS,
    field_name,
    is_tracking_field,
    parse_arguments,
    values_in,
    without_indexes,
)
from context_time_machine.analysis.divergence.departures.free_text import contradicts, is_prose, is_remark
from context_time_machine.analysis.divergence.departures.run_ids import RunIds, is_id_key
from context_time_machine.analysis.divergence.results import ArgumentDifference
from context_time_machine.analysis.divergence.timestamps import RunClock, without_run_times
from context_time_machine.analysis.session.session import Session

# By path, each text, number and boolean.
Values = dict[str, Any]

_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?")
_MEASURED = re.compile(r"(?:^|[._])(?:elapsed\w*|latency\w*|took(?:_?ms)?|wall_?time\w*)$", re.IGNORECASE)
# A result reports these, but a call may set them, as for a timer.
_TIMED = re.compile(r"(?:^|[._])(?:duration_?(?:ms|s|secs?|seconds)|run_?time\w*)$", re.IGNORECASE)
_REQUEST_ID = re.compile(r"(?:x.)?req(?:uest)?.?id", re.IGNORECASE)
_TIME_SPAN = re.compile(r"[\d.:]+ ?[a-z]{0,7}")
# Beside a command, these say only how long to wait for it and how much of its output to show.
_PATIENCE = re.compile(r"timeout\w*|\w+_ms|max_output\w*")
_COMMIT_MESSAGE = re.compile(
    r"""(\bcommit\b[^\n;&|"']{0,80} (?:-[a-z]*m|--message)[ =]?)(?:"[^"]*"|'[^']*')"""
)
_DURATION = re.compile(r"\b(?:\d+\.\d+ ?(?:s|secs?|seconds)|\d+(?:\.\d+)? ?ms)\b")


def compared_values(arguments: Any, *, is_result: bool = False) -> Values:
    """Without nulls, durations and the like. A number is a Decimal, however it was written."""
    found: Values = {}
    for path, value in values_in(arguments):
        inner = parse_arguments(value) if isinstance(value, str) and value.startswith("{") else None
        for whole_path, leaf in values_in(inner, path) if isinstance(inner, dict) else [(path, value)]:
            if leaf is not None and not is_noise(whole_path, leaf, is_result):
                found[whole_path] = _plain(leaf)
    if "command" in found or "cmd" in found:
        return {path: value for path, value in found.items() if not _PATIENCE.fullmatch(path)}
    return found


def subjects(values: Values) -> set[str]:
    """The values that say what a call acts on: ids, paths and addresses."""
    return {
        str(value)
        for path, value in values.items()
        if is_id_key(path) or (isinstance(value, str) and re.fullmatch(r"\S*[\d/@.]\S*", value[:300]))
    }


def differ_only_in_order(a: Values, b: Values) -> bool:
    """Of the items of a list."""
    ours, theirs = (sorted((without_indexes(path), str(v)) for path, v in side.items()) for side in (a, b))
    return ours == theirs


class CallSameness:
    """Every method takes the failed run's side first. `steps` are those at which the values were written."""

    def __init__(self, sessions: tuple[Session, Session]) -> None:
        self.ids = RunIds(sessions)
        self._clocks = _clock_of(sessions[0]), _clock_of(sessions[1])

    def differences(
        self, a: Values, b: Values, steps: tuple[int, int], *, is_result: bool = False
    ) -> Iterator[ArgumentDifference]:
        # Those that both have come first.
        for path in chain((path for path in a if path in b), (p for p in a | b if p not in a or p not in b)):
            one, other = a.get(path), b.get(path)
            if one is None or other is None:
                is_same = not is_result and is_remark(field_name(path))
            else:
                is_same = _are_equal(one, other) or self._is_same(path, one, other, steps, is_result)
            if not is_same:
                yield ArgumentDifference(path, _spelled(one), _spelled(other))

    def agree(self, a: Values, b: Values, steps: tuple[int, int]) -> bool:
        return next(self.differences(a, b, steps), None) is None

    def aligned(self, path: str, a: str, b: str, steps: tuple[int, int]) -> str:
        """B's text with A's ids and times of day."""
        label = f"{field_name(path)}: "
        timed = without_run_times(label + a, label + b, self._clocks, {}).removeprefix(label)
        return timed if a == timed else self.ids.aligned(path, a, timed, steps)

    def _is_same(self, path: str, one: Any, other: Any, steps: tuple[int, int], is_result: bool) -> bool:
        if isinstance(one, bool) or isinstance(other, bool):
            return False
        a, b = str(one), self.aligned(path, str(one), str(other), steps)
        if a == b:
            return True
        if is_result:
            return without_durations(a) == without_durations(b)
        key = field_name(path)
        are_prose = is_prose(key, a), is_prose(key, b)
        if all(are_prose) or (is_remark(key) and any(are_prose)):
            return not contradicts(without_durations(a), without_durations(b))
        return key in ("command", "cmd", *SQL_FIELDS) and _bare_command(a) == _bare_command(b)


def without_durations(text: str) -> str:
    return _DURATION.sub("", text)


def is_noise(path: str, value: Any, is_result: bool) -> bool:
    is_tracking, is_request_id, is_measured, is_timed = _noise_by_name(path)
    # Nobody asks for a duration of 0.372 seconds.
    is_duration = is_measured or (is_timed and (is_result or (isinstance(value, float) and value % 0.5 != 0)))
    return (
        is_tracking
        or (is_request_id and is_result)
        or (is_duration and bool(_TIME_SPAN.fullmatch(str(value))))
    )


@lru_cache(maxsize=4096)
def _noise_by_name(path: str) -> tuple[bool, ...]:
    matches = _REQUEST_ID.fullmatch(path), _MEASURED.search(path), _TIMED.search(path)
    return is_tracking_field(path), *map(bool, matches)


def _bare_command(command: str) -> list[str]:
    return _COMMIT_MESSAGE.sub(r"\1", command).split()


def _are_equal(one: Any, other: Any) -> bool:
    """Python takes True for 1."""
    return type(one) is type(other) and bool(one == other)


def _plain(value: Any) -> Any:
    if isinstance(value, bool):
        return value
    text = str(value).strip()
    return Decimal(text) if _NUMBER.fullmatch(text) else text


def _spelled(value: Any) -> str | None:
    if value is None:
        return None
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)


def _clock_of(session: Session) -> RunClock:
    times = [turn.timestamp.timestamp() for turn in session.turns[:1] + session.turns[-1:]] or [0]
    return RunClock(min(times), max(times))
