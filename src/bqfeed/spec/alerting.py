"""A feed's `expect`: when its data is due."""

import datetime as dt
import re

from msgspec import Struct

from bqfeed.errors import Error
from bqfeed.spec.quantities import check_zone, parse_duration

_WEEK = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS = {"daily": range(7), "weekdays": range(5)} | {day: [n] for n, day in enumerate(_WEEK)}
_BY = re.compile(r"by (\d{1,2}):(\d\d) (?:on )?(\w+(?:, ?\w+)*)(?: (\S+))?", re.IGNORECASE)
_HINT = 'Write it like "every 2h", "by 09:00 daily" or "by 17:30 weekdays Europe/Paris".'


class Every(Struct, frozen=True):
    gap: dt.timedelta


class By(Struct, frozen=True):
    time: dt.time
    # Monday is 0.
    days: frozenset[int]
    # Empty for the zone of the feed's schedule, or else UTC.
    zone: str


def parse_expect(text: str) -> Every | By:
    text = " ".join(text.split())
    if text.lower().startswith("every "):
        if not (gap := parse_duration(text[len("every ") :])):
            raise Error("Data cannot be expected with no time between.", hint=_HINT)
        return Every(gap)
    if not (found := _BY.fullmatch(text)):
        raise Error(f'"{text}" does not say when data is due.', hint=_HINT)
    hour, minute, days, zone = found.groups("")
    if int(hour) > 23 or int(minute) > 59:
        raise Error(f"{hour}:{minute} is not a time of day.", hint="Use 00:00 to 23:59.")
    return By(dt.time(int(hour), int(minute)), _days(days), zone and check_zone(zone))


def _days(text: str) -> frozenset[int]:
    days: set[int] = set()
    for word in re.split(", ?", text.lower()):
        if (named := _DAYS.get(word) or _DAYS.get(word.removesuffix("s"))) is None:
            hint = "Write daily, weekdays, or days such as Monday, Thursday."
            raise Error(f'"{word}" is not a day.', hint=hint)
        days.update(named)
    return frozenset(days)


def is_mail_address(text: str) -> bool:
    from bqfeed.connections.smtp import ADDRESS

    return bool(ADDRESS.fullmatch(text))
