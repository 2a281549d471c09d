"""Conditions by which BigQuery reads, and bills, only some of a table's partitions."""

import datetime as dt
from collections.abc import Iterable

from bqfeed.dialect import Dialect

# With more runs of partitions, the gaps between the last ones are read too.
_MOST_RANGES = 200


def within(
    dialect: Dialect, column: str, type: str, unit: str, starts: Iterable[str | None]
) -> str:
    """True at least of the rows in the partitions that start so. None is that of NULL.

    They are plain ranges of constants: DATETIME_TRUNC and subqueries prune nothing.
    """
    texts = set(starts)
    ranges: list[list[dt.datetime | None]] = []
    for start in sorted(dt.datetime.fromisoformat(text[:19]) for text in texts if text):
        if ranges and (ranges[-1][1] == start or len(ranges) == _MOST_RANGES):
            ranges[-1][1] = _following(start, unit)
        else:
            ranges.append([start, _following(start, unit)])

    def bound(sign: str, moment: dt.datetime | None) -> str:
        if moment is None:
            return "TRUE"
        text = str(moment.date() if type == "DATE" else moment) + "+00" * (type == "TIMESTAMP")
        return f"{column} {sign} {dialect.cast(dialect.text(text), type)}"

    tests = [f"{bound('>=', low)} AND {bound('<', high)}" for low, high in ranges]
    tests += [f"{column} IS NULL"] * (None in texts)
    return f"({' OR '.join(tests) or 'FALSE'})"


def _following(start: dt.datetime, unit: str) -> dt.datetime | None:
    """None at the end of the calendar."""
    hours = {"HOUR": 1, "DAY": 24, "MONTH": 24 * 31, "YEAR": 24 * 366}[unit]
    try:
        later = start + dt.timedelta(hours=hours)
    except OverflowError:
        return None
    return later if hours <= 24 else later.replace(day=1)
