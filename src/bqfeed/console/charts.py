"""Numbers, scaled for the templates to draw."""

import datetime as dt
import math
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from bqfeed.project import Project
from bqfeed.result import text_of
from bqfeed.schema import NUMBER_TYPES, Field
from bqfeed.spec.resolved import Feed

_TIMES = ("DATE", "DATETIME", "TIMESTAMP")
_MOST_BARS = 30
_NAMING = re.compile(r"(?i)(^|_)(year|quarter|month|week|day|hour|id)$")
# For each: the seconds in a column, how many columns, and how one is labelled.
SPANS = {"hour": (60, 60, "%H:%M"), "day": (3600, 24, "%H:%M"), "month": (86400, 30, "%d %b")}


class Point(Struct):
    label: str
    value: float
    text: str
    # Along a line, from 0 to 100.
    position: float = 0


class Chart(Struct):
    # columns, bars or line.
    kind: str
    title: str
    points: list[Point]

    @property
    def low(self) -> float:
        return min(0, *(point.value for point in self.points))

    @property
    def high(self) -> float:
        return max(0, *(point.value for point in self.points))

    def share(self, value: float) -> float:
        """How far up the scale, from 0 to 100."""
        return round(100 * (value - self.low) / ((self.high - self.low) or 1), 2)

    def spell(self, value: float) -> str:
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def rows_over_time(project: Project, feeds: Sequence[Feed], span: str) -> Chart:
    seconds, count, format = SPANS[span]
    now = dt.datetime.now(dt.UTC).astimezone()
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    start = int(now.timestamp() - (now.timestamp() - midnight) % seconds) - (count - 1) * seconds
    totals = _rows_loaded(project, feeds, start, seconds)
    points = []
    for number in range(count):
        moment = dt.datetime.fromtimestamp(start + number * seconds, now.tzinfo)
        rows = totals.get(number, 0)
        points.append(Point(moment.strftime(format), rows, f"{rows:,} rows"))
    return Chart("columns", "Rows loaded", points)


def _rows_loaded(
    project: Project, feeds: Sequence[Feed], start: int, seconds: int
) -> dict[int, int]:
    dialect = project.warehouse.dialect
    loads = [
        f"(feed = {dialect.text(step.feed)} AND step = {dialect.text(step.name)})"
        for feed in feeds
        for step in feed.steps
        if step.files
    ]
    with project.working() as run:
        if not (loads and (ledger := run.ledger.table.found())):
            return {}
        since = f"({dialect.micros('recorded_at')} - {start * 1_000_000})"
        rows: list[Any] = run.warehouse.select(f"""
            SELECT FLOOR({since} / {seconds * 1_000_000}) AS bar, SUM(row_count)
            FROM {dialect.table(ledger.name)}
            WHERE outcome = 'done' AND {since} >= 0 AND ({" OR ".join(loads)})
            GROUP BY bar""")
    return {int(bar): int(total) for bar, total in rows}


def chart_of(fields: Sequence[Field], rows: Sequence[Sequence[Any]]) -> Chart | str:
    """The first columns name the points, and the next number measures them. Text says why not."""
    numbers = [
        at for at, f in enumerate(fields) if at and f.type in NUMBER_TYPES and not f.repeated
    ]
    if not numbers:
        return "A chart needs a column of numbers, after those that name them."
    if len(rows) < 2:
        return "A chart needs two rows or more."
    # A number is part of the name if it is a year or the like, or if rows differ only by it.
    measures = (
        at
        for at in numbers
        if not _NAMING.search(fields[at].name)
        and len({repr(row[:at]) for row in rows}) == len(rows)
    )
    measure = next(measures, numbers[-1])
    title = f"{fields[measure].name} by {', '.join(field.name for field in fields[:measure])}"
    known = [row for row in rows if row[measure] is not None and math.isfinite(row[measure])]
    if not known:
        return f"{fields[measure].name} has no values to chart."
    if measure == 1 and fields[0].type in _TIMES and not fields[0].repeated:
        if line := _line(title, sorted(tuple(row[:2]) for row in known if row[0] is not None)):
            return line
    names = (", ".join("NULL" if v is None else text_of(v) for v in row[:measure]) for row in known)
    points = [_point(name, row[measure]) for name, row in zip(names, known, strict=True)]
    is_positive = all(point.value >= 0 for point in points)
    return Chart("columns" if len(points) > _MOST_BARS and is_positive else "bars", title, points)


def _point(name: object, value: Any, position: float = 0) -> Point:
    return Point("NULL" if name is None else text_of(name), float(value), text_of(value), position)


def _line(title: str, pairs: list[tuple[Any, Any]]) -> Chart | None:
    if len(pairs) < 2 or len({moment for moment, _ in pairs}) < len(pairs):
        return None
    first, length = pairs[0][0], pairs[-1][0] - pairs[0][0]
    points = [_point(at, value, round((at - first) / length * 100, 2)) for at, value in pairs]
    return Chart("line", title, points)
