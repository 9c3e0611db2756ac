"""Tell the time at which a run happened, which is noise, from a time that is data, such as a departure."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from rapidfuzz.distance import Hamming

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?(?:Z|[+-]\d\d:?\d\d\b| [A-Z]{1,2}[SD]T\b)?"
_DATE = (
    rf"\d{{4}}[-/]\d\d[-/]\d\d|\d\d?/\d\d?/\d{{4}}|{_MONTH} +\d\d?(?:st|nd|rd|th)?,? \d{{4}}"
    rf"|\d\d? {_MONTH} \d{{4}}"
)
_STAMP = re.compile(
    rf"(?=[\dA-Z])(?<![^\W_])(?<!\d[.:])(?:(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
    rf"(?:(?P<date>{_DATE})(?:(?:T|,? | at )(?P<time>{_CLOCK}))?"
    rf"|{_MONTH} +\d\d? {_CLOCK}(?: [A-Z]{{3,4}})? \d{{4}})|(?P<compact>20\d{{6}}[T_-]\d{{6}})"
    rf"|(?P<clock>{_CLOCK})|(?P<epoch>[12]\d{{9}}(?:\d{{3}}){{0,3}}(?:\.\d+)?))(?!\d)"
)
# Every stamp has one of these, which are far quicker to look for.
_MAY_BE_STAMP = re.compile(r"\d(?:\d{3}|:\d)")
_AFTER_LABEL = r"(?: \(\w+\))?(?: is)?[\s\"'\\:=>*`(\[]*\Z"
_SAYS_TODAY = re.compile(
    r"(?:\bnow|\btoday(?:'s date)?|\bas of|\bthe (?:time|date)"
    r"|(?:current|server|system|run|session)[ _-]?(?:date|time|date[ _-]?(?:and )?time))" + _AFTER_LABEL,
    re.IGNORECASE,
)
# These may as well label a day in the past, so they count only before a time.
_SAYS_NOW = re.compile(
    r"(?:timestamp\w{0,4}|\bts|(?:generated|fetched|retrieved|requested|received|logged|queried|checked"
    rf"|executed|processed|served|\bran|(?:run|session) started)[ _-]?(?:at|on)?){_AFTER_LABEL}",
    re.IGNORECASE,
)
_MAY_SAY_NOW = re.compile(rf"(?:\btime|updated(?:_?at)?){_AFTER_LABEL}", re.IGNORECASE)
_SAYS_SCHEDULED = re.compile(
    r"(?:depart|arriv|schedul|expir|\bdue|deadline|until|birth|appointment|meeting|check.?(?:in|out)\b)[^\n]*\Z",
    re.IGNORECASE,
)
_OPENS_LINE = re.compile(r"(?:\A|\n|\\n)[\[(]?\Z|(?:\[|(?:INFO|DEBUG|WARN|WARNING|ERROR) +)\Z")
_LOG_TEXT = re.compile(r"[\])]?[ |:-]+\W?[^\W\d]")
_SECONDS = re.compile(r"\d:\d\d:(\d\d(?:[.,]\d+)?)|[T_-]\d{4}(\d\d)$")
_LABEL_CHARACTERS = 40
_SLACK_SECONDS, _ZONE_SECONDS, _DAY = 120, 14 * 3600, 24 * 3600


@dataclass(frozen=True, slots=True)
class RunClock:
    """When a run began and ended, in seconds since the epoch."""

    start: float
    end: float

    def holds(self, stamp: re.Match[str]) -> bool:
        """Whether the stamp falls within the run, in some time zone."""
        if stamp["epoch"]:
            return self.start - _SLACK_SECONDS <= int(stamp["epoch"][:10]) <= self.end + _SLACK_SECONDS
        if stamp["clock"] and stamp["clock"].count(":") < 2:
            return False
        from dateutil.parser import parse

        with suppress(ValueError, OverflowError, OSError):
            midnight = datetime.fromtimestamp(self.start, UTC).replace(
                hour=0, minute=0, second=0, microsecond=0
            )
            since = (
                parse(stamp[0].replace("_", "T"), default=midnight, ignoretz=True)
                .replace(tzinfo=UTC)
                .timestamp()
                - self.start
            )
            length = self.end - self.start
            if stamp["date"] and not stamp["time"]:
                return -_DAY - _ZONE_SECONDS <= since <= length + _ZONE_SECONDS
            is_in_reach = stamp["clock"] or -_ZONE_SECONDS <= since <= length + _ZONE_SECONDS
            return bool(is_in_reach) and (since + _SLACK_SECONDS) % 1800 <= length + 2 * _SLACK_SECONDS
        return False


def stamps_in(text: str) -> list[re.Match[str]]:
    return list(_STAMP.finditer(text)) if _MAY_BE_STAMP.search(text) else []


def without_stamps(text: str) -> str:
    return _STAMP.sub("", text) if _MAY_BE_STAMP.search(text) else text


def without_run_times(
    a: str, b: str, clocks: tuple[RunClock, RunClock], ignored: dict[tuple[str, str], None]
) -> str:
    """B's text with A's timestamps, where they differ only because the runs were made at other times."""
    if a == b:
        return b
    ours, theirs = stamps_in(a), stamps_in(b)
    if len(ours) != len(theirs):
        return b
    pieces, done = [], 0
    for one, other in zip(ours, theirs, strict=True):
        if one[0] != other[0] and is_run_time(one, other, clocks):
            ignored[one[0], other[0]] = None
            pieces += [b[done : other.start()], one[0]]
            done = other.end()
    return "".join([*pieces, b[done:]])


def is_run_time(a: re.Match[str], b: re.Match[str], clocks: tuple[RunClock, RunClock]) -> bool:
    """For two stamps that differ, in the same place of the same text."""
    label = a.string[max(0, a.start() - _LABEL_CHARACTERS) : a.start()]
    is_day = a["date"] and not a["time"]
    seconds = [found[1] or found[2] for stamp in (a, b) if (found := _SECONDS.search(stamp[0]))]
    if _SAYS_TODAY.search(label) or ((seconds or a["time"] or a["epoch"]) and _SAYS_NOW.search(label)):
        return True
    if seconds and _OPENS_LINE.search(label) and _LOG_TEXT.match(a.string, a.end()):
        return True
    # People schedule things on the minute. A clock gives seconds.
    is_precise = any(second.strip("0.,") for second in seconds)
    if (is_precise or a["epoch"]) and _MAY_SAY_NOW.search(label):
        return True
    is_scheduled = _SAYS_SCHEDULED.search(label.rpartition(', "')[2])
    # Two runs that were made together do not disagree about the date.
    could_differ = not is_day or abs(clocks[0].start - clocks[1].start) > 3600
    # Two clocks seldom both show :00 seconds, while a run often begins near the hour in some time zone.
    could_be_clocks = is_precise or not (is_scheduled or len(seconds) == 2)
    if could_differ and could_be_clocks and clocks[0].holds(a) and clocks[1].holds(b):
        return True
    # With no other sign: between two runs the time of day moves, and by more than one digit.
    has_moved = (a["time"] or a[0]) != (b["time"] or b[0]) and Hamming.distance(a[0], b[0]) > 1
    return is_precise and has_moved and not is_scheduled and not a["clock"]
