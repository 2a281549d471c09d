"""Dates and times as text, by % formats."""

import datetime as dt
import re
from collections.abc import Callable
from functools import cache
from operator import methodcaller

from bqfeed.googlesql.clock import OFFSET

Moment = dt.date | dt.time | dt.datetime

MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
# Elements that are short for others.
COMPOSITES = {
    "c": "%a %b %e %H:%M:%S %Y",
    "D": "%m/%d/%y",
    "x": "%m/%d/%y",
    "F": "%Y-%m-%d",
    "h": "%b",
    "R": "%H:%M",
    "r": "%I:%M:%S %p",
    "T": "%H:%M:%S",
    "X": "%H:%M:%S",
}
ELEMENT = re.compile(r"%([-_0^]?)(E4Y|Ez|E(?:\d+|\*)S|[EO]?.)", re.DOTALL)

_OF_DATE: dict[str, Callable[[dt.datetime], object]] = {
    "A": lambda t: DAYS[t.weekday()],
    "a": lambda t: DAYS[t.weekday()][:3],
    "B": lambda t: MONTHS[t.month - 1],
    "b": lambda t: MONTHS[t.month - 1][:3],
    "C": lambda t: f"{t.year // 100:02}",
    "e": lambda t: f"{t.day:2}",
    "G": lambda t: t.isocalendar().year,
    "g": lambda t: f"{t.isocalendar().year % 100:02}",
    "Q": lambda t: (t.month + 2) // 3,
    "Y": lambda t: t.year,
    "E4Y": lambda t: f"{t.year:04}",
    **{letter: methodcaller("strftime", f"%{letter}") for letter in "djmUuVWwy"},
}
_OF_CLOCK: dict[str, Callable[[dt.datetime], object]] = {
    "H": lambda t: f"{t.hour:02}",
    "I": lambda t: f"{t.hour % 12 or 12:02}",
    "k": lambda t: f"{t.hour:2}",
    "l": lambda t: f"{t.hour % 12 or 12:2}",
    "M": lambda t: f"{t.minute:02}",
    "P": lambda t: "am" if t.hour < 12 else "pm",
    "p": lambda t: "AM" if t.hour < 12 else "PM",
    "S": lambda t: f"{t.second:02}",
    "E*S": lambda t: f"{t.second:02}.{t.microsecond:06}".rstrip("0").rstrip("."),
}
_OF_ZONE: dict[str, Callable[[dt.datetime], object]] = {
    "z": lambda t: "{}{:02}{:02}".format(*offset(t)),
    "Ez": lambda t: "{}{:02}:{:02}".format(*offset(t)),
    "Z": lambda t: "UTC" + _short_offset(t),
}


@cache
def zone_named(name: str) -> dt.tzinfo:
    if name.upper() in ("UTC", "Z"):
        return dt.UTC
    if found := re.fullmatch(OFFSET, name):
        size = dt.timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return dt.timezone(-size if found[1] == "-" else size)
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'Invalid time zone "{name}".') from None


def offset(moment: dt.datetime) -> tuple[str, int, int]:
    seconds = int((moment.utcoffset() or dt.timedelta()).total_seconds())
    return "-" if seconds < 0 else "+", abs(seconds) // 3600, abs(seconds) // 60 % 60


def _seconds(moment: dt.datetime) -> object:
    return (moment.replace(tzinfo=moment.tzinfo or dt.UTC) - EPOCH) // dt.timedelta(seconds=1)


def _short_offset(moment: dt.datetime) -> str:
    sign, hours, minutes = offset(moment)
    return f"{sign}{hours:02}{minutes:02}" if minutes else f"{sign}{hours}" if hours else ""


def as_datetime(value: Moment, zone: str) -> dt.datetime:
    if isinstance(value, dt.datetime):
        return value.astimezone(zone_named(zone)) if value.tzinfo else value
    if isinstance(value, dt.time):
        return dt.datetime.combine(EPOCH, value)
    return dt.datetime.combine(value, dt.time())


def fraction(micros: int) -> str:
    """Of a second, in three digits or six."""
    return f".{micros:06}".removesuffix("000") if micros else ""


def civil_text(value: Moment, separator: str = " ") -> str:
    if isinstance(value, dt.datetime):
        return f"{value.date()}{separator}{civil_text(value.time())}"
    if isinstance(value, dt.time):
        return value.isoformat("seconds") + fraction(value.microsecond)
    return str(value)


def timestamp_text(instant: dt.datetime, zone: str = "UTC") -> str:
    moment = as_datetime(instant, zone)
    sign, hours, minutes = offset(moment)
    return f"{civil_text(moment)}{sign}{hours:02}" + (f":{minutes:02}" if minutes else "")


def format_time(format: str, value: Moment, zone: str) -> str:
    """An element that the value's type lacks is left as it is written."""
    moment = as_datetime(value, zone)
    has_date, has_clock = isinstance(value, dt.date), type(value) is not dt.date
    known = {
        **(_OF_DATE if has_date else {}),
        **(_OF_CLOCK if has_clock else {}),
        **({"s": _seconds} if has_date and has_clock else {}),
        **(_OF_ZONE if moment.tzinfo else {}),
    }

    def element(found: re.Match[str]) -> str:
        flag, name = found.groups()
        name = name[1] if len(name) == 2 and name != "Ez" else name
        if name in COMPOSITES and all(n in known for _, n in ELEMENT.findall(COMPOSITES[name])):
            return ELEMENT.sub(element, COMPOSITES[name])
        if name[1:-1].isdigit() and name[-1] == "S" and has_clock:
            digits, micros = int(name[1:-1]), f"{moment.microsecond:06}"
            return f"{moment.second:02}.{micros:0<{digits}.{digits}}".rstrip(".")
        if name not in known:
            return {"n": "\n", "t": "\t", "%": "%"}.get(name, found[0])
        text = str(known[name](moment))
        bare = text.lstrip("0 ") or "0"
        padded = {"-": bare, "_": bare.rjust(len(text)), "0": bare.zfill(len(text))}
        return text.upper() if flag == "^" else padded.get(flag, text)

    return ELEMENT.sub(element, format)
