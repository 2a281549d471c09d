"""Numbers, scaled for the templates to draw."""

import datetime as dt
import math
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from bqfeed.project import Project
from bqfeed.result import text_of
from bqfeed.schema import Field
from bqfeed.spec.resolved import Feed

NUMBERS = ("INT64", "FLOAT64", "NUMERIC", "BIGNUMERIC")
_TIMES = ("DATE", "DATETIME", "TIMESTAMP")
_MOST_BARS = 30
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


def chart_of(fields: Sequence[Field], rows: Sequence[Sequence[Any]]) -> Chart | None:
    """The first column names the points, and the first number after it measures them."""
    measures = (n for n, f in enumerate(fields) if n and f.type in NUMBERS and not f.repeated)
    if (measure := next(measures, None)) is None:
        return None
    pairs = [(row[0], row[measure]) for row in rows if row[measure] is not None]
    pairs = [(name, value) for name, value in pairs if math.isfinite(value)]
    title = f"{fields[measure].name} by {fields[0].name}"
    if fields[0].type in _TIMES and not fields[0].repeated:
        return _line(title, sorted(pair for pair in pairs if pair[0] is not None))
    if not 2 <= len(pairs) <= _MOST_BARS:
        return None
    return Chart("bars", title, [_point(name, value) for name, value in pairs])


def _point(name: object, value: Any, position: float = 0) -> Point:
    return Point("NULL" if name is None else text_of(name), float(value), text_of(value), position)


def _line(title: str, pairs: list[tuple[Any, Any]]) -> Chart | None:
    if len(pairs) < 2 or len({moment for moment, _ in pairs}) < len(pairs):
        return None
    first, length = pairs[0][0], pairs[-1][0] - pairs[0][0]
    points = [_point(at, value, round((at - first) / length * 100, 2)) for at, value in pairs]
    return Chart("line", title, points)
