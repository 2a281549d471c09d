"""Sizes, durations and time zones as people write them."""

import datetime as dt
import re

from bqfeed.errors import Error, suggest
from bqfeed.spec.models import Size

SIZE = r"(\d+(?:\.\d+)?) ?(?:([kKMGT])(i?))?B?"
DURATION = r"(\d{1,6}(?:\.\d+)?) ?(s|m|h|d)"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_size(text: str) -> Size:
    if not (found := re.fullmatch(SIZE, text)):
        raise Error(f'"{text}" is not a size.', hint="Write it like 500MB or 2GiB.")
    number, unit, binary = found.groups()
    power = "KMGT".index(unit.upper()) + 1 if unit else 0
    return Size(float(number) * (1024 if binary else 1000) ** power)


def parse_duration(text: str) -> dt.timedelta:
    if not (found := re.fullmatch(DURATION, text)):
        raise Error(f'"{text}" is not a duration.', hint="Write it like 30s, 5m, 2h or 1d.")
    return dt.timedelta(seconds=float(found[1]) * _SECONDS[found[2]])


def zone_named(zone: str) -> dt.tzinfo:
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(zone)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        hint = suggest(zone, zoneinfo.available_timezones())
        hint = hint if hint.startswith("Closest") else "Write it like Europe/Paris."
        raise Error(f'"{zone}" is not a time zone.', hint=hint) from None


def check_zone(zone: str) -> str:
    zone_named(zone)
    return zone


def spell_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:  # more would be rounded to 1e+03
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"
