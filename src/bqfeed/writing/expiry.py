"""`keep`: partitions go once their end is that long ago."""

import datetime as dt

from bqfeed.columns.own import ROWS
from bqfeed.dialect import Dialect
from bqfeed.schema import Table, find
from bqfeed.spec.models import Writes
from bqfeed.spec.resolved import Step

# What is reset to find the start of a unit, from the least.
_STARTS = {"HOUR": {}, "DAY": {"hour": 0}, "MONTH": {"hour": 0, "day": 1}}


def first_kept(step: Step, now: dt.datetime) -> dt.datetime | None:
    """The start of the oldest partition that stays, in UTC."""
    if not (isinstance(step.options, Writes) and step.options.keep and step.partitioning):
        return None
    now = now.astimezone(dt.UTC).replace(minute=0, second=0, microsecond=0, tzinfo=None)
    then = now - min(step.options.keep, now - dt.datetime(1, 1, 1))  # noqa: DTZ001
    start = _STARTS.get(step.partitioning.unit, {"hour": 0, "day": 1, "month": 1})
    return then.replace(minute=0, second=0, **start)  # type: ignore[arg-type]


def expired_rows(step: Step, table: Table, now: dt.datetime, dialect: Dialect) -> str:
    """What stands after FROM for them. Empty if nothing expires."""
    first = first_kept(step, now)
    if not (
        first and step.partitioning and (field := find(table.fields, step.partitioning.column))
    ):
        return ""
    start = dialect.text(str(first.date() if field.type == "DATE" else first))
    condition = f"{dialect.name(field.name)} < {dialect.cast(start, field.type)}"
    return f"{dialect.table(table.name)} AS {ROWS} WHERE {condition}"
