"""Tell the time at which a run happened, which is noise, from a time that is data, such as a departure."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from rapidfuzz.distance import Hamming

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?(?:Z|[+-]\d\d:?\d\d\b)?"
_DATE = rf"\d{{4}}[-/]\d\d[-/]\d\d|\d\d?/\d\d?/\d{{4}}|{_MONTH} +\d\d?,? \d{{4}}|\d\d? {_MONTH} \d{{4}}"
STAMP = re.compile(
    rf"(?<![\w.:])(?=[\dA-Z])(?:(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
    rf"(?:(?P<date>{_DATE})(?:(?:T|,? | at )(?P<time>{_CLOCK}))?"
    rf"|{_MONTH} +\d\d? {_CLOCK}(?: [A-Z]{{3,4}})? \d{{4}})"
    rf"|(?P<clock>{_CLOCK})|(?P<epoch>[12]\d{{9}}(?:\d{{3}}){{0,3}}(?:\.\d+)?))(?!\d)"
)
_SAYS_NOW = re.compile(
    r"(?:timestamp|\bts|\bnow|\btoday(?:'s date)?|\bas of|(?:current|server|system|local|run|request|session)"
    r"[ _-]?(?:date|time|date[ _-]?(?:and )?time)|(?:generated|fetched|retrieved|requested|received"
    r"|logged|queried|checked|executed|processed|served|ran|(?:run|session) started)[ _-]?(?:at|on)?"
    r"|\bthe (?:time|date))(?: is)?[\s\"'\\:=>(\[]*\Z",
    re.IGNORECASE,
)
_SAYS_SCHEDULED = re.compile(
    r"(?:depart|arriv|schedul|expir|\bdue|deadline|until|birth|appointment|meeting|check.?(?:in|out)\b)[^\n]*\Z",
    re.IGNORECASE,
)
_OPENS_LOG_LINE = re.compile(r"(?:\A|\n|\\n)[\[(]?\Z|\[\Z")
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
                parse(stamp[0], default=midnight, ignoretz=True).replace(tzinfo=UTC).timestamp() - self.start
            )
            length = self.end - self.start
            if stamp["date"] and not stamp["time"]:
                return -_DAY - _ZONE_SECONDS <= since <= length + _ZONE_SECONDS
            is_in_reach = stamp["clock"] or -_ZONE_SECONDS <= since <= length + _ZONE_SECONDS
            return bool(is_in_reach) and (since + _SLACK_SECONDS) % 1800 <= length + 2 * _SLACK_SECONDS
        return False


def is_run_time(a: re.Match[str], b: re.Match[str], clocks: tuple[RunClock, RunClock]) -> bool:
    """For two stamps that differ, in the same place of the same text."""
    label = a.string[max(0, a.start() - _LABEL_CHARACTERS) : a.start()]
    if _SAYS_NOW.search(label):
        return True
    if _SAYS_SCHEDULED.search(label.rpartition(', "')[2]):
        return False
    has_seconds = bool(re.search(r":\d\d:\d\d", a[0]))
    if has_seconds and _OPENS_LOG_LINE.search(label) and (label or len(a.string) > len(a[0])):
        return True
    is_day = a["date"] and not a["time"]
    # Two runs of one day do not disagree about the date.
    if (
        clocks[0].holds(a)
        and clocks[1].holds(b)
        and not (
            is_day
            and clocks[0].holds(b)
            and clocks[1].holds(a)
            and abs(clocks[0].start - clocks[1].start) < 3600
        )
    ):
        return True
    # With no other sign: a clock gives seconds, and moves by more than one digit between two runs.
    return has_seconds and not a["clock"] and Hamming.distance(a[0], b[0]) > 1
