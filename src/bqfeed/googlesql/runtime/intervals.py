"""INTERVAL. It comes in as Arrow's months, days and nanoseconds, and goes out as a list of
months, days and microseconds."""

import datetime as dt
import re
from calendar import monthrange
from decimal import Decimal

from bqfeed.googlesql.runtime.time_printing import fraction

Span = tuple[int, int, int]

_DAY = 86_400_000_000
_UNITS = "YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"
_SEPARATORS = "", "-", " ", " ", ":", ":"
# For each unit: which of the three counts it goes to, and how many of that it is.
_SIZES = (0, 12), (0, 1), (1, 1), (2, 3_600_000_000), (2, 60_000_000), (2, 1_000_000)
_SECONDS = r"\d+(?:\.\d{1,6})?"
_ISO = re.compile(
    r"P(?=.)(?:(-?\d+)Y)?(?:(-?\d+)M)?(?:(-?\d+)W)?(?:(-?\d+)D)?"
    rf"(?:T(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?{_SECONDS})S)?)?"
)


def _split(count: int, size: int) -> tuple[int, int]:
    """Division towards zero."""
    whole = abs(count) // abs(size) * (1 if (count < 0) == (size < 0) else -1)
    return whole, count - whole * size


def _clock(nanos: int) -> tuple[int, int, int, int]:
    seconds, micros = divmod(abs(nanos) // 1000, 10**6)
    return seconds // 3600, seconds // 60 % 60, seconds % 60, micros


def to_text(span: Span) -> str:
    months, days, nanos = span
    hours, minutes, seconds, micros = _clock(nanos)
    calendar = f"{'-' * (months < 0)}{abs(months) // 12}-{abs(months) % 12} {days}"
    return f"{calendar} {'-' * (nanos < 0)}{hours}:{minutes}:{seconds}{fraction(micros)}"


def to_iso(span: Span) -> str:
    months, days, nanos = span
    hours, minutes, seconds, micros = _clock(nanos)
    exact = Decimal(seconds * 10**6 + micros).scaleb(-6).normalize()
    clock = Decimal(hours), Decimal(minutes), exact
    date = "".join(f"{n}{u}" for n, u in zip((*_split(months, 12), days), "YMD", strict=True) if n)
    sign = "-" * (nanos < 0)
    time = "".join(f"{sign}{n:f}{u}" for n, u in zip(clock, "HMS", strict=True) if n)
    return f"P{date}T{time}" if time else f"P{date or '0Y'}"


def from_fields(text: str, first: str, last: str) -> list[int]:
    if first not in _UNITS or last not in _UNITS:
        raise ValueError(f"Bad INTERVAL value: {text}")
    units = range(_UNITS.index(first), _UNITS.index(last) + 1)
    pattern = ""
    for unit in units:
        separator = _SEPARATORS[unit] if pattern else ""
        sign = "()" if separator in ("-", ":") else "([-+]?)"
        pattern += f"{separator}{sign}({_SECONDS if unit == 5 else '[0-9]+'})"
    if not units or not (found := re.fullmatch(pattern, text)):
        raise ValueError(f"Bad INTERVAL value: {text}")
    counts, negative = [0, 0, 0], set()
    for unit, sign, digits in zip(units, found.groups()[::2], found.groups()[1::2], strict=True):
        index, size = _SIZES[unit]
        negative |= {index} if sign == "-" else set()
        counts[index] += int(Decimal(digits) * size) * (-1 if index in negative else 1)
    return counts


def from_text(text: str) -> list[int]:
    if found := _ISO.fullmatch(text):
        years, months, weeks, days, hours, minutes, seconds = map(Decimal, found.groups("0"))
        micros = ((hours * 60 + minutes) * 60 + seconds) * 10**6
        return [int(years * 12 + months), int(weeks * 7 + days), int(micros)]
    for first in range(len(_UNITS)):
        for last in range(len(_UNITS) - 1, first, -1):
            try:
                return from_fields(text, _UNITS[first], _UNITS[last])
            except ValueError:
                continue
    raise ValueError(f"Bad INTERVAL value: {text}")


def divide(span: Span, divisor: int) -> list[int]:
    if divisor == 0:
        raise ValueError("Division by zero.")
    months, spare_months = _split(span[0], divisor)
    days, spare_days = _split(span[1] + spare_months * 30, divisor)
    return [months, days, _split(span[2] // 1000 + spare_days * _DAY, divisor)[0]]


def justify_days(span: Span) -> list[int]:
    return [*_split(span[0] * 30 + span[1], 30), span[2] // 1000]


def justify_hours(span: Span) -> list[int]:
    return [span[0], *_split(span[1] * _DAY + span[2] // 1000, _DAY)]


def justify_interval(span: Span) -> list[int]:
    days, micros = _split((span[0] * 30 + span[1]) * _DAY + span[2] // 1000, _DAY)
    return [*_split(days, 30), micros]


def bucket(moment: dt.datetime, origin: dt.datetime, width: Span) -> dt.datetime:
    months, days, nanos = width
    if min(width) < 0 or sum(map(bool, width)) != 1:
        raise ValueError("A bucket's width must be positive, and in months, days or time alone.")
    if not months:
        size = dt.timedelta(days, microseconds=nanos // 1000)
        return origin + (moment - origin) // size * size
    count = ((moment.year - origin.year) * 12 + moment.month - origin.month) // months * months
    start = _months_later(origin, count)
    return start if start <= moment else _months_later(origin, count - months)


def _months_later(moment: dt.datetime, months: int) -> dt.datetime:
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    return moment.replace(year, month + 1, min(moment.day, monthrange(year, month + 1)[1]))
