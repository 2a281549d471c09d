"""Dates and times from text, by % formats."""

import datetime as dt
import re
from collections.abc import Iterator
from functools import lru_cache

from bqfeed.googlesql.runtime.time_printing import (
    COMPOSITES,
    DAYS,
    ELEMENT,
    EPOCH,
    MONTHS,
    Moment,
    zone_named,
)


def _names(words: list[str]) -> str:
    return "|".join((*words, *(word[:3] for word in words)))


_TWO = r"\d\d?"
_OFFSET = r"[-+]\d\d(?::?\d\d)?|Z"
# Each element's field, and the text that it reads.
_OF_DATE = {
    **dict.fromkeys("Aa", ("day name", _names(DAYS))),
    **dict.fromkeys("Bb", ("month name", _names(MONTHS))),
    **dict.fromkeys("de", ("day", _TWO)),
    **dict.fromkeys(("Y", "E4Y"), ("year", r"\d{1,4}")),
    **{name: (name, _TWO) for name in "CgUVWy"},
    **{name: (name, r"\d") for name in "Quw"},
    "G": ("G", r"\d{1,4}"),
    "j": ("j", r"\d{1,3}"),
    "m": ("month", _TWO),
}
_OF_CLOCK = {
    **dict.fromkeys("Hk", ("hour", _TWO)),
    **dict.fromkeys("Il", ("I", _TWO)),
    **dict.fromkeys("Pp", ("noon", "AM|PM")),
    "M": ("minute", _TWO),
    "S": ("second", _TWO),
    "E*S": ("second", rf"{_TWO}(?:\.\d+)?"),
}
_OF_ZONE = {
    **dict.fromkeys(("z", "Ez"), ("zone", _OFFSET)),
    "Z": ("zone", r"\S+"),
}
_RANGES = {"u": range(1, 8), "w": range(7), "U": range(54), "W": range(54)}
_OF_BOTH = _OF_DATE | _OF_CLOCK | {"s": ("epoch", r"-?\d+")}
_ELEMENTS = {
    "DATE": _OF_DATE,
    "TIME": _OF_CLOCK,
    "DATETIME": _OF_BOTH,
    "TIMESTAMP": _OF_BOTH | _OF_ZONE,
}


def parse_time(format: str, text: str, zone: str, kind: str) -> Moment:
    pattern, names = _compiled(format, kind)
    try:
        if not (found := pattern.fullmatch(text)):
            raise ValueError
        fields: dict[str, str] = {}
        for name, value in zip(names, found.groups(), strict=True):
            fields.pop(name, None)  # the order counts: of two that overlap, the later wins
            fields[name] = value
        if "epoch" in fields:
            moment = EPOCH.replace(tzinfo=None) + dt.timedelta(seconds=int(fields["epoch"]))
            return as_kind(moment, "UTC", kind)
        moment = dt.datetime.combine(_date(fields), dt.time()) + _clock(fields)
    except (ValueError, OverflowError):
        raise ValueError(f'"{text}" is not a {kind} of the format "{format}".') from None
    return as_kind(moment, fields.get("zone", zone), kind)


def as_kind(moment: dt.datetime, zone: str, kind: str) -> Moment:
    if kind == "TIMESTAMP":
        return moment.replace(tzinfo=zone_named(zone)).astimezone(dt.UTC)
    return moment.date() if kind == "DATE" else moment.time() if kind == "TIME" else moment


def _pieces(format: str) -> Iterator[str]:
    """Elements with their %, and other characters one by one."""
    for found in re.finditer(f"{ELEMENT.pattern}|.", format, re.DOTALL):
        name = found[2] or ""
        name = name[1] if len(name) == 2 and name != "Ez" else name
        if found[1]:
            raise ValueError(f"{found[0]} cannot be used in parsing.")
        yield from (
            _pieces(COMPOSITES[name]) if name in COMPOSITES else [f"%{name}" if name else found[0]]
        )


@lru_cache(maxsize=256)
def _compiled(format: str, kind: str) -> tuple[re.Pattern[str], list[str]]:
    pattern, names = r"\s*", []
    for piece in _pieces(format):
        name = piece[1:]
        if piece.isspace() or name in ("n", "t"):
            pattern += r"\s*"
        elif name in ("", "%"):
            pattern += re.escape(piece[-1])
        else:
            exact = re.fullmatch(r"E(\d+)S", name)
            if (key := "E*S" if exact else name) not in _ELEMENTS[kind]:
                raise ValueError(f"The element {piece} cannot be used to parse a {kind}.")
            field, shape = _ELEMENTS[kind][key]
            if exact and int(exact[1]) < 6:
                shape = rf"{_TWO}(?:\.\d{{1,{exact[1]}}})?" if int(exact[1]) else _TWO
            # What an element has read, it never gives back.
            pattern += r"\s*" * (name in "ekl") + f"((?>(?i:{shape})))"
            names.append(field)
    return re.compile(pattern + r"\s*", re.ASCII), names


def _last(fields: dict[str, str], *names: str) -> str:
    return next((name for name in reversed(fields) if name in names), "")


def _index(name: str, words: list[str]) -> int:
    return [word[:3] for word in words].index(name[:3].title())


def _century(short: str) -> int:
    return 1900 if int(short) >= 69 else 2000


def _date(fields: dict[str, str]) -> dt.date:
    if any(int(fields[name]) not in allowed for name, allowed in _RANGES.items() if name in fields):
        raise ValueError
    year = int(fields.get("year", 1970))
    if _last(fields, "year", "y", "C") in ("y", "C"):
        short = fields.get("y", "0")
        year = int(short) + (int(fields["C"]) * 100 if "C" in fields else _century(short))
    weekday = None
    if source := _last(fields, "day name", "u", "w"):
        weekday = (
            _index(fields[source], DAYS) if source == "day name" else (int(fields[source]) - 1) % 7
        )
    if iso := _last(fields, "G", "g"):
        year = int(fields[iso]) + (_century(fields[iso]) if iso == "g" else 0)
        return dt.date.fromisocalendar(year, int(fields.get("V", 1)), (weekday or 0) + 1)
    first = dt.date(year, 1, 1)
    match latest := _last(fields, "j", "U", "W", "Q", "day", "month", "month name"):
        case "j":
            day = first + dt.timedelta(int(fields["j"]) - 1)
        case "U" | "W":
            start = 6 if latest == "U" else 0
            days = (start - first.weekday()) % 7 + (int(fields[latest]) - 1) * 7
            return first + dt.timedelta(days + (0 if weekday is None else (weekday - start) % 7))
        case "Q":
            day = first.replace(month=int(fields["Q"]) * 3 - 2)
        case _:
            named = _last(fields, "month", "month name") == "month name"
            month = (
                _index(fields["month name"], MONTHS) + 1 if named else int(fields.get("month", 1))
            )
            day = dt.date(year, month, int(fields.get("day", 1)))
    if day.year != year:
        raise ValueError
    return day


def _clock(fields: dict[str, str]) -> dt.timedelta:
    hour, minute = int(fields.get("hour", 0)), int(fields.get("minute", 0))
    if _last(fields, "hour", "I") == "I":
        if not 1 <= int(fields["I"]) <= 12:
            raise ValueError
        hour = int(fields["I"]) % 12 + 12 * (fields.get("noon", "").upper() == "PM")
    second, _, digits = fields.get("second", "0").partition(".")
    if hour > 23 or minute > 59 or int(second) > 60:
        raise ValueError
    micros = 0 if second == "60" else int(digits[:6].ljust(6, "0"))
    return dt.timedelta(hours=hour, minutes=minute, seconds=int(second), microseconds=micros)
