"""Text that sorts files, deliveries and values as "later" does; and what such a rank tells."""

import datetime as dt
import re
from contextlib import suppress

from bqfeed.patterns import Values

_DAY = r"(?<![0-9])(2[0-9]{3})[-_./]?(0[1-9]|1[0-2])[-_./]?([0-3][0-9])"
# A day with its time, or the seconds or milliseconds since 1970.
_MOMENT = _DAY + r"([-_T .]?[0-9]{2}([-_:.]?[0-9]{2}){1,2}[0-9]*)?|(?<![0-9])1[0-9]{9}([0-9]{3})?"


def rank(values: Values, path: str = "") -> str:
    """By the dates, then by the path in natural order.

    Without a path, the text variables stand in for it.
    """
    dates = [_instant(value) for value in values.values() if isinstance(value, dt.date)]
    text = path or "/".join(str(v) for v in values.values() if not isinstance(v, dt.date))
    natural = re.sub("[0-9]+", lambda digits: digits[0].lstrip("0").zfill(20), text)
    return "\t".join([*dates, natural, text])


def _instant(value: dt.date) -> str:
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC)
    return value.isoformat()


def time_in(values: Values) -> dt.date | None:
    """The first date among the values; but a slot's time, rather than its day."""
    times = (values.get("run_time"), *values.values())
    return next((value for value in times if isinstance(value, dt.date)), None)


def query_rank(commit: int, source: str) -> str:
    """Among a query's results the latest wins, and ~ sorts after the rank of any path or value."""
    return f"~{commit:020}\t{source}"


def is_of_query(rank: str) -> bool:
    return rank.startswith("~")


def text_in(rank: str) -> str:
    """The path, or the text variables."""
    return rank.rpartition("\t")[2] if "\t" in rank else ""


def day_in(rank: str) -> dt.date | None:
    """The first date variable, or else a date that the name spells with its year first."""
    if found := re.search(_DAY, rank if rank.count("\t") > 1 else text_in(rank)):
        with suppress(ValueError):
            return dt.date(*map(int, found.groups()))
    return None


def stamp(moment: dt.datetime) -> str:
    """For the name of a fetched file: an instant in UTC, to the millisecond."""
    return f"{moment.astimezone(dt.UTC):%Y%m%dT%H%M%S%f}"[:-3] + "Z"


def moment_in(path: str) -> dt.datetime | None:
    """The instant that `stamp` has put into a name."""
    if found := re.search(r"-(\d{8}T\d{6})(\d{3})Z\.\w+$", path):
        with suppress(ValueError):
            return dt.datetime.fromisoformat(f"{found[1]}.{found[2]}Z")
    return None


def undated(text: str) -> str:
    return re.sub(_MOMENT, "", text)


def has_digit(text: str) -> bool:
    return bool(re.search("[0-9]", text))


def differ_by_number(one: str, other: str) -> bool:
    """Whether a number decides their order, and not a letter."""
    pairs = zip(re.split("([0-9]+)", one), re.split("([0-9]+)", other), strict=False)
    return next((ours.isdigit() for ours, theirs in pairs if ours != theirs), False)
